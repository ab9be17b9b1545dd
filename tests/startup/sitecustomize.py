"""Makes drawn seeds repeatable. Every Python that a test starts loads this through PYTHONPATH."""

import os
import random
import secrets
from pathlib import Path

TALLY_VARIABLE = "TESTS_TALLY_OF_DRAWS"


def repeatable_randbelow(limit):
    """Each draw of a test differs, also across processes, so a seed that gets lost still shows."""
    draws = 0
    if path := os.environ.get(TALLY_VARIABLE):
        with Path(path).open("ab", buffering=0) as tally:
            tally.write(b".")
            draws = tally.tell()
    return random.Random(draws).randrange(limit)


secrets.randbelow = repeatable_randbelow
