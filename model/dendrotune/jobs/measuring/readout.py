"""Measures the gain with which each compartment is read, which a network never sees.

At one setting these gains cannot be told from the cable. Across couplings they can: at the
strongest, an EPSP's tail has one voltage everywhere, and at a weak one each leak shows by itself.
The chip model is fitted to both, and its posterior gives the gains with their uncertainty. Tuned
weights are measured at a second value too, since a network will not use those of the tuning.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.backends.base import Backend
from dendrotune.chip_model import (
    Chip,
    ChipModel,
    Learner,
    Measurements,
    Outputs,
    Posterior,
    PriorKnowledge,
    update,
)
from dendrotune.chip_model.prior import READOUT_SD
from dendrotune.experiment import Experiment
from dendrotune.experiment.target import ReadoutGains
from dendrotune.jobs.measuring.acquisition import Acquisition
from dendrotune.jobs.measuring.batch import Batch, Readout
from dendrotune.neuron.kinds import CAPACITANCE, COUPLING, LEAK, SYNAPSE, WEIGHT
from dendrotune.observe.observation import TRACE
from dendrotune.threads import one_blas_thread

ACTIVITY = "Measuring the read-out"
_STRONG_REPEATS = 2
"""The strongest couplings tell most, and give the lowest EPSPs."""
_SHARE_OF_THE_WEIGHTS = 0.25
_LEAKS, _WEAK_COUPLINGS = (300, 600, 1022), (100, 300, 600)
"""The first that keep the EPSPs low enough are taken. A lower leak would let a membrane float."""
_WANTED_STEPS, _MOST_STEPS = 180.0, 400.0
_LARGEST_LOG_GAIN = 0.5
"""Beyond this, the fit has explained something else by a gain."""


class _Setting(NamedTuple):
    codes: Ints
    modes: Ints


def planned_readouts(experiment: Experiment, backend: Backend) -> int:
    """The measurements that the gains take. A target from the chip was read through the same."""
    search = experiment.search
    is_needed = has_unknown_gains(experiment, backend)
    if not is_needed or (search.budget == 0 and not search.validations):
        return 0
    return 1 + _STRONG_REPEATS + (WEIGHT in experiment.neuron.space.kinds)


def has_unknown_gains(experiment: Experiment, backend: Backend) -> bool:
    target = experiment.target
    return target.aim.reads_epsps and target.basis.from_outside and not backend.reads_membrane


class ReadoutMeasurement:
    """Takes the measurements for the gains, and holds their result."""

    def __init__(self, experiment: Experiment, backend: Backend, acquisition: Acquisition) -> None:
        self._experiment, self._backend, self._acquisition = experiment, backend, acquisition
        self._sites = tuple(range(experiment.neuron.compartments))
        self.gains: ReadoutGains | None = None

    def take(self) -> Iterator[str]:
        experiment, backend = self._experiment, self._backend
        space, every = experiment.neuron.space, np.ones((len(self._sites),) * 2, dtype=bool)
        readout = Readout(self._sites, experiment.protocol.spikes, True, every, extras=(TRACE,))
        found: list[tuple[_Setting, Batch]] = []
        try:
            for step, setting in enumerate(_settings(experiment)):
                backend.set_modes(space.chosen_modes(setting.modes))
                batch = Batch("readout", step, setting.codes[None].copy(), readout)
                for _ in self._acquisition.fill(batch):
                    yield ACTIVITY
                found += [(setting, batch)] if batch.good.all() else []
        finally:
            backend.set_modes(experiment.neuron.modes)
        with one_blas_thread():
            posterior = self._fitted(found) if found else None
        self.gains = _gains_of(posterior, len(self._sites), backend.info.origin)

    def _fitted(self, found: Sequence[tuple[_Setting, Batch]]) -> Posterior:
        traces = [batch.observed.features.get(TRACE) for _, batch in found]
        bins = min(0 if x is None else _known_bins(x) for x in traces)
        neuron = self._experiment.neuron
        # A fit to peaks would take untuned kinds as nominal, and put their mismatch into the gains.
        tune = neuron.tune if bins else (*neuron.tune, CAPACITANCE.name, SYNAPSE.name)
        model = _model(self._experiment, bins, tune)
        own = [model.space.names.index(name) for name in neuron.space.names]
        codes, modes = (np.tile(x, (len(found), 1)) for x in _untuned(model))
        codes[:, own] = [batch.settings[0] for _, batch in found]
        modes[:, own] = [setting.modes for setting, _ in found]
        outputs = np.vstack([model.outputs.of(batch.observed) for _, batch in found])
        steps = np.arange(1, len(found) + 1)
        return update(model, Measurements(codes, modes, outputs, np.ones_like(steps), steps))


def remembered_gains(
    experiment: Experiment, backend: Backend, knowledge: PriorKnowledge
) -> ReadoutGains:
    """The gains as a kept chip model has them, for an answer without any measurement."""
    model = _model(experiment, backend.trace_bins, experiment.neuron.tune)
    with one_blas_thread():
        prior = Learner(model, knowledge).before_data()
    return _gains_of(prior, experiment.neuron.compartments, backend.info.origin)


def _gains_of(posterior: Posterior | None, count: int, origin: str) -> ReadoutGains:
    """The gains about their geometric mean, which nothing can tell from the inputs' strength.

    If no cable explains the measurements, the gains are as uncertain as they were before.
    """
    logs, factor, exponents = np.zeros(count), READOUT_SD * np.eye(count), np.ones(count)
    if posterior and not posterior.misfit:
        fitted = posterior.parameters["readout"]
        if np.ptp(fitted) < 2 * _LARGEST_LOG_GAIN:
            logs, factor = fitted, posterior.blocks(posterior.covariance_factor)["readout"]
            exponents = _weight_exponents(posterior)
    square = np.linalg.qr((factor - factor.mean(axis=0)).T).R.T
    return ReadoutGains(
        gains=np.exp(logs - logs.mean()).round(5).tolist(),
        covariance_factor=square.round(6).tolist(),
        weight_exponents=exponents.clip(0.25, 4).round(4).tolist(),
        measured_on=origin,
    )


def _weight_exponents(posterior: Posterior) -> Floats:
    """The slope of each input's log current against its log weight, where it was measured."""
    space = posterior.model.space
    if (weights := space.blocks.get(WEIGHT.name)) is None:
        return np.ones(space.tree.size)
    measured, sites = posterior.data.settings[:, weights], range(space.tree.size)
    low = measured.min(axis=0, initial=round(_SHARE_OF_THE_WEIGHTS * WEIGHT.highest))
    high = measured.max(axis=0, initial=0) if len(measured) else WEIGHT.highest
    high, curves = np.maximum(high, low + 1), posterior.curves[weights]
    return np.asarray((curves[sites, high] - curves[sites, low]) / np.log(high / low))


def _known_bins(traces: Floats) -> int:
    return int(np.isfinite(traces).all(axis=(0, 1, 2)).cumprod().sum())


def _model(experiment: Experiment, bins: int, tune: Sequence[str]) -> ChipModel:
    neuron = experiment.neuron.model_copy(update={"tune": tuple(tune)})
    n = neuron.compartments
    outputs = Outputs(neuron.tree, range(n), np.ones((n, n), dtype=bool), bins)
    return ChipModel(neuron, experiment.protocol, outputs)


def _untuned(model: ChipModel) -> _Setting:
    return _Setting(model.space.untuned, model.space.mode_places)


def _settings(experiment: Experiment) -> list[_Setting]:
    """Equal leaks with weak and with the strongest couplings, whatever ranges the search has."""
    model = _model(experiment, 0, experiment.neuron.tune)
    for leak, coupling in itertools.product(_LEAKS, _WEAK_COUPLINGS):
        weak, height = _with_weights(model, leak, coupling, strongest_mode=False)
        if height <= _MOST_STEPS:
            break
    strong, _ = _with_weights(model, leak, COUPLING.highest, strongest_mode=True)
    settings = [weak, *[strong] * _STRONG_REPEATS]
    if weights := model.space.blocks.get(WEIGHT.name):
        codes = strong.codes.copy()
        codes[weights] = np.ceil(_SHARE_OF_THE_WEIGHTS * codes[weights])
        settings.append(strong._replace(codes=codes))
    return settings


def _with_weights(
    model: ChipModel, leak: int, coupling: int, strongest_mode: bool
) -> tuple[_Setting, float]:
    """The setting with weights that suit it, and its highest EPSP on the nominal chip."""
    space, (codes, modes), chip = model.space, _untuned(model), Chip.expected(model)
    codes[space.blocks[LEAK.name]], codes[space.blocks[COUPLING.name]] = leak, coupling
    if strongest_mode and COUPLING in space.automatic:
        modes[space.blocks[COUPLING.name]] = len(COUPLING.modes) - 1

    def own_peaks() -> Floats:
        outputs = chip.respond(codes[None], modes).amplitudes
        return np.asarray(model.outputs.observation(outputs).peaks[0].diagonal())

    if weights := space.blocks.get(WEIGHT.name):
        codes[weights] = WEIGHT.lowest
        codes[weights] = (_WANTED_STEPS / own_peaks()).round().clip(WEIGHT.lowest, WEIGHT.highest)
    return _Setting(codes, modes), float(own_peaks().max())
