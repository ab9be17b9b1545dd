"""The Solution dock and its parts."""
