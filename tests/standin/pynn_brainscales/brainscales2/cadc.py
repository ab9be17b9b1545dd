"""The column-parallel ADC. Its gain, offsets, noise and flattening are assumed. Times are in µs."""

import numpy as np

GAINS = (2.31, 2.52, 2.22, 2.61)
"""Steps of the fast ADC in one of its own, for each quadrant: each has a ramp of its own."""
NOISE = 0.7
_SAMPLES, _SAMPLE_US, _EARLY_US = 100, 1.7, 5.0
_ZERO = 60.0
"""The fast ADC's reading at its code 0, which puts the rest near the calibrated 80."""
_RELIABLE, _KNEE = (30, 210), 20.0


def sample_times(number, duration):
    """It starts before the run, and those samples are dropped. Each row has its own processor."""
    times = _SAMPLE_US * np.arange(_SAMPLES) - _EARLY_US + 0.2 * (number // 256)
    return times[(times >= 0) & (times < duration)]


def offset(number):
    return 3 * np.sin(1.3 * number)


def convert(number, voltage, generator, gains=GAINS, noise=NOISE):
    """From the fast ADC's steps to unsigned codes."""
    linear = (voltage - _ZERO) / gains[number // 128] + offset(number)
    inside = linear.clip(*_RELIABLE)
    flattened = inside + _KNEE * np.tanh((linear - inside) / _KNEE)
    return np.rint(flattened + noise * generator.standard_normal(len(voltage))).clip(0, 255)


def as_delivered(codes):
    """grenade hands the bytes over as signed ones."""
    return codes.astype(np.uint8).view(np.int8)
