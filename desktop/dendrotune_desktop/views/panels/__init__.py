"""The docks around the pages."""
