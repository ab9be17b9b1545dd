"""From voltage traces to amplitudes, length constants, fitness and verdicts."""
