"""How each of a virtual chip's 512 circuits differs from the nominal one, on a given day."""

import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.hardware.cadc import NOMINAL_GAIN
from dendrotune.hardware.floorplan import CIRCUITS_PER_QUADRANT
from dendrotune.neuron.circuit import CIRCUITS
from dendrotune.neuron.kinds import SYNAPSE, DacCurve, ParameterKind

REST, REST_SD = 255.0, 6.0
CONDUCTANCE_MISMATCH = 0.12
FLOOR_MISMATCH = 0.15
EXPONENT_MISMATCH = 0.08
SYNAPSE_MISMATCH = 0.07
READOUT_MISMATCH = 0.04
INHIBITION_MISMATCH = CURRENT_MISMATCH = 0.2
DRIFT, DRIFT_CODES = 0.05, 3.0
"""Assumed SDs between day 0 and any other: of gains and time constants, and of potentials."""
GENERATION = 2
"""In the first one, the untuned code gave all circuits the same synaptic time constant."""
_SYNAPSE_RATE_MISMATCH, _SYNAPSE_RATE_QUADRANT_MISMATCH = 0.18, 0.1
"""As in the calibrations of four real chips that Electronic Vision(s) has published."""
_CADC_QUADRANT_MISMATCH, _CADC_COLUMN_MISMATCH, _CADC_REST = 0.06, 0.005, 80.0
_CADC_LAG_SD = 0.6
_TRIMS_OF_CHIP_0 = {"coupling": 1.016, "synaptic gain": 0.992}
"""Fitted, so that chip 0 gives the paper's λ and h_00 at DAC 511 despite its mismatch."""
_FIRST_STREAM = {
    "leak": slice(0, 3),
    "coupling": slice(3, 6),
    "read-out": slice(6, 7),
    "synaptic gain": slice(7, 8),
    "rest": slice(8, 9),
}
"""Stored solutions rely on these rows of one stream, for the even circuits from 0 to 126."""


class Mismatch:
    def __init__(self, chip: int, generation: int = GENERATION, day: int = 0) -> None:
        self._chip, self._generation, self._day = chip, generation, day

    def drift(self, part: str, circuits: Sequence[int]) -> Floats:
        """The day's factor on that part of each circuit."""
        return np.exp(DRIFT * self._of_the_day(part, circuits))

    def drift_codes(self, part: str, circuits: Sequence[int]) -> Floats:
        """The day's shift of that potential in each circuit."""
        return DRIFT_CODES * self._of_the_day(part, circuits)

    def _of_the_day(self, part: str, circuits: Sequence[int]) -> Floats:
        """Each day departs from day 0 on its own, so that drift does not pile up."""
        if not self._day:
            return np.zeros(len(circuits))
        return np.asarray(self.normals(f"{part} on day {self._day}", circuits)[0])

    def curve(self, kind: ParameterKind, circuits: Sequence[int]) -> DacCurve:
        middle, floor, exponent = _draws(self._chip, kind.name)[:, circuits]
        level = (CONDUCTANCE_MISMATCH if kind.quantity in ("leak", "coupling") else 0) * middle
        if kind is SYNAPSE and self._generation > 1:
            shared = self.of_quadrants("synapse bias", circuits)
            level = _SYNAPSE_RATE_MISMATCH * middle + _SYNAPSE_RATE_QUADRANT_MISMATCH * shared
        is_biased = kind.quantity in ("leak", "coupling", "synapse")
        drift = self.drift(kind.name, circuits) if is_biased else 1
        return DacCurve(
            kind.curve.middle * self._trim(kind.name) * np.exp(level) * drift,
            kind.curve.floor * np.exp(FLOOR_MISMATCH * floor),
            kind.curve.exponent * np.exp(EXPONENT_MISMATCH * exponent),
            kind.curve.at,
        )

    def gains(self, nominal: Floats, circuits: Sequence[int]) -> Floats:
        """The gain from an input to a reading, as (recorded circuit, stimulated circuit)."""
        readouts = np.log(self.readout_gains(circuits))
        synapses = SYNAPSE_MISMATCH * _draws(self._chip, "synaptic gain")[0, circuits]
        gains = nominal * self._trim("synaptic gain") * np.exp(readouts[:, None] + synapses)
        return np.asarray(gains * self.drift("synaptic gain", circuits))

    def normals(self, part: str, circuits: Sequence[int]) -> Floats:
        """Three normal numbers for each of these circuits, which belong to that part of it."""
        return np.asarray(_draws(self._chip, part)[:, circuits])

    def of_quadrants(self, part: str, circuits: Sequence[int]) -> Floats:
        """A normal number for each circuit, which all of a quadrant share."""
        return np.asarray(_draws(self._chip, part)[0, np.array(circuits) // CIRCUITS_PER_QUADRANT])

    def synaptic_gains(self, circuits: Sequence[int]) -> Floats:
        """Each circuit's excitatory input, as a multiple of the nominal one."""
        return self._gains("synaptic gain", SYNAPSE_MISMATCH, circuits)

    def readout_gains(self, circuits: Sequence[int]) -> Floats:
        """ADC steps for one step of each circuit's membrane."""
        return np.asarray(np.exp(READOUT_MISMATCH * _draws(self._chip, "read-out")[0, circuits]))

    def inhibition_gains(self, circuits: Sequence[int]) -> Floats:
        """Each circuit's inhibitory input, as a multiple of the nominal one."""
        return self._gains("inhibitory gain", INHIBITION_MISMATCH, circuits)

    def current_gains(self, circuits: Sequence[int]) -> Floats:
        """Each circuit's current source and its sink, as multiples of the nominal ones."""
        drift = [self.drift(part, circuits) for part in ("current source", "current sink")]
        return np.exp(CURRENT_MISMATCH * self.normals("current source", circuits)[:2]) * drift

    def rest(self, circuits: Sequence[int]) -> Floats:
        own = REST + REST_SD * _draws(self._chip, "rest")[0, circuits]
        return own + self.drift_codes("rest", circuits)

    def cadc(self, circuits: Sequence[int]) -> tuple[Floats, Floats]:
        """The gain of each circuit's CADC channel, and its code at rest."""
        of_quadrant, of_column, offset = _draws(self._chip, "CADC")
        own = _CADC_QUADRANT_MISMATCH * of_quadrant[np.array(circuits) // CIRCUITS_PER_QUADRANT]
        gain = NOMINAL_GAIN * np.exp(own + _CADC_COLUMN_MISMATCH * of_column[circuits])
        return gain, _CADC_REST + (self.rest(circuits) - REST) / gain + offset[circuits]

    @property
    def cadc_lag(self) -> float:
        return _CADC_LAG_SD * float(_draws(self._chip, "CADC clock")[0, 0])

    def _gains(self, part: str, spread: float, circuits: Sequence[int]) -> Floats:
        own = np.exp(spread * self.normals(part, circuits)[0])
        return np.asarray(own * self.drift(part, circuits))

    def _trim(self, part: str) -> float:
        return _TRIMS_OF_CHIP_0.get(part, 1) if self._chip == 0 else 1


@lru_cache(maxsize=64)
def _draws(chip: int, part: str) -> Floats:
    """Three normal numbers for each circuit. Each part has a stream of its own."""
    draws = np.random.default_rng([chip, zlib.crc32(part.encode())]).standard_normal((3, CIRCUITS))
    if part in _FIRST_STREAM:
        first = np.random.default_rng(chip).standard_normal((9, 64))[_FIRST_STREAM[part]]
        draws[: len(first), :128:2] = first
    return draws.clip(-2.5, 2.5)
