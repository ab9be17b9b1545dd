"""The chosen back end, its chip model, and estimates of what jobs would cost on it."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from dendrotune.backends.base import BackendChoice
from dendrotune.backends.select import create_backend
from dendrotune.chip_model import KeptModel
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.jobs import specs
from dendrotune.jobs.costs import Cost, cost_on_chip
from dendrotune.jobs.sharing.job import room_for_copies
from dendrotune.jobs.tuning.keeper import AUTO
from dendrotune.registry import Entry, backend_entry
from dendrotune.results import BackendInfo, Neurons, Run
from dendrotune.storage.chip_model import remembered_path, stored_or_none
from dendrotune.storage.workstation import backend_choice, remember
from dendrotune_desktop.state.runner import Runner
from dendrotune_desktop.state.worker import Tasks


class ChosenBackend(QObject):
    """Holds the chosen back end and chip model, and what the back end reported on connecting."""

    chosen = Signal()
    changed = Signal()
    """Another back end was chosen, or the chosen one has connected."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.choice = BackendChoice()
        # Damaged settings are reported once the user chooses a back end.
        with suppress(InputError):
            self.choice = backend_choice(None)
        self.reached: BackendInfo | None = None
        """What the back end reported, once a job has connected."""

    @property
    def entry(self) -> Entry:
        return backend_entry(self.choice.name)

    @property
    def identity(self) -> str | None:
        """The chip's name in a chip model. For a real chip or a rig it is None until connected."""
        if self.entry.real_chip or self.entry.users_code:
            return self.reached.identity if self.reached else None
        chip = self.choice.chip if self.entry.numbered_chips else None
        return BackendInfo(self.choice.name, simulated=True, chip=chip).identity

    @property
    def model_path(self) -> Path | None:
        source = self.choice.chip_model
        if source.strip().lower() == AUTO:
            return remembered_path(self.identity) if self.identity else None
        return Path(source).expanduser() if source else None

    def choose_model(self, source: str) -> None:
        """Chooses the chip model, and remembers that for the workstation.

        The other settings are not remembered with it, since they may be those of a past run.
        """
        self.choice = self.choice.model_copy(update={"chip_model": source})
        self.chosen.emit()
        self.changed.emit()
        remember(backend_choice(self.choice.name, chip_model=source))

    def choose(self, choice: BackendChoice) -> None:
        self.choice, self.reached = choice, None
        self.chosen.emit()
        self.changed.emit()

    def follow(self, backend: BackendInfo) -> None:
        """Switches the choice to the back end that a job is running on."""
        if not self.matches(backend):
            chip = backend.chip if isinstance(backend.chip, int) else None
            self.choose(backend_choice(backend.name, chip=chip, day=backend.day))

    def note_reached(self, backend: BackendInfo) -> None:
        if backend != self.reached and self.matches(backend):
            self.reached = backend
            self.changed.emit()

    def matches(self, backend: BackendInfo) -> bool:
        """Whether a result from that back end comes from the chosen one, on the chosen day."""
        return self.is_same_chip(backend) and (backend.day or 0) == self.choice.day

    def is_same_chip(self, backend: BackendInfo) -> bool:
        same_number = not isinstance(backend.chip, int) or backend.chip == self.choice.chip
        return same_number and backend.name == self.choice.name


Stamp = tuple[Path, int, int] | None


class ChipModels(QObject):
    """Owns the chip models that have been read, and reads one again when its file changes."""

    changed = Signal()

    def __init__(
        self, parent: QObject, backend: ChosenBackend, runner: Runner, tasks: Tasks
    ) -> None:
        super().__init__(parent)
        self._backend, self._tasks = backend, tasks
        self.chosen: KeptModel | None = None
        """None while there is none, its file is new, or it is being read."""
        self._opened: KeptModel | None = None
        self._unreadable = ""
        self._stamp: Stamp = None
        backend.chosen.connect(self._close_opened)
        runner.state_changed.connect(self._close_opened)
        backend.changed.connect(self._renew)
        runner.ended.connect(self._renew)
        self._renew()

    @property
    def shown(self) -> KeptModel | None:
        return self._opened or self.chosen

    @property
    def problem(self) -> str:
        """Why a job would refuse the chosen model."""
        chip, model = self._backend.identity, self.chosen
        if model and chip and model.chip != chip:
            return f"the chip model is that of {model.chip}, but this is {chip}"
        return self._unreadable

    def show_opened(self, model: KeptModel) -> None:
        """Shows a model until a job starts, or another back end or model is chosen."""
        self._opened = model
        self.changed.emit()

    def _close_opened(self) -> None:
        if self._opened:
            self._opened = None
            self.changed.emit()

    def _renew(self) -> None:
        before = self._stamp
        stamp = self._stamp = stamp_of(self._backend.model_path)
        if stamp == before:
            return
        if not (stamp and before and stamp[0] == before[0]):
            self._take(stamp, None)
        if stamp:
            read = partial(stored_or_none, stamp[0])
            self._tasks.run(read, partial(self._take, stamp), partial(self._take, stamp, None))

    def _take(
        self, stamp: Stamp, model: KeptModel | None, error: BaseException | None = None
    ) -> None:
        if stamp == self._stamp:
            self.chosen, self._unreadable = model, str(error or "")
            self.changed.emit()


def stamp_of(path: Path | None) -> Stamp:
    """A file's path, time of change and size, or None if there is no such file."""
    if path is None:
        return None
    try:
        status = path.stat()
    except OSError:
        return None
    return path, status.st_mtime_ns, status.st_size


def to_validate(neurons: Neurons) -> tuple[int, ...]:
    """The undecided copies, or else all that have a solution."""
    return tuple(neurons.undecided or (n for n, run in enumerate(neurons.runs) if run.estimate))


class Costs:
    """Works out what jobs would cost. Each method raises InputError if the job would be refused."""

    def __init__(self, backend: ChosenBackend, models: ChipModels) -> None:
        self._backend, self._models = backend, models

    def search(self, experiment: Experiment) -> Cost:
        spec = specs.SearchSpec(experiment, chip_model=self._model())
        return Cost.of(spec.build(self._backend.choice))

    def search_on_chip(self, experiment: Experiment) -> Cost:
        return self._on_chip(specs.SearchSpec(experiment, chip_model=self._model()))

    def survey(self, experiment: Experiment, copies: int) -> Cost:
        return self._on_chip(specs.SurveySpec(experiment, copies=copies, chip_model=self._model()))

    def replicate(self, experiment: Experiment, copies: int) -> Cost:
        return self._on_chip(specs.ReplicateSpec(experiment, copies, None, self._model()))

    def touch_up(self, solution: Run | Neurons) -> Cost:
        return self._on_chip(specs.TouchUpSpec(solution, chip_model=self._model()))

    def validate(self, neurons: Neurons) -> Cost:
        """The cost of validating these neurons, without a time: no other chip has them."""
        spec = specs.ValidateNeuronsSpec(neurons, to_validate(neurons), in_place=True)
        return Cost.of(spec.build(self._backend.choice))._replace(seconds=0)

    def room(self, experiment: Experiment) -> tuple[int, int]:
        """How many copies fit on the chip, and how many of them avoid the known bad circuits."""
        bad = self._models.chosen.faults if self._models.chosen else ()
        return room_for_copies(create_backend(experiment, self._backend.choice), bad)

    def _model(self) -> KeptModel | str:
        if problem := self._models.problem:
            raise InputError(problem)
        if not self._backend.choice.chip_model:
            return ""
        return self._models.chosen or KeptModel("", simulated=False)

    def _on_chip(self, spec: specs.JobSpec[Any]) -> Cost:
        return cost_on_chip(spec, self._backend.choice)
