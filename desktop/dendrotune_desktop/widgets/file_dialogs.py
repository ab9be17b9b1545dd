"""Asking for a file, starting in the folder used last."""

from pathlib import Path

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QFileDialog, QWidget


def ask_to_open(
    parent: QWidget, preferences: QSettings, title: str, kinds: dict[str, list[str]]
) -> Path | None:
    filters = [
        f"{name} ({' '.join(f'*{s}' for s in suffixes)})" for name, suffixes in kinds.items()
    ]
    dialog = QFileDialog(parent, title, str(preferences.value("folder", "")))
    dialog.setNameFilters([*filters, "All files (*)"])
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    return _chosen(dialog, preferences)


def ask_to_save(
    parent: QWidget, preferences: QSettings, title: str, name: str, kinds: dict[str, str]
) -> Path | None:
    """Asks where to save one of these kinds, given with their suffixes.

    The dialog adds the chosen kind's suffix itself, so it asks before overwriting that file.
    """
    suffixes = {f"{kind} (*{suffix})": suffix for kind, suffix in kinds.items()}
    dialog = QFileDialog(parent, title, str(preferences.value("folder", "")))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setNameFilters(list(suffixes))
    first = next(iter(suffixes.values()))
    dialog.setDefaultSuffix(first)
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(suffixes[chosen]))
    dialog.selectFile(name + first)
    path = _chosen(dialog, preferences)
    if path is None or path.suffix.lower() in kinds.values():
        return path
    # Qt takes the ".5mV" of "run_0.5mV" for a suffix.
    path = path.with_name(path.name + suffixes.get(dialog.selectedNameFilter(), first))
    return ask_to_save(parent, preferences, title, path.stem, kinds) if path.exists() else path


def ask_for_any_file(
    parent: QWidget, preferences: QSettings, title: str, kind: str, suffix: str
) -> Path | None:
    """Asks for a file that will be added to, and so may exist or not."""
    dialog = QFileDialog(parent, title, str(preferences.value("folder", "")), f"{kind} (*{suffix})")
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
    dialog.setLabelText(QFileDialog.DialogLabel.Accept, "Choose")
    dialog.setDefaultSuffix(suffix)
    return _chosen(dialog, preferences)


def ask_for_folder(parent: QWidget, title: str, start: Path) -> Path | None:
    dialog = QFileDialog(parent, title, str(start if start.is_dir() else Path.home()))
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    return _answer(dialog)


def _answer(dialog: QFileDialog) -> Path | None:
    path = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
    dialog.deleteLater()
    return path


def _chosen(dialog: QFileDialog, preferences: QSettings) -> Path | None:
    if path := _answer(dialog):
        preferences.setValue("folder", str(path.parent))
    return path
