"""The surrogate of a neuron that fires, and how far it is from a recording.

It is the time-stepping solver with the chip's flaws: a leak that saturates, and inputs that come
late. Its reset is the voltage that the chip has when its own, finite one ends. Only a plateau has
a finite reset too, since its inputs and its neighbours move it.

A free simulation soon fires at other times than the recording, after which its error says nothing.
So the surrogate is made to fire with the recording, and is pulled towards its voltage. What remains
are prediction errors, which are smooth in all parameters.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.neuron import kinds
from dendrotune.neuron.circuit import ADC_MAX
from dendrotune.neuron.compartments import Compartments, compartments
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.protocols import Protocol, Response
from dendrotune.simulators.spiking import Observer, Stimuli, simulate

LOGARITHMIC = {
    *("capacitance", "leak", "coupling", "synapse", "inhibition", "sharpness", "adaptation_tau"),
    *(kind.name for kind in kinds.INPUT_GAINS),
}
UNITS = {"adaptation_a": 0.05, "adaptation_b": 500.0, "saturation": 1e-5}
UNITS |= dict.fromkeys(("rest", "threshold", "reset", "onset"), 100.0)
UNITS |= dict.fromkeys(("refractory", "holdoff", "latency"), 5.0)
"""The others are counted in these units, so that a change by 0.01 is small for all."""
FLAWS = {"saturation": (3e-6, 0.8), "latency": (0.2, 0.1), "reset_tau": (0.5, 0.2)}
"""What no DAC sets: the usual value, and the SD of its coordinate."""
_SCALE_TOGETHER = [kind.name for kind in kinds.INPUT_GAINS]
_SCALE_TOGETHER += ["capacitance", "leak", "coupling", "adaptation_a", "adaptation_b"]
_SOLVABLE: dict[str, tuple[float, float]] = {"leak": (0, 5), "coupling": (0, 5)}
_SOLVABLE |= dict.fromkeys(("synapse", "inhibition", "adaptation_rate"), (0, 5))
_SOLVABLE |= {"capacitance": (0.05, 50), "sharpness": (2, 400), "adaptation_a": (-5, 5)}
_SOLVABLE |= {"saturation": (0, 1), "refractory": (0, np.inf), "holdoff": (0, np.inf)}
"""Ranges far beyond any chip's. A fit may try values with which the solver would stall."""
_LOWEST_READING, _HIGHEST_READING = 1, ADC_MAX - 8
_STEEP = 12.0
"""In steps per µs. Beyond it, an error of the voltage is mostly one of timing."""
_UPSTROKE_US = 1.2
"""So near a spike, a bin is too wide to show the exponential."""
_QUICKEST_RESET_US = 0.15
_RESET_US = 2.5
"""By then a reset has reached its potential."""
_BINS_AT_REST = 50
_ONSETS_ABOVE = np.array([-45, -20, 5, 40, 90])
_HIGHEST_POWER = 3.0
"""Beyond it, the exponential goes on as a straight line."""
_BOUND_SD = 8.0
"""In steps, of a comparator that shows only roughly."""
_NEAR_ITS_END = 1.0
"""A spike within so many µs of the end of the dead time was waiting for that end."""


class Coordinates:
    """The surrogate's physical values as a vector: one for each parameter, then the flaws."""

    def __init__(self, space: ParameterSpace) -> None:
        self.space, self.tree = space, space.tree
        self.parameters = [
            index
            for index, each in enumerate(space.parameters)
            if each.kind not in (*kinds.INPUT_EXPONENTS, kinds.WEIGHT)
        ]
        """Where each of the first coordinates stands in a row of settings."""
        self.places = [
            (space.parameters[i].kind.name, space.parameters[i].site) for i in self.parameters
        ]
        self.places += [("saturation", site) for site in range(self.tree.size)]
        self.places += [("latency", 0), *(("reset_tau", x) for x in space.parts.get("holdoff", ()))]
        self.names = np.array([name for name, _ in self.places])
        self.is_logarithmic = np.isin(self.names, list(LOGARITHMIC))
        self.units = np.array([UNITS.get(name, 1.0) for name in self.names])
        self._template = space.compartments(space.values(space.untuned[None]))

    def __len__(self) -> int:
        return len(self.places)

    def of(self, values: Floats) -> Floats:
        """From the values in the chip's units, in the order of `places`."""
        logs = np.log(np.where(self.is_logarithmic, values, 1).clip(1e-9))
        return np.asarray(np.where(self.is_logarithmic, logs, values / self.units))

    def values(self, points: Floats) -> Floats:
        raised = np.exp(points.clip(-12, 6))
        return np.asarray(np.where(self.is_logarithmic, raised, points * self.units))

    def rescaled(self, point: Floats, by: float) -> Floats:
        """The same neuron, with its capacitances and all its currents exp(by) times as large."""
        names, values = self.names, self.values(point)
        values *= np.where(np.isin(names, _SCALE_TOGETHER), np.exp(by), 1)
        values[names == "onset"] -= by * values[names == "sharpness"]
        return self.of(values)

    def compartments(self, points: Floats) -> Compartments:
        """The solver's records for (neuron, coordinate) points."""
        found = compartments(len(points), self.tree.size)
        found[:] = self._template
        for (name, site), values in zip(self.places, self.values(points).T, strict=True):
            if name.endswith("_gain"):
                found[name][:, site] *= values
            else:
                found["adaptation_rate" if name == "adaptation_tau" else name][:, site] = values
        found["adaptation_b"] *= found["adaptation_rate"]
        held = list(self.space.parts.get("holdoff", ()))
        found["reset_tau"][:, held] = found["reset_tau"][:, held].clip(_QUICKEST_RESET_US)
        for name, ends in _SOLVABLE.items():
            found[name] = found[name].clip(*ends)
        return found


class Comparison:
    """The surrogate's prediction errors for one response, in ADC steps."""

    def __init__(
        self,
        coordinates: Coordinates,
        protocol: Protocol,
        response: Response,
        usual: Compartments,
        gain: float,
        knee: float,
    ) -> None:
        """Each bin's error is corrected by the `gain`.

        `usual` has the compartments as they are expected. Up to the voltage that has the share
        `knee` of the bins below it, an exponential follows the surrogate's own voltage.
        """
        self._coordinates, self._protocol = coordinates, protocol
        self._spikes = response.spikes[0]
        self._stimuli = Stimuli.of(protocol, self._spikes)
        times, size = protocol.bin_centres, coordinates.tree.size
        voltages, weights = np.full((size, len(times)), np.nan), np.zeros((size, len(times)))
        self._upstrokes: dict[int, Floats] = {}
        self._knees: dict[int, float] = {}
        starts, ends = protocol.bin_edges[:-1], protocol.bin_edges[1:]
        for site, read in zip(protocol.recorded, response.voltages[0], strict=True):
            cell, fired = usual[site], np.r_[-np.inf, self._spikes[site], np.inf]
            latest = np.searchsorted(fired, ends) - 1
            since, until = starts - fired[latest], fired[latest + 1] - times
            is_settled = since >= min(cell["refractory"], _RESET_US)
            jumps = np.abs(np.diff(read)) * (is_settled[1:] & is_settled[:-1]) / protocol.bin_us
            steepness = np.maximum(np.r_[0, jumps], np.r_[jumps, 0]) / _STEEP
            weights[site] = (
                (1 + steepness**4) ** -0.5
                * is_settled
                * (read > _LOWEST_READING)
                * (read < _HIGHEST_READING)
            )
            voltages[site] = read
            if cell["exponential"]:
                is_armed = since >= cell["refractory"] + cell["holdoff"]
                self._upstrokes[site] = np.where(is_armed, read, -np.inf)
                self._knees[site] = float(np.quantile(np.where(is_armed, read, 0), knee))
                weights[site] *= until > _UPSTROKE_US
        self._observer = Observer(voltages, gain * weights)
        self._sites = list(protocol.recorded)
        self._weights = weights[self._sites]
        self._counted = self._weights > 0.05
        self._correlation = 0.0
        at_rest = np.diff(response.voltages[0, :, : 2 * _BINS_AT_REST])
        self.noise = max(1.0, 1.4826 * float(np.median(np.abs(at_rest))))
        """About the least error that a fit can have."""
        self._thresholds = {
            site: self._threshold_errors(site, usual[site], voltages[site])
            for site in coordinates.space.parts["threshold"]
            if site in protocol.recorded
        }

    def _threshold_errors(self, site: int, cell: np.void, read: Floats) -> "_ThresholdErrors":
        """What one compartment's spikes, or their absence, say about its comparator."""
        spikes, bin_us = self._spikes[site], self._protocol.bin_us
        if not len(spikes):
            return _at_least(float(read.max()) + 15)
        is_free = (
            np.diff(spikes, prepend=-np.inf) > cell["refractory"] + cell["holdoff"] + _NEAR_ITS_END
        )
        last = ((spikes / bin_us).astype(int) - 1).clip(1, len(read) - 1)
        if is_free.sum() < min(0.2 * len(spikes), 4):
            # It fires without pause, so the threshold lies somewhere below the voltage.
            highest = float(np.median(read[last])) - 30
            return lambda threshold, _: (threshold - highest).clip(0) / _BOUND_SD
        slopes = (read[last] - read[last - 1]) / bin_us
        if not cell["exponential"]:
            weights = is_free * (1 + (slopes / _STEEP) ** 2) ** -0.5
            return lambda threshold, at_spikes: (
                (threshold - at_spikes) * weights[: at_spikes.shape[1]]
            )
        # The highest bins end just before a spike. In a steep upstroke, they give only a bound.
        tops = np.argsort(np.where(is_free, read[last], -np.inf))[
            -max(1, int(is_free.sum()) // 5) :
        ]
        slope = float(np.median(slopes[tops]))
        level = float(np.median(read[last][tops])) + slope * bin_us
        if slope > 2 * _STEEP:
            return _at_least(level)
        return lambda threshold, _: (threshold - level) / _BOUND_SD

    def first_guesses(self, point: Floats) -> Floats:
        """The point, and others with the rest as read and each onset near the highest voltages."""
        guesses = np.tile(point, (len(_ONSETS_ABOVE) + 2, 1))
        for site in self._sites:
            at, read = self._coordinates.places.index(("rest", site)), self._observer.voltages[site]
            guesses[1:, at] = np.median(read[:_BINS_AT_REST]) / UNITS["rest"]
        for site, read in self._upstrokes.items():
            highest = (
                np.quantile(read[np.isfinite(read)], 0.995) if np.isfinite(read).any() else np.nan
            )
            at = self._coordinates.places.index(("onset", site))
            guesses[2:, at] = np.nan_to_num(
                (highest + _ONSETS_ABOVE) / UNITS["onset"], nan=point[at]
            )
        return guesses

    def whiten(self, point: Floats) -> None:
        """From here on, takes out of each error what the one before it foretells at that point."""
        self._correlation = 0.0
        errors = self.errors(point[None])[0].clip(-8, 8)
        self._correlation = float(errors[1:] @ errors[:-1] / (errors @ errors + 1e-9))

    def errors(self, points: Floats) -> Floats:
        """As (point, error): those of the voltages, and then those of the thresholds."""
        neurons, protocol = self._coordinates.compartments(points), self._protocol
        drive = np.zeros((*neurons.shape, len(protocol.bin_centres))) if self._upstrokes else None
        thresholds = neurons["threshold"].copy()
        ceilings = thresholds.copy()
        for site, read in self._upstrokes.items():
            # Above a knee the exponential follows the recorded voltage, so that it cannot run
            # away. Below it, a fit would misuse that as a pull towards the recording.
            own = neurons[:, site, None]
            knee = np.minimum(self._knees[site], own["onset"])
            assert drive is not None
            drive[:, site] = _exponential(own, np.maximum(read, knee)) - _exponential(own, knee)
            ceilings[:, site], neurons["threshold"][:, site] = knee[:, 0], np.inf
        found = simulate(
            self._coordinates.tree,
            neurons,
            self._stimuli,
            protocol.duration,
            protocol.bin_us,
            drive=drive,
            observer=self._observer,
            ceilings=ceilings,
        )
        misses = found.voltages[:, self._sites] - self._observer.voltages[self._sites]
        misses *= self._weights
        misses[..., 1:] -= self._correlation * self._weights[:, 1:] * misses[..., :-1]
        parts = [misses[:, self._counted]]
        for site, errors in self._thresholds.items():
            at_spikes = np.array([own[site] for own in found.spikes])
            parts.append(errors(thresholds[:, site, None], at_spikes))
        return np.asarray(np.nan_to_num(np.hstack(parts), nan=1e4).clip(-1e4, 1e4))


_ThresholdErrors = Callable[[Floats, Floats], Floats]
"""From each neuron's threshold and its voltages at the spikes, to (neuron, error)."""


def rails(protocol: Protocol, response: Response, at_rest: bool = False) -> dict[int, int]:
    """The compartments that lay mostly outside the ADC's range: -1 if below it, and 1 if above."""
    sides = (
        np.median(1 * (read >= _HIGHEST_READING) - (read <= _LOWEST_READING))
        for read in response.voltages[0, :, : _BINS_AT_REST if at_rest else None]
    )
    return {site: int(x) for site, x in zip(protocol.recorded, sides, strict=True) if int(x)}


def _exponential(cells: Compartments, voltages: Floats) -> Floats:
    powers = ((voltages - cells["onset"]) / cells["sharpness"]).clip(-30)
    steep = np.exp(powers.clip(None, _HIGHEST_POWER)) * (1 + (powers - _HIGHEST_POWER).clip(0))
    return np.asarray(cells["exponential"] * steep)


def _at_least(level: float) -> _ThresholdErrors:
    return lambda threshold, _: (level - threshold).clip(0) / _BOUND_SD


class Linearisation(NamedTuple):
    """Half the sum of some squared errors, as a quadratic around a point."""

    point: Floats
    gradient: Floats
    hessian: Floats
    rms: float


def linearised(
    errors: Callable[[Floats], Floats], point: Floats, nudges: Floats, least_sd: float
) -> tuple[Linearisation, Callable[[Floats], Floats]]:
    """The quadratic in units of the errors' own SD, and the robust cost that it stands for."""
    found = errors(np.vstack([point, point + np.diag(nudges)]))
    # The zeros keep a few large errors from passing for noise.
    sd = max(1.4826 * float(np.median(np.r_[np.abs(found[0]), np.zeros(20)])), least_sd)
    weights = (1 + (found[0] / (3 * sd)) ** 2) ** -0.25 / sd
    jacobian = (found[1:] - found[0]) * weights / nudges[:, None]

    def cost(points: Floats) -> Floats:
        return np.asarray(9 * np.sqrt(1 + (errors(points) / (3 * sd)) ** 2).sum(axis=1))

    rms = float(np.sqrt(np.mean(found[0] ** 2)))
    return Linearisation(point, jacobian @ (found[0] * weights), jacobian @ jacobian.T, rms), cost
