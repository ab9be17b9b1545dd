"""The virtual chip's noise, made in two ways that give the same distribution of amplitudes.

`noisy_trials` makes every sample. `noisy_amplitudes` and `unbiased_amplitudes` are short cuts to
the two estimators, some 1,000 times quicker.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats
from dendrotune.backends.base import Trial
from dendrotune.features.bins import EDGES, late_edges
from dendrotune.observe.traces import (
    BASELINE_US,
    BIN_EDGES,
    JITTER,
    ROUNDING_VARIANCE,
    SAMPLES_PER_US,
    SLOW_SD,
    SLOW_TAU_US,
    WHITE_SD,
    WINDOW_US,
    bin_cholesky,
    cross_validated_peak,
    variance_of_mean,
)
from dendrotune.simulators.cable import Peaks

BIN_CENTRES: Floats = (BIN_EDGES[1:] + BIN_EDGES[:-1] - 1) / (2 * SAMPLES_PER_US)

_CELLS = 24
_DEPTH = 3.2
"""The cells cover the time in which the EPSP is within this many noise SDs of its peak."""
_ROUGHNESS = 0.6
"""How much of the slow noise inside a cell acts as if it were white. Fitted to full traces."""
_ROW_STRIDE = 0x9E3779B97F4A7C15F39CC0605CEDC835


def generators(trial: Trial, chip: int, rows: Sequence[int]) -> Iterator[np.random.Generator]:
    """For each row in turn, a stream that depends on nothing but the arguments."""
    bits = np.random.PCG64DXSM([chip, *trial])
    generator, start = np.random.Generator(bits), bits.state
    for row in rows:
        bits.state = start
        bits.advance(row * _ROW_STRIDE)
        yield generator


def noisy_trials(epsp: Floats, jitter: Floats, generator: np.random.Generator) -> Floats:
    """(spike, sample) for one compartment, before the ADC. `jitter` is a normal for each spike."""
    white, kicks = generator.standard_normal((2, len(jitter), len(epsp)), dtype=np.float32)
    # The Ornstein-Uhlenbeck recursion as a cumulative sum, scaled to undo the decay.
    rate = 1 / (SLOW_TAU_US * SAMPLES_PER_US)
    growth = np.exp(rate * np.arange(len(epsp)))
    kick_sd = np.full(len(epsp), SLOW_SD * np.sqrt(-np.expm1(-2 * rate)))
    kick_sd[0] = SLOW_SD
    slow = np.cumsum(kicks * (kick_sd * growth), axis=1) / growth
    return np.asarray(epsp * (1 + JITTER * jitter[:, None]) + slow + WHITE_SD * white)


def long_noise(
    sites: int, samples: int, generator: np.random.Generator, width: float = 1 / SAMPLES_PER_US
) -> Floats:
    """The noise of `noisy_trials` as (site, sample), in samples or in bins of that `width`."""
    from scipy.signal import lfilter

    white, kicks = generator.standard_normal((2, sites, samples))
    kept = np.exp(-width / SLOW_TAU_US)
    kicks[:, 1:] *= np.sqrt(1 - kept**2)
    slow = SLOW_SD * np.sqrt(variance_of_mean(np.array(width))) * lfilter([1], [1, -kept], kicks)
    return np.asarray(slow + WHITE_SD / np.sqrt(width * SAMPLES_PER_US) * white)


def noisy_amplitudes(
    epsp: Peaks, spikes: int, headroom: Floats, streams: Iterator[np.random.Generator]
) -> Floats:
    """The maximum of an averaged noisy trace less its baseline, without making the trace.

    The time around each peak is cut into cells. A cell's value is the EPSP, plus the slow noise,
    plus one draw from the distribution of the largest of its white samples. An EPSP that the ADC
    would clip reads as infinite.
    """
    batch, n, inputs = epsp.height.shape
    normals = np.empty((batch, (2 * _CELLS + 2) * n + 1, inputs), dtype=np.float32)
    for row, generator in zip(normals, streams, strict=True):
        generator.standard_normal(out=row, dtype=np.float32)
    draws = np.ascontiguousarray(normals[:, 1:].reshape(batch, -1, n, inputs).swapaxes(0, 1))
    kicks, white, (at_spike, baseline) = draws[:_CELLS], draws[_CELLS:-2], draws[-2:]

    # From here on, voltages are in units of the averaged slow noise.
    unit = SLOW_SD / np.sqrt(spikes)
    height = epsp.height * (1 + JITTER / np.sqrt(spikes) * normals[:, :1]) / unit
    sharpness = epsp.sharpness.clip(0.05, 100)
    drop = np.minimum(_DEPTH * np.hypot(1, WHITE_SD / SLOW_SD) / height, 1 - 1e-9)
    reach = np.exp(np.sqrt(-2 * np.log1p(-drop) / sharpness))
    end = np.minimum(epsp.time * reach, WINDOW_US)
    start = np.minimum(epsp.time / reach, 0.9 * end)
    width = (end - start) / _CELLS

    centres = np.arange(0.5, _CELLS, dtype=np.float32)[:, None, None, None]
    log_time = np.log(_single(start / epsp.time) + _single(width / epsp.time) * centres)
    cells = _single(height) * np.exp(_single(-sharpness / 2) * log_time * log_time)

    kept = _single(np.exp(-width / SLOW_TAU_US))
    first_kept = np.exp(-(start + width / 2) / SLOW_TAU_US)
    kicks[0] = first_kept * at_spike + np.sqrt(1 - first_kept**2) * kicks[0]
    kicks[1:] *= np.sqrt(1 - kept**2)
    for cell in range(1, _CELLS):
        kicks[cell] += kept * kicks[cell - 1]
    cell_variance = variance_of_mean(width)
    cells += _single(np.sqrt(cell_variance)) * kicks

    rough = np.sqrt(
        (WHITE_SD**2 + ROUNDING_VARIANCE) / SLOW_SD**2 + _ROUGHNESS * (1 - cell_variance)
    )
    log_counts, coefficients = _largest_of_many()
    log_count = np.log(width * SAMPLES_PER_US)
    c0, c1, c2 = (rough * np.interp(log_count, log_counts, column) for column in coefficients)
    cells += white * (_single(c1) + _single(c2) * white)

    shared = SLOW_TAU_US / BASELINE_US
    own = np.sqrt(variance_of_mean(np.array(float(BASELINE_US))) - shared**2)
    top = unit * (cells.max(axis=0) + c0) - unit * (shared * at_spike + own * baseline)
    return np.where(clips(epsp.height, headroom), np.inf, top)


def unbiased_amplitudes(
    binned: Floats, spikes: int, headroom: Floats, streams: Iterator[np.random.Generator]
) -> Floats:
    """The cross-validated peak of EPSPs given as (batch, compartment, input, bin)."""
    batch, n, inputs, bins = binned.shape
    normals = np.empty((batch, 2, n * bins + 1, inputs), dtype=np.float32)
    for row, generator in zip(normals, streams, strict=True):
        generator.standard_normal(out=row, dtype=np.float32)
    jitter = JITTER * binned * normals[:, :, 0].swapaxes(0, 1)[:, :, None, :, None]
    draws = normals[:, :, 1:].reshape(batch, 2, n, inputs, bins).swapaxes(0, 1)
    halves = binned + (jitter + draws @ _bin_cholesky().T) / np.sqrt(max(spikes, 2) / 2)
    return np.where(clips(binned.max(axis=-1), headroom), np.inf, cross_validated_peak(halves))


def noisy_bins(
    traces: Floats,
    spikes: int,
    streams: Iterator[np.random.Generator],
    cholesky: Floats | None = None,
) -> Floats:
    """Averaged (batch, compartment, input, bin) traces, drawn from their bins' covariance.

    Streams like those of `noisy_amplitudes` give the same jitter as there.
    """
    batch, n, inputs, bins = traces.shape
    normals = np.empty((batch, n * bins + 1, inputs), dtype=np.float32)
    for row, generator in zip(normals, streams, strict=True):
        generator.standard_normal(out=row, dtype=np.float32)
    factor = _trace_cholesky() if cholesky is None else cholesky
    # Row by row, each product is too small for BLAS to start threads.
    noise = (normals[:, 1:].reshape(batch, -1, bins) @ factor.T).reshape(traces.shape)
    return np.asarray(traces + (noise + JITTER * traces * normals[:, :1, :, None]) / spikes**0.5)


def clips(height: Floats, headroom: Floats) -> NDArray[np.bool_]:
    """Whether single trials of an EPSP reach the ADC's ceiling, which they do before their mean."""
    return np.asarray(height + 3 * np.hypot(JITTER * height, WHITE_SD + SLOW_SD) >= headroom)


@cache
def _bin_cholesky() -> Floats:
    return bin_cholesky(BIN_EDGES / SAMPLES_PER_US)


@cache
def _trace_cholesky() -> Floats:
    return bin_cholesky(EDGES)


@cache
def late_cholesky() -> Floats:
    return bin_cholesky(late_edges())


def _single(values: Floats) -> NDArray[np.float32]:
    return values.astype(np.float32)


@cache
def _largest_of_many() -> tuple[Floats, Floats]:
    """The largest of m normals as a quadratic in one normal: log m, and the three coefficients."""
    normal, matched = NormalDist(), np.array([-0.5, 1.0, 2.5])
    counts = np.geomspace(0.25, WINDOW_US * SAMPLES_PER_US / _CELLS, 24)
    quantiles = [[normal.inv_cdf(normal.cdf(z) ** (1 / m)) for m in counts] for z in matched]
    return np.log(counts), np.linalg.solve(np.vander(matched, increasing=True), quantiles)
