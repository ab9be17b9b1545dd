"""Jobs that measure. Each is a generator of immutable snapshots."""
