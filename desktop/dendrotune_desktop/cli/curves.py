"""curves: what a chip model knows of its circuits' time constants."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from dendrotune.errors import InputError
from dendrotune_desktop.cli.facts import fault_facts, print_facts
from dendrotune_desktop.cli.help import command
from dendrotune_desktop.cli.options import PATH

if TYPE_CHECKING:
    from dendrotune.chip_model.curves import Curve, Interval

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
