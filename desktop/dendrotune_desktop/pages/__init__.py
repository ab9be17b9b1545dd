"""The tabs in the centre: one for each experiment of the paper, and one for the whole chip."""
