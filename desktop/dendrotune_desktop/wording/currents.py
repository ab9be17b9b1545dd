"""How strong the test inputs were, for every plot and table that shows their EPSPs."""

from dendrotune.experiment.passive_model import PassiveModel
from dendrotune.report.scaling import input_currents
from dendrotune.results import Snapshot
from dendrotune.text import listed
from dendrotune.units import is_recording
from dendrotune_desktop.wording.quantities import number

_MOST_LISTED = 8


def strengths(result: Snapshot, step: int = -1) -> dict[int, str]:
    """Each measured input's current in words, where the target gives it a meaning.

    A recorded EPSP has no known current, so an input is then named if it differs from that one.
    """
    experiment = result.experiment
    is_model = isinstance(experiment.target.basis, PassiveModel)
    if not (is_model or is_recording(experiment)):
        return {}
    currents = input_currents(result, step)
    measured = {i: x for i, x in enumerate(currents.test_pa.tolist()) if currents.is_measured[i]}
    if is_model:
        return {site: f"{number(pa)} pA" for site, pa in measured.items()}
    factors = {site: round(pa / currents.usual_pa, 2) for site, pa in measured.items()}
    return {site: f"{x:g} × the recorded one" for site, x in factors.items() if x != 1}


def with_strength(title: str, result: Snapshot, site: int, step: int = -1) -> str:
    """A title for one input's EPSPs, followed by that input's current."""
    return ", ".join(filter(None, [title, strengths(result, step).get(site)]))


def inputs_text(result: Snapshot, step: int = -1) -> str:
    """The currents of all test inputs, by their compartments."""
    each = [f"{words} at {site}" for site, words in strengths(result, step).items()]
    return listed(each, _MOST_LISTED) if each else ""
