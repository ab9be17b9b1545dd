"""survey, replicate and curves: the commands that work on a whole chip."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dendrotune.errors import InputError
from dendrotune.text import counted
from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.options import PATH, command
from dendrotune_desktop.cli.outputs import Facts, fault_facts, folder_option, print_facts
from dendrotune_desktop.cli.targets import TargetOptions, target_options, with_target

if TYPE_CHECKING:
    from dendrotune.chip_model.curves import Curve, Interval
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
    from dendrotune_desktop.wording import duration, hardware_text

    facts = fault_facts(done.faults)
    if done.cadc_gain:
        facts.append(("CADC", f"one step measured as {done.cadc_gain:.3g} steps of the fast ADC"))
    time = f"about {duration(done.chip_seconds)} of chip time, by an assumed cost model"
    facts.append(("Cost", f"{hardware_text(done)}; {time}"))
    if done.chip_model:
        facts.append(("Chip model", str(done.chip_model)))
    return facts


_SHOWN_CODES = (100, 511, 900)


@command()
@click.argument("file", type=PATH)
@click.option("--circuit", type=int, help="Show only this circuit.")
@click.option("--kind", help="Show only this kind of parameter: leak, coupling or synapse.")
@click.option(
    "--mode",
    default="",
    help="A conductance's range: division (the default), normal or multiplication.",
)
@click.option("--code", type=int, help="Give the time constant at this DAC value.")
@click.option("--tau", type=float, metavar="µs", help="Give the DAC value for this time constant.")
def curves(
    file: Path,
    circuit: int | None,
    kind: str | None,
    mode: str,
    code: int | None,
    tau: float | None,
) -> None:
    """Convert between DAC values and time constants, by a chip model.

    FILE is a chip model, such as 'survey' writes. Each answer comes with its 90 % interval.
    """
    from dendrotune.chip_model.curves import curve, measured_curves
    from dendrotune.neuron.kinds import KINDS
    from dendrotune.storage.chip_model import load_chip_model, models_folder

    if code is not None and tau is not None:
        raise click.UsageError("give --code or --tau, not both")
    if str(file) == "auto" and not file.exists():
        raise click.UsageError(f"name the file; this workstation's are in {models_folder()}")
    kept = load_chip_model(file)
    chosen = [
        (own, name)
        for own, name in measured_curves(kept)
        if circuit in (None, own) and (kind or name).lower() == name
    ]
    if not chosen and (circuit is not None or kind):
        curve(kept, circuit or 0, kind or "leak")  # It says what is lacking.
    found = [curve(kept, own, name, mode if KINDS[name].modes else "") for own, name in chosen]
    facts = [("Chip", f"{kept.chip} (simulated)" if kept.simulated else kept.chip)]
    facts += [(f"{x.kind} {x.circuit}", _converted(x, code, tau, len(found) > 1)) for x in found]
    if not found:
        facts.append(("Note", "It holds no curve of a leak, a coupling or a synapse."))
    if not all(each.from_traces for each in found):
        facts.append(("Note", "Fitted to peaks, these assume τ_syn = 10 µs and scale with it."))
    print_facts(facts + fault_facts(kept.faults))


def _converted(curve: Curve, code: int | None, tau: float | None, is_one_of_many: bool) -> str:
    def shown(interval: Interval, form: str) -> str:
        value, low, high = interval
        return f"{value:{form}} ({low:{form}} to {high:{form}})"

    if tau is None:
        codes = _SHOWN_CODES if code is None else (code,)
        return ", ".join(f"{x}: {shown(curve.time_constant(x), '#.3g')} µs" for x in codes)
    try:
        return f"{tau:g} µs: code {shown(curve.code(tau), 'd')}"
    except InputError as error:
        if not is_one_of_many:
            raise
        return str(error)
