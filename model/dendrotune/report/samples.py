"""Sums up repeated measurements, alone and beside the amplitudes of their target."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.experiment import Experiment
from dendrotune.objectives.goal import Attenuation
from dendrotune.observe.observation import TRACE
from dendrotune.observe.outliers import outliers, without_outliers
from dendrotune.report.fading import Fading
from dendrotune.results import TARGET, Sample, Samples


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
    solved = (each for each in result.samples if each.label != TARGET)
    found = [without_outliers(each.judged_amplitudes) for each in solved]
    if not found:
        return None
    target, n = result.experiment.target, result.experiment.neuron.compartments
    attenuation, unknown = Attenuation(result.experiment), np.full((n, n), np.nan)
    mean, sd = result.experiment.wanted.amplitudes, result.experiment.wanted.sd
    trials = None
    if result.samples[0].label == TARGET:
        trials = attenuation.comparable(without_outliers(result.samples[0].amplitudes), range(n))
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
    attenuation, wild = Fading(experiment), outliers(sample.amplitudes)
    site, several = attenuation.site, len(sample.lengths) > 1
    heights = without_outliers(sample.judged_amplitudes, wild)[:, :, sample.inputs.index(site)]
    lengths = attenuation.decay(heights).length if wild.any() else sample.lengths
    return Statistics(
        float(lengths.mean()),
        float(lengths.std(ddof=1)) if several else None,
        heights.mean(axis=0),
        float(heights[:, site].std(ddof=1)) if several else None,
        int(wild.sum()),
    )
