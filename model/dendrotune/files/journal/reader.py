"""Reads a journal as far as it is sound. Amplitudes stay on disk until they are asked for."""

import secrets
import shutil
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
import numpy as np

from dendrotune.arguments import as_floats
from dendrotune.arrays import Floats, Ints
from dendrotune.chip.cost import hardware_runs
from dendrotune.chip.placement import Placement
from dendrotune.chip_model import KeptModel
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files import version1
from dendrotune.files.disk import reading, replacing
from dendrotune.files.journal import records
from dendrotune.files.journal.records import DECODER, Header, Measurement, Phase, Record
from dendrotune.files.kinds import Kind, identify, refusal
from dendrotune.observe.conversion import Conversion
from dendrotune.observe.observation import PEAK
from dendrotune.observe.verdict import Validation
from dendrotune.results import Generation, Status

_LONGEST_LINE = 50_000_000


class StoredStep:
    """What is known of the rows of one step."""

    def __init__(self) -> None:
        self.settings: dict[int, array[int]] = {}
        self.failures: Counter[int] = Counter()
        self.offsets: dict[int, int] = {}
        """Where each successful row's line starts."""
        self.modes: Mapping[str, str] = {}
        """Those of the experiment when the step was measured."""

    def all_settings(self) -> Ints:
        rows = [self.settings[row] for row in sorted(self.settings)]
        return np.frombuffer(b"".join(rows), np.int16).reshape(len(rows), -1).astype(np.int64)


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.steps: dict[tuple[Phase, int], StoredStep] = defaultdict(StoredStep)
        self.generations: list[Generation] = []
        self.validation: Validation | None = None
        self.chip_model: KeptModel | None = None
        self.conversion: Conversion | None = None
        self.status: Status = "interrupted"
        self.failures = self.hardware_runs = 0
        self.damage = ""
        with reading(path), path.open("rb") as file:
            if (kind := identify(path)) not in (Kind.JOURNAL, Kind.OTHER):
                raise refusal(path, kind, "a journal")
            first = file.readline(_LONGEST_LINE)
            self.header = parse_header(first)
            self._revise(self.header.experiment)
            self.backend = self.header.backend.live()
            self.placement = self._placement()
            self.size = len(first)
            """The bytes that are sound."""
            for number, line in enumerate(file, start=2):
                try:
                    if not line.isspace():
                        self._take(DECODER.decode(line))
                except (*records.DECODE_ERRORS, InputError) as error:
                    if line.endswith(b"\n"):
                        self.status = "interrupted"
                        self.damage = (
                            f"Line {number} of {path.name} is damaged ({error}); "
                            "only what comes before it was read."
                        )
                    break
                self.size += len(line)

    def features(self, step: StoredStep, rows: list[int]) -> dict[str, Floats]:
        found = defaultdict(list)
        with reading(self.path), self.path.open("rb") as file:
            for row in rows:
                file.seek(step.offsets[row])
                line = _MEASUREMENT.decode(file.readline())
                for name, values in {PEAK: line.amplitudes, **(line.features or {})}.items():
                    found[name].append(as_floats(values, name))
            whole = (each for each in found.items() if len(each[1]) == len(rows))
            return {name: as_floats(values, name) for name, values in whole}

    def measurements(self) -> Iterator[Measurement]:
        """Every attempt, in the order made."""
        with reading(self.path), self.path.open("rb") as file:
            unread = self.size - len(file.readline())
            while unread > 0 and (line := file.readline()):
                unread -= len(line)
                if not line.isspace() and isinstance(record := DECODER.decode(line), Measurement):
                    yield record

    def check_unchanged(self) -> None:
        """Going on drops what follows the sound part, which must be no more than a torn line."""
        with reading(self.path), self.path.open("rb") as file:
            file.seek(self.size)
            grown = not self.damage and file.readline().endswith(b"\n")
            if grown or self.path.stat().st_size < self.size:
                raise InputError("has changed since it was read; open it again")

    def recovered(self) -> Path:
        """A copy of the sound part, beside the journal."""
        copy = self.path.with_stem(f"{self.path.stem}-recovered-{secrets.token_hex(2)}")
        with replacing(copy) as file, self.path.open("rb") as original:
            shutil.copyfileobj(original, file)
            file.truncate(self.size)
        return copy

    def _placement(self) -> Placement | None:
        if self.header.version == 1:
            return version1.placement(self.experiment, self.header.backend)
        return self.header.placement.live(self.experiment) if self.header.placement else None

    def _revise(self, experiment: object) -> None:
        self.experiment = Experiment.parse(experiment)
        tree = self.experiment.neuron.tree
        self._dacs = len(self.experiment.neuron.space)
        inputs = (
            self.experiment.inputs_with_site if self.header.sweep_steps else self.experiment.inputs
        )
        self._shape = [len(self.header.plan.inputs if self.header.plan else inputs)] * tree.size
        self._runs_each = hardware_runs(
            tree.size,
            self._shape[0],
            self.experiment.protocol.spikes,
            self.experiment.target.basis.from_outside,
        )

    def _take(self, record: Record) -> None:
        if isinstance(record, Measurement):
            self._take_measurement(record)
        elif isinstance(record, records.Step):
            generation = record.generation.live(self.experiment)
            if not (
                0 <= generation.index <= len(self.generations)
                and (("search", generation.index) in self.steps or not generation.measurements)
            ):
                raise InputError("lines are missing before it")
            self.generations[generation.index : generation.index + 1] = [generation]
            self.validation = None
            if generation.estimate and generation.estimate.modes is not None:
                self.experiment = self.experiment.with_modes(generation.estimate.modes)
        elif isinstance(record, records.Prior):
            self.chip_model = record.chip_model.live()
        elif isinstance(record, records.Gains):
            self.conversion = record.cadc.live()
        elif isinstance(record, records.Revision):
            self._revise(record.experiment)
        elif isinstance(record, records.End):
            self.validation = record.validation.live(self.experiment) if record.validation else None
            self.status = record.status
            self.hardware_runs = record.hardware_runs or self.hardware_runs
            return
        else:
            raise InputError("a second header")
        self.status = "interrupted"

    def _take_measurement(self, record: Measurement) -> None:
        if len(record.settings) != self._dacs or (
            record.failure is None and list(map(len, record.amplitudes or ())) != self._shape
        ):
            raise InputError("the measurement does not fit the experiment")
        step = self.steps[record.phase, record.step]
        step.modes = self.experiment.neuron.modes
        self.hardware_runs += self._runs_each
        step.settings[record.row] = array("h", record.settings)
        if record.failure is None:
            step.offsets[record.row] = self.size
        else:
            step.failures[record.row] += 1
            self.failures += 1


_MEASUREMENT = msgspec.json.Decoder(Measurement)


class _Versioned(msgspec.Struct):
    version: int


def parse_header(line: bytes) -> Header:
    line = line.removeprefix(b"\xef\xbb\xbf")
    try:
        if msgspec.json.decode(line, type=_Versioned).version > records.VERSION:
            raise InputError("written by a newer Dendrotune; upgrade to open it")
        return msgspec.json.decode(line, type=Header)
    except records.DECODE_ERRORS as error:
        raise InputError(f"line 1 is not the header of a Dendrotune journal ({error})") from None
