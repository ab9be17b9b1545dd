"""survey, replicate and curves: the commands about a chip as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.options import PATH, field_option
from dendrotune_desktop.cli.tables import TargetOptions, target_options, with_target

if TYPE_CHECKING:
    from dendrotune.chip_model.curves import Curve, Interval
    from dendrotune.results import Neurons, SharedResult
    from dendrotune_desktop.cli.summary import Facts

_SHOWN_CODES = (100, 511, 900)


@click.command()
@options.experiment_argument
@options.tune_option
@click.option("--budget", type=int, default=8, help="Measurements of each neuron. Default: 8.")
@click.option("--copies", type=int, default=1, help="How many neurons' circuits. Default: 1.")
@options.seed_option
@options.chip_model_option
@options.backend_options
def survey(
    source: str, tune: str | None, budget: int, copies: int, seed: int | None, **backend: Any
) -> None:
    """Measure circuits across their ranges, and keep what that shows in a chip model.

    Without --chip-model, it adds to the one that this workstation keeps for the chip.
    """
    from dendrotune.runs.shared.survey_job import SurveyJob
    from dendrotune_desktop.cli.drive import drive
    from dendrotune_desktop.cli.summary import print_facts

    stated, choice, _ = options.load_source(source, backend)
    experiment = options.overridden(options.tuned(stated, tune), {"search.seed": seed})
    done = drive(SurveyJob(experiment, choice, budget, copies))
    learnt = f"{done.measurements} measurements; the circuits of {done.learnt} of {copies} neurons"
    failed = [("Failed", f"{done.failures} measurements")] * bool(done.failures)
    print_facts([_origin(done), ("Survey", f"{learnt} were learnt"), *failed, *_closing(done)])


@click.command()
@options.experiment_argument
@target_options
@options.tune_option
@click.option("--copies", type=int, required=True, help="How many neurons.")
@click.option(
    "--out",
    "folder",
    type=PATH,
    required=True,
    help="The folder for their solutions, neurons.py and summary.json.",
)
@field_option("--budget", "search.budget", type=int)
@field_option("--validate", "search.validations", type=int)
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
    """Tune copies of a neuron on free circuits, together, with the guided search.

    The same command goes on with a job that was interrupted.
    """
    from dendrotune.runs.shared.replicate import ReplicateJob
    from dendrotune_desktop.cli.drive import drive

    stated, choice, _ = options.load_source(source, backend)
    changes: dict[str, object] = {"budget": budget, "validations": validations, "seed": seed}
    changes |= {"strategy": "guided"} if budget is not None else {}
    experiment = options.overridden(
        options.tuned(with_target(stated, target), tune),
        {f"search.{key}": value for key, value in changes.items()},
    )
    _report(drive(ReplicateJob(experiment, choice, copies, folder)))


def resume_neurons(folder: Path, backend: dict[str, Any]) -> None:
    from dendrotune.runs.origin import choice_for
    from dendrotune.runs.specs import ReplicateSpec
    from dendrotune_desktop.cli.drive import drive

    spec, origin = ReplicateSpec.going_on(folder)
    _report(drive(spec.build(choice_for(origin, **backend))))


def touch_up_neurons(
    folder: Path, outs: Sequence[Path], changes: dict[str, Any], backend: dict[str, Any]
) -> None:
    from dendrotune.runs.loading import load_neurons
    from dendrotune.runs.origin import choice_for
    from dendrotune.runs.shared.replicate import touch_up_job
    from dendrotune_desktop.cli.drive import drive

    if len(outs) != 1 or outs[0].suffix:
        raise click.UsageError("a folder of neurons needs one --out, a new folder")
    earlier = load_neurons(folder)
    choice = choice_for(earlier.backend, todays_calibration=True, **backend)
    _report(drive(touch_up_job(earlier, choice, outs[0], changes)))


@click.command()
@click.argument("file", type=PATH)
@click.option("--circuit", type=int, help="Only this circuit.")
@click.option("--kind", help="Only its leak, coupling or synapse.")
@click.option("--mode", default="", help="division (the default), normal or multiplication.")
@click.option("--code", type=int, help="Give the time constant at this code.")
@click.option("--tau", type=float, metavar="µs", help="Give the code for this time constant.")
def curves(
    file: Path,
    circuit: int | None,
    kind: str | None,
    mode: str,
    code: int | None,
    tau: float | None,
) -> None:
    """Convert between codes and time constants by a chip model, with 90 % intervals."""
    from dendrotune.chip_model.curves import curve, measured_curves
    from dendrotune.files.chip_model import load_chip_model, models_folder
    from dendrotune.neuron.kinds import KINDS
    from dendrotune_desktop.cli.summary import print_facts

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
    found = [curve(kept, own, name, mode * bool(KINDS[name].modes)) for own, name in chosen]
    facts = [("Chip", kept.chip + " (simulated)" * kept.simulated)]
    facts += [(f"{x.kind} {x.circuit}", _converted(x, code, tau, len(found) > 1)) for x in found]
    if not found:
        facts.append(("Note", "It holds no curve of a leak, a coupling or a synapse."))
    if not all(each.from_traces for each in found):
        facts.append(("Note", "Fitted to peaks, these assume τ_syn = 10 µs and scale with it."))
    print_facts(facts + [(f"Circuit {own}", f"Bad: {x}.") for own, x in kept.faults.items()])


def _converted(curve: Curve, code: int | None, tau: float | None, is_one_of_many: bool) -> str:
    from dendrotune.errors import InputError

    def shown(interval: Interval, form: str) -> str:
        return "{:{form}} ({:{form}} to {:{form}})".format(*interval, form=form)

    if tau is None:
        codes = _SHOWN_CODES if code is None else (code,)
        return ", ".join(f"{x}: {shown(curve.time_constant(x), '#.3g')} µs" for x in codes)
    try:
        return f"{tau:g} µs: code {shown(curve.code(tau), 'd')}"
    except InputError as error:
        if not is_one_of_many:
            raise
        return str(error)


def _report(done: Neurons) -> None:
    from dendrotune.chip.placement import spans_in_words
    from dendrotune.neuron.kinds import KINDS
    from dendrotune_desktop.cli.summary import print_facts

    facts = [_origin(done)]
    for copy, placement in enumerate(done.placements):
        where = spans_in_words(placement.circuits) if placement else ""
        facts.append((f"Neuron {copy}", f"{where:>7}  {done.verdict_of(copy)}".rstrip()))
    facts.append(("Verdict", f"{done.matches} of {len(done.placements)} neurons match."))
    facts += [("Note", f"{done.advice} Add --tune {','.join(KINDS)}.")] * bool(done.advice)
    if done.was_finished:
        facts.append(
            (
                "Note",
                f"These were tuned on {done.started:%Y-%m-%d}. touch-up measures them again.",
            )
        )
    print_facts([*facts, *_closing(done), ("Saved", str(done.folder))])


def _origin(done: SharedResult) -> tuple[str, str]:
    calibration = done.backend.calibration
    return "Back end", done.backend.label + (
        f", calibration {calibration[:12]}" if calibration else ""
    )


def _closing(done: SharedResult) -> Facts:
    from dendrotune_desktop.wording.costs import duration, hardware_text

    facts = [(f"Circuit {circuit}", f"Bad: {fault}.") for circuit, fault in done.faults.items()]
    if done.cadc_gain:
        facts.append(("CADC", f"one step measured as {done.cadc_gain:.3g} steps of the fast ADC"))
    time = f"about {duration(done.chip_seconds)} of chip time, by an assumed cost model"
    facts.append(("Cost", f"{hardware_text(done)}; {time}"))
    return facts + [("Chip model", str(done.chip_model))] * bool(done.chip_model)


COMMANDS = (survey, replicate, curves)
