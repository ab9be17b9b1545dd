"""A rig that plays protocols: what it is given, the check of its answer, and EPSPs from it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends.base import Request
from dendrotune.errors import InputError
from dendrotune.hardware import schedule
from dendrotune.neuron.circuit import ADC_MAX
from dendrotune.observe.traces import TIMES
from dendrotune.protocols import Protocol, Response, SpikeTrain

ACTIVE_KINDS = (
    *("inhibition", "rest", "threshold", "reset", "refractory", "holdoff"),
    *("onset", "sharpness", "adaptation_a", "adaptation_b", "adaptation_tau"),
)
"""Parameters that such a rig may declare, although no search tunes them."""
_WIDEST_GAP_US = 5.0
_FAR_BEYOND_THE_ADC = 1e12


def stimulus_of(protocol: Protocol) -> dict[str, Any]:
    """The second argument of the rig's function."""
    return {
        "duration": protocol.duration,
        "record": list(protocol.recorded),
        "events": sorted((t, x.site, x.weight) for x in protocol.trains for t in x.times),
        "currents": sorted((x.start, x.stop, x.site, x.code) for x in protocol.steps),
    }


def checked_run(returned: object, protocol: Protocol, compartments: int, rig: str) -> Response:
    """One run's answer as a response. A voltage may be NaN, which is a failed reading."""

    def refusal(problem: str) -> InputError:
        return InputError(f"the back end {rig} returned {problem}")

    def numbers(values: object, key: str) -> Floats:
        try:
            # A copy, since a driver may use its buffer again.
            found: Floats = np.ma.array(values, dtype=float, copy=True).filled(np.nan)
        except (TypeError, ValueError):
            raise refusal(f"`{key}` that are not an array of numbers") from None
        return found

    keys = "times, voltages and spikes"
    if not isinstance(returned, Mapping):
        raise refusal(f"a {type(returned).__name__}, not a dictionary of {keys}")
    if set(returned) != {"times", "voltages", "spikes"}:
        raise refusal(f"the keys {list(returned)!r:.80}, not {keys}")
    times, end = numbers(returned["times"], "times"), protocol.duration
    if times.ndim != 1 or len(times) < 2 or not (np.diff(times) > 0).all():
        raise refusal("`times` that are not a list of ascending numbers")
    if not np.abs(np.diff(np.r_[0, times, end])).max() <= _WIDEST_GAP_US:
        raise refusal(
            f"{len(times):,} `times` from {times[0]:g} to {times[-1]:g}. They must run from 0 to "
            f"the duration, {end:g} µs, in steps of at most {_WIDEST_GAP_US:g} µs"
        )
    voltages = numbers(returned["voltages"], "voltages")
    if voltages.shape != (shape := (len(protocol.recorded), len(times))):
        raise refusal(f"`voltages` of the shape {voltages.shape}, but (recorded, times) is {shape}")
    listed = returned["spikes"]
    is_list = isinstance(listed, list | tuple) or np.ndim(listed) > 0
    spikes = tuple(numbers(each, "spikes") for each in listed) if is_list else ()
    if len(spikes) != compartments or any(each.ndim != 1 for each in spikes):
        raise refusal(f"`spikes` that are not a list for each of the {compartments} compartments")
    if not all(((each >= 0) & (each <= end + _WIDEST_GAP_US)).all() for each in spikes):
        raise refusal(f"`spikes` outside the run, which lasts from 0 to {end:g} µs")
    voltages = voltages.clip(-_FAR_BEYOND_THE_ADC, _FAR_BEYOND_THE_ADC)
    return Response(times, voltages[None], (tuple(map(np.sort, spikes)),))


def average_epsps(
    play: Callable[[Protocol], Response], request: Request, weights: Sequence[int]
) -> Floats:
    """Plays a measurement as the chip does. Returns (compartment, input, time) on TIMES.

    `weights` has each compartment's. One clipped trial clips its average, and so does a spike.
    """
    sites = tuple(range(len(weights)))
    total = np.zeros((len(sites), len(request.inputs), len(TIMES)))
    for run in schedule.runs(len(request.inputs), request.spikes, request.unbiased):
        trains = tuple(
            SpikeTrain(site, tuple(times), weights[site])
            for site, times in zip(request.inputs, run.spike_times.tolist(), strict=True)
        )
        response, trials = play(Protocol(run.duration, sites, trains)), run.spike_times[..., None]
        for site, read in enumerate(response.voltages[0]):
            voltage = np.where(np.abs(read) >= ADC_MAX, _FAR_BEYOND_THE_ADC, read)
            voltage[np.searchsorted(response.times[:-1], response.spikes[0][site])] = (
                _FAR_BEYOND_THE_ADC
            )
            total[site] += np.interp(trials + TIMES, response.times, voltage).sum(axis=1)
    return total / request.spikes
