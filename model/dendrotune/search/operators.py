"""DEAP's random operators, drawing from a generator of the run's own.

DEAP draws from the `random` module, and takes no generator. Swapping that module's state under a
lock would not do: a thread that knows nothing of the lock, such as a rig's, would take numbers
from the run, which could then be neither repeated nor resumed.
"""

import random
from types import FunctionType, SimpleNamespace

from deap import algorithms, tools

_OPERATORS = (
    algorithms.varAnd,
    algorithms.varOr,
    tools.cxOnePoint,
    tools.cxSimulatedBinaryBounded,
    tools.cxTwoPoint,
    tools.mutPolynomialBounded,
    tools.mutUniformInt,
    tools.selRandom,
    tools.selTournament,
    tools.selTournamentDCD,
)


def operators_drawing_from(generator: random.Random) -> SimpleNamespace:
    """Copies of the operators, in whose globals `random` is the generator. DEAP is untouched."""
    copies: dict[str, FunctionType] = {}
    scopes = [operator.__globals__ | {"random": generator} for operator in _OPERATORS]
    for operator, scope in zip(_OPERATORS, scopes, strict=True):
        copies[operator.__name__] = FunctionType(
            operator.__code__, scope, None, operator.__defaults__
        )
    for scope in scopes:
        scope |= copies  # One operator may call another.
    return SimpleNamespace(**copies)
