"""The file of a chip model: versioned JSON, written whole, and changed by one writer at a time."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import platformdirs

from dendrotune.arguments import checked
from dendrotune.chip_model.kept import CircuitFit, KeptModel, implausible_variable
from dendrotune.errors import InputError
from dendrotune.failures import CircuitFault
from dendrotune.files.disk import (
    decode_versioned,
    held,
    json_document,
    read_text,
    reading,
    write_whole,
    writing,
)
from dendrotune.files.kinds import Kind, check_kind
from dendrotune.neuron.circuit import CIRCUITS
from dendrotune.storage import version1

VERSION = 2
_LEAST_VARIANCE = 2e-11
"""In any direction. A fifth of what every fit is given before it is stored."""
_DAMAGED = "this chip model is damaged"
_CIRCUIT = r"(\d\d?|[1-4]\d\d|50\d|51[01])"
_Name = Annotated[str, msgspec.Meta(pattern=rf"^[a-z ]+/(chip|{_CIRCUIT})/[0-6a-z]+$")]
_Dac = Annotated[str, msgspec.Meta(pattern=rf"^[a-z ]+/{_CIRCUIT}$")]
_Moderate = Annotated[float, msgspec.Meta(ge=-1000, le=1000)]


class StoredFit(msgspec.Struct):
    """The mean and covariance of some circuits' variables, and of those that all circuits share."""

    date: Annotated[datetime, msgspec.Meta(tz=True)]
    calibration: str | None
    family: str
    run: str
    measurements: Annotated[int, msgspec.Meta(ge=0)]
    tuned: list[_Dac]
    names: list[_Name]
    mean: list[_Moderate]
    covariance_factor: Annotated[
        list[list[_Moderate]],
        msgspec.Meta(description="The rows of a lower triangle L. The covariance is L Lᵀ."),
    ]

    @classmethod
    def of(cls, fit: CircuitFit) -> "StoredFit":
        rows = [row[: i + 1].tolist() for i, row in enumerate(fit.covariance_factor)]
        return cls(
            date=fit.date,
            calibration=fit.calibration,
            family=fit.family,
            run=fit.run,
            measurements=fit.measurements,
            tuned=sorted(fit.tuned),
            names=list(fit.names),
            mean=fit.mean.tolist(),
            covariance_factor=rows,
        )

    def live(self) -> CircuitFit:
        count, rows = len(set(self.names)), self.covariance_factor
        if not (
            len(self.names) == len(self.mean) == count
            and list(map(len, rows)) == list(range(1, count + 1))
            and all(row[-1] > 0 for row in rows)
        ):
            raise InputError("a fit's names, mean and covariance do not agree")
        factor = np.zeros((count, count))
        factor[np.tril_indices(count)] = [value for row in rows for value in row]
        fit = CircuitFit(
            tuple(self.names),
            np.array(self.mean),
            factor,
            family=self.family,
            tuned=frozenset(self.tuned),
            measurements=self.measurements,
            date=self.date,
            calibration=self.calibration,
            run=self.run,
        )
        if problem := _problem(fit):
            raise InputError(f"{_DAMAGED}: {problem}")
        return fit


def _problem(fit: CircuitFit) -> str:
    """Why a stored fit is invalid; empty if it is usable."""
    if not datetime.min.year < fit.date.year < datetime.max.year:
        return f"a fit is dated {fit.date.year}"
    if not fit.circuits:
        return "a fit holds no circuit"
    if lacking := sorted(dac for dac in fit.tuned if f"{dac}/0" not in fit.names):
        return f"a fit lacks the curve of {lacking[0]}"
    known = fit.gaussian
    if problem := implausible_variable(known):
        return problem
    if np.linalg.eigvalsh(known.covariance)[0] < _LEAST_VARIANCE:
        return "a fit's covariance is singular"
    return ""


class StoredModel(msgspec.Struct):
    """What is known about the circuits of one chip."""

    format: Literal["dendrotune-chip-model"]
    version: Literal[1, 2]
    chip: str
    simulated: bool
    faults: dict[Annotated[int, msgspec.Meta(ge=0, lt=CIRCUITS)], str]
    fits: list[StoredFit]
    generation: int | None = None
    fault_reasons: dict[int, CircuitFault] = {}
    """As data, what `faults` has in words. Version 1 has only the words."""

    @classmethod
    def of(cls, kept: KeptModel) -> "StoredModel":
        fits = list(map(StoredFit.of, kept.fits))
        chip = kept.chip, kept.simulated
        words = {at: str(fault) for at, fault in kept.faults.items()}
        return cls(
            "dendrotune-chip-model", 2, *chip, words, fits, kept.generation, dict(kept.faults)
        )

    def live(self) -> KeptModel:
        fits = tuple(each.live() for each in self.fits)
        faults = version1.circuit_faults(self.faults, self.fault_reasons)
        return KeptModel(self.chip, self.simulated, fits, faults, self.generation)


@checked
def load_chip_model(path: str | Path) -> KeptModel:
    """Reads what a chip model's file knows about the circuits of its chip.

    Parameters
    ----------
    path : path

    Examples
    --------
    >>> dendrotune.survey("amplitudes", chip_model="chip.json")
    >>> dendrotune.load_chip_model("chip.json")
    """
    path = Path(path)
    with reading(path):
        check_kind(path, Kind.CHIP_MODEL)
        stored = decode_versioned(read_text(path), StoredModel, VERSION, _DAMAGED)
        kept = stored.live()
        # Version 1 called a circuit bad, and dropped its curve, for being steeper than the others.
        return kept.without_circuits(
            {at for at, fault in kept.faults.items() if fault.kind == "odd"}
        )


def stored_or_none(path: Path) -> KeptModel | None:
    """The chip model in a file, or None if the file is missing or empty."""
    with reading(path):
        is_new = not path.exists() or (path.is_file() and path.stat().st_size == 0)
    return None if is_new else load_chip_model(path)


def change_chip_model(path: Path, change: Callable[[KeptModel | None], KeptModel]) -> KeptModel:
    """Replaces a stored model by what `change` makes of it, with no writer in between."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with held(path.resolve().parent):
        kept = change(stored_or_none(path))
        # One fit that could not be read again must not cost the others.
        kept = replace(kept, fits=tuple(fit for fit in kept.fits if not _problem(fit)))
        write_whole(path, json_document(msgspec.structs.asdict(StoredModel.of(kept))))
    return kept


def models_folder() -> Path:
    return platformdirs.user_data_path("dendrotune", appauthor=False) / "chips"


def remembered_path(chip: str) -> Path:
    """Where the workstation keeps its own model of a chip."""
    digest = hashlib.sha256(chip.encode()).hexdigest()[:8]
    return models_folder() / f"{re.sub(r'[^a-z0-9]+', '-', chip.lower())[:40]}-{digest}.json"
