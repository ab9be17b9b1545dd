"""traces, measure, variation, sweep and validate: looking at a neuron, and checking a solution."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dendrotune.errors import InputError
from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.chip import is_folder_of_neurons, summarise_neurons
from dendrotune_desktop.cli.options import PATH, command, field_option
from dendrotune_desktop.cli.outputs import (
    check_outputs,
    out_option,
    print_facts,
    printed_afterwards,
)
from dendrotune_desktop.cli.targets import TargetOptions, target_options, with_target

if TYPE_CHECKING:
    from dendrotune.backends.base import BackendChoice
    from dendrotune.experiment import Experiment
    from dendrotune.jobs.job import Job
    from dendrotune.jobs.specs import Point
    from dendrotune.results import Samples

_settings_option = click.option(
    "--settings",
    metavar="DACS",
    help="The DAC values, with commas between: one for all, LEAK,COUPLING, one for each kind of "
    "parameter, or one for each DAC (all leaks, then all couplings, and so on). What is left out "
    "is the solution's if EXPERIMENT is one. Otherwise it is untuned, or suits the target if more "
    "than leaks and couplings are tuned.",
)
_spikes_option = field_option(
    "--spikes", "protocol.spikes", type=int, help="How many EPSPs each measurement averages."
)


def _subject(
    source: str, settings: str | None, changes: dict[str, Any], backend: dict[str, Any]
) -> tuple[Experiment, Point, BackendChoice]:
    """What to measure, at which values, and where."""
    from dendrotune.jobs.specs import Point
    from dendrotune.jobs.sweep import leaves_kinds_open

    stated, choice, solution = options.load_source(source, backend, in_place=True)
    experiment = options.overridden(stated, changes)
    values = None
    if settings is not None:
        try:
            values = tuple(int(value) for value in options.split_list(settings))
        except ValueError:
            raise InputError(
                f"must be whole numbers, such as 511,511, not '{settings}'", "--settings"
            ) from None
        if not leaves_kinds_open(experiment, values):
            solution = None
    return experiment, Point(values, solution), choice


def _repeat(job: Job[Samples], outs: Sequence[Path], suffixes: Sequence[str]) -> Samples:
    from dendrotune.files.kinds import Kind
    from dendrotune_desktop.cli.drive import drive
    from dendrotune_desktop.cli.summary import conclude

    def keep(part: Samples) -> str:
        if part.samples:
            conclude(part, outs)
        return "What was measured is saved." if part.samples and outs else ""

    check_outputs(outs, dict.fromkeys(suffixes, Kind.REPEATS))
    conclude(done := drive(job, keep), outs)
    return done


@command()
@options.experiment_argument
@_settings_option
@field_option("--input", "neuron.input_site", type=int, help="The compartment that is stimulated.")
@_spikes_option
@out_option("the data (.csv)")
@options.units_option
@options.seed_option
@options.backend_options
def traces(
    source: str,
    settings: str | None,
    input_site: int | None,
    spikes: int | None,
    outs: Sequence[Path],
    seed: int | None,
    **backend: Any,
) -> None:
    """Record the EPSP in every compartment, for one input."""
    from dendrotune.files.kinds import Kind
    from dendrotune.jobs.specs import RecordSpec
    from dendrotune.report.scaling import units_of
    from dendrotune_desktop.cli.drive import drive
    from dendrotune_desktop.cli.summary import closing_facts, origin_facts, peaks_fact

    changes = {"neuron.input_site": input_site, "protocol.spikes": spikes, "search.seed": seed}
    experiment, point, choice = _subject(source, settings, changes, backend)
    job = RecordSpec(experiment, point).on(choice)
    check_outputs(outs, {".csv": Kind.PLOT_DATA})
    recording = drive(job)
    assert recording.amplitudes is not None
    units = units_of(recording, options.chosen_units(recording))
    peaks = peaks_fact(recording.amplitudes, units)
    with printed_afterwards(
        [*origin_facts(recording), peaks, *closing_facts(recording, units)], outs
    ):
        if outs:
            from dendrotune_desktop.plots.export import save_figure
            from dendrotune_desktop.plots.traces import ShownRecording, TracesFigure

            save_figure(TracesFigure, ShownRecording(recording), *outs, system=units.system)


@command()
@options.experiment_argument
@_settings_option
@click.option("--repeats", type=int, default=1, show_default=True, help="How many measurements.")
@_spikes_option
@out_option("the data (.json, .csv)")
@options.units_option
@options.seed_option
@options.journal_option
@options.backend_options
def measure(
    journal: Path | None,
    source: str,
    settings: str | None,
    repeats: int,
    spikes: int | None,
    outs: Sequence[Path],
    seed: int | None,
    **backend: Any,
) -> None:
    """Measure the peaks of all EPSPs at given DAC values."""
    from dendrotune.jobs.specs import MeasureSpec

    changes = {"protocol.spikes": spikes, "search.seed": seed}
    experiment, point, choice = _subject(source, settings, changes, backend)
    _repeat(MeasureSpec(experiment, point, repeats, journal).on(choice), outs, [".json", ".csv"])


@command()
@options.experiment_argument
@_settings_option
@click.option(
    "--repeats",
    type=int,
    default=1000,
    show_default=True,
    help="How many single EPSPs, and how many averages.",
)
@out_option("the data (.csv)")
@options.units_option
@options.seed_option
@options.journal_option
@options.backend_options
def variation(
    journal: Path | None,
    source: str,
    settings: str | None,
    repeats: int,
    outs: Sequence[Path],
    seed: int | None,
    **backend: Any,
) -> None:
    """Compare the noise of single EPSPs with that of averages."""
    from dendrotune.jobs.specs import VariationSpec

    experiment, point, choice = _subject(source, settings, {"search.seed": seed}, backend)
    _repeat(VariationSpec(experiment, point, repeats, journal).on(choice), outs, [".csv"])


@command()
@options.experiment_argument
@click.option(
    "--steps",
    type=int,
    default=102,
    show_default=True,
    help="How many leaks, and how many couplings.",
)
@target_options
@options.journal_option
@out_option("the data (.json, .csv)")
@options.units_option
@options.seed_option
@options.backend_options
def sweep(
    source: str,
    steps: int,
    target: TargetOptions,
    journal: Path | None,
    outs: Sequence[Path],
    seed: int | None,
    **backend: Any,
) -> None:
    """Measure a grid of leaks and couplings.

    It maps the length constant, the EPSP at the input and the distance from the target. Other
    kinds of parameter keep the solution's values if EXPERIMENT is one, or else suit the target.
    """
    from dendrotune.jobs.specs import Point, SweepSpec
    from dendrotune.results import Sweep
    from dendrotune.storage.export import output_kinds
    from dendrotune_desktop.cli.drive import drive
    from dendrotune_desktop.cli.summary import conclude

    stated, choice, solution = options.load_source(source, backend, in_place=True)
    experiment = options.overridden(with_target(stated, target), {"search.seed": seed})
    job = SweepSpec(experiment, steps, journal or True, Point(solution=solution)).on(choice)
    check_outputs(outs, output_kinds(Sweep))
    conclude(drive(job), outs)


@command()
@click.argument("solutions", metavar="SOLUTION...", type=PATH, nargs=-1, required=True)
@click.option(
    "--repeats",
    type=int,
    default=100,
    show_default=True,
    help="Measurements of each solution. One that fires stops as soon as it has a verdict.",
)
@out_option("the data (.csv)")
@options.units_option
@options.journal_option
@options.backend_options
def validate(
    solutions: Sequence[Path],
    repeats: int,
    outs: Sequence[Path],
    journal: Path | None,
    **backend: Any,
) -> None:
    """Measure solutions again, and judge them against their target.

    They are measured where they were found, unless options say otherwise. With --calibration
    nightly, this tells whether yesterday's neuron is still good today.

    SOLUTION may be a folder that 'replicate' wrote, whose undecided neurons are then measured
    until they are decided. The folder takes the new verdicts, also that of a single solution in it.
    """
    from dendrotune.jobs.loading import load_neurons, load_run
    from dendrotune.jobs.sharing.folder import record_in_its_folder
    from dendrotune.jobs.specs import ValidateNeuronsSpec, ValidationSpec
    from dendrotune_desktop.cli.drive import drive

    if any(map(is_folder_of_neurons, solutions)):
        if len(solutions) > 1 or outs or journal:
            raise click.UsageError("give a folder of neurons alone, without --out or --journal")
        spec = ValidateNeuronsSpec(load_neurons(solutions[0]), repeats=repeats)
        summarise_neurons(drive(spec.on(**backend)))
        return
    runs = tuple(map(load_run, solutions))
    if runs[0].experiment.target.aim.fires and any(x.suffix.lower() != ".csv" for x in outs):
        raise click.UsageError("the validation of a neuron that fires is saved as .csv")
    done = _repeat(ValidationSpec(runs, repeats, journal=journal).on(**backend), outs, [".csv"])
    judged = [each.validation for each in done.samples if each.judged_by]
    solved = [path for path, run in zip(solutions, runs, strict=True) if run.estimate]
    for path, validation in zip(solved, judged, strict=True):
        if neurons := record_in_its_folder(path, validation, done):
            count = f"{neurons.matches} of {len(neurons.runs)} neurons match"
            print_facts([("Updated", f"{path.parent}, in which {count}")])
