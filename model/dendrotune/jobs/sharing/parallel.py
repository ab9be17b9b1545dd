"""The back end of the parallel GA: each individual of a generation sits on circuits of its own."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.backends.base import Backend, Request
from dendrotune.chip_model import Chip, ChipModel, KeptModel, Learner, Outputs, PriorKnowledge
from dendrotune.chip_model.kept import family_of
from dendrotune.errors import BackendError, InputError
from dendrotune.experiment import Experiment
from dendrotune.hardware.placement import free_places
from dendrotune.jobs.measuring.acquisition import STREAMS
from dendrotune.jobs.sharing.chip import CopyBackend, SharedChip, Workload, observation_or_raise
from dendrotune.jobs.sharing.job import layout_of
from dendrotune.jobs.sharing.survey import Surveyor
from dendrotune.jobs.tuning.keeper import circuits_of
from dendrotune.observe.observation import PEAK, Observation
from dendrotune.search.model_units import curves_of, nearest_codes
from dendrotune.validation.tolerance import Coarseness

_SURVEY_STEPS, _SURVEY_STEPS_OF_THE_FIRST = 7, 14
_CADC_SPIKES, _FEWEST_CADC_RUNS = 6, 9


class _Place:
    """One neuron's circuits, as the chip model knows them."""

    def __init__(
        self, number: int, backend: Backend, model: ChipModel, knowledge: PriorKnowledge
    ) -> None:
        self.number, space = number, backend.neuron.space
        fit = knowledge.kept.fit_of(knowledge.placement.circuits, family_of(space, has_traces=True))
        assert fit is not None
        self.curves, self._modes = curves_of(fit, space, knowledge.placement), space.mode_places
        self._chip: Chip = Learner(model, knowledge).expected()

    def peaks(self, settings: Ints) -> Floats:
        outputs = self._chip.respond(settings, self._modes).amplitudes
        return self._chip.model.outputs.observation(outputs).peaks.clip(1)


class ParallelBackend(CopyBackend):
    """Measures a whole generation in one pass, with each individual on circuits of its own.

    Settings and readings are those of the first neuron, on which the solution will lie.

    An individual's conductances are set on other circuits. Those have other gains, so its readings
    are scaled by the ratio of the peaks that the chip model expects in both places.
    """

    def __init__(self, first: Backend, experiment: Experiment, bad: set[int]) -> None:
        if not (first.placement and first.host):
            raise InputError(
                f"needs a chip with circuits, which the back end {first.choice.name} has not",
                "search.parallel",
            )
        search, start = experiment.search, first.placement.circuits[0]
        free = free_places(layout_of(first), start, bad)[: search.population]
        elites = search.elites if search.reads("elites") else 0
        if len(free) <= max(1, elites):
            raise InputError(
                f"the chip has room for only {len(free)} of these neurons, which is no population",
                "search.parallel",
            )
        runs = max(_CADC_SPIKES * len(experiment.inputs), _FEWEST_CADC_RUNS)
        self.chip = SharedChip(first, free, runs, samples_gains=True)
        super().__init__(self.chip, 0)
        self.rows_at_once, self._experiment = len(free), experiment
        self._places: list[_Place] = []

    def surveys(self, kept: KeptModel) -> Iterator[tuple[Surveyor, int, list[int]]]:
        """The surveys of the circuits that the model does not know, with their steps and neurons.

        The errors of the other circuits average out, but not those of the first. So these get more
        measurements, with every input.
        """
        unknown = [n for n in range(len(self.chip.copies)) if not self._knows(kept, n)]
        if any(number != 0 for number in unknown):
            yield (
                Surveyor(self.chip, self._experiment, self._experiment.inputs),
                _SURVEY_STEPS,
                unknown,
            )
        if 0 in unknown:
            every = tuple(range(self.neuron.compartments))
            yield Surveyor(self.chip, self._experiment, every), _SURVEY_STEPS_OF_THE_FIRST, [0]

    def use_model(self, kept: KeptModel) -> None:
        """Works out from the model which places it can use. The modes must have been chosen."""
        self._places = []
        for n, backend in enumerate(self.chip.copies):
            backend.set_modes(self.neuron.modes)
            is_fault_free = kept.faults.keys().isdisjoint(circuits_of(backend).circuits)
            if self._knows(kept, n) and is_fault_free:
                self._places.append(_Place(n, backend, self._model, self._knowledge(kept, n)))
        if not self._places or self._places[0].number:
            raise BackendError("the survey found the neuron's own circuits faulty; run it again")

    def expected(self, request: Request, generations: int, alone: int) -> tuple[int, float]:
        """The hardware runs and seconds, with so many measurements of the first neuron `alone`."""
        first = self.chip.copies[0]
        alone += _SURVEY_STEPS_OF_THE_FIRST
        count, seconds = self.chip.expected(request, Workload(_SURVEY_STEPS + generations))
        if first.vectorised:
            seconds = 0.0
        count += alone * first.hardware_runs(request)
        return count, seconds + alone * first.seconds(len(request.inputs))

    def coarseness(self, request: Request) -> Coarseness:
        return Coarseness()

    def queue(self, request: Request) -> bool:
        return False

    def observe(self, request: Request) -> Observation:
        before = self.chip.hardware_runs
        try:
            if request.trial.stream != STREAMS["search"]:
                return observation_or_raise(self.chip.read_fast({0: request})[0])
            rows, size = range(len(request.settings)), len(self._places)
            found = [
                x
                for i in rows[::size]
                for x in self._measure_in_parallel(request, rows[i : i + size])
            ]
            names = dict.fromkeys((PEAK, *request.features))
            joined = {name: np.concatenate([x.features[name] for x in found]) for name in names}
            return Observation(tuple(request.inputs), joined)
        finally:
            self.uncounted_runs += self.chip.hardware_runs - before

    def _measure_in_parallel(self, request: Request, rows: range) -> Iterator[Observation]:
        """Measures each of these rows in a place of its own, as the first neuron would read it."""
        home, settings = self._places[0], request.settings[rows]
        values = home.curves[np.arange(settings.shape[1]), settings]
        # Elites come first, and must not meet the same circuits' error in every generation.
        turn = (request.trial.step * 7 + request.rows[rows[0]]) % len(self._places)
        places = (self._places[turn:] + self._places[:turn])[: len(rows)]
        asked = {
            place.number: replace(
                request, settings=nearest_codes(place.curves, own)[None], rows=[request.rows[row]]
            )
            for place, own, row in zip(places, values, rows, strict=True)
        }
        answers = self.chip.observe(asked)
        for place, at_home in zip(places, home.peaks(settings), strict=True):
            ratio = at_home / place.peaks(asked[place.number].settings)
            found = answers[place.number]
            if isinstance(found, Exception):
                yield self._failed(ratio.shape)
            else:
                scaled = {name: (x.T * ratio.T).T.round(3) for name, x in found.features.items()}
                yield Observation(found.inputs, scaled)

    def _failed(self, peak_shape: tuple[int, ...]) -> Observation:
        shapes = dict.fromkeys(self.features, (*peak_shape, self.bins)) | {PEAK: peak_shape}
        return Observation((), {name: np.full(shape, np.nan) for name, shape in shapes.items()})

    @property
    def _model(self) -> ChipModel:
        experiment = self._experiment
        used = np.ones((self.neuron.compartments, len(experiment.inputs)), dtype=bool)
        outputs = Outputs(self.neuron.tree, experiment.inputs, used, self.bins)
        return ChipModel(self.neuron, experiment.protocol, outputs)

    def _knowledge(self, kept: KeptModel, n: int) -> PriorKnowledge:
        unbiased = self._experiment.target.basis.from_outside
        return PriorKnowledge(kept, circuits_of(self.chip.copies[n]), unbiased)

    def _knows(self, kept: KeptModel, n: int) -> bool:
        return Learner(self._model, self._knowledge(kept, n)).knows_the_circuits
