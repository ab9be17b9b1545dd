"""The results that the window shows, and the step of the run that is selected."""

from collections.abc import Sequence

from PySide6.QtCore import QObject, Signal

from dendrotune.results import Run, Samples, Sweep

_EARLIER_RUNS = 200


class ShownResults(QObject):
    """Owns the run and the sweep in view, the runs laid over them, and the selected step."""

    run_changed = Signal()
    sweep_changed = Signal()
    """The sweep is new, or the earlier runs that are marked on it."""
    samples_arrived = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.run: Run | None = None
        self.step = 0
        self.others: tuple[Run, ...] = ()
        self.repeated: tuple[Run, ...] = ()
        """The runs of the latest study, if they can be validated together."""
        self.earlier: tuple[Run, ...] = ()
        self.sweep: Sweep | None = None
        self.opened: Sweep | Samples | None = None
        """The stored result that the window was turned to, if that is no run."""
        self.aside: tuple[Run, ...] = ()
        """The shown runs, while the neuron is edited into a shape that is not theirs."""

    def show(self, result: Run | Sweep | Samples) -> None:
        if isinstance(result, Run):
            self.show_run(result)
        elif isinstance(result, Samples):
            self.samples_arrived.emit(result)
        else:
            self.sweep = result
            self.sweep_changed.emit()

    def show_run(self, run: Run | None, others: Sequence[Run] = ()) -> None:
        """Shows a run at its last step, unless the user has gone back within the same run."""
        before = self.run
        held = (
            before is not None
            and run is not None
            and before.started == run.started
            and self.step < min(len(before.generations), len(run.generations)) - 1
        )
        self._replace(run, others)
        if run and run.status != "running":
            self._remember([run, *others])
        last = max(0, len(run.generations) - 1) if run else 0
        self.select_step(self.step if held else last)

    def show_opened(self, result: Sweep | Samples) -> None:
        self._replace(None, ())
        self.opened = result
        self.select_step(0)
        self.show(result)

    def set_aside(self) -> None:
        if self.run:
            self.aside = (self.run, *self.others)
            self.run, self.others = None, ()
            self.select_step(0)

    def select_step(self, step: int) -> None:
        self.step = step
        self.run_changed.emit()

    def add_repeated(self, runs: Sequence[Run], comparable: bool) -> None:
        self.repeated = tuple(runs) if comparable else ()
        self._remember(runs)
        self.sweep_changed.emit()

    def forget_repeated(self) -> None:
        self.repeated = ()

    def _replace(self, run: Run | None, others: Sequence[Run]) -> None:
        self.run = run
        self.others = tuple(others)
        self.opened = None
        self.aside = ()

    def _remember(self, runs: Sequence[Run]) -> None:
        """Keeps the last generation of each run, for the landscape's markers."""
        ends = (
            Run(
                experiment=r.experiment,
                backend=r.backend,
                generations=r.generations[-1:],
                started=r.started,
            )
            for r in runs
        )
        unique = {run.started: run for run in (*self.earlier, *ends) if run.estimate}
        self.earlier = tuple(unique.values())[-_EARLIER_RUNS:]
