"""What is read from the response to a protocol. Times are in µs."""

import numpy as np

from dendrotune.features.bins import binned
from dendrotune.protocols import Protocol, Response


def in_bins(response: Response, protocol: Protocol) -> Response:
    """The response as a measurement keeps it, with the mean voltage of the protocol's bins."""
    voltages = binned(response.times, response.voltages, protocol.bin_edges)
    return as_stored(Response(protocol.bin_centres, voltages, response.spikes))


def as_stored(response: Response) -> Response:
    """Rounded as in a journal, so that a resumed search sees the same."""
    spikes = tuple(tuple(np.round(each, 3) for each in repeat) for repeat in response.spikes)
    return Response(response.times, response.voltages.round(1), spikes)


def spike_count(response: Response, site: int = 0, start: float = 0, stop: float = np.inf) -> int:
    """The spikes of one compartment in the first repeat."""
    times = response.spikes[0][site]
    return int(np.count_nonzero((times >= start) & (times < stop)))
