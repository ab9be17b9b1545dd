"""How voltages attenuate along a neuron: EPSP amplitudes, their spread, and the steady state."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import CellModel
from dendrotune.features.bins import EDGES, WIDTHS
from dendrotune.objectives.goal import Attenuation, used_amplitudes
from dendrotune.objectives.length import Decay, fit_decay
from dendrotune.observe.observation import TRACE
from dendrotune.observe.outliers import outliers, without_outliers
from dendrotune.report.responses import shown_input, winner_responses
from dendrotune.results import Run, Sample, Samples
from dendrotune.simulators import cable
from dendrotune.units import Unit, Units


class PathAttenuation(Attenuation):
    """Fits the EPSP's decay along the longest unbranched path away from the input.

    Distances and length constants are counted in mean links of that path, of `link_um` each. An
    objective instead counts links and fits all compartments, as the paper does, which describes a
    cable only on a uniform chain with the input at one end.
    """

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self._neuron = neuron = experiment.neuron
        links, paths = self.distances, {self.site: [self.site]}
        for link in sorted(self.tree.links, key=lambda each: links[list(each)].max()):
            near, far = sorted(link, key=lambda each: links[each])
            paths[far] = [*paths[near], far]
        known = np.ones(len(links), dtype=bool)
        if experiment.target.aim.fits_length:
            known = used_amplitudes(experiment)[:, self.site]
        ends = np.flatnonzero(known)
        from_soma = np.array(neuron.distances_um or np.zeros(len(links)))
        um = np.array([np.abs(np.diff(from_soma[paths[each]])).sum() for each in range(len(links))])
        has_um = um[ends].any()
        end = int(ends[(um if has_um else links)[ends].argmax()])
        self.path = [each for each in paths[end] if known[each]]
        """The compartments that are fitted, from the input on."""
        self.has_branches = len(self.path) < len(ends)
        self.link_um = float(um[end] / links[end]) if has_um else None
        """None for a neuron that does not know its distances."""
        if self.link_um:
            self.distances = um / self.link_um

    @property
    def matches_paper_definition(self) -> bool:
        """Whether this length constant equals the paper's, which the objectives use."""
        return not (self.has_branches or self.link_um)

    @property
    def along(self) -> str:
        """Text such as " from soma to tuft" for a branched neuron, and otherwise empty."""
        near, far = (self._neuron.name_of(self.path[end]) for end in (0, -1))
        return f" from {near} to {far}" if self.has_branches else ""

    def decay(self, heights: Floats) -> Decay:
        heights = self.comparable(heights[:, :, None], [self.site])[:, :, 0]
        return fit_decay(heights[:, self.path], self.distances[self.path], self.fit)

    def shown_in(self, units: Units) -> Units:
        """These units, with lengths in µm wherever the neuron knows its distances."""
        return replace(units, length=Unit("µm", self.link_um)) if self.link_um else units


def winner_length(run: Run) -> float | None:
    """The validated winner's length constant along the path, if its EPSPs have one."""
    fading, found = PathAttenuation(run.experiment), winner_responses(run)
    if run.validation is None or found is None or fading.site not in found.inputs:
        return None
    if fading.matches_paper_definition:
        return run.validation.length_constant
    decay = fading.decay(found.peaks[None, :, found.inputs.index(fading.site)])
    return None if decay.at_bound[0] else float(decay.length[0])


# The steady-state attenuation of a tuned neuron, beside that of its passive model.
#
# In a linear neuron, an EPSP's area is the input's charge times the transfer resistance. So the
# ratio of two areas is that of the voltages under a constant current.

_TAIL_BINS = 4
_SLOWEST_TAIL_US = 150.0


def model_ratios(experiment: Experiment) -> dict[int, float]:
    """Each other wanted compartment's voltage over that at the input; none without a model."""
    model, tree = experiment.target.basis, experiment.neuron.tree
    if not isinstance(model, CellModel):
        return {}
    system = cable.modes(tree, np.array([model.leak_ns]), np.array([model.coupling_ns]))
    site, shapes = shown_input(experiment), system.shapes[0]
    resistances = shapes @ (shapes[site] / system.rates[0])
    others = (each for each in model.sites or range(tree.size) if each != site)
    return {each: float(resistances[each] / resistances[site]) for each in others}


def tuned_ratios(run: Run) -> dict[int, float]:
    """As `model_ratios`, from the winner's measured traces."""
    found, wanted = winner_responses(run), model_ratios(run.experiment)
    if not wanted or found is None or found.traces is None:
        return {}
    site = shown_input(run.experiment)
    found_areas = areas(found.traces[:, found.inputs.index(site)])
    if not (found_areas[site] > 0 and np.isfinite(found_areas[list(wanted)]).all()):
        return {}
    return {each: float(found_areas[each] / found_areas[site]) for each in wanted}


def areas(traces: Floats) -> Floats:
    """The area under each trace of (compartment, bin), with its tail beyond the last bin.

    By the last bins, all compartments decay at one rate.
    """
    late = np.nansum(traces[:, -_TAIL_BINS:], axis=0)
    edges = EDGES[-_TAIL_BINS - 1 :]
    taus = np.geomspace(2, _SLOWEST_TAIL_US, 400)[:, None]
    # The areas within those bins of exponentials that leave a unit area after the last.
    shapes = -np.diff(np.exp((edges[-1] - edges) / taus))
    widths = WIDTHS[-_TAIL_BINS:]
    norms = (shapes**2 / widths).sum(axis=1)
    best = np.argmax((shapes @ late) ** 2 / norms)
    return np.asarray(traces @ WIDTHS + traces[:, -_TAIL_BINS:] @ shapes[best] / norms[best])


def steady_state_facts(run: Run) -> list[tuple[str, str]]:
    """The ratios as a line of a summary, or no line where they are unknown."""
    model, neuron = run.experiment.target.basis, run.experiment.neuron
    if isinstance(model, CellModel) and model.sites and len(set(model.sites)) == 1:
        return [("Steady state", "ratio is left open by a target of one site")]
    if not (tuned := tuned_ratios(run)):
        return []
    wanted = model_ratios(run.experiment)
    parts = (f"{x:.3f} at {neuron.name_of(k)} (model {wanted[k]:.3f})" for k, x in tuned.items())
    return [("Steady state", f"ratio {', '.join(parts)}")]


@dataclass(frozen=True)
class SampleComparison:
    """The repeated amplitudes of solutions beside those of their target."""

    unit: str
    solutions: Floats
    """(repeat, compartment, input), of all solutions together"""
    trials: Floats | None
    """The target's own repeats, if it has a reference on this chip."""
    mean: Floats
    """The target's (compartment, input); NaN where it says nothing."""
    sd: Floats

    @property
    def difference(self) -> Floats:
        return np.asarray(self.solutions.mean(axis=0) - self.mean)

    def target_shares(self, compartment: int, site: int, edges: Floats) -> Floats:
        """The share of the target in each bin, where only its mean and perhaps its SD are known."""
        sd = float(np.nan_to_num(self.sd[compartment, site])) or 1e-9
        return np.diff([NormalDist(self.mean[compartment, site], sd).cdf(x) for x in edges])


def compare(result: Samples) -> SampleComparison | None:
    """Compares the solutions with their target. It is None until one has been measured."""
    found = [without_outliers(each.judged_amplitudes) for each in result.solutions]
    if not found:
        return None
    target, n = result.experiment.target, result.experiment.neuron.compartments
    attenuation, unknown = Attenuation(result.experiment), np.full((n, n), np.nan)
    mean, sd = result.experiment.wanted.amplitudes, result.experiment.wanted.sd
    trials = None
    if result.reference:
        trials = attenuation.comparable(without_outliers(result.reference.amplitudes), range(n))
        mean, sd = trials.mean(axis=0), trials.std(axis=0)
    elif mean is not None and target.is_shape:
        site = attenuation.site
        if sd is not None:
            sd = 100 * sd / mean[site, site]
        mean = attenuation.comparable(mean, range(n))
    solutions = attenuation.comparable(np.concatenate(found), range(n))
    if trials is None and mean is not None and target.is_shape and TRACE in target.aim.features:
        # Each input's strength is free, so the target takes that of the solutions.
        gains = np.diagonal(solutions.mean(axis=0)) / np.diagonal(mean)
        mean, sd = mean * gains, None if sd is None else sd * gains
    return SampleComparison(
        unit=attenuation.unit,
        solutions=solutions,
        trials=trials,
        mean=unknown if mean is None else mean,
        sd=unknown if sd is None else sd,
    )


class Statistics(NamedTuple):
    """The means and SDs of a sample's EPSPs from the input site, without outliers.

    One repeat has no SD.
    """

    length: float
    length_sd: float | None
    heights: Floats
    height_sd: float | None
    outliers: int


def statistics(experiment: Experiment, sample: Sample) -> Statistics:
    attenuation, is_outlier = PathAttenuation(experiment), outliers(sample.amplitudes)
    site, several = attenuation.site, len(sample.lengths) > 1
    heights = without_outliers(sample.judged_amplitudes, is_outlier)[
        :, :, sample.inputs.index(site)
    ]
    lengths = attenuation.decay(heights).length if is_outlier.any() else sample.lengths
    return Statistics(
        float(lengths.mean()),
        float(lengths.std(ddof=1)) if several else None,
        heights.mean(axis=0),
        float(heights[:, site].std(ddof=1)) if several else None,
        int(is_outlier.sum()),
    )
