"""Confirms a faulty DAC before it is named, by repeating the measurements that accuse it."""

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.chip_model import Fault, Measurements, Posterior, diagnose, evidence_for

_MOST_DISAGREEMENTS = 3
_CONTROL = 1
_DRIFT = 0.01
_AGREEING_SDS = 3.0


class Inquiry:
    """Which DAC is accused, and whether the repeated measurements have agreed so far."""

    def __init__(self) -> None:
        self.disagreements = self._agreements = 0
        self._confirmed: set[int] = set()
        self._accused: int | None = None
        self._awaited: list[tuple[Ints, Floats]] = []

    def open(self, posterior: Posterior) -> list[Ints]:
        """The settings to measure again, if a DAC looks faulty and that is unconfirmed."""
        unconfirmed = [dac for dac in diagnose(posterior) if dac not in self._confirmed]
        if not unconfirmed or self.disagreements >= _MOST_DISAGREEMENTS:
            return []
        self._accused = unconfirmed[0]
        # With a far point of the first survey, and in reverse order, so that a reading which
        # depends on the one before it comes out otherwise.
        rows = sorted({_CONTROL, *evidence_for(posterior, self._accused)}, reverse=True)
        modes = posterior.data.modes
        rows = [row for row in rows if (modes[row] == modes[-1]).all()]
        self._awaited = [(posterior.data.settings[i], posterior.data.amplitudes[i]) for i in rows]
        return [settings for settings, _ in self._awaited]

    def compare(self, posterior: Posterior, latest: Measurements) -> None:
        if not self._awaited or (latest.settings[0] != self._awaited[0][0]).any():
            return
        outputs = posterior.model.outputs.fitted
        then, now = self._awaited.pop(0)[1][outputs], latest.amplitudes[0, outputs]
        sd = np.hypot(np.sqrt(2) * posterior.model.nominal_noise.trial_sd(then), _DRIFT * then)
        if np.mean(((now - then) / sd) ** 2) > 1 + _AGREEING_SDS * np.sqrt(2 / len(outputs)):
            self.disagreements, self._accused = self.disagreements + 1, None
            return
        self._agreements += 1
        if not self._awaited and self._accused is not None:
            self._confirmed.add(self._accused)

    def findings(self, posterior: Posterior) -> dict[int, Fault]:
        if self._agreements <= self.disagreements or self.disagreements >= _MOST_DISAGREEMENTS:
            return {}
        return {dac: fault for dac, fault in diagnose(posterior).items() if dac in self._confirmed}
