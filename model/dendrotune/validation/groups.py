"""The groups of `Validation.features` for a neuron that fires. Files hold these names."""

COINCIDENCE = "spike times"
"""The coincidence factor with the model under barrages, for each `site` that fires."""
REPEATABILITY = "repeatability"
"""The same between two runs of one barrage. It is only shown."""
RATE = "firing rate"
"""In Hz under the barrages, for each `site` that fires in the model or on the chip."""
AT_REST = "rate at rest"
"""In Hz before the barrages begin, summed over the compartments, if the model is silent there."""
STEP = "spike counts"
"""The chip's count against the model's, for each `pa` and `site`."""
CELL_STEP = "cell's spike counts"
"""The chip's count against the user's own, for each `pa`. It is only shown."""
CELL_ERROR = "f-I error"
"""The RMS of those differences, in spikes."""
FIT_ERROR, CHIP_ERROR, HELD_OUT_ERROR = "fit's share", "chip's share", "held-out f-I error"
"""The same of the model against the cell, of the chip against the model, and of the chip against
the cell at the steps that the fit left out. They are only shown."""
PLATEAUS, SOMATIC_COUNTS = "plateaus", "somatic counts"
"""For each active dendrite's `site`, the % of unseen pairs of inputs for which it fires as often as
the model, and for which the soma does."""
TRIAL_REPEATABILITY = "repeatability of trials"
"""The same between two runs of the same trials, for all compartments at once. It is only shown."""
BEHAVIOUR = THRESHOLD, HEIGHT, DURATION, WINDOW, MIDDLE, SOMATIC_SPIKES, VETO = (
    *("threshold", "height", "duration", "window", "middle of the window"),
    *("somatic spikes", "veto"),
)
"""What that dendrite computes, against what the user has stated or else the model has."""
