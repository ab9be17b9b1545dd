"""A stand-in for the little of grenade that exported files use."""
