"""The Traces page and the parts of its oscilloscope."""
