"""The journal: a JSON Lines file to which a search or sweep appends every measurement."""
