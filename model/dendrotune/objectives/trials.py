"""Separate trials for an active dendrite, one after the other in a hardware run.

Under a barrage, plateaus drift in phase, so their times say little. A trial begins near rest.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from dendrotune.arrays import Floats, Ints
from dendrotune.experiment.assays import LARGEST_SHARE, Assay, Inputs
from dendrotune.experiment.firing import Scale
from dendrotune.protocols import SpikeTrain

Kind = Literal["pair", "delay", "single", "veto", "middle", "edge"]
_TURNS: tuple[Kind, ...] = (
    *("middle", "pair", "delay", "single", "pair", "veto", "delay", "pair"),
    *("delay", "pair", "single", "pair", "delay", "veto", "pair", "single"),
)
CURVES: tuple[Kind, ...] = "single", "delay", "veto"
_MOST_TRIALS = 80
"""The chip can change its weights only so often in a run."""
_LEAST_SHARE, _VETO_SPREAD = 0.5, 0.7
_STRAY_SHARE = 0.3
"""In so many pairs, the first input goes to any compartment."""
_GOLDEN = (5**0.5 - 1) / 2


class Trial(NamedTuple):
    """A `pair` has any sizes and delay, and a `middle` is the usual pair in its window's middle.

    An `edge` is close to where its site begins to fire, and its `value` says which edge that is.
    The other kinds vary one `value`: the usual pair's delay, a single input, or the inhibition.
    """

    kind: Kind
    site: int
    """That of its assay."""
    value: float
    inputs: Inputs


class Trials(NamedTuple):
    """Those of one hardware run."""

    trials: tuple[Trial, ...]
    edges: Floats
    """When each begins and the last ends, in µs."""
    trains: tuple[SpikeTrain, ...]

    def counts(self, spikes: Sequence[Floats]) -> Ints:
        """As (trial, compartment)."""
        return np.column_stack([np.diff(np.searchsorted(x, self.edges)) for x in spikes])


def span_of(assay: Assay, kind: Kind) -> tuple[float, float]:
    """The values of that kind of trial are spread evenly between these."""
    if kind == "single":
        return assay.threshold_pa * (2 - LARGEST_SHARE), assay.threshold_pa * LARGEST_SHARE
    if kind == "veto":
        return assay.veto_pa * (1 - _VETO_SPREAD), assay.veto_pa * (1 + _VETO_SPREAD)
    return -assay.longest_delay_ms, assay.longest_delay_ms


def drawn(
    assays: Sequence[Assay],
    scale: Scale,
    seed: tuple[int, ...],
    span: tuple[float, float],
    near_edges: bool = False,
) -> Trials:
    """As many trials as fit into that span of time."""
    trials: list[Trial] = []
    (start, stop), draw = span, _near_edges if near_edges else _endless
    edges, trains = [start], []
    for assay, trial in draw(assays, np.random.default_rng(seed)):
        last = max(ms for _, ms, _ in trial.inputs)
        end = round(edges[-1] + (last + assay.recovery_ms) / scale.ms_per_us, 1)
        if end > stop or len(trials) == _MOST_TRIALS:
            break
        trains += [
            SpikeTrain(
                site, (round(edges[-1] + ms / scale.ms_per_us, 1),), pa / scale.pa_per_weight
            )
            for site, ms, pa in trial.inputs
        ]
        trials.append(trial)
        edges.append(end)
    return Trials(tuple(trials), np.array(edges), tuple(trains))


def _endless(assays: Sequence[Assay], random: np.random.Generator) -> Iterator[tuple[Assay, Trial]]:
    """Steps of the golden ratio cover each span more evenly than chance would."""
    places = {(x.site, kind): random.random() for x in assays for kind in _TURNS}
    for turn in count(int(random.integers(len(_TURNS) * len(assays)))):
        assay, kind = assays[turn % len(assays)], _TURNS[turn // len(assays) % len(_TURNS)]
        place = places[assay.site, kind] = (places[assay.site, kind] + _GOLDEN) % 1
        value = float(np.interp(place, (0, 1), span_of(assay, kind)))
        inputs = _any_pair(assay, value, random) if kind == "pair" else varied(assay, kind, value)
        yield assay, Trial(kind, assay.site, value, inputs)


def _near_edges(
    assays: Sequence[Assay], random: np.random.Generator
) -> Iterator[tuple[Assay, Trial]]:
    """Trials that only just make a compartment fire, or only just fail to."""
    for turn in count(random.random()):
        side = 2 * (turn * _GOLDEN % 1) - 1
        for site, pa in assays[0].thresholds_pa.items():
            yield assays[0], Trial("edge", site, 0, ((site, 0.0, pa * (1 + 0.1 * side)),))
        for x in assays:
            pairs = [x.pair(edge + 0.15 * side * x.window_ms) for edge in x.window]
            pairs.append(varied(x, "veto", x.veto_pa * (1 + 0.4 * side)))
            yield from ((x, Trial("edge", x.site, k + 1, each)) for k, each in enumerate(pairs))


def varied(assay: Assay, kind: Kind, value: float) -> Inputs:
    """The inputs of a trial of any kind but `pair`."""
    if kind == "single":
        return assay.single(value)
    if kind == "delay":
        return assay.pair(value)
    return assay.pair(assay.middle_ms, veto_pa=value * (kind == "veto"))


def _any_pair(assay: Assay, delay_ms: float, random: np.random.Generator) -> Inputs:
    first, second = assay.pair(delay_ms, random.uniform(_LEAST_SHARE, LARGEST_SHARE, 2).tolist())
    if random.random() < _STRAY_SHARE:
        site = int(random.integers(assay.tree.size))
        first = site, first[1], random.uniform(0.3, 1) * assay.strongest_pa[site]
    return first, second
