"""Frequent faults, wandering noise and late responses, against what is known to be true."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

import dendrotune
from dendrotune import BackendChoice, Experiment
from dendrotune.backends.base import Request
from dendrotune.backends.virtual import IdealChip, VirtualChip
from dendrotune.objectives.objective import Objective
from dendrotune.observe.observation import LATE, PEAK, TRACE, Observation
from dendrotune.validation.afterpotentials import departure
from dendrotune.validation.autocorrelation import Autocorrelation
from dendrotune.validation.steadiness import Faults, SteadinessEvidence
from dendrotune.validation.verdict import Circumstances, assess
from tests.observe.test_verdict import OBJECTIVE, TARGET

LOOKS = (6, 12, 24, 48, 96, 192)


def chance_to_be_called_rare(share):
    """Exactly, by following the distribution of the count of faults from look to look."""
    open_counts, taken, rare = np.ones(1), 0, 0
    for repeats in LOOKS:
        new = stats.binom.pmf(range(repeats - taken + 1), repeats - taken, share)
        open_counts, taken = np.convolve(open_counts, new), repeats
        for count in range(repeats + 1):
            faults = Faults(count, 0, repeats)
            is_rare = faults.are_rare(SteadinessEvidence())
            rare += is_rare * open_counts[count]
            open_counts[count] *= not (faults.are_frequent or is_rare)
    return rare


def test_one_fault_in_ten_is_rare_and_one_in_four_is_not():
    assert chance_to_be_called_rare(0.1) > 0.98
    assert chance_to_be_called_rare(0.25) < 0.01


def test_few_sound_repeats_need_a_sound_past():
    readings = TARGET + np.random.default_rng(0).normal(0, 0.2, (6, 2, 2))

    def verdict(**known):
        found = assess(OBJECTIVE, Observation.of_peaks((0, 1), readings), Circumstances(**known))
        return found.validation.verdict, found.awaits_steadiness

    assert verdict(earlier=SteadinessEvidence(20)) == verdict(is_steady=True) == ("match", False)
    assert verdict() == verdict(earlier=SteadinessEvidence(20), failed=1) == ("undecided", True)
    assert verdict(earlier=SteadinessEvidence(20, has_faults=True), is_steady=True) == (
        "undecided",
        True,
    )


def test_earlier_readings_of_which_half_are_faulty_vouch_for_nothing():
    readings = TARGET.ravel() + np.random.default_rng(0).normal(0, 0.5, (30, 4))
    assert SteadinessEvidence.of(readings).readings == 30
    readings[np.random.default_rng(1).permutation(30)[:15]] *= 0.8
    assert SteadinessEvidence.of(readings).readings == 0


def wandering(random, kept, shape):
    kicks = random.normal(size=shape)
    kicks[1:] *= np.sqrt(1 - kept**2)
    return lfilter([1], [1, -kept], kicks, axis=0)


def test_the_standard_error_of_wandering_noise_is_found():
    random = np.random.default_rng(1)
    found = [Autocorrelation.of(wandering(random, 0.8, (96, 5))).shown for _ in range(20)]
    assert np.median(found) == pytest.approx(np.sqrt(1.8 / 0.2), rel=0.1)
    assert {Autocorrelation.of(random.normal(size=(24, 5))).shown for _ in range(20)} == {1}


def test_a_wandering_gain_does_not_hide_a_miss():
    """Student's bounds alone call 8 % of these a match."""
    random, known, matches = (
        np.random.default_rng(2),
        Circumstances(earlier=SteadinessEvidence(20)),
        0,
    )
    for _ in range(300):
        gains = 1.055 + 0.05 * wandering(random, 0.9, (10, 1, 1))
        readings = Observation.of_peaks((0, 1), gains * TARGET + random.normal(0, 0.5, (10, 2, 2)))
        matches += assess(OBJECTIVE, readings, known).validation.verdict == "match"
    assert matches <= 3


def windows(chip, settings, repeats=6):
    request = Request.of(np.tile(settings, (repeats, 1)), range(chip.neuron.compartments))
    return chip.observe(replace(request, features=(PEAK, TRACE, LATE)))


@pytest.mark.parametrize("kind", [IdealChip, VirtualChip])
@pytest.mark.parametrize("mode", ["division", "normal"])
def test_any_passive_cable_only_fades(kind, mode):
    changes = {"neuron.leak_mode": mode, "neuron.coupling_mode": mode, "neuron.modes": {}}
    experiment = dendrotune.load_experiment("traces").edited(changes)
    chip, space = kind(experiment, BackendChoice()), experiment.neuron.space
    used = np.ones((chip.neuron.compartments,) * 2, dtype=bool)
    for settings in np.random.default_rng(3).integers(space.lower, space.upper, (40, len(space))):
        found = departure(windows(chip, settings), used, is_spacious=True)
        assert not (found and found.is_sure), (settings, str(found))


def test_late_bins_count_although_an_older_journal_lacks_them():
    chip, middle = VirtualChip(Experiment(), BackendChoice()), np.full(9, 511)
    old, new = windows(chip, middle), windows(chip, middle)
    target = {"target.objective": "amplitudes", "target.amplitudes": old.peaks.mean(0).tolist()}
    objective, known = Objective(Experiment().edited(target)), Circumstances(is_steady=True)
    del old.features[LATE]
    assert assess(objective, old.joined(new), known).validation.verdict == "match"
    new.features[LATE][:, 2, 1, 4] += 10
    summary = assess(objective, old.joined(new), known).validation.summary
    assert summary.startswith("Misses: compartment 2 is depolarised") and "160 to 170" in summary
