"""How many measurements copies of a neuron should take, and when more would not pay."""

from collections.abc import Mapping

import numpy as np

from dendrotune.experiment import Experiment
from dendrotune.neuron.kinds import KINDS
from dendrotune.observe.observation import TRACE
from dendrotune.observe.tolerance import COARSE_LOOKS, LOOKS
from dendrotune.observe.verdict import Validation
from dendrotune.runs.shared.chip import Workload

_USUAL_STEPS = 4
_SHOWN_BY_ONE_REPEAT = 1.1
"""N repeats with the CADC settle a trace whose share of its input's own EPSP is this over √N.
It was found on virtual chips."""
_FEW = 1 / 6
_BORDERLINE = 0.75
"""From this share of the tolerance on, an error is too close to it to be settled soon."""


def expected_workload(experiment: Experiment) -> Workload:
    search = experiment.search
    steps = _USUAL_STEPS if search.budget is None else search.budget
    if search.validations is not None:
        return Workload(steps, search.validations, search.validations)
    if search.budget == 0:
        return Workload(steps)
    return Workload(steps, LOOKS[1], _expected_cadc_validations(experiment))


def _expected_cadc_validations(experiment: Experiment) -> int:
    """The look at which the last of the copies is likely to be settled."""
    needed: float = COARSE_LOOKS[0]
    if len(experiment.inputs) > 1 and len(experiment.neuron.tune) < len(KINDS):
        needed = COARSE_LOOKS[2]  # The circuits' own gains leave many copies near the tolerance.
    target, peaks = experiment.target, experiment.wanted.amplitudes
    if target.is_shape and TRACE in target.needed_features and peaks is not None:
        # In a shape, the faintest trace counts as much as the highest.
        shares = peaks / peaks.diagonal().clip(1e-9)
        faintest = np.nanmin(shares.clip(1e-3), initial=1)
        needed = max(needed, (_SHOWN_BY_ONE_REPEAT / faintest) ** 2)
    return next((look for look in COARSE_LOOKS if look >= needed), COARSE_LOOKS[-1])


def is_worth_another_look(repeats: int, undecided: Mapping[int, Validation], copies: int) -> bool:
    """Whether the copies that so many repeats with the CADC left undecided should get more.

    That converter costs as much for one copy as for all. If the first look has settled nearly all
    of them, its noise is low enough, and the rest lie close to the tolerance. After a later look,
    they go on for as long as one of them is clearly within it.
    """
    if repeats == COARSE_LOOKS[0]:
        return len(undecided) >= _FEW * copies
    return any(each.miss < _BORDERLINE * (each.tolerance or 0) for each in undecided.values())
