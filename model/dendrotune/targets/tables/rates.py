"""A cell's f-I curve as a table gave it, with the model that was fitted to it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dendrotune.arguments import checked
from dendrotune.experiment import Experiment
from dendrotune.targets.firing.point_neuron import Passive, experiment_of
from dendrotune.text import two_digits

if TYPE_CHECKING:
    from dendrotune.targets.firing.step_fit import StepFit


@dataclass(frozen=True, eq=False)
class RateTable:
    """Spike counts or rates against current, as read from a table."""

    fit: "StepFit"
    step_ms: float
    assumed: Passive
    source: str = ""
    account: str = ""
    """Which column played which part."""

    @property
    def description(self) -> str:
        sweeps, (rest, mohm, tau, _) = self.fit.sweeps, self.assumed
        return (
            f"An f-I curve of {len(sweeps)} steps from {sweeps[0].pa:g} to {sweeps[-1].pa:g} pA, "
            f"each of {self.step_ms:g} ms. A table says nothing of the voltage or of spike times, "
            f"so the fit assumes a rest of {rest:g} mV, about {two_digits(mohm)} MΩ, a τ of "
            f"about {tau:g} ms, and mild adaptation. "
        ) + " ".join([*self.fit.remarks, self.account])

    def facts(self) -> dict[str, Any]:
        """What `inspect` reports, in JSON's types."""
        return {
            "kind": "firing",
            "description": self.description,
            "step_ms": self.step_ms,
            "steps_pa": [each.pa for each in self.fit.sweeps],
            "counts": [each.count for each in self.fit.sweeps],
            "model_counts": self.fit.counts.tolist(),
            "model": self.fit.model.model_dump(mode="json", exclude_none=True),
        }

    @checked
    def applied_to(
        self,
        experiment: Experiment,
        um_per_compartment: float | None = None,
        shape_only: bool | None = None,
        *,
        speed_up: float | None = None,
        features: bool = True,
    ) -> Experiment:
        """The experiment of a point neuron that fires so. Of `experiment`, the search is kept."""
        fitted = experiment_of(self.fit.model, self.fit.sweeps, self.step_ms, speed_up)
        named = {
            "name": self.source[:200],
            "target.source": f"{self.source}: {self.description}"[:1000],
        }
        return fitted.edited(named).with_search_of(experiment)
