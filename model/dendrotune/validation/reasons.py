"""Every reason for a verdict: what follows from it, and how it is worded.

Files hold the names of the reasons, so those must not be changed.
"""

from typing import Literal, NamedTuple

from dendrotune.observe.presence import NO_EPSP

Verdict = Literal["match", "miss", "undecided"]
Remedy = Literal["repeats", "signal"]
"""What would settle an undecided verdict: more repeats, or EPSPs that stand further out."""
Reason = Literal[
    "within-tolerance",
    "beyond-tolerance",
    "beyond-limit",
    "chip-beyond-tolerance",
    "frequent-faults",
    "invalid-response",
    "single-value-off",
    "feature-off",
    "afterpotential",
    "error-unsure",
    "limit-unsure",
    "single-value-unsure",
    "feature-unsure",
    "afterpotential-unsure",
    "faults-unsure",
    "steadiness-unsure",
    "drift-unsure",
    "faint-epsps",
    "one-repeat",
    "no-epsp",
    "earlier-drift",
    "near-ceiling",
    "lost-spikes",
    "stuck-amplitude",
    "unknown-gains",
    "timing-off",
    "rate-off",
    "stray-spikes",
    "count-off",
    "trials-off",
    "behaviour-off",
    "cell-off",
    "fit-off",
    "model-off",
    "firing-unsure",
    "few-runs",
    "few-spikes",
]
MORE_WOULD_TELL = "More validations or spikes would tell"
_MORE_RUNS = "More runs would tell"


class Rule(NamedTuple):
    verdict: Verdict
    remedy: Remedy | None = None
    words: str = ""
    """A template for `str.format`. It is empty where the miss and the tolerance tell all."""
    advice: str = MORE_WOULD_TELL
    """It follows the words if the remedy is more repeats."""


RULES: dict[Reason, Rule] = {
    "within-tolerance": Rule("match"),
    "beyond-tolerance": Rule("miss"),
    "beyond-limit": Rule("miss"),
    "chip-beyond-tolerance": Rule(
        "miss", None, "the chip's share exceeds its tolerance of {tolerance}"
    ),
    "frequent-faults": Rule("miss", None, "{faults}, which is too many for outliers"),
    "invalid-response": Rule("miss", None, "{flaw}"),
    "single-value-off": Rule(
        "miss", None, "a single value is far off, though all together are off by {miss}"
    ),
    "feature-off": Rule("miss", None, "{feature}"),
    "afterpotential": Rule("miss", None, "{departure}"),
    "error-unsure": Rule(
        "undecided", "repeats", "{whose} may be {at_most}, and the tolerance is {tolerance}"
    ),
    "limit-unsure": Rule("undecided", "repeats", "the error may be {at_most} %"),
    "single-value-unsure": Rule("undecided", "repeats", "a single value may be far off"),
    "feature-unsure": Rule("undecided", "repeats", "{feature}, give or take the noise"),
    "afterpotential-unsure": Rule("undecided", "repeats", "perhaps {departure}"),
    "faults-unsure": Rule("undecided", "repeats", "{faults}, and that may be frequent"),
    "steadiness-unsure": Rule(
        "undecided", "repeats", "{repeats} repeats cannot show that it responds alike every time"
    ),
    "drift-unsure": Rule(
        "undecided", "repeats", "if the noise wanders slowly, it may be {at_most}"
    ),
    "faint-epsps": Rule("undecided", "signal", "{doubt}"),
    "one-repeat": Rule("undecided", None, "one measurement cannot show a match"),
    "no-epsp": Rule("undecided", None, NO_EPSP),
    "earlier-drift": Rule("undecided", None, "earlier readings wandered by up to {percent:.0f} %"),
    "near-ceiling": Rule(
        "undecided", None, "the highest amplitude, {height:.4g}, may be clipped. Lower the weight"
    ),
    "lost-spikes": Rule(
        "undecided", None, "the EPSPs vary together by {percent:.0f} %, as if spikes were lost"
    ),
    "stuck-amplitude": Rule(
        "undecided",
        None,
        "an amplitude never varies while the others do, so it seems clipped or dead",
    ),
    "unknown-gains": Rule(
        "undecided",
        None,
        "the read-out's gains could not be told from the cable, which leaves the membrane "
        "uncertain by {margin}",
    ),
    "timing-off": Rule("miss", None, "{feature}"),
    "rate-off": Rule("miss", None, "{feature}"),
    "stray-spikes": Rule("miss", None, "{feature}"),
    "count-off": Rule("miss", None, "{feature}"),
    "trials-off": Rule("miss", None, "{feature}"),
    "behaviour-off": Rule("miss", None, "{feature}"),
    "cell-off": Rule("miss", None, "{feature}"),
    "fit-off": Rule("miss", None, "the fitted model itself is too far from your cell's f-I curve"),
    "model-off": Rule(
        "miss",
        None,
        "the model itself is {error} % from your {source}, and the error limit is {limit:g} %",
    ),
    "firing-unsure": Rule(
        "undecided", "repeats", "{feature}; it is uncertain by {margin}", _MORE_RUNS
    ),
    "few-runs": Rule("undecided", "repeats", "a match takes at least {runs} runs", _MORE_RUNS),
    "few-spikes": Rule(
        "undecided",
        "repeats",
        "the barrages drew only {spikes} from {name} in the model, too few to compare",
        "More runs may tell",
    ),
}


class Ruling:
    """A reason, with the particulars that its sentence names."""

    def __init__(self, reason: Reason, **particulars: object) -> None:
        self.reason = reason
        self.verdict, self.remedy, *_ = RULES[reason]
        self._particulars = particulars

    @property
    def cause(self) -> str:
        """The reason in words."""
        words = RULES[self.reason].words.format_map(self._particulars)
        return f"{words}. {RULES[self.reason].advice}" if self.remedy == "repeats" else words
