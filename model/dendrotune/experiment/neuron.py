"""The neuron and its stimulation. The defaults are the paper's."""

from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from dendrotune import limits
from dendrotune.errors import InputError
from dendrotune.experiment.fields import Section, SignedDac, one_of, setting
from dendrotune.neuron.circuit import USUAL_SIZE
from dendrotune.neuron.genome import Genome
from dendrotune.neuron.kinds import COUPLING, KINDS, LEAK, Part
from dendrotune.neuron.parameters import ParameterSpace
from dendrotune.neuron.tree import Tree

Mode = Literal["division", "normal", "multiplication"]
_ModeOrAuto = Literal["division", "normal", "multiplication", "auto"]
PER_COMPARTMENT = ("circuits", "names", "distances_um")
SOURCES_FOR_TUNED_WEIGHTS = 16
"""More spike sources than the paper's, so that tuned weights can make a brief current visible."""
_tree = lru_cache(maxsize=32)(Tree)
_Range = Annotated[
    tuple[SignedDac, SignedDac],
    BeforeValidator(
        lambda x: (x, x) if isinstance(x, int) else x,
        json_schema_input_type=SignedDac | tuple[SignedDac, SignedDac],
    ),
]


class Neuron(Section):
    """The tree of compartments, and which of its parameters a search may change."""

    compartments: int = setting(
        5, "Compartments", "The number of compartments.", ge=1, le=limits.COMPARTMENTS
    )
    parents: tuple[int, ...] | None = setting(
        None,
        "Parents",
        "The parent of compartments 1, 2, ...; without it the neuron is a chain.",
        max_length=limits.COMPARTMENTS - 1,
    )
    circuits: tuple[Annotated[int, Field(ge=USUAL_SIZE, le=limits.CIRCUITS)], ...] | None = setting(
        None, "Circuits", "How many each compartment has; by default two."
    )
    names: tuple[Annotated[str, Field(min_length=1, max_length=60)], ...] | None = setting(
        None, "Names", "One for each compartment, such as soma."
    )
    distances_um: tuple[Annotated[float, Field(ge=0, le=1e6)], ...] | None = setting(
        None, "Distances", "Of each compartment from the soma, along the dendrite.", unit="µm"
    )
    input_site: int = setting(
        0, "Input site", "The compartment from which distance and attenuation are counted.", ge=0
    )
    tune: tuple[str, ...] = setting(
        (LEAK.name, COUPLING.name), "Tune", "The kinds of parameter that a search may change."
    )
    genes: Literal["shared", "individual"] = setting(
        "shared", "Values", "One gene for each kind of parameter, or one for each DAC."
    )
    leak_mode: _ModeOrAuto = setting(
        "division", "Leak mode", "Scales every leak by 1, 8 or 64; auto chooses for each DAC."
    )
    coupling_mode: _ModeOrAuto = setting(
        "division",
        "Coupling mode",
        "Scales every coupling by 1, 4 or 16; auto chooses for each DAC.",
    )
    modes: dict[str, Mode] = setting(
        {}, "Modes", "Where a mode is auto, each DAC's own. Set by the program."
    )
    parts: dict[Part, tuple[Annotated[int, Field(ge=0)], ...]] = setting(
        {},
        "Active parts",
        "The compartments with each part of a model that fires. Set by the program.",
    )
    ranges: dict[str, _Range] = setting(
        {}, "Ranges", "Narrows a DAC (leak_2 = [100, 800]) or locks it (coupling_1 = 511)."
    )

    @model_validator(mode="before")
    @classmethod
    def _count_from_parents(cls, data: Any) -> Any:
        if isinstance(data, dict):
            given = {str(key).lower(): value for key, value in data.items()}
            if isinstance(given.get("parents"), list | tuple) and "compartments" not in given:
                return {"compartments": len(given["parents"]) + 1, **data}
        return data

    @field_validator("tune")
    @classmethod
    def _known_kinds(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(one_of(KINDS, name) for name in names)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.tree.size != self.compartments:
            raise InputError(
                f"describes {self.tree.size} compartments, but compartments = {self.compartments}",
                "parents",
            )
        for key in PER_COMPARTMENT:
            if (given := getattr(self, key)) is not None and len(given) != self.compartments:
                raise InputError(f"needs {self.compartments} values, not {len(given)}", key)
        if self.names and len(set(self.names)) < len(self.names):
            raise InputError("must all differ", "names")
        if self.input_site >= self.compartments:
            raise InputError(f"must be at most {self.compartments - 1}", "input_site")
        if any(site >= self.compartments for sites in self.parts.values() for site in sites):
            raise InputError(f"must be at most {self.compartments - 1}", "parts")
        if unknown := set(self.modes) - set(self.space.names):
            raise InputError(f"there is no DAC {min(unknown)!r:.40}", "modes")
        return self

    @property
    def tree(self) -> Tree:
        return _tree(self.parents or tuple(range(self.compartments - 1)))

    @property
    def space(self) -> ParameterSpace:
        return self.genome().space

    def name_of(self, compartment: int) -> str:
        return self.names[compartment] if self.names else f"compartment {compartment}"

    def genome(self) -> Genome:
        modes = (
            (LEAK.name, self.leak_mode),
            (COUPLING.name, self.coupling_mode),
            *self.modes.items(),
        )
        ranges = tuple(self.ranges.items())
        shared, parts = self.genes == "shared", tuple(self.parts.items())
        return _genome(self.tree, self.tune, ranges, modes, shared, self.circuits, parts)


@lru_cache(maxsize=32)
def _genome(
    tree: Tree,
    tuned: tuple[str, ...],
    ranges: tuple[tuple[str, tuple[int, int]], ...],
    modes: tuple[tuple[str, str], ...],
    shared: bool,
    sizes: tuple[int, ...] | None,
    parts: tuple[tuple[Part, tuple[int, ...]], ...],
) -> Genome:
    return Genome(
        ParameterSpace(tree, tuned, dict(ranges), dict(modes), sizes, dict(parts)), shared
    )


class Protocol(Section):
    """How the neuron is stimulated in one measurement."""

    spikes: int = setting(
        10, "EPSPs averaged", "N_spikes: EPSPs averaged in one measurement.", ge=1, le=limits.SPIKES
    )
    sources: int = setting(5, "Spike sources", "Spike sources that fire together.", ge=1, le=64)
    weight: int = setting(
        63,
        "Synaptic weight",
        "The synaptic weight of each source, unless it is tuned.",
        ge=1,
        le=63,
    )
