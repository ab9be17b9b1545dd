"""The Strategy form: how to search, and what each strategy would cost on a chip."""

from contextlib import suppress
from functools import partial

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment, Search
from dendrotune.jobs.costs import reference_seconds, search_seconds
from dendrotune.registry import STRATEGIES
from dendrotune.search.base import planned_measurements
from dendrotune.text import counted
from dendrotune_desktop.state.costs import ChipCost, Costs
from dendrotune_desktop.state.document import Document
from dendrotune_desktop.state.readiness import Readiness
from dendrotune_desktop.widgets.controls import MUTED, ComboBox, Label, button
from dendrotune_desktop.widgets.form import Form
from dendrotune_desktop.wording.costs import duration

_RECOMMENDED = "guided"
_NOT_ENTERED = ("strategy", "start", "earlier_miss")
_GENERAL = {"seed": "random", "budget": "auto", "validations": "auto"}
"""The settings of every strategy, with what an empty field means."""
_OPERATORS = ("crossover", "mutation", "scheme", "offspring", "parallel")


class SearchForm(Form):
    """Edits the search. It shows only the settings that the chosen strategy reads."""

    def __init__(self, document: Document, costs: Costs, readiness: Readiness) -> None:
        super().__init__(document)
        self._costs = costs
        self.advice = Label(tone=MUTED, wrap=True)
        self.recommended = button(
            "Switch to Guided Search",
            partial(document.enter, "search.strategy", _RECOMMENDED, "strategy"),
        )
        self.forget_start = button("", partial(document.edit, {"search.start": ()}, "Start afresh"))
        self.reset = button(
            "Reset to the Paper's Values",
            partial(document.edit, {"search": Search()}, "Reset the search"),
        )
        self._add_rows()
        readiness.checked.connect(self._show_search)
        self._show_search()
        self.refresh()

    def _add_rows(self) -> None:
        self.add_heading("How to search")
        self.add_field("search.strategy", choices={name: name for name in STRATEGIES}, wide=True)
        self.add_row("", self.advice)
        self.add_row("", self.recommended, lambda e: e.search.strategy != _RECOMMENDED)
        self.add_row("", self.forget_start, lambda e: bool(e.search.start))
        self.add_heading("Hyperparameters")
        for name in Search.model_fields:
            if name not in (*_NOT_ENTERED, *_GENERAL, *_OPERATORS):
                self._add_setting(name)
        self.add_heading("Seed and limits")
        for name in _GENERAL:
            self._add_setting(name)
        self.add_heading("More", folded=True)
        for name in _OPERATORS:
            self._add_setting(name)
        self.add_row("", self.reset)

    def _add_setting(self, name: str) -> None:
        self.add_field(
            f"search.{name}", lambda e: e.search.reads(name), empty=_GENERAL.get(name, "")
        )

    def _show_search(self) -> None:
        experiment, strategies = self._document.experiment, self.editors["search.strategy"]
        assert isinstance(strategies, ComboBox)
        self.forget_start.setText(f"Forget the {len(experiment.search.start)} Starting Points")
        parallel = self._parallel_cost(experiment)
        for index, (name, entry) in enumerate(STRATEGIES.items()):
            if parallel and experiment.search.with_strategy(name).is_parallel:
                seconds = parallel.seconds
            else:
                seconds = search_seconds(experiment, name)
            time = f" ({duration(seconds)} on a chip)" if seconds else ""
            strategies.setItemText(index, f"{entry.label}{time}")
        self.advice.setText(_advice(experiment, parallel))

    def _parallel_cost(self, experiment: Experiment) -> ChipCost | None:
        """The cost of the parallel GA, if that is asked for and can run."""
        if experiment.search.parallel:
            changes = {"search.strategy": "ga", "search.budget": experiment.search.budget or None}
            with suppress(InputError):
                return self._costs.search_on_chip(experiment.edited(changes))
        return None


def _advice(experiment: Experiment, parallel: ChipCost | None) -> str:
    search = experiment.search
    if search.is_parallel:
        advice = "Many individuals share each hardware run"
        if parallel:
            advice += f". With survey and validation, up to {parallel}"
    else:
        if count := planned_measurements(search.with_strategy(search.strategy)):
            time = duration(search_seconds(experiment, search.strategy))
            advice = f"About {counted(count, 'measurement')}: {time} of chip time"
        else:
            advice = "No measurements: the answer comes from the chip model alone"
        if experiment.target.needs_measuring:
            time = duration(reference_seconds(experiment))
            advice += f", and {time} for the reference"
    if search.strategy != _RECOMMENDED:
        count = planned_measurements(search.with_strategy(_RECOMMENDED))
        advice += f". Guided search needs about {counted(count, 'measurement')}"
    return f"{advice}."
