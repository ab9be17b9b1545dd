"""The virtual chip's CADC, and that chip as a host of several neurons."""

from functools import cache

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends import noise
from dendrotune.backends.base import Request
from dendrotune.backends.host import Host, Requests
from dendrotune.backends.mismatch import Mismatch
from dendrotune.backends.virtual import VirtualChip
from dendrotune.hardware import cadc
from dendrotune.observe.traces import JITTER, SLOW_SD, SLOW_TAU_US, WHITE_SD

_OWN_SD = 0.5
"""In its own steps. Assumed."""
_SLOPE_BEYOND = 0.3
"""Outside of its reliable range, it flattens."""


class VirtualHost(Host):
    has_cadc = True

    def sample(self, requests: Requests) -> dict[int, cadc.Sweeps]:
        return {number: self._sweeps(number, request) for number, request in requests.items()}

    def _sweeps(self, number: int, request: Request) -> cadc.Sweeps:
        chip, spikes = self.copies[number], request.spikes
        assert isinstance(chip, VirtualChip) and chip.placement
        times = np.arange(cadc.SAMPLES) * cadc.SAMPLE_US - cadc.spike_times(spikes)[:, None]
        mismatch = Mismatch(chip.choice.chip, day=chip.choice.day)
        epsps = chip.sampled(request, np.maximum(times - mismatch.cadc_lag, 0).ravel())[0]
        epsps = epsps.reshape(*epsps.shape[:2], *times.shape)
        random = next(noise.generators(request.trial, chip.choice.chip, request.rows))
        jitter = JITTER * random.standard_normal((len(request.inputs), spikes, 1))
        slow, white, own = random.standard_normal((3, *epsps.shape), dtype=np.float32)
        voltage = epsps * (1 + jitter) + slow @ _slow_cholesky().T + WHITE_SD * white
        gain, rest = mismatch.cadc(chip.placement.active)
        codes = (voltage.T / gain + rest).T + _OWN_SD * own
        reliable = codes.clip(*cadc.RELIABLE_CODES)
        codes = np.rint(reliable + _SLOPE_BEYOND * (codes - reliable)).clip(0, cadc.HIGHEST_CODE)
        return cadc.Sweeps(np.broadcast_to(times, codes.shape), codes)


@cache
def _slow_cholesky() -> Floats:
    times = np.arange(cadc.SAMPLES) * cadc.SAMPLE_US
    correlation = np.exp(-np.abs(times[:, None] - times) / SLOW_TAU_US)
    return np.asarray(SLOW_SD * np.linalg.cholesky(correlation))
