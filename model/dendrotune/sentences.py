"""Notes in English, for solution files and for front ends that have no words of their own."""

from collections.abc import Sequence
from typing import assert_never

from dendrotune import notes
from dendrotune.experiment import Experiment
from dendrotune.neuron.circuit import TAU_SYN
from dendrotune.objectives.objective import Objective
from dendrotune.text import listed
from dendrotune.validation.spike_trains import LEAST_COINCIDENCE

NOT_VALIDATED = {
    "predicted": "nothing was measured at these settings",
    "failed": "every fresh measurement of the winner failed",
    "skipped": "the best score of a noisy search is a lucky one",
}
_FAULTS = {
    "dead": "seems dead: its value changes next to nothing",
    "reversed": "seems reversed: a higher value gives less conductance",
    "jumping": "seems to jump: its conductance does not follow its value smoothly",
    "odd": "is unlike the others: its curve may jump, or be much too steep or flat",
}
_HINTS = {
    "individual genes": "Individual genes may come closer.",
    "more kinds": "Tuning more kinds of parameter may come closer.",
    "wider ranges": "Unlocking DACs or widening their ranges may help.",
    "another mode": "Another mode may reach further; the guided search tells which.",
}
_QUANTITIES = {"λ": "a length constant of", "h_00": "an EPSP at the input of"}
_SYMBOLS = {
    "h_00": "the EPSP at the input",
    "its λ": "its length constant",
    "λ =": "a length constant of",
    "λ": "the length constant",
}


def sentence(note: notes.Note, experiment: Experiment) -> str:
    match note:
        case notes.OutOfReach():
            closest = _closest(note, Objective(experiment))
            return in_plain_words(f"The target is out of reach. {closest}.")
        case notes.BeyondRange(too_high, too_low):
            sides = zip((too_high, too_low), ("above", "below"), strict=True)
            parts = [f"{listed(names, 4)} {side}" for names, side in sides if names]
            remedy = "fewer compartments" if experiment.target.detailed_cell else "other circuits"
            return (
                f"The model is out of this chip's reach: it leaves {', and '.join(parts)} the "
                f"model's value. Another speed-up, or {remedy}, may reach it."
            )
        case notes.Advice(changes, miss) if changes:
            edit = joined_with_and([_change(key, value) for key, value in changes.items()])
            reach = "reach" if miss is None else Objective(experiment).in_words(miss)
            return in_plain_words(f"Setting {edit} should bring it within {reach}.")
        case notes.Advice():
            return "No other mode or strength of the input would help much."
        case notes.Hint(towards):
            return _HINTS[towards]
        case notes.OpenDirection(genes):
            return f"The solution is not unique: other values of {listed(genes, 4)} fit as well."
        case notes.FaultyDac(label, fault):
            return f"The model fails for {label}. That DAC {_FAULTS[fault]}."
        case notes.Unrepeatable():
            return (
                "Earlier measurements did not repeat, so no DAC is blamed. "
                "The DACs may need more time to settle, or the chip may drift."
            )
        case notes.Misfit(share):
            return (
                f"The cable model fails by about {100 * share:.0f} % on this chip, so the search "
                "leans on nearby measurements. Distrust the time constants."
            )
        case notes.TracesSetAside():
            return "The traces are not those of a passive cable, so only their peaks were fitted."
        case notes.Outliers(count, "search"):
            return f"Measurements with outliers, which count for little: {count}."
        case notes.Outliers(count):
            return f"Outliers among the validation's amplitudes, left out: {count}."
        case notes.Blocked():
            return "Measurements failed at the best settings, so these are the nearest that worked."
        case notes.Ended("precise"):
            share = experiment.search.precision
            return (
                "The search ended once its estimated error was below "
                f"{100 * share:.0f} % of the trial-to-trial SD."
            )
        case notes.Ended("settled"):
            return "The search ended because more measurements would not help."
        case notes.Ended():
            return "The search ended before the error was small. With a budget, it goes on."
        case notes.TimeConstantSd(percent, from_traces):
            sds = joined_with_and([f"{sd:.0f} % for {kind}s" for kind, sd in percent.items()])
            if from_traces:
                return f"The SD of the time constants is about {sds}."
            return (
                f"Time constants assume τ_syn = {TAU_SYN:g} µs and scale with it. "
                f"Beyond that, their SD is about {sds}."
            )
        case notes.Predicted(error):
            expected = in_plain_words(Objective(experiment).in_words(error))
            return f"The chip model alone gave these settings. It expects an error of {expected}."
        case notes.Widened(None):
            return "The chip is quite unlike its model, so these circuits were learnt anew."
        case notes.Widened(drift):
            return f"The chip has drifted from its model by about {drift:.1%}, so that was widened."
        case notes.Drift(then, now) if experiment.target.aim.fires:
            allowed = (1 - LEAST_COINCIDENCE) * Objective(experiment).size
            before = f"; it was off by {then / allowed:.2g}" if then else ""
            return (
                f"The earlier solution's worst feature is now off by {now / allowed:.2g} times its "
                f"tolerance{before}."
            )
        case notes.Drift(then, now):
            words = Objective(experiment).in_words
            return in_plain_words(
                f"The earlier solution is now off by {words(now)}; it was off by {words(then)}."
            )
        case notes.Kept(still_matches):
            why = "they still match" if still_matches else "no others were shown to be better"
            return f"The earlier settings were kept, since {why}."
        case notes.AtLimit(limited):
            return f"At a limit of their range: {listed([f'{a} ({b})' for a, b in limited], 6)}."
        case notes.TargetFromElsewhere(origin):
            return f"The target was measured on {origin}."
        case notes.Failures(count):
            return f"Failed measurements, left out: {count}."
        case notes.BeyondLimit(enough):
            return (
                f"{_towards_a_better_model(experiment)} To accept this error, set the error limit "
                f"to {enough:g} % (--error-limit {enough:g})."
            )
        case notes.UnprovenMatch():
            return "An earlier, laxer rule gave this verdict. Validate it again."
        case notes.Remark(text):
            return text
    assert_never(note)


def in_plain_words(text: str) -> str:
    """The text with names for the paper's symbols, which units and released verdicts hold."""
    for symbol, name in _SYMBOLS.items():
        text = text.replace(symbol, name)
    return text


def _towards_a_better_model(experiment: Experiment) -> str:
    if (cell := experiment.target.detailed_cell) is None:
        return "A passive neuron has no sag. Smaller steps, or a cleaner stretch, may fit better."
    if (better := cell.better) is None:
        return "Neither more, fewer nor nearer sites would help much; those on thick branches may."
    return (
        f"With {len(better.points)} other sites, within {better.reach_um:.0f} µm of the soma, the "
        f"reduction would lose {better.error:.1f} % (reduce --points "
        f"{','.join(map(str, better.points))})."
    )


def _change(key: str, value: str | int) -> str:
    name = key.rpartition(".")[2].replace("_", " ")
    return f"the {name} to {value}"


def joined_with_and(words: Sequence[str]) -> str:
    """The words as a sentence lists them: "a", "a and b", "a, b and c"."""
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def _closest(note: notes.OutOfReach, objective: Objective) -> str:
    parts = []
    for worst in note.closest:
        term = objective.terms[worst.term]
        wanted = term.wanted[worst.index]
        if len(term.wanted) > 1:
            parts.append(
                f"off by {objective.in_words(note.miss)}, most at {term.name_of(worst.index)}: "
                f"{worst.reached:.3g} instead of {wanted:.3g}"
            )
            break
        name = _QUANTITIES.get(term.symbol, f"{term.symbol} =")
        parts.append(f"{name} {worst.reached:.3g} instead of {wanted:.3g} {term.unit}")
    return f"The closest is {', with '.join(parts)}"
