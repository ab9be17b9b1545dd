"""A cell's file, reduced as a command, a script or an experiment's [cell] table asks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.fields import setting
from dendrotune.files.disk import json_document, reading, write_whole
from dendrotune.files.kinds import Kind, identify
from dendrotune.neuron.cell import Cell
from dendrotune.neuron.tree import Tree
from dendrotune.reduction.experiment import rounded
from dendrotune.reduction.membrane import Membrane, means
from dendrotune.reduction.reduce import USUAL_SITES, Aim, Proposal, Reduction, reduce
from dendrotune.reduction.sites import Spread
from dendrotune.reduction.to_recording import fitted_to
from dendrotune.simulators import cable
from dendrotune.storage.experiment import write_experiment
from dendrotune.storage.export import check_destination
from dendrotune.targets.exchange.detailed import with_allen_fit
from dendrotune.targets.morphology.reader import read_cell
from dendrotune.targets.morphology.sizes import Sizes

OUTPUTS = {".toml": Kind.EXPERIMENT, ".json": Kind.REDUCTION, ".nml": Kind.NEUROML}


class CellKeys(Sizes, Membrane, Aim):
    """How to reduce a cell: its membrane, and the sites that become compartments."""

    compartments: int | None = setting(
        None,
        "Sites",
        f"How many sites to propose; by default {USUAL_SITES}.",
        ge=2,
        le=limits.REDUCED_COMPARTMENTS,
    )
    along: Spread = setting(
        "dendrite", "Along", "Propose them along the longest dendrite, or over the whole tree."
    )
    points: tuple[int, ...] | None = setting(
        None, "Points", "The sites by their ids in the file, in the order of the compartments."
    )
    id: str | None = setting(None, "Id", "The cell to take from a NeuroML file that has several.")
    axon: bool = setting(False, "Axon", "Keep the axon.")
    passive: Path | None = setting(
        None, "Allen fit", "A fit of the Allen Institute (JSON), whose passive values are taken."
    )
    recording: Path | dict[str, Any] | None = setting(
        None, "Recording", "Steps of current in the same cell, to which its membrane is fitted."
    )
    firing: bool | dict[str, Any] | tuple[dict[str, Any], ...] = setting(
        False, "Firing", "Let the soma fire: true, or the keys of [[target.model.firing]]."
    )
    rest_mv: float = setting(-70.0, "Rest", "Of a cell that fires.", unit="mV", ge=-120, le=-30)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.points is not None and self.compartments is not None:
            raise InputError("cannot be combined with a number of compartments", "points")
        return self

    def read(self, path: Path) -> Cell:
        """The cell as its files give it."""
        cell = read_cell(path, self.axon, self, self.id)
        return with_allen_fit(cell, self.passive) if self.passive else cell

    def with_membrane(self, cell: Cell) -> Cell:
        """The cell with the stated membrane, which is then fitted to the recording."""
        cell = self.on(cell)
        if self.recording is None:
            return cell
        from dendrotune.targets.recordings import read_recording

        keys = self.recording if isinstance(self.recording, dict) else {"file": self.recording}
        keys = {key.lower(): x for key, x in keys.items()}
        analysis = read_recording(keys.pop("file", ()), **keys)
        if analysis.problem:
            raise InputError(str(analysis.problem), "recording")
        if not ((fit := analysis.fit) and fit.is_scaled):
            raise InputError("needs steps of current whose size is known", "recording")
        distances = analysis.choices.distances_um or (0.0,)
        if len(distances) != len(analysis.taken.channels):
            raise InputError("has several sites, so give their distances_um", "recording")
        values = fit.leak_ns[None], fit.coupling_ns[None], fit.capacitance_pf[None]
        chain = cable.modes(Tree.chain(len(fit.leak_ns)), *values)
        cell, remark = fitted_to(cell, chain, distances, fit.input_site)
        return replace(cell, repairs=(*cell.repairs, remark))

    def reduced(self, cell: Cell) -> Reduction:
        """The reduction of a cell that has its membrane."""
        points = None if self.points is None else [cell.point_of(each) for each in self.points]
        sites = Proposal(self.compartments, self.along) if points is None else points
        done = reduce(cell, self.tau_syn, sites, Aim(error=self.error, circuits=self.circuits))
        if self.firing in (False, ()):
            return done
        table = {} if isinstance(self.firing, bool) else self.firing
        return done.firing(table if isinstance(table, tuple) else [table], self.rest_mv)


@checked
def reduce_cell(path: str | Path, **keys: Any) -> Reduction:
    """Reduces a reconstructed cell to a few compartments that the chip can hold.

    Parameters
    ----------
    path : path
        An SWC, Neurolucida ASC, Blue Brain H5 or NeuroML 2 file.
    **keys
        Those of an experiment's [cell], such as `compartments`, `points`, `error` in %,
        `circuits`, `rm` in Ω cm², `cm` in µF/cm², `ra` in Ω cm, `tau_syn` in ms and `recording`.

    Examples
    --------
    >>> apical = {"rm": [[0, 30000], [300, 10000]], "spine_factor": 2}
    >>> reduction = dendrotune.reduce_cell("cell.swc", apical=apical, error=5)
    """
    chosen = CellKeys.parse({key: _plain(x) for key, x in keys.items() if x is not None})
    return chosen.reduced(chosen.with_membrane(chosen.read(Path(path))))


def _plain(value: Any) -> Any:
    """NumPy's arrays and any other mapping or sequence, as pydantic takes them."""
    if isinstance(value, Mapping):
        return dict(value)
    is_list = isinstance(value, Sequence) and not isinstance(value, str)
    return list(map(_plain, value)) if is_list else getattr(value, "tolist", lambda: value)()


def experiment_of_keys(path: Path, keys: Mapping[str, Any]) -> Experiment:
    with reading(path):
        is_point = identify(path) is Kind.POINT_NEURON
    if not is_point:
        return reduce_cell(path, **keys).experiment
    from dendrotune.targets.exchange.point import read_model

    named = {key.lower(): x for key, x in keys.items()}
    if others := named.keys() - {"id", "firing"}:
        raise InputError("is for a cell with a morphology, and this is a point neuron", min(others))
    return read_model(path, named.get("id"))


@checked
def save_reduction(reduction: Reduction, path: str | Path) -> None:
    """Saves a reduction in the format that the suffix names.

    Parameters
    ----------
    reduction : Reduction
    path : path
        An experiment (.toml), the model's numbers in pF, nS and ms (.json), or NeuroML 2 (.nml).

    Examples
    --------
    >>> dendrotune.save_reduction(dendrotune.reduce_cell("cell.swc"), "reduced.nml")
    """
    path = Path(path)
    check_destination(path, OUTPUTS)
    if path.suffix.lower() == ".toml":
        write_experiment(reduction.experiment, path)
        return
    experiment, model = reduction.experiment, reduction.model
    if path.suffix.lower() == ".nml":
        from dendrotune.storage.neuroml import write_model

        write_model(experiment, path)
        return
    gains = model.synaptic_gains(experiment.neuron.tree, experiment.speed_up)
    fields: dict[str, object] = {
        "format": "dendrotune-reduction",
        "version": 2,
        "cell": reduction.cell.name,
        "repairs": reduction.cell.repairs,
        **dict(zip(("rm", "cm", "ra"), rounded(means(reduction.cell)), strict=True)),
        "points": tuple(reduction.points),
        "names": experiment.neuron.names,
        "distances_um": experiment.neuron.distances_um,
        "parents": experiment.neuron.tree.parents,
        "circuits": experiment.neuron.space.sizes,
        **model.model_dump(include={"capacitance_pf", "leak_ns", "coupling_ns", "tau_syn_ms"}),
        "synaptic_gain": tuple(rounded(gains)),
        "cell_tau_syn_ms": reduction.tau_syn_ms,
        "speed_up": experiment.speed_up,
        "error": reduction.error,
        "cell_peaks_mv": reduction.cell_peaks_mv.round(4).tolist(),
        "cell_resistances_mohm": reduction.resistances_mohm.round(4).tolist(),
    }
    write_whole(path, json_document(fields))
