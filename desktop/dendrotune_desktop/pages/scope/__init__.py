"""The oscilloscope of the Traces page."""
