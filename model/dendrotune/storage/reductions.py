"""A cell's file, reduced as a command, a script or an experiment's [cell] table asks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.fields import setting
from dendrotune.files.disk import json_document, write_whole
from dendrotune.files.kinds import Kind
from dendrotune.neuron.cell import Cell
from dendrotune.reduction.detailed import Membrane, Spread, proposed
from dendrotune.reduction.reduce import Reduction, reduce
from dendrotune.storage.experiment import write_experiment
from dendrotune.storage.export import check_destination
from dendrotune.targets.morphology.reader import read_cell
from dendrotune.targets.morphology.sizes import Sizes

USUAL_COMPARTMENTS = 5
OUTPUTS = {".toml": Kind.EXPERIMENT, ".json": Kind.REDUCTION}


class CellKeys(Sizes, Membrane):
    """How to reduce a cell: its membrane, and the sites that become compartments."""

    compartments: int | None = setting(
        None,
        "Compartments",
        f"How many sites to propose; by default {USUAL_COMPARTMENTS}.",
        ge=2,
        le=limits.REDUCED_COMPARTMENTS,
    )
    along: Spread = setting(
        "dendrite", "Along", "Propose them along the longest dendrite, or over the whole tree."
    )
    points: tuple[int, ...] | None = setting(
        None, "Points", "The sites by their SWC ids, in the order of the compartments."
    )
    axon: bool = setting(False, "Axon", "Keep the axon.")
    firing: bool | dict[str, Any] | tuple[dict[str, Any], ...] = setting(
        False, "Firing", "Let the soma fire: true, or the keys of [[target.model.firing]]."
    )
    rest_mv: float = setting(-70.0, "Rest", "Of a cell that fires.", unit="mV", ge=-120, le=-30)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.points is not None and self.compartments is not None:
            raise InputError("cannot be combined with a number of compartments", "points")
        return self

    def reduced(self, cell: Cell) -> Reduction:
        if self.points is not None:
            done = reduce(cell, self, [cell.point_of(each) for each in self.points])
        else:
            count = self.compartments or USUAL_COMPARTMENTS
            done = reduce(cell, self, proposed(cell, count, self.along))
        if self.firing in (False, ()):
            return done
        table = {} if isinstance(self.firing, bool) else self.firing
        return done.firing(table if isinstance(table, tuple) else [table], self.rest_mv)


@checked
def reduce_cell(
    path: str | Path,
    *,
    compartments: int | None = None,
    points: Sequence[int] | None = None,
    along: str | None = None,
    rm: float | None = None,
    cm: float | None = None,
    ra: float | None = None,
    tau_syn: float | None = None,
    axon: bool = False,
    scale: float | None = None,
    soma_diameter: float | None = None,
    diameter: float | None = None,
    firing: bool | Mapping[str, Any] | Sequence[Mapping[str, Any]] = False,
    rest_mv: float | None = None,
) -> Reduction:
    """Reduces a reconstructed cell to a few compartments that the chip can hold.

    `rm` is in Ω cm², `cm` in µF/cm², `ra` in Ω cm and `tau_syn` in ms. `scale` is the µm for each
    unit of the file. `soma_diameter` and `diameter`, in µm, replace those of the file.
    With `firing`, the soma fires; it may hold the keys of one or several [[target.model.firing]].
    """
    keys = {
        "compartments": compartments,
        "points": None if points is None else [int(each) for each in points],
        "along": along,
        "rm": rm,
        "cm": cm,
        "ra": ra,
        "tau_syn": tau_syn,
        "axon": axon,
        "scale": scale,
        "soma_diameter": soma_diameter,
        "diameter": diameter,
        "firing": firing,
        "rest_mv": rest_mv,
    }
    return reduction_of_keys(Path(path), {key: x for key, x in keys.items() if x is not None})


def reduction_of_keys(path: Path, keys: Mapping[str, Any]) -> Reduction:
    chosen = CellKeys.parse(dict(keys))
    return chosen.reduced(read_cell(path, chosen.axon, chosen))


def experiment_of_keys(path: Path, keys: Mapping[str, Any]) -> Experiment:
    return reduction_of_keys(path, keys).experiment


@checked
def save_reduction(reduction: Reduction, path: str | Path) -> None:
    """Saves a reduction as an experiment (.toml), or its numbers and the cell's (.json)."""
    path = Path(path)
    check_destination(path, OUTPUTS)
    if path.suffix.lower() == ".toml":
        write_experiment(reduction.experiment, path)
        return
    experiment, model = reduction.experiment, reduction.model
    fields: dict[str, object] = {
        "format": "dendrotune-reduction",
        "version": 1,
        "cell": reduction.cell.name,
        "repairs": reduction.cell.repairs,
        **reduction.membrane.model_dump(include={"rm", "cm", "ra"}),
        "points": tuple(reduction.points),
        "names": experiment.neuron.names,
        "distances_um": experiment.neuron.distances_um,
        "parents": experiment.neuron.tree.parents,
        "circuits": experiment.neuron.space.sizes,
        **model.model_dump(include={"capacitance_pf", "leak_ns", "coupling_ns", "tau_syn_ms"}),
        "speed_up": experiment.speed_up,
        "error": reduction.error,
        "cell_peaks_mv": reduction.cell_peaks_mv.round(4).tolist(),
        "cell_resistances_mohm": reduction.resistances_mohm.round(4).tolist(),
    }
    write_whole(path, json_document(fields))
