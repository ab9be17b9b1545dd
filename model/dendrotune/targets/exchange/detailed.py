"""A NeuroML 2 cell's shape and passive membrane, and the passive values of an Allen fit."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from dendrotune import limits
from dendrotune.arrays import Floats
from dendrotune.errors import InputError
from dendrotune.files.disk import read_text, reading
from dendrotune.neuron.cell import APICAL, AXON, BASAL, SOMA, Cell
from dendrotune.reduction.membrane import Membrane
from dendrotune.targets.exchange.documents import chosen, documents, quantity
from dendrotune.text import listed

_GROUPS = {APICAL: r"apic", AXON: r"axon|myelin", SOMA: r"soma"}
_ONTOLOGY = {"GO:0030424": AXON, "GO:0043025": SOMA}
_LEAK = re.compile(r"(?i)(?:^|_)(pas|passive|leak)|(pas|passive|leak)(?:chan\w*|cond\w*)?$")
_NO_LEAK_RM = 1e9


def from_neuroml(path: Path, wanted: str | None, repairs: list[str]) -> Cell:
    """The whole cell in µm, with its segments' ids. What is left out is added to `repairs`."""
    files = list(documents(path))

    def every(name: str) -> list[Any]:
        return [each for file in files for each in getattr(file, name)]

    element = chosen(every("cells") or every("morphology"), wanted, "cell with a morphology")

    def part(name: str) -> Any:
        if identifier := getattr(element, f"{name}_attr", None):
            if not (found := [each for each in every(name) if each.id == identifier]):
                raise InputError(f"its {name.replace('_', ' ')} {identifier!r} is in no file here")
            return found[0]
        return getattr(element, name, None)

    morphology = part("morphology") or element
    if not 0 < (count := len(getattr(morphology, "segments", []))) <= limits.CELL_POINTS:
        raise InputError(f"has {count:,} segments, and it needs 1 to {limits.CELL_POINTS:,}")
    groups = _Groups(morphology)
    cell, segments = _shape(morphology, groups)
    if (biophysics := part("biophysical_properties")) is None:
        return cell
    channels = {x.id: x for x in (*every("ion_channel"), *every("ion_channel_hhs"))}
    return replace(cell, specific=_membrane(biophysics, channels, groups, repairs)[segments])


class _Groups:
    """Each group's segments, by their rows in the file."""

    def __init__(self, morphology: Any) -> None:
        self.rows = {each.id: row for row, each in enumerate(morphology.segments)}
        self.all = {each.id: each for each in morphology.segment_groups}

    def __getitem__(self, name: str | None) -> list[int]:
        if name is None or (name == "all" and name not in self.all):
            return list(self.rows.values())
        names, rows = {name: None}, []
        waiting = [name]
        for each in waiting:
            group = self.all.get(each)
            if group is None or group.paths or group.sub_trees:
                raise InputError(f"its group {each!r} is missing, or does not list its segments")
            rows += [self.row_of(member.segments) for member in group.members]
            waiting += [x.segment_groups for x in group.includes if x.segment_groups not in names]
            names |= dict.fromkeys(x.segment_groups for x in group.includes)
        return rows

    def row_of(self, segment: int) -> int:
        if segment not in self.rows:
            raise InputError(f"the segment {segment} is named, but missing")
        return self.rows[segment]


def _shape(morphology: Any, groups: _Groups) -> tuple[Cell, list[int]]:
    """The cell, and each point's segment. A segment is cut where a branch leaves from it."""
    segments, types = morphology.segments, np.full(len(morphology.segments), BASAL)
    for kind, mark in _GROUPS.items():
        for name, group in groups.all.items():
            if re.match(mark, name.lower()) or _ONTOLOGY.get(group.neuro_lex_id) == kind:
                types[groups[name]] = kind
    children = defaultdict(list)
    for row, each in enumerate(segments):
        children[groups.row_of(each.parent.segments) if each.parent else None].append(row)
    if len(children[None]) != 1:
        raise InputError(f"has {len(children[None])} segments without a parent, and not one")
    root, first_free = children[None][0], max(groups.rows) + 1
    if SOMA not in types:
        types[root] = SOMA
    if types[root] != SOMA:
        raise InputError(f"its first segment, {segments[root].id}, is no part of the soma")

    origin = _end(segments[root].proximal or segments[root].distal)
    parents, rows, ids, frusta, area = [-1], [root], [segments[root].id], [(origin, origin)], 0.0
    stack, seen = [(root, 0, origin)], 0
    while stack:
        row, point, start = stack.pop()
        segment, seen = segments[row], seen + 1
        near, far = _end(segment.proximal) if segment.proximal else start, _end(segment.distal)
        shares = {x: min(1, max(0, segments[x].parent.fraction_along)) for x in children[row]}
        ends = {x: near + x * (far - near) for x in sorted({0, 1, *shares.values()})}
        points = dict.fromkeys(ends, point)
        if types[row] == SOMA and not point:
            length, radii = np.linalg.norm(far[:3] - near[:3]), np.array([near[3], far[3]]) / 2
            side = radii.sum() * np.hypot(length, np.ptp(radii))
            area += np.pi * (side if length else far[3] ** 2)
        else:
            for before, share in pairwise(ends):
                points[share] = len(parents)
                parents.append(points[before])
                rows.append(row)
                ids.append(segment.id if share == 1 else first_free)
                first_free += share < 1
                frusta.append((ends[before], ends[share]))
        stack += [(x, points[shares[x]], ends[shares[x]]) for x in reversed(children[row])]
    if loose := len(segments) - seen:
        raise InputError(f"{loose:,} of its {len(segments):,} segments are not joined to the soma")
    near, far = np.array(frusta).transpose(1, 0, 2)
    diameters = np.column_stack([near[:, 3], far[:, 3]])
    diameters[0] = np.sqrt(area / np.pi)
    if not (np.isfinite(frusta).all() and diameters.min() > 0):
        raise InputError("some of its diameters are zero, or are not numbers")
    kinds = np.r_[SOMA, np.where(types[rows[1:]] == SOMA, BASAL, types[rows[1:]])]
    of_soma = frozenset(each.id for each in segments) - frozenset(ids[1:])
    lengths = np.linalg.norm(far[:, :3] - near[:, :3], axis=1)
    places = far[:, :3] - origin[:3]
    cell = Cell(
        "", np.array(parents), places, lengths, diameters, kinds, np.array(ids), area, of_soma
    )
    return cell, rows


def _end(point: Any) -> Floats:
    return np.array([getattr(point, each, None) for each in ("x", "y", "z", "diameter")], float)


def _membrane(
    biophysics: Any, channels: dict[str, Any], groups: _Groups, repairs: list[str]
) -> Floats:
    """Rm, Cm and Ra for each segment, with NaN where the file has none."""
    membrane, inside = biophysics.membrane_properties, biophysics.intracellular_properties
    values, leak = np.full((len(groups.rows), 3), np.nan), np.zeros(len(groups.rows))
    left_out: dict[str, None] = {}

    def rows_of(element: Any) -> list[int]:
        segment = getattr(element, "segments", None)
        return groups[element.segment_groups] if segment is None else [groups.row_of(segment)]

    for name, elements in vars(membrane).items() if membrane else ():
        for each in elements if name.startswith("channel_") and elements else ():
            if name == "channel_densities" and _is_passive(each.ion_channel, channels):
                leak[rows_of(each)] += quantity(each, "cond_density", "S_per_cm2")
            else:
                left_out[each.ion_channel] = None
    if leak.any():
        values[:, 0] = 1 / leak.clip(1 / _NO_LEAK_RM)
    for each in membrane.specific_capacitances if membrane else ():
        values[rows_of(each), 1] = quantity(each, "value", "uF_per_cm2")
    for each in inside.resistivities if inside else ():
        values[rows_of(each), 2] = quantity(each, "value", "ohm_cm")
    if (values <= 0).any() or (leak < 0).any():
        raise InputError("some of its passive values are zero or negative")
    if left_out:
        repairs.append(_of_channels(list(left_out)))
    lacking = np.isnan(values).any(axis=0)
    if lacking.any():
        names = listed(np.array(["Rm", "Cm", "Ra"])[lacking].tolist())
        repairs.append(f"It gives no plain {names} for some segments, which take the usual value.")
    return values


def _is_passive(name: str, channels: dict[str, Any]) -> bool:
    """By its definition or, where that file is not at hand, by its name."""
    if (channel := channels.get(name)) is None:
        return bool(_LEAK.search(name))
    return not any(x for key, x in vars(channel).items() if key.startswith("gate"))


def _of_channels(names: list[str]) -> str:
    return f"Only its passive membrane is kept. These channels are left out: {listed(names, 30)}."


_PASSIVE = ("g_pas", "e_pas", "cm", "ra")
_SECTIONS = {"soma": "soma", "dend": "basal", "apic": "apical", "axon": "axon_membrane"}


def with_allen_fit(cell: Cell, path: Path) -> Cell:
    """The cell with the passive values of an Allen fit, perisomatic or all-active."""
    keys: dict[str, Any] = defaultdict(dict)
    with reading(path):
        try:
            fit = json.loads(read_text(path))
            passive, genome = fit["passive"][0], fit["genome"]
            entries = [(x["section"], "cm", x["cm"]) for x in passive.get("cm", [])]
            entries += [(x["section"], x["name"].strip().lower(), x["value"]) for x in genome]
            for section, name, value in entries:
                if name == "g_pas":
                    keys[_SECTIONS[section]]["rm"] = 1 / max(float(value), 1e-6)
                elif name in ("cm", "ra"):
                    keys[_SECTIONS[section]][name] = float(value)
            others = (x for x in genome if x["name"].strip().lower() not in _PASSIVE)
            channels = dict.fromkeys(x.get("mechanism") or x["name"] for x in others)
            keys["ra"] = passive.get("ra")
        except json.JSONDecodeError as error:
            raise InputError(f"is not valid JSON: {error}") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(
                "is not an Allen fit, which has the lists passive and genome"
            ) from None
        cell = Membrane.parse(dict(keys)).on(cell)
    said = [f"Its membrane is that of {path.name}.", channels and _of_channels(list(channels))]
    return replace(cell, repairs=(*cell.repairs, " ".join(x for x in said if x)))
