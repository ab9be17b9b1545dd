"""The short way in, for scripts. Each function makes a spec, and runs its job to the end."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dendrotune.arguments import checked
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.files.disk import reading
from dendrotune.files.kinds import Kind, identify
from dendrotune.jobs import specs
from dendrotune.jobs.job import BackendSource
from dendrotune.jobs.loading import load_neurons, load_result, load_run
from dendrotune.jobs.sharing.survey import USUAL_BUDGET
from dendrotune.jobs.sweep import PAPER_STEPS
from dendrotune.jobs.tuning.fresh_validation import MOST_REPEATS
from dendrotune.jobs.tuning.keeper import ModelSource
from dendrotune.registry import PRESETS, SHIPPED
from dendrotune.results import Neurons, Run, Samples, Survey, Sweep
from dendrotune.storage.experiment import preset, read_experiment


@checked
def load(source: str | Path) -> Experiment | Run | Sweep | Samples:
    """Whatever a preset's name or a file holds."""
    path = Path(source)
    if isinstance(source, str) and source.lower() in SHIPPED:
        return preset(source.lower())
    with reading(path):
        kind = identify(path) if path.exists() else None
    if kind is None:
        raise InputError(f"'{source}' is neither a file nor a preset ({', '.join(PRESETS)})")
    if kind is Kind.MORPHOLOGY:
        from dendrotune.storage.reductions import experiment_of_keys

        return experiment_of_keys(path, {})
    return load_result(path) if kind in (Kind.JOURNAL, Kind.SOLUTION) else read_experiment(path)


@checked
def load_experiment(source: str | Path) -> Experiment:
    """From a preset's name, a TOML file, a cell, a solution or a journal."""
    loaded = load(source)
    return loaded if isinstance(loaded, Experiment) else loaded.experiment


@checked
def run(
    experiment: Experiment,
    backend: str | BackendSource = "virtual",
    *,
    chip: int | None = None,
    day: int | None = None,
    seed: int | None = None,
    journal: str | Path | bool = True,
    chip_model: ModelSource = None,
) -> Run:
    """Search, then validate the winner. `journal` is a path, True for the data folder, or False.

    `chip_model` is a file that the run starts from and adds to, or "auto" for the workstation's.
    A loaded model, or the journal of a run that began with one, is only started from.
    """
    spec = specs.SearchSpec(_seeded(experiment, seed), journal, chip_model)
    return spec.on(backend, chip=chip, day=day).result()


@checked
def touch_up(
    solution: Run | str | Path,
    backend: str | BackendSource | None = None,
    *,
    day: int | None = None,
    budget: int | None = None,
    seed: int | None = None,
    journal: str | Path | bool = True,
    chip_model: ModelSource = None,
) -> Run:
    """Measure an earlier solution on its own circuits, report its drift, and correct it."""
    earlier = solution if isinstance(solution, Run) else load_run(solution)
    spec = specs.TouchUpSpec(earlier, budget, journal, seed=seed, chip_model=chip_model)
    touched: Run = spec.on(backend, day=day).result()
    return touched


@checked
def touch_up_neurons(
    folder: str | Path,
    backend: str | BackendSource | None = None,
    *,
    out: str | Path | None = None,
    day: int | None = None,
    budget: int | None = None,
    seed: int | None = None,
    chip_model: ModelSource = None,
) -> Neurons:
    """As `touch_up`, for all the neurons of `replicate` together."""
    earlier = load_neurons(folder)
    spec = specs.TouchUpSpec(earlier, budget, folder=out, seed=seed, chip_model=chip_model)
    touched: Neurons = spec.on(backend, day=day).result()
    return touched


@checked
def validate_neurons(
    folder: str | Path,
    backend: str | BackendSource | None = None,
    *,
    copies: Sequence[int] | None = None,
    repeats: int = MOST_REPEATS,
) -> Neurons:
    """Measure a folder's undecided neurons, or these `copies`, until they are decided.

    Each gets at most `repeats`. Its solution, the summary and `neurons.py` take the new verdict.
    """
    chosen = None if copies is None else tuple(copies)
    return specs.ValidateNeuronsSpec(load_neurons(folder), chosen, repeats).on(backend).result()


@checked
def survey(
    experiment: Experiment,
    backend: str | BackendSource = "virtual",
    *,
    budget: int = USUAL_BUDGET,
    copies: int = 1,
    chip: int | None = None,
    day: int | None = None,
    seed: int | None = None,
    chip_model: str | Path | None = None,
) -> Survey:
    """Measure the circuits of so many neurons across their ranges, and keep what that shows.

    Without a `chip_model`, it adds to the workstation's own model of the chip.
    """
    spec = specs.SurveySpec(_seeded(experiment, seed), budget, copies, chip_model)
    return spec.on(backend, chip=chip, day=day).result()


@checked
def replicate(
    experiment: Experiment,
    copies: int,
    backend: str | BackendSource = "virtual",
    *,
    out: str | Path | None = None,
    chip: int | None = None,
    day: int | None = None,
    seed: int | None = None,
    chip_model: ModelSource = None,
) -> Neurons:
    """Tune copies of a neuron together. The same call goes on with an unfinished folder `out`.

    All kinds of parameter are tuned, unless the experiment states its own.
    """
    spec = specs.ReplicateSpec(_seeded(experiment, seed), copies, out, chip_model)
    return spec.on(backend, chip=chip, day=day).result()


@checked
def resume(
    journal: str | Path,
    backend: str | BackendSource | None = None,
    *,
    generations: int | None = None,
    budget: int | None = None,
) -> Run | Sweep | Samples:
    """Go on from a journal. `generations` and `budget` are new totals."""
    spec = specs.ResumeSpec(Path(journal), generations, budget)
    resumed: Run | Sweep | Samples = spec.on(backend).result()
    return resumed


@checked
def measure(
    experiment: Experiment,
    settings: float | Sequence[float] | None = None,
    backend: str | BackendSource = "virtual",
    *,
    repeats: int = 1,
    chip: int | None = None,
    day: int | None = None,
    seed: int | None = None,
    journal: str | Path | bool | None = None,
) -> Samples:
    """Measure one setting for every input; `.samples[0]` holds the amplitudes.

    Kinds that `settings` leave out get values that suit the target.

    By default, only a back end that takes time gets a journal.
    """
    point = specs.Point() if settings is None else specs.Point.at(np.atleast_1d(settings))
    spec = specs.MeasureSpec(_seeded(experiment, seed), point, repeats, journal)
    return spec.on(backend, chip=chip, day=day).result()


@checked
def sweep(
    experiment: Experiment | Run,
    backend: str | BackendSource | None = None,
    *,
    steps: int = PAPER_STEPS,
    chip: int | None = None,
    day: int | None = None,
    seed: int | None = None,
    journal: str | Path | bool = True,
) -> Sweep:
    """Measure a steps x steps grid over leak and coupling.

    Given a run, it keeps the winner's other values, and measures where that was found.
    """
    stated = experiment.experiment if isinstance(experiment, Run) else experiment
    point = specs.Point(solution=experiment if isinstance(experiment, Run) else None)
    spec = specs.SweepSpec(_seeded(stated, seed), steps, journal, point)
    return spec.on(backend, chip=chip, day=day).result()


def _seeded(experiment: Experiment, seed: int | None) -> Experiment:
    return experiment if seed is None else experiment.edited({"search.seed": seed})
