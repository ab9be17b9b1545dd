"""The Target form: what to match, where the wanted values come from, and what to tune."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal

from dendrotune.experiment import Experiment
from dendrotune.experiment.passive_model import PassiveModel
from dendrotune.experiment.sources import Amplitudes, Dendrite, Numbers, Reference, Source
from dendrotune.experiment.target import SOURCES
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.storage.experiment import with_source
from dendrotune.validation.overall import model_error
from dendrotune_desktop.panels.experiment.editors import FeaturesEditor, ModelEditor, TunedKinds
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.messages import Messages
from dendrotune_desktop.widgets.controls import MUTED, ComboBox, Label, LineEdit
from dendrotune_desktop.widgets.form import Form
from dendrotune_desktop.wording.targets import target_in_words


class TargetForm(Form):
    """Edits the target. Its rows follow the source of the wanted values."""

    table_wanted = Signal()

    def __init__(self, document: Document, messages: Messages) -> None:
        super().__init__(document)
        self._messages = messages
        self._had_features = False
        self.source = ComboBox("Values from", {each.label: tag for tag, each in SOURCES.items()})
        self.summary = Label(tone=MUTED, wrap=True)
        self.model = ModelEditor(document)
        self.features = FeaturesEditor(document)
        self.tuned = TunedKinds(document, messages)
        self._add_rows()
        self.source.activated.connect(self._change_source)
        document.changed.connect(self._show_target)
        self._show_target()
        self.refresh()

    def _add_rows(self) -> None:
        self.add_heading("What to match")
        self.add_field("target.objective", wide=True)
        self.add_heading("Wanted values")
        self.add_row("", self.source)
        self.add_field("target.length_constant", _is(Numbers))
        self.add_field("target.length_constant_um", _is(Dendrite))
        self.add_field("target.um_per_compartment", _is(Dendrite))
        self.add_field(
            "target.amplitude", lambda e: _is(Numbers, Dendrite)(e) and e.target.aim.needs_height
        )
        self.add_field("target.reference", _is(Reference), empty=str(DAC_MIDDLE))
        self.add_row("", self.model, _is(PassiveModel), key="target.model")
        self.add_row("", self.summary, lambda e: not _is(Numbers)(e))
        self.add_field("target.fit", lambda e: e.target.aim.fits_length)
        self.add_heading("What to tune")
        self.add_row("", self.tuned)
        self.add_field("neuron.genes")
        self.add_heading("Features of single EPSPs", folded=True)
        self.add_row("", self.features, key="target.features")
        self.add_heading("More", folded=True)
        self.add_field("name")
        self.add_field("target.repeats", _is(Reference), empty="as needed")
        self.add_field("target.speed_up")
        self.add_field("target.error_limit", lambda e: model_error(e) is not None)
        self.add_field(
            "target.shape_only", lambda e: _is(Amplitudes, Reference)(e) or e.target.shape_only
        )

    def _show_target(self) -> None:
        experiment = self._document.experiment
        self.source.select(experiment.target.basis.tag)
        self.summary.setText(_target_summary(experiment))
        speed_up = self.editors["target.speed_up"]
        assert isinstance(speed_up, LineEdit)
        speed_up.setPlaceholderText(f"{experiment.speed_up:g}, automatic")
        has_features = bool(experiment.target.features)
        if has_features and not self._had_features and (fold := self.fold_over(self.features)):
            fold.setChecked(True)
        self._had_features = has_features

    def _change_source(self) -> None:
        source = SOURCES[self.source.currentData()]
        if source is Amplitudes:
            self.table_wanted.emit()
        elif not isinstance(self._document.experiment.target.basis, source):
            change = partial(with_source, source)
            self._messages.attempt(
                partial(self._document.apply, change, "Change the target's source")
            )
        self._show_target()


def _is(*sources: type[Source]) -> Callable[[Experiment], bool]:
    return lambda experiment: isinstance(experiment.target.basis, sources)


def _target_summary(experiment: Experiment) -> str:
    target = experiment.target
    if target.needs_measuring:
        return "The target is measured at these DAC values before the search."
    parts = [target.source or (f"Measured on {target.measured_on}" if target.measured_on else "")]
    parts.append(f"To match: {target_in_words(experiment)}")
    return " ".join(f"{part.rstrip('.')}." for part in parts if part)
