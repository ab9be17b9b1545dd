"""Many runs of one experiment, and what they show together."""
