"""What runs in the launched Python, which may be 3.10 and has no Dendrotune.

These modules travel there as source, with those that `process.SHIPPED` lists. Beside each other,
they may import only the standard library, NumPy and their PyNN module.
"""
