"""The docks around the plots."""
