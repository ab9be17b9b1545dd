"""The whole paper: its experiments at full size, and its claims set against their results."""
