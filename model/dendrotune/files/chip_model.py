"""The file of a chip model: versioned JSON, written whole, and changed by one writer at a time."""

import hashlib
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import platformdirs

from dendrotune.arguments import checked
from dendrotune.chip_model.kept import CircuitFit, KeptModel
from dendrotune.errors import InputError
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

VERSION = 1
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
        return CircuitFit(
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


class StoredModel(msgspec.Struct):
    """What is known about the circuits of one chip."""

    format: Literal["dendrotune-chip-model"]
    version: Literal[1]
    chip: str
    simulated: bool
    faults: dict[Annotated[int, msgspec.Meta(ge=0, lt=CIRCUITS)], str]
    fits: list[StoredFit]

    @classmethod
    def of(cls, kept: KeptModel) -> "StoredModel":
        fits = list(map(StoredFit.of, kept.fits))
        return cls("dendrotune-chip-model", 1, kept.chip, kept.simulated, dict(kept.faults), fits)

    def live(self) -> KeptModel:
        return KeptModel(self.chip, self.simulated, tuple(x.live() for x in self.fits), self.faults)


@checked
def load_chip_model(path: str | Path) -> KeptModel:
    """Reads what a chip model's file knows about the circuits of its chip."""
    path = Path(path)
    with reading(path):
        check_kind(path, Kind.CHIP_MODEL)
        damaged = "this chip model is damaged"
        return decode_versioned(read_text(path), StoredModel, VERSION, damaged).live()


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
        write_whole(path, json_document(msgspec.structs.asdict(StoredModel.of(kept))))
    return kept


def models_folder() -> Path:
    return platformdirs.user_data_path("dendrotune", appauthor=False) / "chips"


def remembered_path(chip: str) -> Path:
    """Where the workstation keeps its own model of a chip."""
    digest = hashlib.sha256(chip.encode()).hexdigest()[:8]
    return models_folder() / f"{re.sub(r'[^a-z0-9]+', '-', chip.lower())[:40]}-{digest}.json"
