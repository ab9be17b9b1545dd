"""Fits the model to the visits, and learns how far each can be trusted.

What the model leaves unexplained is noise, an outlier, or a misfit that changes slowly with the
settings. The misfit is a Gaussian process for each cell, which corrects predictions by the
residuals seen nearby. Gauss-Newton steps alternate with MacKay's updates of these variances.
"""

from collections.abc import Iterable

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.search.guided import curves
from dendrotune.search.guided.curves import Suspect
from dendrotune.search.guided.model import ChipModel, Parameters, Response
from dendrotune.search.guided.visits import Visits

_JITTER_PER_NOISE = 1 / 300
_USUAL_MISFIT = 0.003
_MISFIT_REACH = 0.6
"""The RMS change of log conductance over which the misfit stays alike."""
_MISFIT_OFFSET = 10.0
_OUTLIER_SDS = 2.8
_LEAST_SHARE = np.array([1e-4, 1e-4, 1e-3])
_MOST_SHARE = np.array([1e6, 50, 1e4])
_SURGE_PER_JITTER = 0.1
_UNSEEN_SURGE_SD = 0.1
_EARLY_VISITS = 10
_LOG_VARIANCE_PRIOR = 3.0
_SETTLED = 1.0
_LONGEST_STEP = 1.0
_LEARNT = ("own", "readout", "synapse", "drift")


class Fit:
    """Arrays over the data are (cell, visit), for the cells in `cells`."""

    def __init__(
        self,
        model: ChipModel,
        visits: Visits,
        cells: Ints,
        suspected: Iterable[int] = (),
        earlier: "Fit | None" = None,
    ) -> None:
        self.model, self.visits, self.cells = model, visits, cells
        self.suspects = {dac: self.as_suspect(dac) for dac in suspected}
        self._measured = visits.amplitudes[:, cells].T
        self._places = curves.read(model.nominal, visits.settings)
        self._nearness = self.nearness(visits.settings)
        self._usual = np.array([1, _JITTER_PER_NOISE, 0]) * model.usual_noise
        self._usual[2] = _USUAL_MISFIT
        self.shares: Floats = earlier.shares if earlier else np.ones(3)
        """The variances of noise, jitter and misfit, as multiples of the usual ones."""
        self._spreads: dict[str, float] = dict(earlier._spreads) if earlier else {}
        self.inflation = np.ones_like(self._measured)
        """By how much each variance is widened, for being that of an outlier."""
        self._fresh = np.ones(len(visits.step), dtype=bool)
        self.parameters: Parameters = {
            **{name: np.zeros_like(sd) for name, sd in model.prior_sd.items()},
            "surges": np.zeros(len(visits.step)),
            **{dac: np.zeros(suspect.shapes.shape[1]) for dac, suspect in self.suspects.items()},
        }
        if earlier:
            self._inherit(earlier)
        else:
            expected = self._respond(self.parameters, slopes=False).amplitudes
            self.parameters["chain"][0] = np.log(max(self._measured.max() / expected.max(), 1e-6))

    def as_suspect(self, dac: int) -> Suspect:
        rise = self.model.nominal[dac] - self.model.nominal[dac, DAC_MIDDLE]
        return Suspect(rise, np.unique(self.visits.settings[:, dac]))

    def converge(self, rounds: int) -> "Fit":
        for round_ in range(rounds):
            self._linearise(wary=round_ == 0)
            gain = self._descend()
            change = self._learn_variances()
            if round_ and gain < _SETTLED and change < 0.2:
                break
        self.curves = self.model.curves(self.parameters, self.suspects)
        """Log conductance as (DAC, value)."""
        return self

    def nearness(self, settings: Floats | Ints) -> Floats:
        """(batch, visit): the correlation of the misfit, a Matérn 3/2 kernel."""
        apart = curves.read(self.model.nominal, settings)[:, None] - self._places
        distance = np.sqrt(3 * (apart**2).mean(axis=2)) / _MISFIT_REACH
        return np.asarray((1 + distance) * np.exp(-distance))

    def corrected(self, amplitudes: Floats, settings: Floats | Ints) -> Floats:
        """The model's (batch, cell) amplitudes, plus the misfit that is expected there."""
        pull = self.nearness(settings) @ (self._misfit_sd * self.pulls).T
        corrected = amplitudes.copy()
        corrected[:, self.cells] += self.misfit_sd(amplitudes[:, self.cells]) * pull
        return corrected

    def doubts(self, settings: Ints, response: Response, normals: tuple[Floats, Floats]) -> Floats:
        """(draw, cell): how the truth at one setting may differ from the corrected prediction."""
        for_parameters, for_cells = normals
        spread = self._spread(response, settings, np.arange(response.amplitudes.shape[1]))
        sd = self.misfit_sd(response.amplitudes[0])
        shared = sd[self.cells, None] * self._misfit_sd * self.nearness(settings[None])
        spread[self.cells] -= (shared[:, None] @ self.leverage)[:, 0]
        variance = sd**2
        variance[self.cells] -= np.einsum("ct,ctu,cu->c", shared, self.precision, shared)
        return np.asarray(for_parameters @ spread.T + for_cells * np.sqrt(variance.clip(0)))

    def conductance_spread(self, settings: Ints) -> Floats:
        """(DAC, parameter): times its transpose, the covariance of the log conductances."""
        dacs = len(settings)
        by_chain = np.zeros((1, dacs, len(self.parameters["chain"])))
        unit = Response(np.empty(0), np.eye(dacs)[None], by_chain)
        return self._spread(unit, settings, np.zeros(dacs, dtype=np.int64))

    def _spread(self, response: Response, settings: Ints, cells: Ints) -> Floats:
        now, calm = np.zeros(1, dtype=np.int64), np.zeros((1, len(self.visits.step)))
        slopes = self.model.jacobian(response, settings[None], now, cells, self.suspects, calm)
        return slopes[:, 0] @ self.root

    def noise_sd(self, amplitudes: Floats) -> Floats:
        noise, jitter, _ = self._usual**2 * self.shares
        return np.asarray(np.sqrt(noise + jitter * amplitudes**2))

    def misfit_sd(self, amplitudes: Floats) -> Floats:
        return np.asarray(self.misfit * (np.abs(amplitudes) + _MISFIT_OFFSET))

    @property
    def misfit(self) -> float:
        """The share of an amplitude by which the model alone is typically wrong."""
        return float(self._usual[2] * np.sqrt(self.shares[2]))

    def _inherit(self, earlier: "Fit") -> None:
        for name in self.model.prior_sd:
            self.parameters[name][:] = earlier.parameters[name]
        for dac in self.suspects.keys() & earlier.suspects.keys():
            was, weights = earlier.suspects[dac], earlier.parameters[dac]
            self.parameters[dac][:] = self.suspects[dac].weights_like(was, weights)
        now, before = np.nonzero(self.visits.step[:, None] == earlier.visits.step)
        self.inflation[:, now] = earlier.inflation[:, before]
        self.parameters["surges"][now] = earlier.parameters["surges"][before]
        self._fresh[now] = len(self._fresh) <= _EARLY_VISITS

    def _respond(self, parameters: Parameters, slopes: bool) -> Response:
        model, visits = self.model, self.visits
        drift, log_gain = model.drifted(parameters, visits.age)
        today = curves.read(model.curves(parameters, self.suspects), visits.settings)
        response = model.respond(parameters, today + drift, log_gain + parameters["surges"], slopes)
        return Response(*(part[:, self.cells] if part.size else part for part in response))

    def _prior_variances(self, wary: bool) -> Floats:
        """While `wary`, a fresh visit may have had a surge, and a suspect a jump anywhere."""
        blocks = [sd**2 * self._spreads.get(str(n), 1) for n, sd in self.model.prior_sd.items()]
        usual = _SURGE_PER_JITTER * self._usual[1] ** 2 * self.shares[1] / self.visits.repeats
        unseen = wary * self._fresh * _UNSEEN_SURGE_SD**2
        blocks.append(usual + self.parameters["surges"] ** 2 / 2 + unseen)
        for dac, suspect in self.suspects.items():
            blocks.append(suspect.variances(self.parameters[dac]) + wary * suspect.variances())
        return np.concatenate(blocks)

    def _linearise(self, wary: bool) -> None:
        from scipy.linalg import lapack

        visits = self.visits
        self.response = self._respond(self.parameters, slopes=True)
        expected = self.response.amplitudes.T
        self._residuals = self._measured - expected
        self._noise = self.noise_sd(expected) ** 2 / visits.repeats
        self._misfit_sd = self.misfit_sd(expected)
        self._misfits = self._misfit_sd[:, :, None] * self._misfit_sd[:, None] * self._nearness
        own = (self._noise * self.inflation)[:, :, None] * np.eye(len(visits.step))
        self.precision = np.linalg.inv(self._misfits + own)
        """(cell, visit, visit)"""

        slopes = self.model.jacobian(
            self.response,
            visits.settings,
            visits.age,
            self.cells,
            self.suspects,
            np.eye(len(visits.step)),
        )
        self._prior = self._prior_variances(wary)
        size, sd = len(self._prior), np.sqrt(self._prior)
        weighted = (self.precision @ slopes).reshape(-1, size)
        curvature = sd[:, None] * (slopes.reshape(-1, size).T @ weighted) * sd
        curvature += np.diag(1 + 1e-10 * curvature.diagonal())
        inverse, _ = lapack.dtrtri(np.linalg.cholesky(curvature), lower=1)
        self.root: Floats = sd[:, None] * inverse.T
        """Times its transpose, the covariance of the parameters."""
        self.leverage = (weighted @ self.root).reshape(slopes.shape)
        downhill = self._residuals.ravel() @ weighted - self.vector / self._prior
        self._step = self.root @ (downhill @ self.root)

    @property
    def vector(self) -> Floats:
        return np.concatenate(list(self.parameters.values()))

    def _cost(self, residuals: Floats, vector: Floats) -> float:
        pulls = (self.precision @ residuals[:, :, None])[:, :, 0]
        return float((residuals * pulls).sum() + (vector**2 / self._prior).sum())

    def _descend(self) -> float:
        """Takes as much of the Gauss-Newton step as helps, and says by how much it did."""
        start, ends = self.vector, np.cumsum([len(block) for block in self.parameters.values()])
        step = self._step * min(1, _LONGEST_STEP / max(np.abs(self._step).max(), 1e-12))
        before, gain = self._cost(self._residuals, start), 0.0
        for share in (1, 0.4, 0.1, 0.02):
            vector = start + share * step
            parameters = dict(zip(self.parameters, np.split(vector, ends[:-1]), strict=True))
            residuals = self._measured - self._respond(parameters, slopes=False).amplitudes.T
            if (after := self._cost(residuals, vector)) < before:
                self.parameters, self._residuals, gain = parameters, residuals, before - after
                break
        self.pulls: Floats = (self.precision @ self._residuals[:, :, None])[:, :, 0]
        """The residuals, weighted by their precision."""
        return gain

    def _learn_variances(self) -> float:
        """Returns the largest change of a log variance that matters."""
        pulls, scatter = self.pulls, self._noise * self.inflation
        freedom = self.precision - self.leverage @ self.leverage.swapaxes(1, 2)
        own_freedom = np.einsum("ctt->ct", freedom)
        additive = self._usual[0] ** 2 * self.shares[0] / self.visits.repeats
        parts = (additive, self._noise - additive)
        seen = [(pulls**2 * part).sum() for part in parts]
        expected = [(own_freedom * part).sum() for part in parts]
        seen.append(np.einsum("ct,ctu,cu->", pulls, self._misfits, pulls))
        expected.append((freedom * self._misfits).sum())
        shares = np.array(list(map(_rescaled, self.shares, seen, expected))).clip(
            _LEAST_SHARE, _MOST_SHARE
        )
        change = np.abs(np.log(shares / self.shares))
        # The pulls belong to the misfit's old size, so they are rescaled with it.
        self._misfit_sd = self._misfit_sd * np.sqrt(self.shares[2] / shares[2])
        self.shares = shares

        known = 1 - (self.root**2).sum(axis=1) / self._prior
        surprise, start = self.vector**2 / self._prior, 0
        for name, block in self.parameters.items():
            span, start = slice(start, start + len(block)), start + len(block)
            if name in _LEARNT:
                spread = self._spreads.get(str(name), 1.0)
                spread = _rescaled(spread, surprise[span].sum(), known[span].sum())
                self._spreads[str(name)] = max(spread, 1e-3)

        noise = self.noise_sd(self.response.amplitudes.T) ** 2 / self.visits.repeats
        squares = (pulls * scatter) ** 2 / noise
        whole_visit = np.median(squares, axis=0) / 2 if len(squares) >= 4 else 1.0
        inflation = np.maximum(squares / _OUTLIER_SDS**2, np.maximum(whole_visit, 1))
        moved = np.abs(np.log(inflation / self.inflation)).max() / 4
        self.inflation = inflation
        return float(max(change[0], change[1:].max() / 2, moved))


def _rescaled(share: float, seen: float, expected: float) -> float:
    """MacKay's update of a variance, drawn towards 1 by a log-normal prior."""
    weight = max(expected, 1e-9) / 2
    wanted = np.log(share * np.clip(seen / (2 * weight), 1e-2, 1e3))
    return float(np.exp(wanted * weight / (weight + 1 / _LOG_VARIANCE_PRIOR)))
