"""What is read from the response to a protocol. Times are in µs."""

import numpy as np

from dendrotune.features.bins import binned
from dendrotune.protocols import Protocol, Response


def in_bins(response: Response, protocol: Protocol) -> Response:
    """The response as a measurement keeps it: in the protocol's bins, and rounded as in a file."""
    voltages = binned(response.times, response.voltages, protocol.bin_edges).round(2)
    spikes = tuple(tuple(np.round(each, 3) for each in repeat) for repeat in response.spikes)
    return Response(protocol.bin_centres, voltages, spikes)


def spike_count(response: Response, site: int = 0, start: float = 0, stop: float = np.inf) -> int:
    """The spikes of one compartment in the first repeat."""
    times = response.spikes[0][site]
    return int(np.count_nonzero((times >= start) & (times < stop)))
