"""What the figures of a neuron that fires show, in ms, mV and pA.

The model is simulated for them, so the first call loads the solver. A window makes it on a thread.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.experiment.assays import Assay
from dendrotune.experiment.firing import Scale
from dendrotune.objectives.trials import CURVES, span_of, varied
from dendrotune.protocols import Protocol, Response, Responses
from dendrotune.results import BackendInfo, Run
from dendrotune.text import capitalised
from dendrotune.validation import groups
from dendrotune.validation.reasons import Verdict
from dendrotune.validation.verdict import Curve, FeatureResult

if TYPE_CHECKING:
    from dendrotune.objectives.stimuli import ScaledModel

_EXAMPLE_MS, _EXAMPLE_SEED = 2000.0, (0, 0)
_CURVE_POINTS, _TRIAL_POINTS = 25, 121
_RECENT_STEPS = 4
"""The guided search goes through its currents in so many steps."""
_AGREEMENTS = {groups.PLATEAUS: "Pairs that agree (%)", groups.SOMATIC_COUNTS: "Soma agrees (%)"}


class Activity(NamedTuple):
    """How the chip or the model answered a barrage."""

    times_ms: Floats
    voltage_mv: Floats
    """Of the first repeat. It is empty, as are the times, where only spikes were recorded."""
    trains_ms: tuple[Floats, ...]
    """One for each repeat."""


class Step(NamedTuple):
    """The spikes during one step of current, in ms from its start."""

    pa: float
    wanted_count: float
    """What is wanted: the user's own count, or else the model's."""
    wanted_ms: Floats | None
    """None where the user's data are counts alone."""
    found_ms: tuple[Floats, ...]
    """The chip's train in each repeat; none if it has not played this step."""
    is_held_out: bool = False

    @property
    def found_count(self) -> float:
        return float(np.mean([len(x) for x in self.found_ms])) if self.found_ms else np.nan


class TrialCurve(NamedTuple):
    """What an active dendrite answers to one kind of trial."""

    model: Curve
    chip: Curve | None
    """The verdict measures it."""


class Spiking(NamedTuple):
    """The chip's firing beside what is wanted, at one step of a run."""

    run: Run
    site: int
    """The compartment whose answer to the barrage is shown."""
    step_site: int
    """The one whose spikes are counted for the steps."""
    model: Activity
    chip: Activity | None
    is_unseen: bool
    """Whether these are the verdict's measurements, whose input no search has seen."""
    steps: tuple[Step, ...]
    model_curve: tuple[Floats, Floats]
    """The model's spike counts against the current."""
    trial_curves: tuple[TrialCurve, ...]
    """Those of the first active dendrite, which is then the `site`."""

    @property
    def has_own_data(self) -> bool:
        return bool(self.run.experiment.target.sweeps)


class KeyFigure(NamedTuple):
    """One line of the table that sums up the verdict."""

    name: str
    found: str
    wanted: str = ""
    state: Verdict | None = None
    """None for a figure that is only shown."""


def key_figures(run: Run) -> list[KeyFigure]:
    """Those of the barrages or the trials for each compartment, and then the f-I error."""
    features = run.validation.features if run.validation else ()
    sites = [x.site or 0 for x in features if x.group in (groups.RATE, groups.PLATEAUS)]
    figures = []
    for site in dict.fromkeys(sites):
        whose = f", {run.experiment.neuron.name_of(site)}" if len(sites) > 1 else ""
        own = [x for x in features if x.site == site]
        own_figures = (*_barrage_figures(own), *_trial_figures(own))
        figures += [x._replace(name=x.name + whose) for x in own_figures]
    return [*figures, *_step_figures(features)]


def _trial_figures(features: Sequence[FeatureResult]) -> Iterator[KeyFigure]:
    for x in features:
        if x.group in _AGREEMENTS:
            least = x.wanted - (x.tolerance or 0)
            yield KeyFigure(_AGREEMENTS[x.group], f"{x.found:.0f}", f"≥ {least:g}", x.state)
        elif x.group in groups.BEHAVIOUR and (x.group != groups.MIDDLE or x.state != "match"):
            name = capitalised(x.group) + f" ({x.unit})" * (x.group != groups.SOMATIC_SPIKES)
            digits = int(abs(x.wanted) < 100)
            yield KeyFigure(name, f"{x.found:z.{digits}f}", f"{x.wanted:z.{digits}f}", x.state)


def _barrage_figures(features: Sequence[FeatureResult]) -> Iterator[KeyFigure]:
    for x in features:
        if x.group == groups.COINCIDENCE:
            least = x.wanted - (x.tolerance or 0)
            yield KeyFigure("Coincidence factor", f"{x.found:.2f}", f"≥ {least:.2g}", x.state)
        elif x.group == groups.REPEATABILITY:
            yield KeyFigure("Chip with itself", f"{x.found:.2f}")
        elif x.group == groups.RATE:
            yield KeyFigure("Rate (Hz)", f"{x.found:.1f}", f"{x.wanted:.1f}", x.state)


def _step_figures(features: Sequence[FeatureResult]) -> Iterator[KeyFigure]:
    """The RMS error of the counts against the user's own, or else against the model's."""
    title, by_group = "f-I error (spikes)", {x.group: x for x in features}
    if x := by_group.get(groups.CELL_ERROR):
        yield KeyFigure(title, f"{x.found:.1f}", f"≤ {x.tolerance:.2g}", x.state)
        for group, name in (
            (groups.FIT_ERROR, "f-I error of the fit"),
            (groups.HELD_OUT_ERROR, "At held-out steps"),
        ):
            if group in by_group:
                yield KeyFigure(name, f"{by_group[group].found:.1f}")
    elif steps := [x for x in features if x.group == groups.STEP]:
        error = np.sqrt(np.mean([(x.found - x.wanted) ** 2 for x in steps]))
        state = max((x.state for x in steps), key=("match", "undecided", "miss").index)
        yield KeyFigure(title, f"{error:.1f}", "0", state)


def spiking_of(run: Run, step: int = -1) -> Spiking:
    """The verdict's measurements at the end of a run, and else those of the search at that step.

    Where there are none, it has the model alone, with a barrage as an example.
    """
    from dendrotune.objectives.firing import BARRAGE
    from dendrotune.objectives.stimuli import ScaledModel

    scaled = ScaledModel.of(run.experiment)
    validation = run.validation
    is_unseen = bool(validation and validation.responses and run.is_last_step(step))
    site = scaled.main_site if is_unseen and not scaled.assays else scaled.shown_site
    source = validation if is_unseen else run.estimate_at(step)
    found, expected = (source.responses, source.expected) if source else ({}, {})
    if BARRAGE in found and BARRAGE in expected:
        model, chip = expected[BARRAGE], _activity(found[BARRAGE], site, scaled.scale)
    else:
        model, chip = _example(scaled), None
    steps = _steps(run.experiment, scaled, found if is_unseen else _latest_steps(run, step, scaled))
    curves = validation.curves if validation and is_unseen else ()
    return Spiking(
        run,
        site,
        scaled.main_site,
        _activity(model, site, scaled.scale),
        chip,
        is_unseen,
        steps,
        _model_curve(scaled, max(0, *(each.pa for each in steps))),
        tuple(
            TrialCurve(x, next((y for y in curves if y.kind == x.kind), None))
            for assay in scaled.assays[:1]
            for x in _model_trials(assay)
        ),
    )


def wanted_spiking(experiment: Experiment) -> Spiking:
    """The target alone, before anything is measured."""
    return spiking_of(Run(experiment=experiment, backend=BackendInfo("", True), status="stopped"))


def _activity(response: Response, site: int, scale: Scale) -> Activity:
    trains = tuple(repeat[site] * scale.ms_per_us for repeat in response.spikes)
    if not response.voltages.size:
        return Activity(np.empty(0), np.empty(0), trains)
    return Activity(response.times * scale.ms_per_us, scale.to_mv(response.voltages[0, 0]), trains)


@lru_cache(maxsize=4)
def _model_trials(assay: Assay) -> tuple[Curve, ...]:
    curves = []
    for kind in CURVES:
        values = np.linspace(*span_of(assay, kind), _TRIAL_POINTS)
        counts = assay.counts([varied(assay, kind, x) for x in values])
        rows = np.array([values, counts[:, assay.site] > 0, counts[:, 0]])
        curves.append(Curve(kind, *map(tuple, rows.tolist())))
    return tuple(curves)


@lru_cache(maxsize=4)
def _example(scaled: "ScaledModel") -> Response:
    duration = _EXAMPLE_MS / scaled.scale.ms_per_us
    trains = scaled.telling_input(_EXAMPLE_SEED, duration)
    return scaled.response(Protocol(duration, (scaled.shown_site,), trains))


def _latest_steps(run: Run, step: int, scaled: "ScaledModel") -> Responses:
    """The search's latest response to each step of current, with which a barrage may begin."""
    steps = {(own := scaled.step(pa)).steps[0]: own.name for pa in run.experiment.steps_pa}
    recent = run.generations[: step + 1 or None][-_RECENT_STEPS:]
    return {
        steps[protocol.steps[0]]: estimate.responses[protocol.name]
        for estimate in filter(None, (each.estimate for each in recent))
        for protocol in estimate.protocols
        if protocol.steps and protocol.steps[0] in steps
    }


def _steps(experiment: Experiment, scaled: "ScaledModel", found: Responses) -> tuple[Step, ...]:
    """The user's sweeps, and the steps at which only the model says what is wanted."""

    def played(pa: float) -> tuple[Floats, ...]:
        response = found.get(scaled.step(pa).name)
        return _during_the_step(response, scaled) if response else ()

    steps = [
        Step(
            x.pa,
            x.count,
            None if x.spikes_ms is None else np.array(x.spikes_ms),
            played(x.pa),
            x.held_out,
        )
        for x in experiment.target.sweeps
        if x.is_judged
    ]
    for pa in () if steps else experiment.steps_pa:
        train = _model_train(scaled, pa)
        steps.append(Step(pa, len(train), train, played(pa)))
    return tuple(sorted(steps, key=lambda each: each.pa))


def _during_the_step(response: Response, scaled: "ScaledModel") -> tuple[Floats, ...]:
    (current,) = scaled.step(0).steps
    trains = (repeat[scaled.main_site] for repeat in response.spikes)
    return tuple(
        (x[(x >= current.start) & (x <= current.stop)] - current.start) * scaled.scale.ms_per_us
        for x in trains
    )


@lru_cache(maxsize=256)
def _model_train(scaled: "ScaledModel", pa: float) -> Floats:
    return _during_the_step(scaled.response(scaled.step(pa)), scaled)[0]


def _model_curve(scaled: "ScaledModel", highest_pa: float) -> tuple[Floats, Floats]:
    currents = np.linspace(0, 1.05 * highest_pa, _CURVE_POINTS)
    return currents, np.array([len(_model_train(scaled, pa)) for pa in currents.tolist()], float)
