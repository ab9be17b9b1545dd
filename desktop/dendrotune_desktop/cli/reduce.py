"""reduce: from a reconstructed cell to an experiment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from dendrotune_desktop.cli.options import PATH, field_option


def _ids(_context: object, _parameter: object, typed: str | None) -> list[int] | None:
    try:
        return None if typed is None else [int(each) for each in typed.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter("must be SWC ids, such as 1,840,950") from None


@click.command()
@click.argument("source", metavar="CELL", type=PATH)
@field_option("--compartments", "cell.compartments", type=int)
@field_option("--along", "cell.along", type=click.Choice(["dendrite", "tree"], False))
@field_option("--points", "cell.points", metavar="ID,ID,...", callback=_ids)
@field_option("--rm", "cell.rm", type=float, metavar="Ω·cm²")
@field_option("--cm", "cell.cm", type=float, metavar="µF/cm²")
@field_option("--ra", "cell.ra", type=float, metavar="Ω·cm")
@field_option("--tau-syn", "cell.tau_syn", type=float, metavar="ms")
@field_option("--axon", "cell.axon", is_flag=True)
@click.option(
    "--out",
    "outs",
    type=PATH,
    multiple=True,
    help="The experiment (.toml), or the model's numbers (.json). May be given several times.",
)
def reduce(source: Path, outs: Sequence[Path], **keys: Any) -> None:
    """Reduce an SWC or Neurolucida ASC file to a few compartments that the chip can hold."""
    from dendrotune.files.cells.reductions import OUTPUTS, reduce_cell, save_reduction
    from dendrotune.files.export import check_destination
    from dendrotune_desktop.cli.summary import print_facts

    for path in outs:
        check_destination(path, OUTPUTS, [source])
    done = reduce_cell(source, **keys)
    for path in outs:
        save_reduction(done, path)
    neuron, model = done.experiment.neuron, done.model
    facts = [("Cell", f"{done.cell.name}: {done.cell.summary}")]
    facts += [("Repair", repair) for repair in done.cell.repairs]
    width = max(map(len, neuron.names or [""]))
    facts.append(
        ("", f"{'':<{width}} {'point':>7} parent circuits {'pF':>8} {'leak nS':>8} link nS")
    )
    links = [
        ("", ""),
        *zip(neuron.tree.parents, (f"{x:.3g}" for x in model.coupling_ns), strict=True),
    ]
    for i, (parent, coupling) in enumerate(links):
        row = f"{neuron.name_of(i):<{width}} {done.points[i]:>7} {parent:>6}"
        row += f" {neuron.space.sizes[i]:>8}"
        values = f"{model.capacitance_pf[i]:>8.3g} {model.leak_ns[i]:>8.3g} {coupling:>7}"
        facts.append((str(i), f"{row} {values}".rstrip()))
    lost = f"The reduction loses {100 * done.error:.1f} % of the traces. {done.advice}".strip()
    facts += [("Speed-up", f"{done.experiment.speed_up:g}"), ("Error", lost)]
    print_facts(facts + [("Saved", str(path)) for path in outs])


COMMANDS = (reduce,)
