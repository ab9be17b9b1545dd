"""The features by which a search scores a neuron that fires."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.experiment.firing import rheobase_pa
from dendrotune.features.responses import spike_count
from dendrotune.features.spikes import spike_distance
from dendrotune.objectives.goal import Goal
from dendrotune.objectives.stimuli import ScaledModel
from dendrotune.observe.term import Feature, Term
from dendrotune.protocols import Protocol, Response

BARRAGE = "barrage"
"""The name of that protocol."""
TIMING, RATES, VOLTAGE = "spike times", "spike counts", "voltage"
"""The groups of features."""
_SEARCH, VERDICT = 1, 2
"""They keep the barrages of the search and of the verdict apart."""
_SEARCH_BARRAGE_US, _SEARCH_BIN_US = 2500.0, 10.0
_MOST_SEARCH_STEPS = 2
_DISTANCE_MS = 8.0


def for_the_search(goal: Goal) -> list[Term]:
    experiment = goal.experiment
    names = tuple(map(experiment.neuron.name_of, range(experiment.neuron.compartments)))
    scaled, seed = ScaledModel.of(experiment), experiment.search.seed or 0
    return list(_search_features(scaled, experiment.steps_pa, names, seed))


@lru_cache(maxsize=8)
def _search_features(
    scaled: ScaledModel, steps_pa: tuple[float, ...], names: tuple[str, ...], seed: int
) -> tuple[Feature, ...]:
    """A short barrage, a step below rest and some above. Each takes one hardware run."""
    trains = scaled.telling_input((seed, _SEARCH), _SEARCH_BARRAGE_US)
    recorded = tuple(dict.fromkeys((*scaled.firing_sites, *range(scaled.tree.size))))[:2]
    barrage = Protocol(_SEARCH_BARRAGE_US, recorded, trains, name=BARRAGE, bin_us=_SEARCH_BIN_US)
    sag = -0.4 * rheobase_pa(scaled.model, scaled.tree, scaled.input_site)
    chosen = sorted(steps_pa)[:: -max(1, len(steps_pa) // _MOST_SEARCH_STEPS)][:_MOST_SEARCH_STEPS]
    steps = [
        scaled.step(pa, _SEARCH_BIN_US) for pa in dict.fromkeys((float(f"{sag:.2g}"), *chosen))
    ]
    return tuple(x for each in (barrage, *steps) for x in smooth_features(scaled, each, names))


def smooth_features(
    scaled: ScaledModel, protocol: Protocol, names: tuple[str, ...]
) -> list[Feature]:
    """How far a response is from the model's. They fall gradually as it comes nearer."""
    wanted, features = scaled.response(protocol), []
    tau = _DISTANCE_MS / scaled.scale.ms_per_us
    for site in scaled.firing_sites:
        where, times = f"{names[site]} for the {protocol.name}", wanted.spikes[0][site]
        counted = partial(_soft_count, site=site, wanted=len(times))
        features.append(
            Feature(
                f"the spikes of {where}", protocol, counted, len(times), len(times) + 5, group=RATES
            )
        )
        if protocol.trains:
            distance = _of_train(partial(spike_distance, wanted=times, tau=tau), site)
            features.append(
                Feature(f"the timing of {where}", protocol, distance, 0, 1, group=TIMING)
            )
    for row, site in enumerate(protocol.recorded):
        off = partial(_voltage_error, row=row, wanted=wanted.voltages[0, row])
        name, gap = f"the voltage of {names[site]} for the {protocol.name}", scaled.gaps[site]
        features.append(
            Feature(
                name, protocol, off, 0, gap / 2, unit="ADC steps", group=VOLTAGE, expected=wanted
            )
        )
    return features


def _of_train(measure: Callable[[Floats], float], site: int) -> Callable[[Response], float]:
    return lambda response: measure(response.spikes[0][site])


def _soft_count(response: Response, site: int, wanted: int) -> float:
    """The count with a large excess compressed, lest firing without pause hide all else."""
    excess, usual = spike_count(response, site) - wanted, wanted + 5
    return float(wanted + usual * np.arcsinh(excess / usual))


def _voltage_error(response: Response, row: int, wanted: Floats) -> float:
    return float(np.sqrt(np.mean((response.voltages[0, row] - wanted) ** 2)))
