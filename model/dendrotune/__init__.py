"""Tune multi-compartment neurons on BrainScaleS-2, or on a simulated chip.

The names in __init__.pyi load on first use, so that `dendrotune --help` starts at once.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
