"""The verdict on a neuron that fires: which hardware run comes next, and what the runs show.

Importing this module loads Numba.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.experiment.firing import LONGEST_RUN_US
from dendrotune.features.responses import as_stored, spike_count
from dendrotune.objectives.firing import BARRAGE, VERDICT
from dendrotune.objectives.objective import Objective
from dendrotune.objectives.stimuli import LEAD_IN_US, ScaledModel
from dendrotune.protocols import Protocol, Response
from dendrotune.text import capitalised, counted, two_digits
from dendrotune.validation import groups
from dendrotune.validation.features import are_faults_frequent
from dendrotune.validation.reasons import Reason, Ruling
from dendrotune.validation.spike_trains import (
    COINCIDENCE_MS,
    FEWEST_BARRAGE_RUNS,
    FEWEST_SPIKES,
    LEAST_COINCIDENCE,
    Barrage,
    Step,
    barrage_results,
    cell_results,
    model_spikes,
    step_result,
)
from dendrotune.validation.verdict import FeatureResult, Validation

_FIRST_BARRAGE_RUNS = 4
"""They may show a miss already."""
_GROWTH = 1.6
QUIET_US = 500.0
"""Every barrage begins with this long without input."""
_NEARBY_CURRENTS = (0.97, 1.03)
_MISSES: dict[str, Reason] = {
    groups.AT_REST: "stray-spikes",
    groups.RATE: "rate-off",
    groups.COINCIDENCE: "timing-off",
    groups.STEP: "count-off",
    **dict.fromkeys((groups.PLATEAUS, groups.SOMATIC_COUNTS), "trials-off"),
    **dict.fromkeys(groups.BEHAVIOUR, "behaviour-off"),
}
_OF_TRIALS = {
    groups.PLATEAUS: "it fires as the model does for {x.found:.0f} % of unseen pairs of inputs",
    groups.SOMATIC_COUNTS: "and the soma for {x.found:.0f} %",
    groups.WINDOW: "with a window of {x.found:.3g} ms for {x.wanted:.3g}",
    groups.DURATION: "and a plateau of {x.found:.3g} ms for {x.wanted:.3g}",
}


class FiringTest:
    """Asks for one hardware run after another, until they give a verdict.

    Each choice follows from the responses so far, so a journal's responses replay it.
    """

    def __init__(self, experiment: Experiment, number: int) -> None:
        """Tests with another `number` have other barrages."""
        self._experiment, self._scaled = experiment, ScaledModel.of(experiment)
        self._seed = experiment.search.seed or 0, VERDICT, number
        self._names = [*map(experiment.neuron.name_of, range(experiment.neuron.compartments))]
        self._found: dict[str, list[Response]] = defaultdict(list)
        self._expected: dict[str, Response] = {}
        self._barrages: list[Protocol] = []
        self._barrage_runs = 0
        self.runs = 0
        self.failed = 0
        """The readings that gave NaN, which whoever measures counts here."""

        sweeps = [x for x in experiment.target.sweeps if x.is_judged]
        currents = sorted({x.pa for x in sweeps})
        self._cell = {
            pa: float(np.mean([x.count for x in sweeps if x.pa == pa]))
            for pa in currents[:: math.ceil(len(currents) / limits.STEPS) or 1]
        }
        others = experiment.target.steps_pa if sweeps else experiment.judged_steps_pa
        self._steps = {pa: self._scaled.step(pa) for pa in sorted({*self._cell, *(others or ())})}
        self._nearby: dict[float, list[Response]] = {}
        self._main_site = self._scaled.main_site

    @property
    def fewest_runs(self) -> int:
        """For a match."""
        return FEWEST_BARRAGE_RUNS + len(self._steps)

    def protocols(self) -> Iterator[Protocol]:
        """Each must be answered with `add` before the next is taken."""
        yield from self._barrages_until(2)
        yield from self._steps.values()
        yield from self._barrages_until(_FIRST_BARRAGE_RUNS)
        if self._ruling(self._results()).verdict == "miss":
            return
        yield from self._barrages_until(FEWEST_BARRAGE_RUNS)
        while (ruling := self._ruling(results := self._results())).remedy:
            doubts = [each for each in results if each.state == "undecided"]
            currents = {x.pa for x in doubts if x.pa is not None}
            if any(x.group == groups.CELL_ERROR for x in doubts):
                currents |= {x.pa for x in results if x.pa in self._cell and (x.found or x.wanted)}
            for step in (self._steps[pa] for pa in sorted(currents)):
                yield from [step.for_spikes] * len(self._found[step.name])
            is_of_steps = all(x.group in (groups.STEP, groups.CELL_ERROR) for x in doubts)
            if not (currents and is_of_steps and ruling.reason == "firing-unsure"):
                yield from self._barrages_until(round(_GROWTH * self._barrage_runs))

    def _barrages_until(self, runs: int) -> Iterator[Protocol]:
        """Each run has a new input, but for the second, which shows the chip's repeatability."""
        while self._barrage_runs < runs:
            if self._barrage_runs == 1:
                yield self._barrages[0].for_spikes
                continue
            index = len(self._barrages)
            name = f"{BARRAGE} {index + 1}" if index else BARRAGE
            yield replace(self._fresh_input(index), name=name)

    def _fresh_input(self, index: int) -> Protocol:
        trains = self._scaled.barrage((*self._seed, index), LONGEST_RUN_US, QUIET_US)
        shown = Protocol(LONGEST_RUN_US, self._scaled.firing_sites[:1], trains, bin_us=2.0)
        return shown.for_spikes if index else shown

    def add(self, protocol: Protocol, response: Response) -> None:
        if protocol.name not in self._expected:
            self._expected[protocol.name] = as_stored(self._scaled.response(protocol))
            self._barrages += [protocol] * bool(protocol.trains)
        self._found[protocol.name].append(response)
        self._barrage_runs += bool(protocol.trains)
        self.runs += 1

    def _results(self) -> list[FeatureResult]:
        steps = [x for pa in self._steps for x in self._counts(pa)]
        results: list[FeatureResult] = []
        if of_cell := [x for x in steps if x.pa in self._cell and x.site == self._main_site]:
            held_out = [x.pa for x in self._experiment.target.sweeps if x.held_out]
            results += cell_results(of_cell, self._cell, held_out)
        results += self._input_results()
        for x in steps:
            is_judged = not (x.pa in self._cell and x.site == self._main_site)
            results.append(step_result(x, self._names[x.site], is_judged))
        return results

    def _input_results(self) -> Iterator[FeatureResult]:
        ms = self._scaled.scale.ms_per_us
        span = ms * QUIET_US, ms * LONGEST_RUN_US
        return barrage_results(self._in_ms(), self._names, *span, self._is_silent_at_rest)

    def _in_ms(self) -> list[Barrage]:
        def trains(response: Response) -> list[Floats]:
            return [self._scaled.scale.ms_per_us * each for each in response.spikes[0]]

        names = (each.name for each in self._barrages)
        return [Barrage(trains(self._expected[x]), [*map(trains, self._found[x])]) for x in names]

    def _counts(self, pa: float) -> Iterator[Step]:
        """Of the compartments that fire, but for plateaus, which trials judge.

        A recorded cell's spikes are counted during the step.
        """
        scaled, name = self._scaled, self._steps[pa].name
        if name not in self._expected:
            return
        if pa not in self._nearby:
            nearby = (scaled.step(share * pa).for_spikes for share in _NEARBY_CURRENTS)
            self._nearby[pa] = [*map(scaled.response, nearby)]
        stop = LEAD_IN_US + scaled.step_us if pa in self._cell else math.inf
        responses = (self._expected[name], *self._nearby[pa], *self._found[name])
        by_trials = [x.site for x in scaled.assays]
        for site in range(len(self._names)):
            model, less, more, *runs = (
                float(spike_count(each, site, LEAD_IN_US, stop)) for each in responses
            )
            if site == self._main_site or (site not in by_trials and (model or any(runs))):
                yield Step(pa, site, np.array(runs), model, (less, more))

    @cached_property
    def _is_silent_at_rest(self) -> bool:
        quiet = self._scaled.response(Protocol(LONGEST_RUN_US, ()).for_spikes)
        return not any(map(len, quiet.spikes[0]))

    def _ruling(self, results: Sequence[FeatureResult]) -> Ruling:
        missed = [x for x in results if x.state == "miss"]
        has_all_steps = all(each.name in self._expected for each in self._steps.values())
        if has_all_steps and (
            cell := next((x for x in missed if x.group == groups.CELL_ERROR), None)
        ):
            (fit,) = (x for x in results if x.group == groups.FIT_ERROR)
            is_the_fit = fit.found > (cell.tolerance or 0)
            return Ruling("fit-off" if is_the_fit else "cell-off", feature=_in_words(cell))
        if of_model := [x for x in missed if x.group in _MISSES]:
            worst = max(of_model, key=_share_of_tolerance)
            return Ruling(_MISSES[worst.group], feature=_in_words(worst))
        model, limit = self._scaled.model, self._experiment.target.error_limit
        if (lost := model.recording_error or 0) > limit:
            source = "cell" if model.cell else "recording"
            return Ruling("model-off", error=two_digits(lost), source=source, limit=limit)
        if self._barrage_runs < FEWEST_BARRAGE_RUNS:
            return Ruling("few-runs", runs=self.fewest_runs)
        if ruling := self._lack_of_spikes(results):
            return ruling
        if unsure := [x for x in results if x.state == "undecided"]:
            worst = max(unsure, key=_share_of_tolerance)
            margin = f"{two_digits(worst.margin or 0)} {worst.unit}".rstrip()
            return Ruling("firing-unsure", feature=_in_words(worst), margin=margin)
        if are_faults_frequent(self.failed, self.runs):
            faults = f"{self.failed} of {self.runs + self.failed} readings failed"
            return Ruling("faults-unsure", faults=faults)
        return Ruling("within-tolerance")

    def _lack_of_spikes(self, results: Sequence[FeatureResult]) -> Ruling | None:
        barrages, start = self._in_ms(), QUIET_US * self._scaled.scale.ms_per_us
        sites = [x.site or 0 for x in results if x.group == groups.COINCIDENCE]
        fewest, name = min(
            (model_spikes(barrages, k, start), self._names[k]) for k in sites or [self._main_site]
        )
        if fewest < FEWEST_SPIKES:
            return Ruling("few-spikes", name=name, spikes=counted(fewest, "spike"))
        return None

    def validation(self) -> Validation | None:
        """What the runs so far show.

        Its `miss` is that of the worst feature, scaled so that its tolerance is the timing's.
        """
        if not self.runs:
            return None
        results = self._results()
        ruling, judged = self._ruling(results), [x for x in results if x.tolerance]
        allowed = (1 - LEAST_COINCIDENCE) * Objective(self._experiment).size
        miss = allowed * max(map(_share_of_tolerance, judged), default=0)
        at_most = allowed * max((_share_of_tolerance(x, x.margin or 0) for x in judged), default=0)
        has_margins = len(self._barrages) > 1
        shown = [x for x in (BARRAGE, *(x.name for x in self._steps.values())) if self._found[x]]
        return Validation(
            repeats=self.runs,
            verdict=ruling.verdict,
            summary=_summary(ruling, results, self._names),
            fitness_mean=miss,
            fitness_sd=None,
            miss=miss,
            noise=None,
            length_constant=None,
            length_constant_sd=None,
            amplitudes=((),) * len(self._names),
            amplitude_sd=None,
            miss_at_most=at_most if has_margins else None,
            tolerance=allowed if has_margins else None,
            cause=ruling.cause,
            remedy=ruling.remedy,
            reason=ruling.reason,
            features=tuple(results),
            responses={
                name: replace(
                    self._found[name][0], spikes=tuple(x.spikes[0] for x in self._found[name])
                )
                for name in shown
            },
            expected={name: self._expected[name] for name in shown},
        )


def _share_of_tolerance(result: FeatureResult, margin: float = 0) -> float:
    return (abs(result.found - result.wanted) + margin) / (result.tolerance or 1)


def _in_words(x: FeatureResult) -> str:
    allowed = f"{two_digits(x.tolerance or 0)} {x.unit}"
    if x.group == groups.COINCIDENCE:
        return f"{x.name} is {x.found:z.2f}, and a match needs {LEAST_COINCIDENCE:g}"
    if x.group in (groups.PLATEAUS, groups.SOMATIC_COUNTS):
        return f"{x.name} is {x.found:.1f} %, and a match needs {x.wanted - (x.tolerance or 0):g} %"
    if not x.wanted and x.group not in groups.BEHAVIOUR:
        return f"{x.name} is {two_digits(x.found)} {x.unit}, and a match allows {allowed}"
    return f"{x.name} is {x.found:.3g} instead of {x.wanted:.3g} ± {allowed}"


def _summary(ruling: Ruling, results: Sequence[FeatureResult], names: Sequence[str]) -> str:
    """The figures against the user's cell, then those against the model, then the reason."""
    by_group: dict[str, list[FeatureResult]] = defaultdict(list)
    for each in results:
        by_group[each.group].append(each)
    lead = {"match": "Matches", "miss": "Misses", "undecided": "Undecided"}[ruling.verdict]
    repeats, rates = ({x.site: x for x in by_group[k]} for k in (groups.REPEATABILITY, groups.RATE))
    figures = []
    for x in by_group[groups.COINCIDENCE]:
        own = f"; the chip against itself {repeats[x.site].found:z.2f}" if x.site in repeats else ""
        where = f"in {names[x.site or 0]}, " if len(rates) > 1 else ""
        figures.append(
            f"{where}coincidence factor {x.found:z.2f} (±{COINCIDENCE_MS:g} ms{own}) "
            f"at {rates[x.site].found:.3g} Hz for the model's {rates[x.site].wanted:.3g} Hz"
        )
    for site in (x.site for x in by_group[groups.PLATEAUS]):
        shown = [x for x in results if x.site == site and x.group in _OF_TRIALS]
        where = f"in {names[site or 0]}, " if len(by_group[groups.PLATEAUS]) > 1 else ""
        figures.append(where + ", ".join(_OF_TRIALS[x.group].format(x=x) for x in shown))
    if steps := [x for x in by_group[groups.STEP] if x.tolerance]:
        off, count = max(abs(x.found - x.wanted) for x in steps), len({x.pa for x in steps})
        counts = f"up to {math.ceil(10 * off) / 10:g} from" if off else "equal to"
        figures.append(f"spike counts {counts} the model's at {counted(count, 'step')} of current")
    model = "; ".join(figures) or "the model does not fire"
    sentences = [f"{lead}: {model}."]
    for cell in by_group[groups.CELL_ERROR]:
        error, fit, chip = (
            two_digits(by_group[k][0].found)
            for k in (groups.CELL_ERROR, groups.FIT_ERROR, groups.CHIP_ERROR)
        )
        is_of_the_model = ruling.reason in _MISSES.values()
        link = " the model, though" if cell.state == "match" else " the model;"
        sentences = [
            f"{lead}{link if is_of_the_model else ':'} the f-I curve is {error} spikes RMS "
            f"from your cell's, and the limit is {two_digits(cell.tolerance or 0)}.",
            f"The fitted model is {fit} from the cell, and the chip is {chip} from that model.",
            f"Against the model: {model}.",
        ]
    if ruling.cause and ruling.reason != "cell-off":
        sentences.append(f"{capitalised(ruling.cause)}.")
    return " ".join(sentences)
