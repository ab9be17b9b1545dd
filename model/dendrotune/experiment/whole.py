"""The experiment as a whole: the checks across its sections, and edits."""

import dataclasses
import math
import secrets
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, field_validator, model_validator

from dendrotune import limits
from dendrotune.arguments import checked
from dendrotune.arrays import Floats, Ints
from dendrotune.errors import InputError
from dendrotune.experiment.assays import Assay
from dendrotune.experiment.behaviour import Behaviour, assays, behaving
from dendrotune.experiment.cell_model import CellModel
from dendrotune.experiment.fields import Root, Section, setting
from dendrotune.experiment.firing import (
    Scale,
    chosen_modes,
    chosen_scale,
    least_speed_up,
    steps_around_the_rheobase,
    wanted_values,
)
from dendrotune.experiment.neuron import (
    PER_COMPARTMENT,
    SOURCES_FOR_TUNED_WEIGHTS,
    Neuron,
    Protocol,
)
from dendrotune.experiment.search import Search
from dendrotune.experiment.sources import Amplitudes, Reference, Wanted
from dendrotune.experiment.target import SOURCES, ReadoutGains, Target
from dendrotune.features.bins import BINS
from dendrotune.hardware.stimuli import sources_for_firing
from dendrotune.neuron.circuit import ADC_MAX
from dendrotune.text import counted

VERSION = 3
TUNED_FOR_FIRING = ("leak", "coupling", "capacitance", "synapse")
"""Beside the active kinds. Those have gains for the inputs, which take the weight's place."""
_FOR_A_MODEL: dict[str, Any] = {"genes": "individual", "leak_mode": "auto", "coupling_mode": "auto"}
_BASIS_OF_THE_SCALE = (
    *("target.model", "target.objective", "target.speed_up", "target.mv_per_step"),
    *("target.compartment_pf", "neuron.compartments", "neuron.parents", "neuron.tune"),
    "target.behaviour",
)
_USUAL_SPEED_UP = 1000.0
_LONGEST_FEATURE_US = 40.0
_VALUES_OF_A_RESPONSE = 1000
_FREE_OF_THE_REFERENCE = (
    "name",
    "search.",
    "neuron.genes",
    "neuron.ranges",
    "target.speed_up",
    "target.mv_per_step",
    "target.compartment_pf",
    "target.error_limit",
    "target.readout",
)
"""How the keys begin whose edit leaves a measured reference valid."""


@dataclasses.dataclass(frozen=True)
class _Suggested:
    """Keeps the suggested keys out of comparisons, as they are kept out of files."""

    keys: frozenset[str] = dataclasses.field(default=frozenset(), compare=False)


class Experiment(Root):
    """A neuron, how it is stimulated, what it should do, and how to search for that.

    Parameters
    ----------
    name : str
    neuron, protocol, target, search : dict
        The tables of an experiment's file, with their keys and units. The defaults are the paper's.

    Examples
    --------
    >>> short = dendrotune.Experiment.parse({"neuron": {"compartments": 3}})
    >>> short.edited({"search.generations": 10})
    """

    version: Literal[1, 2, 3] = setting(VERSION, "Version", "The version of this format.")
    name: str = setting("", "Name", "A name for lists and exports.", max_length=200)
    neuron: Neuron = Field(default_factory=Neuron)
    protocol: Protocol = Field(default_factory=Protocol)
    target: Target = Field(default_factory=Target)
    search: Search = Field(default_factory=Search)
    _suggested: _Suggested = PrivateAttr(default_factory=_Suggested)

    def __repr__(self) -> str:
        size, name = counted(self.neuron.compartments, "compartment"), self.name or "Untitled"
        return f"<Experiment {name!r:.60}: {size}, {self.target.objective}, {self.search.strategy}>"

    __str__ = __repr__

    @field_validator("version")
    @classmethod
    def _current(cls, _version: int) -> int:
        """Every key of an earlier version means what it meant."""
        return VERSION

    @model_validator(mode="before")
    @classmethod
    def _behaviour_of_the_model(cls, data: Any) -> Any:
        """Completes a model with an active dendrite, until a job fixes it. It runs last."""
        sections = _keys_of(data)
        target, neuron = sections.get("target"), sections.get("neuron")
        if not (isinstance(target, Target) and (model := target.firing_model)):
            return data
        neuron = Neuron.parse_under("neuron", neuron)
        assert neuron is not None
        if target.scale or (found := behaving(model, neuron.tree, target.behaviour)) == model:
            return data
        return sections | {"target": dict(target) | {"model": found}, "neuron": neuron}

    @model_validator(mode="before")
    @classmethod
    def _parts_of_the_model(cls, data: Any) -> Any:
        """Gives the neuron the active parts that the target's model needs, and no others."""
        sections = _keys_of(data)
        target, neuron = sections.get("target", {}), sections.get("neuron", {})
        if not (isinstance(target, dict | Target) and isinstance(neuron, dict | Neuron)):
            return data
        keys, parts = _keys_of(dict(neuron)), {}
        if _keys_of(dict(target)).get("model"):
            target = Target.parse_under("target", target)
            parts = model.parts if target and (model := target.firing_model) else {}
        is_right = parts == keys.get("parts", {})
        return (
            sections
            | {"target": target}
            | ({} if is_right else {"neuron": keys | {"parts": parts}})
        )

    @model_validator(mode="before")
    @classmethod
    def _defaults_for_a_model(cls, data: Any) -> Any:
        """Suits the keys that are not stated to a model, if that is the target. It runs first."""
        sections = _keys_of(data)
        target = _keys_of(sections.get("target"))
        if not target.get("model") and (
            behaviour := Behaviour.parse_under("target.behaviour", target.get("behaviour"))
        ):
            target = sections["target"] = target | {"model": behaviour.usual_model()}
        model = _keys_of(target.get("model"))
        are_keys = all(isinstance(sections.get(x, {}), dict) for x in ("neuron", "protocol"))
        if not (model and are_keys):
            return data
        neuron, protocol = _keys_of(sections.get("neuron")), _keys_of(sections.get("protocol"))
        neuron = _FOR_A_MODEL | neuron
        if (
            isinstance(sizes := model.get("capacitance_pf"), list | tuple)
            and "parents" not in neuron
        ):
            neuron = {"compartments": len(sizes)} | neuron
        target = ({"objective": "firing"} if model.get("firing") else {}) | target
        if fires := str(target.get("objective")).strip().lower() == "firing":
            neuron = {"tune": TUNED_FOR_FIRING} | neuron
            if isinstance(search := sections.get("search", {}), dict):
                sections["search"] = {"strategy": "guided"} | _keys_of(search)
        if fires:
            count = len(sizes) if isinstance(sizes, list | tuple) else 1
            protocol = {"sources": sources_for_firing(count, _has_trials(target))} | protocol
        elif "weight" in str(neuron.get("tune")).lower():
            protocol = {"sources": SOURCES_FOR_TUNED_WEIGHTS} | protocol
        return sections | {"neuron": neuron, "protocol": protocol, "target": target}

    @model_validator(mode="after")
    def _check(self) -> Self:
        space, search = self.neuron.space, self.search
        try:
            space.settings(self.target.reference or space.untuned.tolist())
        except InputError as error:
            raise InputError(error.reason, "target.reference") from None
        if any(len(settings) != len(space) for settings in search.start):
            raise InputError(f"each entry needs {len(space)} DAC values", "search.start")
        if search.start and (np.min(search.start, axis=0) < np.minimum(space.lower, 0)).any():
            raise InputError("only the adaptation's a can be below zero", "search.start")
        if model := self.target.firing_model:
            self._check_firing(model)
        if (matrix := self.wanted.amplitudes) is not None:
            self._check_amplitudes(matrix)
        if (readout := self.target.readout) and len(readout.gains) != self.neuron.compartments:
            raise InputError("needs a gain for each compartment", "target.readout")
        self._check_traces()
        self._check_features()
        self._check_limits()
        return self

    def _check_firing(self, model: CellModel) -> None:
        target, scale = self.target, self.target.scale
        input_ns = 1 / model.resistances(self.neuron.tree).diagonal()
        for each in model.firing:
            if round(each.a_ns - (least := -input_ns[each.compartment]), 9) < 0:
                raise InputError(
                    f"must be at least {least:.3g}, or it outweighs the leak and leaves no rest",
                    "target.model.firing.a_ns",
                )
        if "weight" in self.neuron.tune:
            reason = "a neuron that fires has gains for its inputs instead, so leave out weight"
            raise InputError(reason, "neuron.tune")
        stated = {
            key: getattr(target, key) for key in ("speed_up", "mv_per_step", "compartment_pf")
        }
        for key, value in (stated | {"rest_mv": model.rest_mv}).items():
            if scale and value not in (None, held := getattr(scale, key)):
                raise InputError(
                    f"is that of an earlier run, whose {key} was {held:g} and not {value:g}. "
                    "Leave out one of the two",
                    "target.scale",
                )
        speed_up = scale.speed_up if scale else target.speed_up
        if speed_up and speed_up < (slowest := least_speed_up(target.step_ms, self.assays)):
            long = "a trial" if self.assays else f"a step of {target.step_ms:g} ms"
            raise InputError(
                f"must be at least {slowest}, not {speed_up:g}, or {long} is too long for a "
                "hardware run",
                "target.scale.speed_up" if scale else "target.speed_up",
            )

    def _check_limits(self) -> None:
        """Refuses an experiment whose run would not fit into memory."""
        tree, space, search = self.neuron.tree, self.neuron.space, self.search
        if self.target.needs_measuring:
            self.check_repeats(self.target.repeats or 1, len(self.inputs), "target.repeats")
        self.check_repeats(search.validations or 0, len(self.inputs), "search.validations")
        if (search.budget or 0) > (most := limits.GENES_IN_RUN // len(space)):
            raise InputError(f"the limit for this neuron is {most:,}", "search.budget")
        if search.reads("population"):
            size = max(search.population, search.offspring if search.reads("offspring") else 0)
            self.check_repeats(size, len(self.inputs), "search.population")
            most = min(
                min(limits.MEASUREMENTS, limits.GENES_IN_RUN // len(space)) // size,
                limits.AMPLITUDES_IN_HISTORY // (tree.size * max(1, len(self.inputs))),
            )
            if search.generations > most:
                raise InputError(
                    f"the limit for this neuron and population is {most:,}", "search.generations"
                )

    def _check_amplitudes(self, matrix: Floats) -> None:
        target, site, field = self.target, self.neuron.input_site, "target.amplitudes"
        if len(matrix) != self.neuron.compartments:
            raise InputError(
                f"the table has {len(matrix)} compartments and the neuron "
                f"{self.neuron.compartments}",
                field,
            )
        if target.amplitude_sd is not None and len(target.amplitude_sd) != len(matrix):
            raise InputError("must have a row for each compartment", "target.amplitude_sd")
        known = matrix[np.isfinite(matrix)]
        if not (known > 0).any():
            raise InputError("the table holds no positive amplitude", field)
        # Noise can push the measured amplitude of a distant compartment just below zero.
        if known.min() < -0.02 * known.max() and not (target.measured_on or target.traces):
            raise InputError(f"an EPSP amplitude cannot be negative, as {known.min():g} is", field)
        if known.max() > ADC_MAX and not target.is_shape:
            raise InputError(
                f"{known.max():g} is beyond the ADC's {ADC_MAX} steps; "
                "for other units, compare the shape only",
                field,
            )
        if target.is_shape or target.aim.fits_length:
            if not matrix[site, site] > 0:
                raise InputError(f"the amplitude at the input site, {site}, is needed", field)
            if np.isfinite(matrix[:, site]).sum() < 2 and target.aim.fits_length:
                raise InputError("a length constant needs at least two compartments", field)

    def _check_traces(self) -> None:
        target, n, traces = self.target, self.neuron.compartments, self.wanted.traces
        if traces is not None and len(traces) != n:
            raise InputError(
                f"they have {len(traces)} compartments and the neuron {n}", "target.traces"
            )
        if "trace" in target.aim.features and not target.needs_measuring:
            if traces is None:
                raise InputError(
                    f"{target.objective} needs a table of traces, a reference or a model, "
                    "but this target has only peaks",
                    "target.objective",
                )
            for site in self.inputs:
                if target.is_shape and not np.nan_to_num(traces[site, site]).max() > 0:
                    raise InputError(
                        f"the trace of input {site} at its own site is needed", "target.traces"
                    )

    def _check_features(self) -> None:
        n = self.neuron.compartments
        for each in self.target.features:
            if max(each.compartment, each.input) >= n:
                raise InputError(
                    f"the neuron has only the compartments 0 to {n - 1}", "target.features"
                )
            if each.input not in self.inputs:
                raise InputError(
                    f"the objective does not stimulate compartment {each.input}", "target.features"
                )

    def most_repeats(self, inputs: int) -> int:
        """How many measurements with so many inputs fit into memory at once."""
        bins = BINS if "trace" in self.target.needed_features else 1
        each = self.neuron.compartments * (inputs * bins or _VALUES_OF_A_RESPONSE)
        return min(limits.REPEATS, limits.AMPLITUDES_AT_ONCE // each)

    def check_repeats(self, repeats: int, inputs: int, field: str) -> None:
        if repeats > (most := self.most_repeats(inputs)):
            raise InputError(f"the limit for this neuron is {most:,}, not {repeats:,}", field)

    @property
    def wanted(self) -> Wanted:
        """The target's values. A reference has none until it has been measured."""
        if self.target.aim.fires:
            return Wanted()
        return self.target.basis.wanted(self.neuron) or Wanted()

    @property
    def steps_pa(self) -> tuple[float, ...]:
        """The steps of current that a neuron which fires must match."""
        target, neuron = self.target, self.neuron
        if stated := target.steps_pa or tuple(sorted({x.pa for x in target.sweeps if x.pa > 0})):
            return stated[:: math.ceil(len(stated) / limits.STEPS)]
        assert target.firing_model is not None
        return steps_around_the_rheobase(target.firing_model, neuron.tree, neuron.input_site)

    @property
    def judged_steps_pa(self) -> tuple[float, ...]:
        """The same, but none by default if a steady current would make only plateaus."""
        has_no_soma = all(x.soma is None and x.firing.is_plateau for x in self.assays)
        return self.target.steps_pa if self.assays and has_no_soma else self.steps_pa

    @property
    def assays(self) -> tuple[Assay, ...]:
        """The trials by which active dendrites are judged. Other neurons have none."""
        model = self.target.firing_model
        return assays(model, self.neuron.tree, self.target.behaviour) if model else ()

    @property
    def scale(self) -> Scale:
        """That of a neuron which fires."""
        target = self.target
        assert target.firing_model is not None
        stated = target.speed_up, target.mv_per_step, target.compartment_pf
        return target.scale or _scale(
            target.firing_model,
            self.neuron.space,
            self.steps_pa,
            target.step_ms,
            stated,
            self.assays,
            self.protocol.sources,
        )

    def with_fixed_scale(self) -> "Experiment":
        """For a job on a neuron that fires: the scale and the modes that hold from here on."""
        if not (model := self.target.firing_model) or self.target.scale:
            return self
        space, scale = self.neuron.space, self.scale
        modes = chosen_modes(space, wanted_values(space, scale.on_chip(model.compartments())))
        target = self.target.model_copy(update={"scale": scale})
        return self.model_copy(update={"target": target}).with_modes(modes)

    @property
    def speed_up(self) -> float:
        """How many times faster than the cell the chip runs."""
        target = self.target
        if target.aim.fires:
            return self.scale.speed_up
        if known := target.speed_up or target.basis.speed_up(self.neuron):
            return known
        times = [x.value for x in target.features if x.time_unit == "ms" and x.feature != "peak"]
        return float(f"{1000 * max(times) / _LONGEST_FEATURE_US:.2g}") if times else _USUAL_SPEED_UP

    def with_modes(self, modes: Mapping[str, str]) -> "Experiment":
        """A copy with these modes for the DACs whose mode is "auto"."""
        neuron = self.neuron.model_copy(update={"modes": dict(modes)})
        return self.model_copy(update={"neuron": neuron})

    def with_search_of(self, other: "Experiment") -> "Experiment":
        """A copy with the changes that `other` has made to the search."""
        stated = other.search.model_dump(exclude_defaults=True, exclude={"start", "earlier_miss"})
        return self.edited({f"search.{key}": value for key, value in stated.items()})

    def with_readout(self, readout: ReadoutGains | None) -> "Experiment":
        """A copy with these gains of the read-out."""
        target = self.target.model_copy(update={"readout": readout})
        return self.model_copy(update={"target": target})

    @property
    def inputs(self) -> tuple[int, ...]:
        """The compartments at which the objective needs single EPSPs."""
        if not self.target.aim.reads_epsps:
            return ()
        if self.target.aim.fits_length:
            return (self.neuron.input_site,)
        if (matrix := self.wanted.amplitudes) is None:
            return tuple(range(self.neuron.compartments))
        return tuple(np.flatnonzero(np.isfinite(matrix).any(axis=0)).tolist())

    @property
    def inputs_with_site(self) -> tuple[int, ...]:
        """The inputs and the input site, for jobs that always show a length constant."""
        return tuple(sorted({*self.inputs, self.neuron.input_site}))

    def reference_settings(self, origin: str) -> Ints | None:
        """The DAC values known to give the target on that chip, calibration and circuits."""
        basis = self.target.basis
        if not isinstance(basis, Reference) or basis.measured_on not in ("", origin):
            return None
        return self.neuron.space.settings(basis.settings)

    def asks_the_same(self, other: "Experiment", with_target: bool = True) -> bool:
        """Whether results of one hold for the other, however each is searched."""

        def question(experiment: Experiment) -> list[object]:
            neuron, target, basis = experiment.neuron, experiment.target, experiment.target.basis
            asked: list[object] = [neuron.tree, neuron.input_site, neuron.space.meaning]
            asked += [experiment.protocol, target.fit, target.shape_only, target.features]
            asked += [target.steps_pa, target.step_ms, target.behaviour]
            values = basis.settings if isinstance(basis, Reference) else basis
            return [*asked, values] if with_target else asked

        return question(self) == question(other)

    def retargeted(self, changes: Mapping[str, Any]) -> "Experiment":
        """As `edited`, once the keys that select the present source are cleared."""
        cleared: dict[str, Any] = {"source": "", "features": (), "speed_up": None}
        cleared |= {"steps_pa": (), "sweeps": (), "behaviour": None}
        model = changes.get("target.model")
        if model.firing if isinstance(model, CellModel) else _keys_of(model).get("firing"):
            cleared["objective"] = "firing"
        elif self.target.aim.fires:
            cleared["objective"] = "traces"
        cleared |= dict.fromkeys(self.target.model_extra or ())
        for source in SOURCES.values():
            cleared |= source.cleared
        return self.edited({f"target.{key}": x for key, x in cleared.items()} | dict(changes))

    def value(self, key: str) -> Any:
        """The value at a dotted key, such as "search.elites"."""
        found: Any = self
        for part in key.split("."):
            found = found[int(part)] if isinstance(found, tuple) else dict(found)[part]
        return found

    @checked
    def edited(self, changes: Mapping[str, Any]) -> "Experiment":
        """A validated copy with new values at dotted keys.

        What the edit outdates is dropped. A measured reference is then measured again.

        Parameters
        ----------
        changes : dict
            Values by the keys of an experiment's file, in the units that those name. A number in
            a key picks an entry of a list, from 0 on.

        Examples
        --------
        >>> firing = dendrotune.load_experiment("firing")
        >>> firing.edited({"search.budget": 12, "target.model.firing.0.b_pa": 40})
        """
        changes = self._folded(changes)
        self._check_edit(changes)
        if isinstance(parents := changes.get("neuron.parents"), list | tuple):
            changes = {"neuron.compartments": len(parents) + 1, **changes}
        changes = {**self._outdated_by(changes), **changes}
        data = dict(self)
        for key, value in {**self._suited_to_firing(changes), **changes}.items():
            section, _, name = key.rpartition(".")
            if section:
                data[section] = {**dict(data.get(section, {})), name: value}
            else:
                data[name] = value
        return self.parse(data).with_suggested(self.suggested - changes.keys())

    @property
    def suggested(self) -> frozenset[str]:
        """The keys whose values an import or a preset chose, and which a back end may overrule."""
        return self._suggested.keys

    def with_suggested(self, keys: Iterable[str]) -> "Experiment":
        """A copy in which just these keys count as suggested, until they are edited."""
        copy = self.model_copy()
        copy._suggested = _Suggested(frozenset(keys))
        return copy

    def _folded(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The changes, with those inside a table or a list turned into one of the whole."""
        folded: dict[str, Any] = {}
        for key, value in changes.items():
            if not isinstance(key, str) or key.count(".") < 2:
                folded[key] = value
                continue
            section, name, *inner = key.lower().split(".")
            whole = f"{section}.{name}"
            present = folded.get(whole, self._value_or_none(whole))
            folded[whole] = _replaced(present, inner, value, key)
        return folded

    def _check_edit(self, changes: Mapping[str, Any]) -> None:
        for key in changes:
            if not isinstance(key, str) or key.rpartition(".")[0].lower() in ("name", "version"):
                raise InputError(f"{key!r:.40} is not a key such as 'search.elites'", "changes")
        target = self.target
        is_binned = target.traces and target.shape_only and target.speed_up
        is_new_speed = changes.get("target.speed_up", target.speed_up) != target.speed_up
        if is_binned and is_new_speed and "target.traces" not in changes:
            raise InputError(
                "is part of the imported traces; import them again with the new one",
                "target.speed_up",
            )

    def _outdated_by(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The keys that no longer hold after these changes, with their empty values."""
        outdated: dict[str, Any] = {}
        if (
            isinstance(self.target.basis, Reference)
            and self.target.measured_on
            and "target.amplitudes" not in changes
            and not all(key.startswith(_FREE_OF_THE_REFERENCE) for key in changes)
        ):
            outdated |= {f"target.{key}": x for key, x in Amplitudes.cleared.items()}
        if changes.get("neuron.compartments", self.neuron.compartments) != self.neuron.compartments:
            outdated |= {f"neuron.{key}": None for key in PER_COMPARTMENT}
            outdated["target.readout"] = None
        # Settings to start from hold only on their scale, so that outlasts more edits.
        outdating = _BASIS_OF_THE_SCALE if self.search.start else ("neuron.", "target.")
        if self.target.scale and any(
            key.lower().startswith(outdating) and value != self._value_or_none(key)
            for key, value in changes.items()
        ):
            outdated |= {"target.scale": None, "search.start": ()}
        if "search.start" in changes or "search.start" in outdated:
            outdated["search.earlier_miss"] = None
        return outdated

    def _suited_to_firing(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """What else changes where the target's model needs other active parts than before."""
        if not {"target.model", "target.objective"} & changes.keys():
            return {}
        edits = {
            k.removeprefix("target."): x for k, x in changes.items() if k.startswith("target.")
        }
        target = Target.parse_under("target", dict(self.target) | edits)
        parts = model.parts if target and (model := target.firing_model) else {}
        if parts == (neuron := self.neuron).parts:
            return {}
        gone = {
            x.name
            for x in neuron.space.parameters
            if x.kind.part and x.site not in parts.get(x.kind.part, ())
        }
        suited: dict[str, Any] = {"search.start": (), "search.earlier_miss": None}
        if parts and not neuron.parts:
            gone = {x.name for x in neuron.space.parameters if x.kind.name not in TUNED_FOR_FIRING}
            suited |= {f"neuron.{key}": x for key, x in _FOR_A_MODEL.items()}
            suited |= {"neuron.tune": TUNED_FOR_FIRING, "target.reference": None}
        has_usual_sources = self.protocol.sources == sources_for_firing(
            neuron.compartments, bool(self.assays)
        )
        if parts and (has_usual_sources or not neuron.parts):
            suited["protocol.sources"] = sources_for_firing(
                len(parts["membrane"]), _has_trials(dict(target or {}))
            )
        return suited | {"neuron.ranges": {k: x for k, x in neuron.ranges.items() if k not in gone}}

    def _value_or_none(self, key: str) -> Any:
        section, _, name = key.lower().partition(".")
        return getattr(getattr(self, section, None), name, None)

    def seeded(self) -> "Experiment":
        """The experiment with a seed, which is drawn if it has none."""
        if self.search.seed is not None:
            return self
        return self.edited({"search.seed": secrets.randbelow(1_000_000)})


_scale = lru_cache(maxsize=8)(chosen_scale)


def _replaced(whole: Any, path: list[str], value: Any, key: str) -> Any:
    if not path:
        return value
    first, *rest = path
    if isinstance(whole, list | tuple):
        if not (first.isdecimal() and int(first) < len(whole)):
            raise InputError(f"needs a number below {len(whole)} in place of {first!r}", key)
        return [
            _replaced(x, rest, value, key) if at == int(first) else x for at, x in enumerate(whole)
        ]
    if not isinstance(whole, Section | dict | None):
        raise InputError(f"has no {first!r}, since it is a single value", key)
    table = dict(whole or {})
    return table | {first: _replaced(table.get(first), rest, value, key)}


def _has_trials(target: Mapping[str, Any]) -> bool:
    model = CellModel.parse_under("target.model", target["model"])
    return bool(target.get("behaviour") or (model and any(x.is_plateau for x in model.firing)))


def _keys_of(section: object) -> dict[str, Any]:
    """The keys of a table in lower case. Anything but a table has none."""
    return {str(key).lower(): x for key, x in section.items()} if isinstance(section, dict) else {}
