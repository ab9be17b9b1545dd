"""Whether each wanted feature lies within its tolerance."""

from typing import Literal

import numpy as np

from dendrotune.observe.observation import Observation
from dendrotune.observe.tolerance import student_quantile
from dendrotune.observe.trace_terms import Features


def check_features(
    term: Features, repeats: Observation, is_look: bool
) -> tuple[Literal["within", "outside", "unsure"], str]:
    """Judges the features, and words the worst. Noise bends one trace's, so the mean is read."""
    count, found = len(repeats), term.read(repeats.mean())[0]
    left_out = term.read(repeats.map(lambda x: (x.sum(axis=0) - x) / (count - 1)))
    jackknife_se = left_out.std(axis=0) * np.sqrt(count - 1)
    margin = student_quantile(count - 1, is_look) * jackknife_se / term.tolerance
    off = np.abs(found - term.wanted) / term.tolerance
    is_outside = (off - margin > 1).any()
    worst = int((off - margin if is_outside else off + margin).argmax())
    found, wanted, allowed = (
        x[worst] / term.factors[worst] for x in (found, term.wanted, term.tolerance)
    )
    words = f"{term.name_of(worst)} is {found:.3g} instead of {wanted:.3g} ± {allowed:.2g}"
    words += f" {term.unit_of(worst)}"
    if is_outside:
        return "outside", words
    return ("within" if (off + margin <= 1).all() else "unsure"), words
