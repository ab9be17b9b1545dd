"""Reconstructed cells: reading them, and writing their reductions."""

from dendrotune.files.cells.reader import read_cell
from dendrotune.files.cells.reductions import (
    CellKeys,
    experiment_of_keys,
    reduce_cell,
    save_reduction,
)

__all__ = ["CellKeys", "experiment_of_keys", "read_cell", "reduce_cell", "save_reduction"]
