"""What an experiment aims at, in words."""

from dendrotune.experiment import Experiment
from dendrotune.objectives.objective import Objective
from dendrotune.objectives.paper_terms import Height, Length
from dendrotune.objectives.trace_terms import LinearRange, Traces
from dendrotune.observe.term import Term
from dendrotune.text import counted
from dendrotune.units import Units
from dendrotune_desktop.wording.quantities import length_text


def target_in_words(experiment: Experiment) -> str:
    def in_words(term: Term) -> str:
        value = float(term.wanted[0])
        if isinstance(term, Length):
            length = length_text(experiment, value, None, Units.of(experiment, "chip"))
            return f"a length constant of {length}"
        if isinstance(term, Height):
            return f"an EPSP at the input of {value:.4g} {term.unit}"
        return counted_values(term)

    terms = Objective(experiment).terms
    return " and ".join(in_words(each) for each in terms if not isinstance(each, LinearRange))


def counted_values(term: Term) -> str:
    """How many values a term wants, such as "25 peaks"."""
    count = int(term.known.any(axis=2).sum()) if isinstance(term, Traces) else len(term.wanted)
    plural = term.symbol.replace("amplitude", "peak")
    return counted(count, plural.removesuffix("s"), plural)
