"""The shown runs, as the figures take them."""

from dendrotune_desktop.plots.moment import Moment
from dendrotune_desktop.state.results import ShownResults


def moment_of(results: ShownResults) -> Moment | None:
    return Moment(results.run, results.step, results.others) if results.run else None
