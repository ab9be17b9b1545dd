"""The AdEx point neurons that a fit may choose from, which are those that the chip can follow."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.firing import Sweep
from dendrotune.neuron.compartments import Compartments, compartments
from dendrotune.neuron.tree import Tree

POINT = Tree(())
STEP_MS = (50.0, 10_000.0)
"""How long the steps may be that one is fitted to."""
SLOPE_MV = (1.5, 4.0)
REFRACTORY_MS = (1.0, 30.0)
TAU_W_MS = (15.0, 500.0)
A_PER_LEAK = (-0.3, 1.5)
_SLOPES_TO_THE_SPIKE = 7
"""The rest of the upstroke takes a thousandth of the membrane's time constant."""


class Passive(NamedTuple):
    """What is known or assumed of a cell below its threshold."""

    rest_mv: float
    resistance_mohm: float
    tau_ms: float
    is_measured: bool

    @classmethod
    def assumed(cls, rheobase_pa: float, rest_mv: float = -70.0, tau_ms: float = 15.0) -> "Passive":
        """That of a usual cell, which the rheobase takes 18 mV up."""
        return cls(rest_mv, 18_000 / max(rheobase_pa, 18.0), tau_ms, is_measured=False)


class PointNeurons(NamedTuple):
    """Each field has a value for each neuron, and is named as in [target.model]."""

    capacitance_pf: Floats
    leak_ns: Floats
    rest_mv: Floats
    threshold_mv: Floats
    slope_mv: Floats
    reset_mv: Floats
    refractory_ms: Floats
    a_ns: Floats
    b_pa: Floats
    tau_w_ms: Floats

    def records(self) -> Compartments:
        """For the solver, as (neuron, 1)."""
        return compartments(
            len(self.leak_ns),
            capacitance=self.capacitance_pf,
            leak=self.leak_ns,
            rest=self.rest_mv,
            synapse=0,
            inhibition=0,
            threshold=self.threshold_mv + _SLOPES_TO_THE_SPIKE * self.slope_mv,
            reset=self.reset_mv,
            refractory=self.refractory_ms,
            exponential=self.leak_ns * self.slope_mv,
            onset=self.threshold_mv,
            sharpness=self.slope_mv,
            adaptation_a=self.a_ns,
            adaptation_b=self.b_pa,
            adaptation_rate=1 / self.tau_w_ms,
        )[:, None]

    def model(self, **more: Any) -> CellModel:
        """The first of them."""
        keys = {key: float(f"{x[0]:.5g}") for key, x in self._asdict().items()}
        membrane = {key: [keys.pop(key)] for key in ("capacitance_pf", "leak_ns")}
        return CellModel.model_validate(
            {**membrane, "rest_mv": keys.pop("rest_mv"), "firing": keys, **more}
        )


def model_text(model: CellModel) -> str:
    (firing,), (pf,), (ns,) = model.firing, model.capacitance_pf, model.leak_ns
    return (
        f"The AdEx model has {pf:.3g} pF, an input resistance of {1000 / (ns + firing.a_ns):.3g} "
        f"MΩ, its rest at {model.rest_mv:.1f} mV, its threshold at {firing.threshold_mv:.1f} mV, "
        f"and a refractory time of {firing.refractory_ms:.2g} ms."
    )


def experiment_of(
    model: CellModel,
    sweeps: Sequence[Sweep] = (),
    step_ms: float | None = None,
    speed_up: float | None = None,
) -> Experiment:
    """The experiment that makes the chip fire like a point neuron."""
    target = {"model": model.model_dump(mode="json"), "sweeps": sweeps, "speed_up": speed_up}
    target |= {"step_ms": step_ms} if step_ms else {}
    experiment = Experiment.parse({"neuron": {"names": ["soma"]}, "target": target})
    return experiment.with_suggested(("neuron.tune", "search.strategy"))
