"""How to search. The defaults are those of the paper's Table 2."""

from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.experiment.fields import Section, SignedDac, one_of, setting
from dendrotune.registry import STRATEGIES

_GA = ("ga",)
_EVOLUTIONARY = ("ga", "nsga-ii")


class Search(Section):
    """The strategy that looks for the settings, and how much it may measure."""

    strategy: str = setting("ga", "Strategy", "The search algorithm.")
    seed: int | None = setting(
        None, "Seed", "Fixes the run; drawn and recorded when absent.", ge=0, le=limits.SEED
    )
    budget: int | None = setting(
        None,
        "Budget",
        "The most measurements that the search may spend, failed ones included. "
        "With 0, guided answers from a chip model alone.",
        unit="measurements",
        ge=0,
        le=limits.MEASUREMENTS,
    )
    validations: int | None = setting(
        None,
        "Validation",
        "How often the winner is measured afresh; 0 skips it. "
        "If absent, 10, or for guided as often as the verdict needs.",
        unit="measurements",
        ge=0,
        le=limits.REPEATS,
    )
    start: tuple[tuple[SignedDac, ...], ...] = setting(
        (),
        "Start",
        "DAC settings from which the search begins. They are measured anew.",
        max_length=limits.POPULATION,
    )
    earlier_miss: float | None = setting(
        None,
        "Earlier miss",
        "In a touch-up, the miss that the first of the start settings had. Set by the program.",
        strategies=("guided",),
        ge=0,
    )
    copy_number: int | None = setting(
        None,
        "Copy",
        "Its number among neurons that fire and share their hardware runs. Set by the program.",
        strategies=("guided",),
        ge=0,
        le=limits.COPIES - 1,
    )
    parallel: bool = setting(
        False,
        "Measure many at once",
        "Genes are conductances, and each individual is measured on circuits of its own.",
        strategies=_GA,
    )
    population: int = setting(
        50,
        "Population",
        "n_individuals: the size of each generation (μ).",
        strategies=_EVOLUTIONARY,
        ge=2,
        le=limits.POPULATION,
    )
    elites: int = setting(
        5, "Elites", "n_elites: the best, passed on unchanged.", strategies=_GA, ge=0
    )
    generations: int = setting(
        30,
        "Generations",
        "n_generations: those that follow the random first one.",
        strategies=_EVOLUTIONARY,
        ge=0,
        le=limits.GENERATIONS,
    )
    tournament: int = setting(
        3,
        "Tournament size",
        "k: the individuals that compete for each place.",
        strategies=_GA,
        ge=1,
        le=limits.POPULATION,
    )
    crossover: Literal["one-point", "two-point"] = setting(
        "one-point", "Crossover", "Where two genomes are cut.", strategies=_GA
    )
    crossover_probability: float = setting(
        0.5, "Crossover rate", "p_cx: that two neighbours are crossed.", strategies=_GA, ge=0, le=1
    )
    mutation: Literal["bit-flip", "uniform"] = setting(
        "bit-flip", "Mutation", "Add or subtract a power of two, or draw anew.", strategies=_GA
    )
    mutation_probability: float = setting(
        0.1, "Mutation rate", "p_mut: that an individual is mutated.", strategies=_GA, ge=0, le=1
    )
    gene_probability: float = setting(
        0.5,
        "Rate per gene",
        "p_gen: that a mutation changes a given gene.",
        strategies=_GA,
        ge=0,
        le=1,
    )
    scheme: Literal["elitist", "mu-plus-lambda"] = setting(
        "elitist",
        "Survival",
        "The paper's scheme, or (μ+λ), where parents compete with their offspring.",
        strategies=_GA,
    )
    offspring: int = setting(
        50,
        "Offspring",
        "λ of (μ+λ): the children in each generation.",
        strategies=_GA,
        ge=1,
        le=limits.POPULATION,
    )
    precision: float = setting(
        0.33,
        "Precision",
        "Without a budget, stop once the estimated error is below this share of the "
        "trial-to-trial SD.",
        strategies=("guided",),
        ge=0.05,
        le=10,
    )
    samples: int = setting(
        20,
        "Samples",
        "The size of a generation at first. More samples withstand more noise.",
        strategies=("cma-es",),
        ge=4,
        le=limits.POPULATION,
    )
    spread: float = setting(
        0.25,
        "First spread",
        "σ_0: the SD of the first generation, as a share of each gene's range.",
        strategies=("cma-es",),
        gt=0,
        le=0.3,
    )

    @field_validator("strategy")
    @classmethod
    def _registered(cls, name: str) -> str:
        return one_of(STRATEGIES, name)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.reads("elites") and self.elites >= self.population:
            raise InputError(f"must be fewer than the population of {self.population}", "elites")
        if self.reads("offspring") and self.crossover_probability + self.mutation_probability > 1:
            raise InputError(
                "with (μ+λ), this and the crossover rate may add up to 1 at most",
                "mutation_probability",
            )
        if self.earlier_miss is not None and not self.start:
            raise InputError("needs the settings that had it, as `start`", "earlier_miss")
        if self.budget == 0 and not STRATEGIES[self.strategy].answers_from_a_model:
            raise InputError(
                "must be at least 1, unless guided answers from a chip model", "budget"
            )
        return self

    @property
    def is_parallel(self) -> bool:
        return self.parallel and self.reads("parallel")

    def with_strategy(self, name: str) -> Self:
        """The search by that strategy. A budget of 0 stays only where a chip model can answer."""
        budget = self.budget if STRATEGIES[name].answers_from_a_model else self.budget or None
        return self.model_copy(update={"strategy": name, "budget": budget})

    def reads(self, key: str) -> bool:
        """Whether the chosen strategy uses the field."""
        extra: Any = type(self).model_fields[key].json_schema_extra
        unused = "offspring" if self.scheme == "elitist" else "elites"
        return key != unused and self.strategy in extra.get("strategies", [self.strategy])
