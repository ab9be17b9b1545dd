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
    if kind in (Kind.MORPHOLOGY, Kind.POINT_NEURON):
        from dendrotune.storage.reductions import experiment_of_keys

        return experiment_of_keys(path, {})
    return load_result(path) if kind in (Kind.JOURNAL, Kind.SOLUTION) else read_experiment(path)


@checked
def load_experiment(source: str | Path) -> Experiment:
    """Reads an experiment.

    Parameters
    ----------
    source : str or path
        A preset's name, a TOML file, a cell, a point neuron, a solution or a journal.

    Examples
    --------
    >>> dendrotune.load_experiment("length")
    """
    loaded = load(source)
    return loaded if isinstance(loaded, Experiment) else loaded.experiment


@checked
def run(
    experiment: Experiment | str | Path,
    backend: str | BackendSource = "virtual",
    *,
    chip: int | None = None,
    day: int | None = None,
    seed: int | None = None,
    journal: str | Path | bool = True,
    chip_model: ModelSource = None,
) -> Run:
    """Searches for the settings that meet the target, and validates the winner.

    A loaded chip model, or the journal of a run that began with one, is only started from.

    Parameters
    ----------
    experiment : Experiment, preset or path
    backend : str or BackendChoice
        "virtual", "ideal", "neuron", "bss2", or your rig as "module:function".
    chip, day, seed : int, optional
        The virtual chip, the day of its drift, and the seed of the search and its noise.
    journal : path or bool
        Where every measurement is kept. True is the data folder, and False keeps none.
    chip_model : path, optional
        What is known of the chip. The job adds to it. "auto" is the workstation's own.

    Returns
    -------
    Run

    Examples
    --------
    >>> run = dendrotune.run("amplitudes", chip=3, seed=1)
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
    """Measures a solution on its own circuits, reports its drift, and corrects it.

    Parameters
    ----------
    solution : Run or path
    backend : str or BackendChoice, optional
        By default its own. A rig's function must be named.
    day, seed : int, optional
        The day of a virtual chip's drift, and the seed.
    budget : int, optional
        The measurements to spend; by default as many as it needs.
    journal : path or bool
        Where every measurement is kept. True is the data folder, and False keeps none.
    chip_model : path, optional
        What is known of the chip. The job adds to it. "auto" is the workstation's own.

    Returns
    -------
    Run

    Examples
    --------
    >>> dendrotune.touch_up(dendrotune.run("amplitudes"), day=1)
    """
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
    """Does the same as `touch_up` for all the copies in a folder together.

    Parameters
    ----------
    folder : path
        One that `replicate` wrote.
    backend : str or BackendChoice, optional
        By default its own. A rig's function must be named.
    out : path, optional
        A folder for the result.
    day, budget, seed, chip_model
        As for `touch_up`.

    Examples
    --------
    >>> dendrotune.replicate("traces", 2, out="before")
    >>> dendrotune.touch_up_neurons("before", day=1, out="after")
    """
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
    """Measures a folder's undecided copies until they are decided, and stores their verdicts.

    Parameters
    ----------
    folder : path
    backend : str or BackendChoice, optional
        By default its own. A rig's function must be named.
    copies : list of int, optional
        These, instead of the undecided ones.
    repeats : int
        The most measurements of each.

    Examples
    --------
    >>> dendrotune.replicate("traces", 2, out="pair")
    >>> dendrotune.validate_neurons("pair", copies=[0])
    """
    chosen = None if copies is None else tuple(copies)
    return specs.ValidateNeuronsSpec(load_neurons(folder), chosen, repeats).on(backend).result()


@checked
def survey(
    experiment: Experiment | str | Path,
    backend: str | BackendSource = "virtual",
    *,
    budget: int = USUAL_BUDGET,
    copies: int = 1,
    chip: int | None = None,
    day: int | None = None,
    seed: int | None = None,
    chip_model: str | Path | None = None,
) -> Survey:
    """Measures the circuits of some neurons across their ranges, and keeps what that shows.

    Parameters
    ----------
    experiment : Experiment, preset or path
    backend : str or BackendChoice
        "virtual", "ideal", "neuron", "bss2", or your rig as "module:function".
    budget, copies : int
        The measurements of each neuron, and the number of neurons.
    chip, day, seed : int, optional
        The virtual chip, the day of its drift, and the seed of the search and its noise.
    chip_model : path, optional
        The file that it adds to; by default the workstation's own.

    Examples
    --------
    >>> dendrotune.survey("amplitudes", chip_model="surveyed.json")
    """
    spec = specs.SurveySpec(_seeded(experiment, seed), budget, copies, chip_model)
    return spec.on(backend, chip=chip, day=day).result()


@checked
def replicate(
    experiment: Experiment | str | Path,
    copies: int,
    backend: str | BackendSource = "virtual",
    *,
    out: str | Path | None = None,
    chip: int | None = None,
    day: int | None = None,
    seed: int | None = None,
    chip_model: ModelSource = None,
) -> Neurons:
    """Tunes copies of a neuron together. The same call resumes an unfinished folder.

    All kinds of parameter are tuned, unless the experiment states its own.

    Parameters
    ----------
    experiment : Experiment, preset or path
    copies : int
    backend : str or BackendChoice
        "virtual", "ideal", "neuron", "bss2", or your rig as "module:function".
    out : path, optional
        The folder for their solutions and `neurons.py`.
    chip, day, seed : int, optional
        The virtual chip, the day of its drift, and the seed of the search and its noise.
    chip_model : path, optional
        What is known of the chip. The job adds to it. "auto" is the workstation's own.

    Examples
    --------
    >>> neurons = dendrotune.replicate("traces", 2, out="copies")
    >>> neurons.matches, neurons.runs[0].verdict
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
    """Resumes an interrupted job, or extends a finished search.

    Parameters
    ----------
    journal : path
    backend : str or BackendChoice, optional
        By default its own. A rig's function must be named.
    generations, budget : int, optional
        New totals, in generations or in measurements.

    Examples
    --------
    >>> dendrotune.run("length", journal="length.jsonl")
    >>> dendrotune.resume("length.jsonl", generations=40)
    """
    spec = specs.ResumeSpec(Path(journal), generations, budget)
    resumed: Run | Sweep | Samples = spec.on(backend).result()
    return resumed


@checked
def measure(
    experiment: Experiment | str | Path,
    settings: float | Sequence[float] | None = None,
    backend: str | BackendSource = "virtual",
    *,
    repeats: int = 1,
    chip: int | None = None,
    day: int | None = None,
    seed: int | None = None,
    journal: str | Path | bool | None = None,
) -> Samples:
    """Measures the EPSPs of one setting for every input.

    Parameters
    ----------
    experiment : Experiment, preset or path
    settings : int or list of int, optional
        DAC codes: one for all, one for each kind, or one for each DAC. Kinds that are left out get
        values that suit the target.
    backend : str or BackendChoice
        "virtual", "ideal", "neuron", "bss2", or your rig as "module:function".
    repeats : int
    chip, day, seed : int, optional
        The virtual chip, the day of its drift, and the seed of the search and its noise.
    journal : path or bool, optional
        By default, only a back end that takes time gets one.

    Examples
    --------
    >>> measured = dendrotune.measure("length", [511, 511], repeats=10)
    >>> measured.samples[0].amplitudes  # ADC steps, as (repeat, compartment, input)
    """
    point = specs.Point() if settings is None else specs.Point.at(np.atleast_1d(settings))
    spec = specs.MeasureSpec(_seeded(experiment, seed), point, repeats, journal)
    return spec.on(backend, chip=chip, day=day).result()


@checked
def sweep(
    experiment: Experiment | Run | str | Path,
    backend: str | BackendSource | None = None,
    *,
    steps: int = PAPER_STEPS,
    chip: int | None = None,
    day: int | None = None,
    seed: int | None = None,
    journal: str | Path | bool = True,
) -> Sweep:
    """Measures a grid over leak and coupling.

    Parameters
    ----------
    experiment : Experiment, preset, path or Run
        With a run, it keeps the winner's other values, and measures where that was found.
    backend : str or BackendChoice
        "virtual", "ideal", "neuron", "bss2", or your rig as "module:function".
    steps : int
        The points along each side.
    chip, day, seed : int, optional
        The virtual chip, the day of its drift, and the seed of the search and its noise.
    journal : path or bool
        Where every measurement is kept. True is the data folder, and False keeps none.

    Examples
    --------
    >>> lengths, heights, fitness = dendrotune.sweep("length", steps=10).maps()
    """
    stated = experiment.experiment if isinstance(experiment, Run) else experiment
    point = specs.Point(solution=experiment if isinstance(experiment, Run) else None)
    spec = specs.SweepSpec(_seeded(stated, seed), steps, journal, point)
    return spec.on(backend, chip=chip, day=day).result()


def _seeded(source: Experiment | str | Path, seed: int | None) -> Experiment:
    experiment = source if isinstance(source, Experiment) else load_experiment(source)
    return experiment if seed is None else experiment.edited({"search.seed": seed})
