"""Writes a result in the format that the file's name asks for."""

import itertools
import os
import pickle
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from dendrotune.arguments import checked
from dendrotune.arrays import Floats
from dendrotune.errors import DendrotuneError, InputError
from dendrotune.files.disk import json_document, package_versions, write_csv, write_whole
from dendrotune.files.kinds import Kind, check_replaceable
from dendrotune.report.attenuation import PathAttenuation
from dendrotune.results import Neurons, Run, Samples, Snapshot, Sweep
from dendrotune.storage import stored
from dendrotune.storage.experiment import write_experiment
from dendrotune.storage.journal.reader import Journal
from dendrotune.storage.solution import UNITS, write_solution

Rows = Iterator[Sequence[object]]
PICTURES = (".png", ".svg", ".pdf")


def output_kinds(result: type[Snapshot], journalled: bool = True) -> dict[str, Kind]:
    """For each suffix that such a result can be saved with, what the file then is."""
    if result is Neurons:
        return {".py": Kind.NEURONS_MODULE}
    if result is Run:
        table = Kind.MEASUREMENTS if journalled else Kind.STEPS
        kinds = {".json": Kind.SOLUTION, ".csv": table, ".py": Kind.SCRIPT}
        return kinds | {".toml": Kind.EXPERIMENT, ".nml": Kind.NEUROML}
    return dict.fromkeys((".json", ".csv"), Kind.SWEEP if result is Sweep else Kind.REPEATS)


def check_destination(
    path: Path, kinds: Mapping[str, Kind], inputs: Iterable[Path | None] = ()
) -> None:
    """Refuses a path that would replace an input or a file of another kind."""
    for each in filter(None, inputs):
        if os.path.realpath(each) == os.path.realpath(path) or (
            os.path.exists(each) and os.path.exists(path) and each.samefile(path)  # noqa: PTH110
        ):
            raise InputError(f"cannot write {path}: this job itself reads or writes that file")
    if path.suffix.lower() not in kinds:
        raise InputError(f"cannot write {path}: its name must end in {' or '.join(kinds)}")
    check_replaceable(path, kinds[path.suffix.lower()])


@checked
def save(result: Run | Sweep | Samples | Neurons, path: str | Path) -> None:
    """Saves a result in the format that the suffix names.

    Parameters
    ----------
    result : Run, or the result of `sweep`, `measure` or `replicate`
    path : path
        A run becomes its solution (.json), its measurements (.csv), a PyNN script (.py), its
        experiment (.toml), NeuroML 2 (.nml) or a figure (.png, .svg or .pdf). A sweep and
        measurements become .json, .csv or a figure, and copies become their module (.py).

    Examples
    --------
    >>> run = dendrotune.run("amplitudes")
    >>> dendrotune.save(run, "solution.json"), dendrotune.save(run, "figure.png")
    """
    path, kinds = Path(path), output_kinds(type(result), bool(result.journal))
    pictures = dict.fromkeys(() if isinstance(result, Neurons) else PICTURES, Kind.PLOT)
    check_destination(path, kinds | pictures, [result.journal])
    match result, path.suffix.lower():
        case Neurons(), _:
            from dendrotune.storage.scripts import neurons_module

            write_whole(path, neurons_module(result.runs, result.problems))
        case _, suffix if suffix in PICTURES:
            _draw(result, path)
        case Run(), ".nml":
            from dendrotune.storage import neuroml

            neuroml.write_solution(result, path)
        case Run(), ".json":
            write_solution(result, path)
        case Run(), ".py":
            from dendrotune.storage.scripts import pynn_script

            write_whole(path, pynn_script(result))
        case Run(), ".toml":
            write_experiment(result.experiment, path)
        case Run(), _ if result.journal and result.experiment.target.aim.fires:
            write_csv(path, _spike_rows(result))
        case Run(), _:
            write_csv(path, _measurement_rows(result) if result.journal else _history_rows(result))
        case Sweep(), ".json":
            write_whole(path, _document("sweep", result, _sweep_fields(result)))
        case Sweep(), _:
            write_csv(path, sweep_rows(result))
        case Samples(), ".json":
            write_whole(path, _document("measurements", result, _sample_fields(result)))
        case Samples(), _:
            write_csv(path, sample_rows(result))


def _draw(result: Snapshot, path: Path) -> None:
    """Another process draws, so that Qt never meets a script's own windows or threads."""
    command = [sys.executable, "-P", "-m", "dendrotune_desktop.cli.picture"]
    job = pickle.dumps((result, path.absolute()))
    if (done := subprocess.run(command, input=job, capture_output=True)).returncode:
        *_, cause = "", *done.stderr.decode(errors="replace").strip().splitlines()
        raise DendrotuneError(f"cannot draw {path}: {cause}")


def save_each(results: Sequence[Run | Sweep | Samples], path: Path) -> list[Path]:
    """Saves results as name-1, name-2, ..., passing over numbers that are taken."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(1))
    paths = list(itertools.islice((each for each in numbered if not each.exists()), len(results)))
    for result, each in zip(results, paths, strict=True):
        save(result, each)
    return paths


def _document(kind: str, result: Snapshot, fields: dict[str, object]) -> str:
    return json_document(
        {
            "format": f"dendrotune-{kind}",
            "version": 2,
            "backend": stored.Backend.of(result.backend),
            "placement": stored.Placement.of(result.placement),
            "found_on": result.found_on and stored.Backend.of(result.found_on),
            "status": result.status,
            "failures": result.failures,
            "hardware_runs": result.hardware_runs,
            "started": result.started,
            "units": UNITS,
            "packages": package_versions(),
            "experiment": result.experiment.model_dump(),
            **fields,
        }
    )


def _length_fields(result: Snapshot, lengths: Floats) -> dict[str, object]:
    def listed(values: Floats) -> object:
        return values.tolist() if values.ndim > 1 else tuple(values.tolist())

    fading = PathAttenuation(result.experiment)
    return {
        "length_path": tuple(fading.path),
        "length_constants": listed(lengths),
        "length_constants_um": listed(lengths * fading.link_um) if fading.link_um else None,
    }


def _length_cells(fading: PathAttenuation, length: float) -> dict[str, object]:
    """The last columns of a table, which a neuron has if it knows its distances or has branches."""
    in_um = {"length_constant_um": length * fading.link_um} if fading.link_um else {}
    path = {"length_path": " ".join(map(str, fading.path))} if fading.has_branches else {}
    return {**in_um, **path}


def _sweep_fields(sweep: Sweep) -> dict[str, object]:
    lengths, amplitudes, fitness = sweep.maps()
    return {
        "leak": tuple(sweep.leak.tolist()),
        "coupling": tuple(sweep.coupling.tolist()),
        **_length_fields(sweep, lengths),
        "amplitudes": amplitudes.tolist(),
        "fitness": fitness.tolist(),
    }


def _sample_fields(result: Samples) -> dict[str, object]:
    if len(result.samples) != 1:
        raise InputError("JSON holds the repeats of one setting; save several as .csv")
    (sample,) = result.samples
    return {
        "settings": result.experiment.neuron.space.by_kind(sample.settings.tolist()),
        "spikes": sample.spikes,
        "inputs": sample.inputs,
        **_length_fields(result, sample.lengths),
        "amplitudes": sample.amplitudes.tolist(),
    }


def sweep_rows(sweep: Sweep) -> Rows:
    fading = PathAttenuation(sweep.experiment)
    yield (
        "leak",
        "coupling",
        "length_constant",
        "h_00",
        "fitness",
        "backend",
        *_length_cells(fading, 0),
    )
    label, couplings = sweep.backend.label, sweep.coupling.tolist()
    for leak, row in zip(sweep.leak.tolist(), sweep.rows, strict=False):
        for coupling, values in zip(couplings, row.T.tolist(), strict=True):
            yield leak, coupling, *values, label, *_length_cells(fading, values[0]).values()


def sample_rows(result: Samples) -> Rows:
    if not result.samples:
        return
    if not result.samples[0].inputs:
        yield from _feature_rows(result)
        return
    headings = _peak_headings(result.experiment.neuron.compartments, result.samples[0].inputs)
    label, fading = result.backend.label, PathAttenuation(result.experiment)
    yield "sample", "spikes", "length_constant", *headings, "backend", *_length_cells(fading, 0)
    for sample in result.samples:
        for length, peaks in zip(sample.lengths.tolist(), sample.amplitudes, strict=True):
            last = _length_cells(fading, length).values()
            yield sample.label, sample.spikes, length, *peaks.ravel().tolist(), label, *last


def _feature_rows(result: Samples) -> Rows:
    """What the verdicts on neurons that fire have found."""
    columns = ("name", "group", "site", "pa", "found", "wanted", "margin", "tolerance", "unit")
    yield "sample", *columns, "backend"
    for sample in result.samples:
        for each in sample.validation.features if sample.validation else ():
            yield sample.label, *(getattr(each, x) for x in columns), result.backend.label


def _peak_headings(compartments: int, inputs: Sequence[int]) -> list[str]:
    return [f"h_{i}_{j}" for i in range(compartments) for j in inputs]


def _measurement_rows(run: Run) -> Rows:
    assert run.journal is not None
    neuron, label = run.experiment.neuron, run.backend.label
    headings = _peak_headings(neuron.compartments, run.experiment.inputs)
    yield "phase", "step", "row", *neuron.space.names, *headings, "failure", "backend", "name"
    for m in Journal(run.journal).measurements():
        values = itertools.chain(*m.amplitudes) if m.amplitudes else [None] * len(headings)
        yield m.phase, m.step, m.row, *m.settings, *values, m.failure, label, run.experiment.name


def _spike_rows(run: Run) -> Rows:
    """A row for each measurement, protocol and compartment that can fire, or for a failure."""
    assert run.journal is not None
    neuron, ms = run.experiment.neuron, run.experiment.scale.ms_per_us
    headings = "protocol", "compartment", "spikes", "spike_times_ms"
    yield "phase", "step", "row", *neuron.space.names, *headings, "failure", "backend", "name"
    for m in Journal(run.journal).measurements():
        trains: list[Sequence[object]] = [
            (name, site, len(repeat[site]), " ".join(f"{ms * t:.3f}" for t in repeat[site]))
            for name, response in (m.responses or {}).items()
            for repeat in response.spikes
            for site in neuron.parts["threshold"]
        ]
        last = m.failure, run.backend.label, run.experiment.name
        for cells in trains or [[None] * len(headings)]:
            yield m.phase, m.step, m.row, *m.settings, *cells, *last


def _history_rows(run: Run) -> Rows:
    """The best of each generation, which is all that a run without a journal has."""
    names, label = run.experiment.neuron.space.names, run.backend.label
    yield "step", "measurements", "best", "mean", *names, "backend", "name"
    for g in run.generations:
        settings = g.estimate.settings if g.estimate else (None,) * len(names)
        yield g.index, g.measurements, g.best, g.mean, *settings, label, run.experiment.name
