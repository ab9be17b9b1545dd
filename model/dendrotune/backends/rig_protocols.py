"""A rig that plays protocols: what it is given, and the check of its answer."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.observe.epsps import FAR_BEYOND_THE_ADC
from dendrotune.protocols import Protocol, Response

_WIDEST_GAP_US = 5.0


def stimulus_of(protocol: Protocol) -> dict[str, Any]:
    """The second argument of the rig's function."""
    events = sorted([t, x.site, int(x.weight)] for x in protocol.trains for t in x.times)
    merged: list[list[Any]] = []
    for event in events:
        # A weight of one beside another is that one's last unit, and goes through the same DAC.
        last: list[Any] = merged[-1] if merged else [None, None, 0]
        if last[:2] == event[:2] and last[2] * event[2] > 0 and 1 in (abs(last[2]), abs(event[2])):
            last[2] += event[2]
        else:
            merged.append(event)
    return {
        "duration": protocol.duration,
        "record": list(protocol.recorded),
        "events": list(map(tuple, merged)),
        "currents": sorted((x.start, x.stop, x.site, int(x.code)) for x in protocol.steps),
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
    voltages = voltages.clip(-FAR_BEYOND_THE_ADC, FAR_BEYOND_THE_ADC)
    return Response(times, voltages[None], (tuple(map(np.sort, spikes)),))
