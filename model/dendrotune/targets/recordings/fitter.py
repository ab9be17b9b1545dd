"""The data of NEURON's Multiple Run Fitter, which are in ms and mV."""

import re
from collections.abc import Iterator

import numpy as np

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.targets.recordings.signal import Series, Signal

HEADING = re.compile(r"^RegionFitness xdat ydat.*\s+\|.*\|\s+(\d{1,9})\s", re.MULTILINE)
"""A title, a label between bars, and the count of the times and of the voltages that follow."""


def read(text: str) -> Iterator[Series]:
    """Each block is a site."""
    parts = HEADING.split(text)[1:]
    for site, (stated, body) in enumerate(zip(parts[::2], parts[1::2], strict=True), start=1):
        count = max(int(stated), limits.FEWEST_SAMPLES)
        try:
            times, voltages = np.array(body.split()[: 2 * count], dtype=float).reshape(2, count)
        except ValueError:
            raise InputError(f"block {site} lacks its {count:,} times and voltages") from None
        if not (np.isfinite(times).all() and (np.diff(times) >= 0).all()):
            raise InputError(f"the times of block {site} do not rise")
        yield Series(f"site {site}", "mV", 0, Signal.of_samples(times, voltages))
