"""Exporting results, and writing reports."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from dendrotune.results import Run, Samples, Sweep
from dendrotune.storage.export import output_kinds, save, save_each
from dendrotune_desktop.state.session import Session
from dendrotune_desktop.widgets.file_dialogs import ask_to_save
from dendrotune_desktop.widgets.turns import write_in_turns
from dendrotune_desktop.window.recent import add_recent_file

_KINDS = {".json": "JSON", ".csv": "Measurements as CSV", ".py": "PyNN script"}
_NAMES = {Run: "solution", Sweep: "sweep", Samples: "measurements"}


class Exports(QObject):
    """Asks where results should go, and writes them while the window stays live."""

    def __init__(self, session: Session, window: QWidget) -> None:
        super().__init__(window)
        self._services, self._results, self._window = session.services, session.results, window

    def export(self, results: Sequence[Run | Sweep | Samples]) -> None:
        """Writes each result to a file. Several get the chosen name with a number."""
        suffixes = [
            suffix
            for suffix in output_kinds(type(results[0]))
            if all(suffix in output_kinds(type(each)) for each in results)
        ]
        kinds = {_KINDS[suffix]: suffix for suffix in suffixes}
        if len(results) == 1:
            self._export_one(results[0], kinds)
        elif path := self._ask(f"Export {len(results)} Runs, Numbered", "run", kinds):
            self._services.tasks.run(
                partial(save_each, results, path),
                lambda paths: self._services.messages.say(f"Saved {paths[0]} to {paths[-1].name}"),
            )

    def report(self, runs: Sequence[Run]) -> None:
        from dendrotune_desktop.plots.report import report_steps

        services = self._services
        title = "Report" if len(runs) == 1 else f"Report of {len(runs)} Solutions"
        if path := self._ask(title, "report", {"PDF": ".pdf"}):
            services.messages.say("Writing the report…")
            write_in_turns(
                self, services, report_steps(runs, path, services.appearance.units), path
            )

    def _export_one(self, result: Run | Sweep | Samples, kinds: dict[str, str]) -> None:
        if isinstance(result, Run) and result is self._results.run:
            # The solution is the run's last step, so that is what the window must show.
            self._results.select_step(max(0, len(result.generations) - 1))
        name = _NAMES[type(result)]
        if path := self._ask(f"Export the {name.capitalize()}", name, kinds):
            self._services.tasks.run(partial(save, result, path), lambda _: self._saved(path))

    def _saved(self, path: Path) -> None:
        self._services.messages.say(f"Saved {path}")
        if path.suffix == ".json":
            add_recent_file(self._services.preferences, path)

    def _ask(self, title: str, name: str, kinds: dict[str, str]) -> Path | None:
        return ask_to_save(self._window, self._services.preferences, title, name, kinds)
