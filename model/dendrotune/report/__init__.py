"""What a result says about the cell: its EPSPs beside the target's, and its scaling."""
