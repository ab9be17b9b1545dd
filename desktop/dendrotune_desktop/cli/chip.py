"""survey and replicate: the commands that work on many neurons of a chip at once."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dendrotune.text import counted
from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.facts import Facts, fault_facts, print_facts
from dendrotune_desktop.cli.help import command
from dendrotune_desktop.cli.outputs import folder_option
from dendrotune_desktop.cli.target import TargetOptions, target_options, with_target

if TYPE_CHECKING:
    from dendrotune.results import Neurons, SharedResult


@command()
@options.experiment_argument
@options.tune_option
@click.option(
    "--budget", type=int, default=8, show_default=True, help="Measurements of each neuron."
)
@click.option(
    "--copies", type=int, default=1, show_default=True, help="How many neurons to survey."
)
@options.seed_option
@options.chip_model_option
@options.backend_options
def survey(
    source: str, tune: str | None, budget: int, copies: int, seed: int | None, **backend: Any
) -> None:
    """Learn how a chip's circuits behave, so that later searches are shorter.

    It measures them across their ranges, and keeps the result in a chip model. Without
    --chip-model, it adds to the one that this workstation keeps for the chip.
    """
    from dendrotune.jobs.specs import SurveySpec
    from dendrotune_desktop.cli.drive import drive

    stated, choice, _ = options.load_source(source, backend)
    experiment = options.overridden(options.tuned(stated, tune), {"search.seed": seed})
    done = drive(SurveySpec(experiment, budget, copies).on(choice))
    learnt = f"the circuits of {done.learnt} of {counted(copies, 'neuron')} were learnt"
    facts = [_origin(done), ("Survey", f"{counted(done.measurements, 'measurement')}; {learnt}")]
    if done.failures:
        facts.append(("Failed", counted(done.failures, "measurement")))
    print_facts(facts + _closing(done))


@command()
@options.experiment_argument
@target_options
@options.tune_option
@click.option("--copies", type=int, required=True, help="How many neurons.")
@folder_option("The folder for their solutions, the PyNN script neurons.py and summary.json.")
@options.budget_option
@options.validate_option
@options.seed_option
@options.chip_model_option
@options.backend_options
def replicate(
    source: str,
    target: TargetOptions,
    tune: str | None,
    copies: int,
    folder: Path,
    budget: int | None,
    validations: int | None,
    seed: int | None,
    **backend: Any,
) -> None:
    """Tune many copies of a neuron at once, each on circuits of its own.

    It uses the guided search, and tunes all kinds of parameter unless --tune or the experiment
    names some. After an interruption, the same command goes on from there.
    """
    from dendrotune.experiment.reshape import suited_to_copies
    from dendrotune.jobs.specs import ReplicateSpec
    from dendrotune_desktop.cli.drive import drive

    stated, choice, _ = options.load_source(source, backend)
    changes = {
        # A budget of 0 is refused unless the strategy already is the guided one.
        "search.strategy": None if budget is None else "guided",
        "search.budget": budget,
        "search.validations": validations,
        "search.seed": seed,
    }
    # Before a table edits the neuron, after which its kinds would count as stated.
    stated = suited_to_copies(options.tuned(stated, tune), copies)
    experiment = options.overridden(with_target(stated, target), changes)
    summarise_neurons(drive(ReplicateSpec(experiment, copies, folder).on(choice)))


def is_folder_of_neurons(path: Path) -> bool:
    return path.is_dir() or path.name == "summary.json"


def summarise_neurons(done: Neurons) -> None:
    from dendrotune.hardware.placement import spans_in_words
    from dendrotune.jobs.tuning.touch_up import is_kept
    from dendrotune.sentences import in_plain_words

    facts = [_origin(done)]
    for copy, placement in enumerate(done.placements):
        where = spans_in_words(placement.circuits) if placement else ""
        facts.append(
            (f"Neuron {copy}", f"{where:>7}  {in_plain_words(done.verdict_of(copy))}".rstrip())
        )
    facts.append(("Verdict", f"{done.matches} of {len(done.placements)} neurons match."))
    if touched := [run for run in done.runs if run.experiment.search.earlier_miss is not None]:
        kept = sum(is_kept(run.estimate) for run in touched)
        facts.append(("Touch-up", f"{kept} of {len(touched)} neurons kept their settings."))
    if done.undecided:
        command = shlex.join(["dendrotune", "validate", str(done.folder)])
        facts.append(("Next", f"{counted(len(done.undecided), 'neuron')} undecided: {command}"))
    if done.advice:
        facts.append(("Note", done.advice))
    if done.was_finished:
        day = f"{done.started:%Y-%m-%d}"
        facts.append(("Note", f"These were tuned on {day}. touch-up measures them again."))
    print_facts([*facts, *_closing(done), ("Saved", str(done.folder))])


def _origin(done: SharedResult) -> tuple[str, str]:
    label, calibration = done.backend.label, done.backend.calibration
    return "Back end", f"{label}, calibration {calibration[:12]}" if calibration else label


def _closing(done: SharedResult) -> Facts:
    from dendrotune_desktop.wording.costs import duration, hardware_text

    facts = fault_facts(done.faults)
    if done.cadc_gain:
        facts.append(("CADC", f"one step measured as {done.cadc_gain:.3g} steps of the fast ADC"))
    time = f"about {duration(done.chip_seconds)} of chip time, by an assumed cost model"
    facts.append(("Cost", f"{hardware_text(done)}; {time}"))
    if done.chip_model:
        facts.append(("Chip model", str(done.chip_model)))
    return facts
