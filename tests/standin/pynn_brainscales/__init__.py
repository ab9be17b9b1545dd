"""A strict stand-in for pynn_brainscales, written from its source. It shares no code with ours."""
