"""The neurons that the chip's map shows, and the neuron and the circuit that are selected."""

from PySide6.QtCore import QObject, Signal

from dendrotune.chip_model import KeptModel
from dendrotune.report.outcome import Standing, standings
from dendrotune.results import Neurons, Run, SharedResult, Survey
from dendrotune_desktop.state.chip_model import ChipModels
from dendrotune_desktop.state.results import ShownResults


class ShownChip(QObject):
    """Owns what the chip's map shows, and what is selected on it.

    The selected copy is the shown run. Without a job on many neurons, the map shows that run.
    """

    changed = Signal()

    def __init__(self, parent: QObject, results: ShownResults, models: ChipModels) -> None:
        super().__init__(parent)
        self._results, self._models = results, models
        self.together: SharedResult | None = None
        self.selected: int | None = None
        self.circuit: int | None = None
        """Where the user has pointed; None for the selected neuron as a whole."""
        self._standings: tuple[SharedResult | Run | None, list[Standing]] = None, []
        results.run_changed.connect(self._follow_run)
        models.changed.connect(self.changed)

    @property
    def result(self) -> SharedResult | Run | None:
        """The neurons on the map. A run on another chip than the shown model's is left out."""
        run, model = self._results.run, self._models.shown
        is_elsewhere = run and model and model.chip != run.backend.identity
        return self.together or (None if is_elsewhere else run)

    @property
    def model(self) -> KeptModel | None:
        """The shown chip model, if it is of the chip that the neurons are on."""
        model, result = self._models.shown, self.result
        return None if model and result and model.chip != result.backend.identity else model

    @property
    def standings(self) -> list[Standing]:
        if (result := self.result) is not self._standings[0]:
            self._standings = result, standings(result) if result else []
        return self._standings[1]

    @property
    def neurons(self) -> Neurons | None:
        return self.together if isinstance(self.together, Neurons) else None

    @property
    def selected_copy(self) -> Run | None:
        runs = self.neurons.runs if self.neurons else ()
        return runs[self.selected] if runs and self.selected is not None else None

    @property
    def selected_circuits(self) -> list[int]:
        """The circuits of the selected neuron, or else of the shown run if it is on this chip."""
        run, result = self._results.run, self.result
        if self.selected is not None:
            return list(self.standings[self.selected].circuits)
        if run and run.placement and result and run.backend.identity == result.backend.identity:
            return run.placement.circuits
        return []

    def show(self, together: SharedResult | None) -> None:
        before, self.together = self.together, together
        if not (before and together and before.started == together.started):
            self.selected = 0 if together else None
            self.circuit = None
        self._show_selected()

    def select(self, neuron: int | None, circuit: int | None = None) -> None:
        if self.together and neuron is not None:
            self.selected = neuron
        self.circuit = circuit
        self._show_selected()

    def _show_selected(self) -> None:
        if (copy := self.selected_copy) and copy is not self._results.run:
            self._results.show_run(copy)
        else:
            self.changed.emit()

    def _follow_run(self) -> None:
        run = self._results.run
        if run and isinstance(self.together, Survey) and run.started > self.together.started:
            self.together = None
        if run is not self.selected_copy:
            self.selected = None
        self.changed.emit()
