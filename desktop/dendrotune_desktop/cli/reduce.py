"""reduce: from a reconstructed cell to an experiment."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dendrotune_desktop.cli.options import PATH, command, field_option, split_list
from dendrotune_desktop.cli.outputs import Facts, printed_afterwards

if TYPE_CHECKING:
    from dendrotune.reduction.reduce import Reduction


def _ids(_context: object, _parameter: object, typed: str | None) -> list[int] | None:
    try:
        return None if typed is None else [int(each) for each in split_list(typed)]
    except ValueError:
        raise click.BadParameter("must be SWC ids, such as 1,840,950") from None


@command()
@click.argument("source", metavar="CELL", type=PATH)
@field_option(
    "--compartments",
    "cell.compartments",
    type=int,
    help="How many compartments to place.  [default: 5]",
)
@field_option(
    "--along",
    "cell.along",
    type=click.Choice(["dendrite", "tree"], False),
    help="Place them along the longest dendrite, or over the whole tree.",
)
@field_option("--points", "cell.points", metavar="ID,ID,...", callback=_ids)
@field_option("--rm", "cell.rm", type=float, metavar="Ω·cm²")
@field_option("--cm", "cell.cm", type=float, metavar="µF/cm²")
@field_option("--ra", "cell.ra", type=float, metavar="Ω·cm")
@field_option("--tau-syn", "cell.tau_syn", type=float, metavar="ms")
@field_option("--axon", "cell.axon", is_flag=True)
@field_option(
    "--firing",
    "cell.firing",
    is_flag=True,
    help="Let the soma fire, as a regular-spiking AdEx neuron.",
)
@field_option("--rest", "cell.rest_mv", type=float, metavar="mV")
@field_option(
    "--scale",
    "cell.scale",
    type=float,
    metavar="UM",
    help="The µm for each unit of the file, such as 0.008 for voxels of 8 nm.",
)
@field_option(
    "--soma-diameter",
    "cell.soma_diameter",
    type=float,
    metavar="UM",
    help="Make the soma a sphere of this diameter in µm.",
)
@field_option(
    "--diameter",
    "cell.diameter",
    type=float,
    metavar="UM",
    help="Give every branch this diameter in µm, if the file's were not measured.",
)
@click.option(
    "--out",
    "outs",
    type=PATH,
    multiple=True,
    help="Save the experiment (.toml), or the reduced model's numbers (.json). May be given "
    "several times.",
)
def reduce(source: Path, outs: Sequence[Path], **keys: Any) -> None:
    """Reduce a reconstructed cell to a few compartments that the chip can hold.

    CELL is an SWC, Neurolucida ASC or Blue Brain H5 file. Save the result with --out cell.toml,
    and put it on the chip with 'dendrotune run cell.toml'.
    """
    from dendrotune.storage.export import check_destination
    from dendrotune.storage.reductions import OUTPUTS, reduce_cell, save_reduction

    for path in outs:
        check_destination(path, OUTPUTS, [source])
    done = reduce_cell(source, **keys)
    lost = f"The reduction loses {100 * done.error:.1f} % of the traces. {done.advice}".strip()
    facts = [
        ("Cell", f"{done.cell.name}: {done.cell.summary}"),
        *(("Repair", repair) for repair in done.cell.repairs),
        *_compartment_table(done),
        *(
            ("Point", f"{point} lies {where}.")
            for point, site in zip(done.points, done.sites, strict=True)
            if (where := done.cell.whereabouts(site))
        ),
        *(
            (
                "Firing",
                f"Assumed for compartment {x.compartment}: threshold {x.threshold_mv:g} mV, reset "
                f"{x.reset_mv:g} mV, and an adaptation of {x.b_pa:g} pA for {x.tau_w_ms:g} ms.",
            )
            for x in done.model.firing
        ),
        ("Speed-up", f"{done.experiment.speed_up:g}"),
        ("Error", lost),
    ]
    with printed_afterwards(facts, outs):
        for path in outs:
            save_reduction(done, path)


def _compartment_table(done: Reduction) -> Facts:
    neuron, model = done.experiment.neuron, done.model
    width = max(len(neuron.name_of(i)) for i in range(neuron.compartments))
    titles = f"{'point':>7} parent circuits {'pF':>8} {'leak nS':>8} coupling nS"
    rows = [("", f"{'':<{width}} {titles}")]
    parents = ["", *neuron.tree.parents]
    couplings = ["", *(f"{x:.3g}" for x in model.coupling_ns)]
    for i, (parent, coupling) in enumerate(zip(parents, couplings, strict=True)):
        place = f"{neuron.name_of(i):<{width}} {done.points[i]:>7} {parent:>6}"
        values = f"{model.capacitance_pf[i]:>8.3g} {model.leak_ns[i]:>8.3g} {coupling:>11}"
        rows.append((str(i), f"{place} {neuron.space.sizes[i]:>8} {values}".rstrip()))
    return rows
