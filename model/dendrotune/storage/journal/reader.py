"""Reads a journal as far as it is sound. Amplitudes stay on disk until they are asked for."""

import secrets
import shutil
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec
import numpy as np

from dendrotune.arguments import as_floats
from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model import KeptModel
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.disk import DECODE_ERRORS, decode_versioned, reading, replacing
from dendrotune.files.kinds import Kind, identify, refusal
from dendrotune.hardware.cost import hardware_runs
from dendrotune.hardware.placement import Placement
from dendrotune.observe.cadc import Conversion
from dendrotune.observe.observation import PEAK
from dendrotune.protocols import Responses
from dendrotune.results import Generation, Member, Status
from dendrotune.storage import version1
from dendrotune.storage.front import live_front
from dendrotune.storage.journal import records
from dendrotune.storage.journal.records import DECODER, Header, Measurement, Phase, Record
from dendrotune.storage.stored import live_responses
from dendrotune.validation.verdict import Validation

_LONGEST_LINE = 50_000_000
_MEASUREMENT = msgspec.json.Decoder(Measurement)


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
    """What a journal says about its job: the experiment, the steps and how it ended.

    Reading stops at the first line that is not sound. Unless that is a torn last line, `damage`
    says so.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.steps: dict[tuple[Phase, int], StoredStep] = defaultdict(StoredStep)
        self.generations: list[Generation] = []
        self.front: tuple[Member, ...] = ()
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
            self._read_records(file)

    def observed(
        self, step: StoredStep, rows: list[int]
    ) -> tuple[dict[str, Floats], list[Responses]]:
        """The features that all of these rows have, and their responses."""
        found, responses = defaultdict(list), []
        with reading(self.path), self.path.open("rb") as file:
            for row in rows:
                file.seek(step.offsets[row])
                line = _MEASUREMENT.decode(file.readline())
                for name, values in {PEAK: line.amplitudes, **(line.features or {})}.items():
                    if values is not None:
                        found[name].append(as_floats(values, name))
                if line.responses:
                    responses.append(live_responses(line.responses))
            whole = (each for each in found.items() if len(each[1]) == len(rows))
            return {name: as_floats(values, name) for name, values in whole}, responses

    def measurements(self) -> Iterator[Measurement]:
        """Every attempt, in the order made."""
        with reading(self.path), self.path.open("rb") as file:
            unread = self.size - len(file.readline())
            while unread > 0 and (line := file.readline()):
                unread -= len(line)
                if not line.isspace() and isinstance(record := DECODER.decode(line), Measurement):
                    yield record

    def check_unchanged(self) -> None:
        """Refuses a journal that has changed, since going on would cut off its new lines."""
        with reading(self.path), self.path.open("rb") as file:
            file.seek(self.size)
            grown = not self.damage and file.readline().endswith(b"\n")
            if grown or self.path.stat().st_size < self.size:
                raise InputError("has changed since it was read; open it again")

    def recovered(self) -> Path:
        """Copies the sound part to a new file beside the journal, and returns its path."""
        copy = self.path.with_stem(f"{self.path.stem}-recovered-{secrets.token_hex(2)}")
        with replacing(copy) as file, self.path.open("rb") as original:
            shutil.copyfileobj(original, file)
            file.truncate(self.size)
        return copy

    def _read_records(self, lines: Iterable[bytes]) -> None:
        for number, line in enumerate(lines, start=2):
            try:
                if not line.isspace():
                    self._take(DECODER.decode(line))
            except (*DECODE_ERRORS, InputError) as error:
                if line.endswith(b"\n"):
                    self.status = "interrupted"
                    self.damage = (
                        f"Line {number} of {self.path.name} is damaged ({error}); "
                        "only what comes before it was read."
                    )
                return
            self.size += len(line)

    def _placement(self) -> Placement | None:
        if self.header.version == 1:
            return version1.placement(self.experiment, self.header.backend)
        return self.header.placement.live(self.experiment) if self.header.placement else None

    def _revise(self, stored: object) -> None:
        """Takes up an experiment, and works out what its measurements must look like."""
        experiment = self.experiment = Experiment.parse(stored)
        if self.header.plan:
            inputs = len(self.header.plan.inputs)
        elif self.header.sweep_steps:
            inputs = len(experiment.inputs_with_site)
        else:
            inputs = len(experiment.inputs)
        compartments = experiment.neuron.compartments
        self._dacs = len(experiment.neuron.space)
        self._shape = [inputs] * compartments if inputs else []
        self._runs_each = hardware_runs(
            compartments,
            inputs or 1,
            experiment.protocol.spikes,
            experiment.target.basis.from_outside,
        )

    def _take(self, record: Record) -> None:
        if isinstance(record, Measurement):
            self._take_measurement(record)
        elif isinstance(record, records.Step):
            front = live_front(record.front, self.experiment)
            self._take_generation(record.generation.live(self.experiment))
            self.front = front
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

    def _take_generation(self, generation: Generation) -> None:
        index = generation.index
        is_measured = ("search", index) in self.steps or not generation.measurements
        if not (0 <= index <= len(self.generations) and is_measured):
            raise InputError("lines are missing before it")
        self.generations[index : index + 1] = [generation]
        self.validation = None
        if generation.estimate and generation.estimate.modes is not None:
            self.experiment = self.experiment.with_modes(generation.estimate.modes)

    def _take_measurement(self, record: Measurement) -> None:
        shape = [len(self._shape)] * len(self._shape) if record.phase == "readout" else self._shape
        if len(record.settings) != self._dacs or (
            record.failure is None and list(map(len, record.amplitudes or ())) != shape
        ):
            raise InputError("the measurement does not fit the experiment")
        step = self.steps[record.phase, record.step]
        step.modes = self.experiment.neuron.modes
        played = (record.responses or {}).values()
        self.hardware_runs += sum(x.hardware_runs for x in played) or self._runs_each
        step.settings[record.row] = array("h", record.settings)
        if record.failure is None:
            step.offsets[record.row] = self.size
        else:
            step.failures[record.row] += 1
            self.failures += 1


def parse_header(line: bytes) -> Header:
    damaged = "line 1 is not the header of a Dendrotune journal"
    return decode_versioned(line.removeprefix(b"\xef\xbb\xbf"), Header, records.VERSION, damaged)
