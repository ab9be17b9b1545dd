"""Small files with known answers, which are not part of this repository."""

from pathlib import Path

import pytest

_FOLDER = Path(__file__).parents[3] / "shared" / "inputs"


def known(number):
    """The file whose name begins with this number. The test is skipped without it."""
    if not _FOLDER.is_dir():
        pytest.skip("needs other people's files, which are not distributed, in ../shared/inputs")
    return next(_FOLDER.glob(f"{number:02}_*"))
