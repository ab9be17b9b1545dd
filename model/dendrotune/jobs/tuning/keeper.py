"""A job's chip model: where it is kept, what the job begins with, and what it adds."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from statistics import median_low

from dendrotune.backends.base import Backend
from dendrotune.chip_model import KeptModel, ModelUpdate
from dendrotune.chip_model.kept import circuit_of
from dendrotune.errors import InputError
from dendrotune.failures import CircuitFault
from dendrotune.files.disk import check_unprotected, check_writable, reading
from dendrotune.files.kinds import Kind, identify
from dendrotune.hardware.placement import Placement, in_order
from dendrotune.registry import backend_entry
from dendrotune.results import BackendInfo
from dendrotune.storage.chip_model import (
    change_chip_model,
    load_chip_model,
    models_folder,
    remembered_path,
    stored_or_none,
)
from dendrotune.storage.journal.reader import Journal
from dendrotune.threads import one_blas_thread

AUTO = "auto"
NEEDS_A_MODEL = "0 needs a chip model to answer from"
ModelSource = KeptModel | Path | str | None
"""A model or a journal to begin from, a file to add to as well, "auto", or nothing."""


class ModelKeeper:
    """Reads the chip model that a job begins with, and adds to its file what the job learns."""

    def __init__(self, source: ModelSource, adds: bool = True) -> None:
        self._is_auto = isinstance(source, str) and source.strip().lower() == AUTO
        self.is_given, self._adds = bool(source), adds
        self._is_of_a_journal = False
        self.path: Path | None = None
        """The file that it adds to."""
        self._stored = source if isinstance(source, KeptModel) else None
        if source and not (self._is_auto or isinstance(source, KeptModel)):
            self._read(Path(source).expanduser(), adds)

    def _read(self, path: Path, adds: bool) -> None:
        with reading(path):
            self._is_of_a_journal = path.is_file() and identify(path) is Kind.JOURNAL
        if self._is_of_a_journal:
            self._stored = Journal(path).chip_model
            if self._stored is None:
                raise InputError(f"{path}: that run began with no chip model")
        elif adds:
            self._stored, self.path = stored_or_none(path), path
            check_writable(path)
        else:
            self._stored = load_chip_model(path)

    def bad_circuits(self, backend: Backend) -> set[int]:
        """The circuits to avoid. It may be asked before the back end is open.

        A real chip has then not yet said which one it is, so the faults of all its kind count.
        """
        if not self._is_auto:
            return set(self._stored.faults if self._stored else ())
        if hasattr(backend, "info"):
            own = stored_or_none(remembered_path(backend.info.identity))
            return set(own.faults if own else ())
        any_chip = remembered_path(backend_entry(backend.choice.name).label)
        bad: set[int] = set()
        for path in models_folder().glob(f"{any_chip.stem.rpartition('-')[0]}-*.json"):
            with suppress(InputError):
                bad |= set(load_chip_model(path).faults)
        return bad

    def open(self, info: BackendInfo) -> KeptModel:
        """What is known about that chip today."""
        self._info, self._now = info, datetime.now(UTC)
        if self._is_auto:
            self._stored = stored_or_none(path := remembered_path(info.identity))
            if self._adds:
                check_unprotected(path)
                self.path = path
        kept = self._of_this_chip(self._stored)
        if self._is_of_a_journal and all(fit.calibration == info.calibration for fit in kept.fits):
            return kept
        return kept.at(self._now, info.calibration)

    def add(
        self,
        began_with: KeptModel,
        model_updates: Sequence[ModelUpdate],
        run: str,
        faults: Mapping[int, CircuitFault],
        sound: Iterable[int] = (),
    ) -> KeptModel:
        """Adds updates and faults, and returns the model with them, also where there is no file."""

        def changed(stored: KeptModel | None) -> KeptModel:
            kept = self._of_this_chip(stored)
            # One broken neuron among many says nothing about the rest of the chip.
            if model_updates and (drift := median_low(each.drift for each in model_updates)):
                own = set(map(circuit_of, model_updates[0].after.names))
                dates = [fit.date for fit in kept.fits if fit.circuits & own]
                kept = kept.widened_for_drift(drift, min(dates)) if dates else kept
            for model_update in model_updates:
                kept = kept.updated(
                    model_update, began_with, self._now, self._info.calibration, run
                )
            return kept.with_faults(faults, sound)

        with one_blas_thread():
            if self.path and (model_updates or faults):
                return change_chip_model(self.path, changed)
            return changed(self._stored)

    def _of_this_chip(self, kept: KeptModel | None) -> KeptModel:
        info = self._info
        if kept and (kept.chip, kept.simulated) != (info.identity, info.simulated):
            raise InputError(
                f"the chip model is that of {_chip_name(kept.chip, kept.simulated)}, but this is "
                f"{_chip_name(info.identity, info.simulated)}. Give each chip a file of its own"
            )
        return (kept or KeptModel(info.identity, info.simulated)).of_generation(info.generation)


def _chip_name(chip: str, simulated: bool) -> str:
    return f"{chip} (simulated)" if simulated else chip


def model_source(given: ModelSource, backend: Backend) -> ModelSource:
    """The chip model that a job was given, or else that of its back end's settings."""
    return backend.choice.chip_model if given is None else given


def circuits_of(backend: Backend) -> Placement:
    """A back end's placement in a chip model. One without circuits has the first ones."""
    return backend.placement or in_order(backend.neuron.space, 0)
