"""An objective is a list of terms, and its fitness is the length of all their residuals."""

import math
import pkgutil
from functools import cached_property
from typing import TypeVar

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment import Experiment
from dendrotune.experiment.sources import Dendrite
from dendrotune.features.responses import as_stored
from dendrotune.objectives.goal import Goal, on_membrane
from dendrotune.objectives.paper_terms import Amplitudes, Height, Length
from dendrotune.objectives.trace_terms import Features, Traces
from dendrotune.observe.observation import Observation
from dendrotune.observe.term import Term
from dendrotune.protocols import Responses
from dendrotune.text import two_digits

T = TypeVar("T", bound=Term)
_Fitness = TypeVar("_Fitness", float, Floats)
_SHARE_OF_A_TOLERANCE = 0.01
"""A feature that is off by its tolerance costs as much as missing the objective by this share."""


class Objective(Goal):
    """Compares measurements with an experiment's target."""

    def __init__(
        self, experiment: Experiment, with_features: bool = True, terms: list[Term] | None = None
    ) -> None:
        """`terms` take the place of the objective's own."""
        super().__init__(experiment)
        self.terms: list[Term] = terms or pkgutil.resolve_name(experiment.target.aim.terms)(self)
        units = {"relative" if term.relative else term.unit for term in self.terms}
        self.unit = units.pop() if len(units) == 1 else "relative"
        """Of the fitness."""
        for term in self.terms:
            if self.unit == "relative" and not term.relative:
                # Values in unlike units can only be added as shares of what is wanted.
                term.scale = term.scale * np.sqrt(np.mean(term.sizes**2))
        self.size = float(fitness_of(np.concatenate([term.sizes for term in self.terms])))
        """The target's own length, in the unit of the fitness."""
        self.protocols = tuple({x.name: x for term in self.terms for x in term.protocols}.values())
        """What each measurement plays, unless it takes single EPSPs at the `inputs`."""
        if with_features and experiment.target.features:
            self.terms.append(single := Features(self))
            single.scale = single.tolerance / (_SHARE_OF_A_TOLERANCE * self.size)
        self.target: Floats = np.concatenate([term.wanted for term in self.terms])
        self.scale: Floats = np.concatenate([term.scale for term in self.terms])

    @property
    def expected(self) -> Responses:
        """A model's responses to the protocols, as far as the terms have them."""
        return {x.protocols[0].name: as_stored(x.expected) for x in self.terms if x.expected}

    @property
    def noise(self) -> float | None:
        """The RMS fitness that noise alone would give, if the target's repeats tell."""
        known = [term.sd for term in self.terms if term.sd is not None]
        if len(known) < len(self.terms):
            return None
        noise = float(fitness_of(np.concatenate(known) / self.scale))
        return noise if noise > 1e-9 else None

    @property
    def follows_input(self) -> bool:
        """Whether the strength of the input changes the fitness."""
        return any(term.follows_input for term in self.terms)

    @cached_property
    def groups(self) -> dict[str, Ints]:
        """The groups of features that may be traded against each other, as columns of residuals.

        Each term is a group. A lone table of peaks or traces is split by input, or by compartment
        if it has one input.
        """
        first, *others = self.terms
        if others or not isinstance(first, Amplitudes | Traces):
            names = [term.title or term.symbol for term in self.terms for _ in term.wanted]
        else:
            compartments, columns, *_ = np.nonzero(
                first.known if isinstance(first, Traces) else self.used
            )
            if len(set(columns)) > 1:
                names = [f"input {self.inputs[column]}" for column in columns]
            else:
                names = [f"compartment {each}" for each in compartments]
        of_column = np.array(names)
        return {name: np.flatnonzero(of_column == name) for name in dict.fromkeys(names)}

    def group_errors(self, residuals: Floats) -> Floats:
        """The (..., group) errors, in % of what each wants, or of the whole if that is zero."""
        wanted = np.concatenate([term.sizes for term in self.terms])
        errors = [
            fitness_of(residuals[..., at]) / (fitness_of(wanted[at]) or self.size)
            for at in self.groups.values()
        ]
        return 100 * np.stack(errors, axis=-1)

    def term(self, kind: type[T]) -> T | None:
        return next((term for term in self.terms if isinstance(term, kind)), None)

    def compare(self, observed: Observation) -> Floats:
        """The residuals, as (measurement, value); NaN for a failed measurement."""
        observed = on_membrane(observed.at(self.inputs), self.readout_gains)
        values = np.concatenate([term.read(observed) for term in self.terms], axis=1)
        return (values - self.target) / self.scale

    def readout_sd(self, mean: Observation) -> float:
        """The RMS fitness that the uncertainty of the read-out's gains gives this measurement."""
        if not (self.from_outside and (readout := self.experiment.target.readout)):
            return 0.0
        at, errors = self.compare(mean), np.exp(readout.covariance_factor).T
        moved = np.vstack([self.compare(on_membrane(mean, each)) - at for each in errors])
        return float(np.linalg.norm(np.nan_to_num(moved)))

    def wanted_beside(self, amplitudes: Floats, distances: Floats | None = None) -> Floats | None:
        """The (compartment, input) amplitudes that it asks for, as they are compared, if any.

        What it leaves open, such as the height, is taken from the measured `amplitudes`. With
        `distances`, a length constant is drawn as a curve over these.
        """
        if (length := self.term(Length)) is None:
            return self.amplitudes
        own = self.attenuation.comparable(amplitudes, self.inputs)[self.attenuation.site, 0]
        top = self.height if self.term(Height) else float(own)
        return length.shape_beside(amplitudes[:, 0], top, distances)[:, None]

    def as_rms(self, fitness: _Fitness) -> _Fitness:
        """A fitness as the error of a typical value, or as a share if the fitness is relative."""
        return fitness / (self.size if self.unit == "relative" else math.sqrt(len(self.target)))

    def in_percent(self, fitness: _Fitness) -> _Fitness:
        """A fitness in % of the target's size, which makes unlike targets comparable."""
        return 100 * fitness / self.size

    def percent(self, fitness: float) -> str:
        return f"{two_digits(self.in_percent(fitness))} %"

    def in_words(self, fitness: float) -> str:
        amount, unit = self.in_own_unit(fitness)
        return f"{two_digits(amount)} {unit}"

    def in_own_unit(self, fitness: float) -> tuple[float, str]:
        """A fitness as the error of a typical value, and the name of its unit."""
        if self.unit == "relative":
            return self.in_percent(fitness), "%"
        count, unit = len(self.target), self.unit
        if unit == "compartments" and isinstance(basis := self.experiment.target.basis, Dendrite):
            fitness, unit = fitness * basis.um_per_compartment, "µm"
        return fitness / math.sqrt(count), f"{unit} RMS" if count > 1 else unit


def fitness_of(residuals: Floats) -> Floats:
    return np.asarray(np.sqrt((residuals * residuals).sum(axis=-1)))
