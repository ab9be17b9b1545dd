"""Checks a simulated solution in NEURON, which shares no code with our cable solver."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dendrotune.backends.base import BackendChoice
from dendrotune.backends.pynn.neuron import NeuronBackend, cable_behind
from dendrotune.errors import InputError
from dendrotune.files.workstation import backend_choice
from dendrotune.observe.observation import TRACE
from dendrotune.results import Run
from dendrotune.runs.connection import CheckJob

TOLERANCE = 0.01
_FAINTEST = 0.01
"""Amplitudes below this share of their input's highest are compared as if they were that high:
they drown in any noise, and may peak after the window that NEURON records."""


def checking_choice(**overrides: Any) -> BackendChoice:
    """How this workstation reaches NEURON."""
    return backend_choice("neuron", **overrides)


class CrossCheckJob(CheckJob):
    """Simulates a run's winner in NEURON, and compares that with our own solver.

    Of `choice`, only the launcher and the timeout count.
    """

    backend: NeuronBackend

    def __init__(self, run: Run, choice: BackendChoice) -> None:
        if run.estimate is None:
            raise InputError("there is no solution to check yet: run a search first")
        if (cable := cable_behind(run)) is None:
            raise InputError(
                f"NEURON can check only what Dendrotune simulated: the conductances of "
                f"{run.backend.label} are unknown"
            )
        choice = choice.model_copy(update={"name": "neuron"})
        super().__init__(run.experiment, NeuronBackend(run.experiment, choice, cable))
        self._settings, self._label = np.array(run.estimate.settings), cable.info.label

    def _work(self) -> Iterator[str]:
        yield "Simulating in NEURON"
        inputs, site = list(self.experiment.inputs_with_site), self.experiment.neuron.input_site
        observed = self._measure(self._settings, inputs)
        theirs, ours = observed.peaks[0], self.backend.noise_free(self._settings[None], inputs)[0]
        bins = observed.features[TRACE] - self.backend.noise_free_traces(
            self._settings[None], inputs
        )
        errors = np.maximum(np.abs(theirs - ours), np.abs(bins[0]).max(axis=-1))
        worst = float((errors / np.maximum(ours, _FAINTEST * ours.max(axis=0))).max())
        passed, at_site = worst <= TOLERANCE, (site, inputs.index(site))
        self._update(
            passed=passed,
            summary=f"NEURON {'agrees' if passed else 'DISAGREES'} with {self._label}, without its "
            f"noise: the {ours.size} amplitudes and their traces differ by {100 * worst:.2f} % at "
            f"most, and {100 * TOLERANCE:g} % is allowed. At the input site, NEURON gives "
            f"{theirs[at_site]:.1f} ADC steps and Dendrotune {ours[at_site]:.1f}.",
        )
