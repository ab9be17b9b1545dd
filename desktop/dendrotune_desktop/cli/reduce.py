"""reduce: from a reconstructed cell to an experiment."""

from __future__ import annotations

import re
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


def _regions(_context: object, _parameter: object, typed: Sequence[str]) -> dict[str, Any]:
    regions: dict[str, Any] = {}
    for each in typed:
        if not (parts := re.fullmatch(r"\s*(soma|basal|apical|axon)\.(\w+)\s*=(.+)", each.lower())):
            raise click.BadParameter("must begin with soma, basal, apical or axon: apical.cm=2")
        regions.setdefault(parts[1], {})[parts[2]] = parts[3]
    return regions


@command()
@click.argument("source", metavar="CELL", type=PATH)
@field_option(
    "--compartments",
    "cell.compartments",
    type=int,
    help="How many sites to place. Hidden compartments may join them.  [default: 5]",
)
@field_option(
    "--along",
    "cell.along",
    type=click.Choice(["dendrite", "tree"], False),
    help="Place them along the longest dendrite, or over the whole tree.",
)
@field_option("--points", "cell.points", metavar="ID,ID,...", callback=_ids)
@field_option("--error", "cell.error", type=float, metavar="PERCENT")
@field_option("--circuits", "cell.circuits", type=int, metavar="N")
@field_option("--rm", "cell.rm", metavar="Ω·cm²")
@field_option("--cm", "cell.cm", metavar="µF/cm²")
@field_option("--ra", "cell.ra", metavar="Ω·cm")
@field_option("--spine-factor", "cell.spine_factor", metavar="FACTOR")
@click.option(
    "--region",
    "regions",
    multiple=True,
    metavar="REGION.KEY=VALUE",
    callback=_regions,
    help="A value of the soma, basal, apical or axon alone, such as apical.cm=2. Like those "
    "above, it may follow the distance in µm: apical.rm=0:30000,800:9000. May be repeated.",
)
@field_option("--passive", "cell.passive", type=PATH, metavar="FIT.json")
@field_option("--recording", "cell.recording", type=PATH, metavar="FILE")
@field_option("--id", "cell.id")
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
    help="Save the experiment (.toml), the reduced model's numbers (.json), or NeuroML 2 (.nml). "
    "May be given several times.",
)
def reduce(source: Path, outs: Sequence[Path], regions: dict[str, Any], **keys: Any) -> None:
    """Reduce a reconstructed cell to a few compartments that the chip can hold.

    CELL is an SWC, Neurolucida ASC, Blue Brain H5 or NeuroML 2 file. Save the result with
    --out cell.toml, and put it on the chip with 'dendrotune run cell.toml'.
    """
    from dendrotune.reduction.membrane import Membrane, described
    from dendrotune.storage.export import check_destination
    from dendrotune.storage.reductions import OUTPUTS, reduce_cell, save_reduction

    for path in outs:
        check_destination(path, OUTPUTS, [source, keys["passive"], keys["recording"]])
    done = reduce_cell(source, **keys, **{Membrane.key_of(key): x for key, x in regions.items()})
    lost = f"The model's EPSPs are {100 * done.error:.1f} % from the cell's."
    facts = [
        ("Cell", f"{done.cell.name}: {done.cell.summary}"),
        *(("Note", repair) for repair in done.cell.repairs),
        ("Membrane", described(done.cell)),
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
        ("Size", f"{done.size.circuits} circuits, so {done.size.copies} copies fit on a chip"),
        ("Error", " ".join([lost, *done.remarks, done.advice]).strip()),
    ]
    with printed_afterwards(facts, outs):
        for path in outs:
            save_reduction(done, path)


def _compartment_table(done: Reduction) -> Facts:
    import numpy as np

    neuron, model = done.experiment.neuron, done.model
    width = max(len(neuron.name_of(i)) for i in range(neuron.compartments))
    titles = f"{'point':>7} parent circuits {'pF':>8} {'leak nS':>8} coupling nS synapse ms"
    rows = [("", f"{'':<{width}} {titles}")]
    parents = ["", *neuron.tree.parents]
    couplings = ["", *(f"{x:.3g}" for x in model.coupling_ns)]
    taus = np.broadcast_to(model.tau_syn_ms, neuron.compartments)
    for i, (parent, coupling) in enumerate(zip(parents, couplings, strict=True)):
        point, tau = (done.points[i], f"{taus[i]:.3g}") if i < len(done.points) else ("hidden", "")
        place = f"{neuron.name_of(i):<{width}} {point:>7} {parent:>6} {neuron.space.sizes[i]:>8}"
        values = f"{model.capacitance_pf[i]:>8.3g} {model.leak_ns[i]:>8.3g} {coupling:>11}"
        rows.append((str(i), f"{place} {values} {tau:>10}".rstrip()))
    return rows
