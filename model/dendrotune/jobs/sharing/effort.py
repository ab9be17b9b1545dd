"""How many measurements copies of a neuron usually take, and how many they may take."""

from typing import NamedTuple

import numpy as np

from dendrotune.backends.base import Request
from dendrotune.experiment import Experiment, Search
from dendrotune.jobs.measuring.epsp_check import MOST_PROBES
from dendrotune.jobs.sharing.chip import SharedChip, Workload
from dendrotune.neuron.kinds import KINDS
from dendrotune.observe.observation import TRACE
from dendrotune.validation.tolerance import COARSE_LOOKS, LOOKS

_COARSE_PRECISION = 0.6
"""Of a copy's search, unless one is stated or the target's traces are very faint."""
_COARSE_STEPS, _FINE_STEPS = 4, 7
_SHOWN_BY_ONE_REPEAT = 1.1
"""N repeats with the CADC settle a trace whose share of its input's own EPSP is this over √N.
It was found on virtual chips, where a spike of the fast ADC is worth two of the CADC."""
_TIMES_THE_USUAL = 3
_TIMES_THE_USUAL_FOR_A_FEW = 1.06
_FEW = 1 / 6


class Ceilings(NamedTuple):
    """The hardware runs that a job may have taken by the end of each phase."""

    check: int
    search: int
    whole: int
    for_a_few: int

    def for_settling(self, undecided: int, copies: int, by_cadc: bool) -> int:
        """If the CADC has decided nearly all copies, the others lie close to their tolerance.

        Each of them could cost as much as a quarter of the chip, which is left to the user.
        """
        return self.for_a_few if by_cadc and undecided < _FEW * copies else self.whole


def precision_of_copies(experiment: Experiment) -> float:
    """Where a verdict needs very many repeats, a few more steps cost little and prevent misses."""
    precision = experiment.search.precision
    is_faint = _needed_cadc_repeats(experiment) > COARSE_LOOKS[-1]
    return precision if is_faint or precision != Search().precision else _COARSE_PRECISION


def expected_workload(experiment: Experiment, readouts: int, is_touch_up: bool) -> Workload:
    search = experiment.search
    usual = _COARSE_STEPS if search.precision >= _COARSE_PRECISION else _FINE_STEPS
    steps = readouts + (usual if search.budget is None else search.budget)
    if (stated := search.validations) is not None:
        return Workload(steps, stated, stated, max(stated, LOOKS[0]) * is_touch_up)
    if search.budget == 0:
        return Workload(steps)
    needed = _needed_cadc_repeats(experiment)
    fast = _first_from(needed / (2 * experiment.protocol.spikes), LOOKS[1:])
    return Workload(steps, fast, _first_from(needed, COARSE_LOOKS), LOOKS[0] * is_touch_up)


def _first_from(needed: float, looks: tuple[int, ...]) -> int:
    return next((look for look in looks if look >= needed), looks[-1])


def _needed_cadc_repeats(experiment: Experiment) -> float:
    """After so many, the last of the copies is likely to be settled."""
    needed: float = COARSE_LOOKS[0]
    if len(experiment.inputs) > 1 and len(experiment.neuron.tune) < len(KINDS):
        needed = COARSE_LOOKS[1]  # The circuits' own gains leave many copies near the tolerance.
    target, peaks = experiment.target, experiment.wanted.amplitudes
    if target.is_shape and TRACE in target.needed_features and peaks is not None:
        # In a shape, the faintest trace counts as much as the highest.
        shares = peaks / peaks.diagonal().clip(1e-9)
        faintest = np.nanmin(shares.clip(1e-3), initial=1)
        needed = max(needed, (_SHOWN_BY_ONE_REPEAT / faintest) ** 2)
    return needed


def ceilings(
    chip: SharedChip, request: Request, work: Workload, experiment: Experiment, before: int
) -> Ceilings:
    """The limits of a job that takes `before` runs for its reference.

    They leave room for the usual steps, for stated numbers of measurements and for a first verdict,
    also if the CADC turns out to be of no use. No phase can use up the share of a later one.
    """
    search, usual = experiment.search, chip.expected(request, work)[0]
    searching = chip.most(request, work.steps, 0)
    if search.validations is None and work.validations:
        unvalidated = work._replace(validations=0, cadc_validations=0, checks=0)
        reserve = usual - chip.expected(request, unvalidated)[0]
        validating = max(reserve, chip.most(request, 0, LOOKS[0]))
    else:
        reserve = validating = chip.most(request, 0, work.validations)
    whole = before + chip.most(request, 0, work.checks) + searching + validating
    if work.checks or search.budget is None or (search.validations is None and work.validations):
        whole = max(whole, before + _TIMES_THE_USUAL * usual)
    probed = len(chip.copies) if search.budget else 1
    whole += probed * chip.fast_cost(request, [0], MOST_PROBES)[0]
    for_a_few = min(whole, int(_TIMES_THE_USUAL_FOR_A_FEW * (before + usual)))
    return Ceilings(whole - reserve - searching, whole - reserve, whole, for_a_few)
