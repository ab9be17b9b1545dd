"""Real cells' spike counts on the virtual chip, at steps that the fit has not seen."""

import time

import numpy as np

import dendrotune
from dendrotune.targets.firing.step_fit import step_responses
from dendrotune.validation import groups
from tests.benchmarks.harness import Figure, fresh_seeds
from tests.conftest import ROOT

FOLDER = ROOT.parent / "shared" / "data" / "recordings"
SWEEPS = {
    "171116sh_0018.abf": 17,
    "2019_07_24_0055_fsi.abf": 17,
    "LantyerEtAl2018_180817_ME_9_CC.nwb": 10,
}


def figures():
    chips = fresh_seeds(5)
    for name, sweeps in SWEEPS.items():
        for first, half in ((1, "odd"), (2, "even")):
            began, held = time.process_time(), list(range(first, sweeps + 1, 2))
            experiment = dendrotune.read_recording(
                FOLDER / name, firing=True, held_out=held
            ).experiment
            seconds, target = time.process_time() - began, experiment.target
            unseen = [x for x in target.sweeps if x.held_out and x.is_judged]
            trains = step_responses(target.model, [x.pa for x in unseen], target.step_ms)
            of_model = _rms([len(train) - x.count for train, x in zip(trains, unseen, strict=True)])
            errors = [_on_the_chip(experiment, unseen, chip) for chip in chips]
            yield Figure(
                f"{name}, {half} sweeps held out: the median simulated chip",
                float(np.median(errors)),
                "spikes RMS",
                at_most=max(1.5, 0.05 * max(x.count for x in target.sweeps)),
                detail=f"worst of {len(chips)} chips {max(errors):.1f}; the model {of_model:.1f}, "
                f"fitted in {seconds:.1f} s",
            )


def _on_the_chip(experiment, unseen, chip):
    run = dendrotune.run(experiment, chip=chip, seed=chip, journal=False)
    counts = {x.pa: x.found for x in run.validation.features if x.group == groups.CELL_STEP}
    return _rms([counts[x.pa] - x.count for x in unseen])


def _rms(misses):
    return float(np.sqrt(np.mean(np.square(misses))))
