"""Cells and models from other tools: NeuroML 2, PyNN and the Allen Institute's fits."""
