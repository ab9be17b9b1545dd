"""Keeps the search away from settings at which nothing can be measured."""

import numpy as np

from dendrotune.arrays import Floats, Ints

_REMEMBERED = 200


class Failures:
    """The latest attempts, and which of them gave a reading."""

    def __init__(self) -> None:
        self._genes: list[Ints] = []
        self._worked: list[bool] = []

    def add(self, genes: Ints, worked: bool) -> None:
        # The latest come first, so that of equal settings the latest outcome counts.
        self._genes = [genes, *self._genes[:_REMEMBERED]]
        self._worked = [worked, *self._worked[:_REMEMBERED]]

    def safer_than(self, genes: Floats) -> Floats | None:
        """The nearest genes that worked, if the attempt nearest to these failed."""
        if not self._genes:
            return None
        distances = np.linalg.norm(np.array(self._genes) - genes, axis=1)
        if self._worked[distances.argmin()] or not any(self._worked):
            return None
        return self._genes[np.where(self._worked, distances, np.inf).argmin()].astype(float)
