"""Confirms a faulty DAC before it is named, by repeating the measurements that accuse it."""

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.search.guided.faults import Fault, plain_faults, witnesses
from dendrotune.search.guided.fit import Fit
from dendrotune.search.guided.visits import Visits

_MOST_DISAGREEMENTS = 3
_CONTROL = 1
_DRIFT = 0.01
_AGREEING_SDS = 3.0


class Inquiry:
    def __init__(self) -> None:
        self.disagreements = self._agreements = 0
        self._confirmed: set[int] = set()
        self._accused: int | None = None
        self._awaited: list[tuple[Ints, Floats]] = []

    def open(self, fit: Fit) -> list[Ints]:
        """The settings to measure again, if a DAC looks faulty and that is unconfirmed."""
        unconfirmed = [dac for dac in plain_faults(fit) if dac not in self._confirmed]
        if not unconfirmed or self.disagreements >= _MOST_DISAGREEMENTS:
            return []
        self._accused = unconfirmed[0]
        # With a far point of the first survey, and in reverse order, so that a reading which
        # depends on the one before it comes out otherwise.
        visits = sorted({_CONTROL, *witnesses(fit, self._accused)}, reverse=True)
        self._awaited = [(fit.visits.settings[i], fit.visits.amplitudes[i]) for i in visits]
        return [settings for settings, _ in self._awaited]

    def hear(self, fit: Fit, latest: Visits) -> None:
        if not self._awaited or (latest.settings[0] != self._awaited[0][0]).any():
            return
        cells = fit.model.fitted_cells
        then, now = self._awaited.pop(0)[1][cells], latest.amplitudes[0, cells]
        sd = np.hypot(np.sqrt(2) * fit.model.usual_scatter.trial_sd(then), _DRIFT * then)
        if np.mean(((now - then) / sd) ** 2) > 1 + _AGREEING_SDS * np.sqrt(2 / len(cells)):
            self.disagreements, self._accused = self.disagreements + 1, None
            return
        self._agreements += 1
        if not self._awaited and self._accused is not None:
            self._confirmed.add(self._accused)

    def findings(self, fit: Fit) -> dict[int, Fault]:
        if self._agreements <= self.disagreements or self.disagreements >= _MOST_DISAGREEMENTS:
            return {}
        return {dac: fault for dac, fault in plain_faults(fit).items() if dac in self._confirmed}
