"""Gives a reduced cell a soma that fires. A reconstruction has no channels, so they are assumed."""

from collections.abc import Mapping, Sequence
from typing import Any

from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import CellModel, Firing
from dendrotune.experiment.whole import TUNED_FOR_FIRING

_USUAL_MV = {"threshold_mv": 20.0, "reset_mv": 12.0}
"""Above rest."""
_USUAL = {"slope_mv": 2.0, "refractory_ms": 2.0, "tau_w_ms": 150.0}
_ADAPTED_MV = 3.0
"""What one spike's adaptation would take off the steady voltage, whatever the cell's size."""


def with_firing(
    passive: Experiment, tables: Sequence[Mapping[str, Any]], rest_mv: float, error: float
) -> Experiment:
    """The experiment in which compartments fire. What a table leaves out is a regular spiker's."""
    model, neuron = passive.target.basis, passive.neuron
    assert isinstance(model, CellModel)
    resistances = model.resistances(neuron.tree).diagonal()
    usual = _USUAL | {key: rest_mv + mv for key, mv in _USUAL_MV.items()}

    def completed(table: Mapping[str, Any]) -> Firing:
        stated = {str(key).lower(): x for key, x in table.items()}
        found = Firing.parse_under("firing", usual | stated)
        assert found is not None
        if found.reset_mv >= found.threshold_mv and "slope_mv" not in stated:
            found = found.model_copy(update={"slope_mv": 0.0})
        if "b_pa" in stated or found.is_plateau or found.compartment >= len(resistances):
            return found
        b_pa = float(f"{_ADAPTED_MV / resistances[found.compartment]:.2g}")
        return found.model_copy(update={"b_pa": b_pa})

    keys = model.model_dump() | {"rest_mv": rest_mv, "firing": list(map(completed, tables))}
    keys["recording_error"] = round(100 * error, 2)
    changes = {
        "target.model": keys,
        "target.objective": "firing",
        "target.speed_up": None,
        "target.source": f"{passive.target.source[:940]}. Its firing is assumed, and not measured.",
        "neuron.tune": TUNED_FOR_FIRING,
    }
    return passive.edited(changes).with_suggested(("neuron.tune", "search.strategy"))
