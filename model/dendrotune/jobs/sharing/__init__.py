"""Jobs that measure several neurons in the same hardware runs."""
