"""A neuron's parameters by name, and their order in a row of settings."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError
from dendrotune.neuron.circuit import STEPS_PER_CURRENT_CODE, STEPS_PER_WEIGHT, TAU_SYN, USUAL_SIZE
from dendrotune.neuron.compartments import Compartments, compartments
from dendrotune.neuron.kinds import (
    ACTIVE_KINDS,
    ADAPTATION_TAU,
    CAPACITANCE,
    COUPLING,
    EXPONENTIAL_CURRENT,
    KINDS,
    LEAK,
    DacCurve,
    ParameterKind,
    Part,
    Quantity,
)
from dendrotune.neuron.tree import Tree

T = TypeVar("T")
AUTO = "auto"


class Parameter(NamedTuple):
    """One DAC of a neuron, with the range and the mode in which it is searched."""

    kind: ParameterKind
    site: int
    """Its compartment; for a link, the one that it ties to its parent."""
    label: str
    lower: int
    upper: int
    mode: str
    scale: float = 1.0
    """How many times a pair of circuits' value it sets, in a larger compartment."""

    @property
    def name(self) -> str:
        """Its key in files."""
        return f"{self.kind.name}_{self.site}"


class ParameterSpace:
    """All parameters of a neuron. A row of settings holds a block for each kind, as in `KINDS`."""

    def __init__(
        self,
        tree: Tree,
        tuned: Collection[str] = (LEAK.name, COUPLING.name),
        ranges: Mapping[str, tuple[int, int]] | None = None,
        modes: Mapping[str, str] | None = None,
        sizes: Sequence[int] | None = None,
        parts: Mapping[Part, Sequence[int]] | None = None,
    ) -> None:
        self.tree, ranges, modes = tree, ranges or {}, modes or {}
        self.sizes = tuple(sizes or [USUAL_SIZE] * tree.size)
        """The circuits of each compartment."""
        self.has_sizes = set(self.sizes) != {USUAL_SIZE}
        present = [*tuned, CAPACITANCE.name] if self.has_sizes else tuned
        self.kinds = [k for k in KINDS.values() if k.name in present or k.is_conductance]
        self.parts = dict(parts or {})
        """For a neuron that fires, the compartments that have each part."""
        active = [k for k in ACTIVE_KINDS.values() if k.part and self.parts.get(k.part)]
        self.kinds += active
        tuned = [*tuned, *(kind.name for kind in active)]
        self._stated_modes = tuple(modes.get(kind.name) for kind in self.kinds)
        self.automatic = [kind for kind in self.kinds if modes.get(kind.name) == AUTO]
        """The kinds whose modes a search chooses, for each parameter."""
        self.parameters: list[Parameter] = []
        self.blocks: dict[str, slice] = {}
        for kind in self.kinds:
            start, usual = len(self.parameters), modes.get(kind.name, next(iter(kind.modes), ""))
            whole = (kind.lowest, kind.highest) if kind.name in tuned else (kind.untuned,) * 2
            for site in self.sites(kind):
                where = f"{tree.parents[site - 1]}–{site}" if kind.is_of_links else site
                name = f"{kind.name}_{site}"
                span = ranges.get(name, whole)
                mode = modes.get(name, next(iter(kind.modes))) if usual == AUTO else usual
                scale = kind.scale(self.sizes[site])
                label = f"{kind.name.replace('_', ' ')} {where}"
                self.parameters.append(Parameter(kind, site, label, *span, mode, scale))
            self.blocks[kind.name] = slice(start, len(self.parameters))
        self.names = tuple(each.name for each in self.parameters)
        self.labels = tuple(each.label for each in self.parameters)
        self.lower: Ints = np.array([each.lower for each in self.parameters])
        self.upper: Ints = np.array([each.upper for each in self.parameters])
        self._check(ranges)

    def _check(self, ranges: Mapping[str, tuple[int, int]]) -> None:
        if unknown := [name for name in ranges if name not in self.names]:
            spans = (f"{x[0]} to {x[-1]}" for x in self.by_kind(self.names).values() if x)
            raise InputError(f"there is no DAC '{unknown[0]}': use {', or '.join(spans)}", "ranges")
        for each in self.parameters:
            if each.lower > each.upper:
                raise InputError(
                    f"{each.name} runs from {each.lower} down to {each.upper}", "ranges"
                )
            if each.lower < (least := min(0, each.kind.lowest)):
                raise InputError(f"{each.name} is at least {least}", "ranges")
            if each.upper > each.kind.highest:
                raise InputError(f"{each.name} is at most {each.kind.highest}", "ranges")

    def __len__(self) -> int:
        return len(self.parameters)

    @property
    def meaning(self) -> tuple[object, ...]:
        """A key that is equal for spaces that build the same neurons, whatever their ranges."""
        return self.tree, self.sizes, self.names, self._stated_modes

    def has_rows_of(self, other: "ParameterSpace") -> bool:
        """Whether a row of settings names the same parameters in both."""
        return (self.tree, self.sizes, self.names) == (other.tree, other.sizes, other.names)

    def sites(self, kind: ParameterKind) -> Sequence[int]:
        """The compartments that have a parameter of one of its kinds."""
        return self.parts[kind.part] if kind.part else range(kind.is_of_links, self.tree.size)

    def index(self, kind: ParameterKind, site: int) -> int:
        return int(self.blocks[kind.name].start) + self.sites(kind).index(site)

    @cached_property
    def along(self) -> tuple[int, ...]:
        """Indices as met on a walk from the root: a link's, then its compartment's."""
        kinds = sorted(self.kinds, key=lambda kind: not kind.is_of_links)
        sites = self.tree.walk()
        return tuple(self.index(k, site) for site in sites for k in kinds if site in self.sites(k))

    @property
    def kinds_in_use(self) -> list[ParameterKind]:
        """Those with a parameter. A neuron of one compartment has no coupling."""
        return [kind for kind in self.kinds if self.names[self.blocks[kind.name]]]

    @property
    def untuned(self) -> Ints:
        return np.array([each.kind.untuned for each in self.parameters])

    @property
    def is_conductance(self) -> NDArray[np.bool_]:
        """Marks the leaks and the couplings."""
        return np.array([each.kind.is_conductance for each in self.parameters])

    @property
    def mode_places(self) -> Ints:
        """For each parameter, its mode's place among those of its kind; 0 if that has none."""
        return np.array([[*each.kind.modes, ""].index(each.mode) for each in self.parameters])

    def chosen_modes(self, places: Ints) -> dict[str, str]:
        """For `Neuron.modes`: the automatic parameters that have left their first mode."""
        pairs = zip(self.parameters, places.tolist(), strict=True)
        return {
            x.name: list(x.kind.modes)[at] for x, at in pairs if at and x.kind in self.automatic
        }

    def within_ranges(self, settings: Ints) -> Ints:
        return settings.clip(self.lower, self.upper)

    def by_kind(self, values: Sequence[T]) -> dict[str, Sequence[T]]:
        return {name: values[block] for name, block in self.blocks.items()}

    def by_site(self, values: Sequence[T]) -> dict[str, tuple[T | None, ...]]:
        """As `by_kind`, with None for each compartment that lacks the kind's part."""
        found = dict(zip(self.names, values, strict=True))
        return {
            k.name: tuple(found.get(f"{k.name}_{x}") for x in range(k.is_of_links, self.tree.size))
            for k in self.kinds
        }

    def settings(self, values: float | Sequence[float]) -> Ints:
        """A whole row from a value for each parameter, for each kind, or for leak and coupling.

        One value stands for both of those.
        """
        given = np.atleast_1d(values).tolist()
        if len(given) != len(self) and len(given) in (1, 2, len(self.kinds)):
            by_kind = dict(zip(self.blocks, given * 2 if len(given) == 1 else given, strict=False))
            given = [by_kind.get(each.kind.name, each.kind.untuned) for each in self.parameters]
        if len(given) != len(self):
            raise InputError(
                f"{len(given)} DAC values do not fit {self.tree.size} compartments: give 1, "
                f"{len(self.kinds)} ({', '.join(self.blocks)}) or {len(self)} (one for each DAC, "
                "kind after kind)"
            )
        for each, value in zip(self.parameters, given, strict=True):
            least, most = min(0, each.kind.lowest), each.kind.highest
            if value not in range(least, most + 1):
                raise InputError(
                    f"a DAC value is a whole number from {least} to {most}, not {value}"
                )
        return np.array(given, dtype=np.int64)

    def values(
        self, settings: Ints | Floats, curves: Mapping[str, DacCurve] | None = None
    ) -> Floats:
        """What (..., parameter) codes mean, on a chip with these curves or on the nominal one."""
        blocks = [
            (curves[kind.name] if curves else kind.curve)(settings[..., self.blocks[kind.name]])
            for kind in self.kinds
        ]
        return np.concatenate(blocks, axis=-1) * self.mode_gains * self.scales

    def quantities(
        self, settings: Ints | Floats, curves: Mapping[str, DacCurve] | None = None
    ) -> dict[Quantity, Floats]:
        """The cable at these settings: each quantity that it sets, as (..., site)."""
        values, totals = self.values(settings, curves), dict[Quantity, Floats]()
        for kind in (each for each in self.kinds if not each.part):
            totals[kind.quantity] = (
                totals.get(kind.quantity, 0) + values[..., self.blocks[kind.name]]
            )
        return totals

    def compartments(self, values: Floats) -> Compartments:
        """The records for the time-stepping solver, from (neuron, parameter) `values`.

        The gains of the inputs are the nominal ones, since `neuron.inputs` applies their kinds.
        """
        found = compartments(
            len(values),
            self.tree.size,
            leak=0,
            synapse=1 / TAU_SYN,
            excitation_gain=STEPS_PER_WEIGHT,
            inhibition_gain=STEPS_PER_WEIGHT,
            source_gain=STEPS_PER_CURRENT_CODE,
            sink_gain=STEPS_PER_CURRENT_CODE,
        )
        for kind in self.kinds:
            own, at = values[:, self.blocks[kind.name]], (slice(None), list(self.sites(kind)))
            if kind.quantity in ("leak", "coupling"):
                found[kind.quantity][at] += own
            elif kind.quantity not in ("weight", "factor"):
                found["adaptation_rate" if kind is ADAPTATION_TAU else kind.name][at] = own
        found["adaptation_b"] *= found["adaptation_rate"]
        found["exponential"][:, list(self.parts.get("exponential", ()))] = EXPONENTIAL_CURRENT
        return found

    @cached_property
    def mode_gains(self) -> Floats:
        return np.array([each.kind.modes.get(each.mode, 1.0) for each in self.parameters])

    @cached_property
    def scales(self) -> Floats:
        return np.array([each.scale for each in self.parameters])
