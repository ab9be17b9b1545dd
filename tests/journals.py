"""The journals that a test has left in the folder of runs."""

from dendrotune.storage.journal.records import SUFFIX
from dendrotune.storage.journal.writer import runs_folder


def journal_paths():
    """Newest first."""
    return sorted(runs_folder().glob(f"*{SUFFIX}"), reverse=True)
