"""What is known about the chip after some visits, and what that predicts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.search.guided.curves import Suspect, read
from dendrotune.search.guided.model import ChipModel, Parameters, Response
from dendrotune.search.guided.scatter import Scatter, misfit_correlation
from dendrotune.search.guided.visits import Visits


@dataclass(frozen=True)
class Guess:
    """Arrays over the data are (cell, visit), for the cells that the model fits."""

    model: ChipModel
    visits: Visits
    suspects: dict[int, Suspect]
    parameters: Parameters
    scatter: Scatter
    widths: dict[str | int, float]
    """By how much the prior variance of a block of parameters is scaled."""
    inflation: Floats
    """By how much each variance is widened, for being that of an outlier."""

    @cached_property
    def curves(self) -> Floats:
        """Log conductance as (DAC, value)."""
        return self.model.curves(self.parameters, self.suspects)

    @property
    def vector(self) -> Floats:
        return np.concatenate(list(self.parameters.values()))

    def blocks(self, rows: Floats) -> dict[str | int, Floats]:
        """Splits an array with a row for each parameter as `parameters` is split."""
        ends = np.cumsum([len(block) for block in self.parameters.values()])
        return dict(zip(self.parameters, np.split(rows, ends[:-1]), strict=True))

    def nearness(self, settings: Floats | Ints) -> Floats:
        """(batch, visit)"""
        nominal = self.model.nominal
        return misfit_correlation(read(nominal, settings), read(nominal, self.visits.settings))


@dataclass(frozen=True)
class Fit(Guess):
    """A guess that fits, with the Gaussian approximation of the posterior around it."""

    response: Response
    """At the visits."""
    precision: Floats
    """(cell, visit, visit): the inverse covariance of the residuals."""
    pulls: Floats
    """The residuals, times their precision."""
    prior: Floats
    """The prior variance of each parameter."""
    root: Floats
    """Times its transpose, the covariance of the parameters."""
    leverage: Floats
    """(cell, visit, parameter): precision x Jacobian x root."""

    @cached_property
    def misfit_sd(self) -> Floats:
        return self.scatter.misfit_sd(self.response.amplitudes.T)

    def corrected(self, amplitudes: Floats, settings: Floats | Ints) -> Floats:
        """The model's (batch, cell) amplitudes, plus the misfit that is expected there."""
        cells, corrected = self.model.fitted_cells, amplitudes.copy()
        pull = self.nearness(settings) @ (self.misfit_sd * self.pulls).T
        corrected[:, cells] += self.scatter.misfit_sd(amplitudes[:, cells]) * pull
        return corrected

    def doubts(self, settings: Ints, response: Response, normals: tuple[Floats, Floats]) -> Floats:
        """(draw, cell): how the truth at one setting may differ from the corrected prediction."""
        (for_parameters, for_cells), cells = normals, self.model.fitted_cells
        spread = self._spread(response, settings, np.arange(response.amplitudes.shape[1]))
        sd = self.scatter.misfit_sd(response.amplitudes[0])
        shared = sd[cells, None] * self.misfit_sd * self.nearness(settings[None])
        spread[cells] -= (shared[:, None] @ self.leverage)[:, 0]
        variance = sd**2
        variance[cells] -= np.einsum("ct,ctu,cu->c", shared, self.precision, shared)
        return np.asarray(for_parameters @ spread.T + for_cells * np.sqrt(variance.clip(0)))

    def conductance_spread(self, settings: Ints) -> Floats:
        """(DAC, parameter): times its transpose, the covariance of the log conductances."""
        dacs = len(settings)
        by_chain = np.zeros((1, dacs, len(self.parameters["chain"])))
        conductances_as_cells = Response(np.empty(0), np.eye(dacs)[None], by_chain)
        return self._spread(conductances_as_cells, settings, np.zeros(dacs, dtype=np.int64))

    def _spread(self, response: Response, settings: Ints, cells: Ints) -> Floats:
        now, calm = np.zeros(1, dtype=np.int64), np.zeros((1, len(self.visits.step)))
        slopes = self.model.jacobian(response, settings[None], now, cells, self.suspects, calm)
        return slopes[:, 0] @ self.root
