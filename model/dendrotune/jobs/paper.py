"""Runs the experiments of Stock et al. at full size, and tests the paper's claims on them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from dendrotune.arrays import Floats
from dendrotune.backends.base import BackendChoice
from dendrotune.backends.select import create_backend
from dendrotune.experiment import Experiment
from dendrotune.jobs.job import Job, S
from dendrotune.jobs.specs import (
    JobSpec,
    Point,
    RecordSpec,
    ResumeSpec,
    SweepSpec,
    ValidationSpec,
    VariationSpec,
)
from dendrotune.jobs.study import Case, StudyFolder, StudySpec, precompute_study
from dendrotune.neuron.circuit import DAC_MIDDLE
from dendrotune.objectives.goal import Attenuation
from dendrotune.objectives.objective import Objective
from dendrotune.report.attenuation import compare
from dendrotune.report.searches import BEST, MEAN, fitness_history
from dendrotune.results import Recording, Samples, Study, Sweep
from dendrotune.storage.experiment import preset

REPEATS, RUNS, VALIDATIONS = 1000, 10, 100


class Follow(Protocol):
    """Runs a job to its end, and returns the result."""

    def __call__(self, name: str, job: Job[S]) -> S: ...


@dataclass(frozen=True)
class Paper:
    """The results of all the paper's experiments."""

    single: Recording
    averaged: Recording
    variation: Samples
    sweep: Sweep
    length: Study
    length_amplitude: Study
    amplitudes: Study
    validation: Samples


class Reproduction:
    """Runs the paper's experiments on one back end.

    Its jobs are journalled in `folder`, and go on from there when it is started again.

    On a back end that can change, a finished reproduction is measured anew.
    """

    def __init__(self, choice: BackendChoice, folder: Path, seed: int = 0) -> None:
        self._choice, self._folder = choice, folder
        # As in the paper, every target is what this chip does with all DACs at 511.
        at_centre = {"search.seed": seed, "target.reference": DAC_MIDDLE, "target.repeats": REPEATS}
        self._two_genes = preset("length-amplitude").edited(at_centre)
        self._nine_genes = preset("amplitudes").edited(at_centre)
        self._centre = Point.at(self._two_genes.neuron.space.settings(DAC_MIDDLE))
        self._key = Case(self._two_genes, choice).name.rpartition("-")[2]
        self._repeats_are_journalled = False

    @property
    def seconds(self) -> float:
        variation, sweep = self._variation().build(self._choice), self._sweep().build(self._choice)
        two = self._study(self._two_genes).build(self._choice)
        nine = self._study(self._nine_genes).build(self._choice)
        checks = (REPEATS + RUNS * VALIDATIONS) * nine.seconds / nine.planned
        return variation.seconds + sweep.seconds + 2 * two.seconds + nine.seconds + checks

    def run(self, follow: Follow, spare: Executor | None = None) -> Paper:
        """Runs them all. On a simulated chip, a `spare` process takes the longest study."""
        backend = create_backend(self._two_genes, self._choice)
        if backend.reproducible:
            nine = self._study(self._nine_genes)
            if spare and backend.instant:
                return self._run(follow, [spare.submit(precompute_study, nine, self._choice)])
            return self._run(follow)
        first = self._journal("variation").name
        latest = StudyFolder(self._folder, self._key, lambda each: (each / "runs" / first).exists())
        self._folder, self._repeats_are_journalled = latest.folder, True
        paper = self._run(follow)
        latest.finish()
        return paper

    def _run(self, follow: Follow, ahead: Sequence[Future[None]] = ()) -> Paper:
        def perform(name: str, spec: JobSpec[S]) -> S:
            return follow(name, spec.on(self._choice))

        two, centre = self._two_genes, self._centre
        single = perform("single", RecordSpec(two.edited({"protocol.spikes": 1}), centre))
        averaged = perform("averaged", RecordSpec(two, centre))
        variation = perform("variation", self._repeats("variation", self._variation()))
        sweep = perform("sweep", self._sweep())
        measured = sweep.experiment
        by_length = measured.edited(
            {
                "name": "Length constant",
                "target.objective": "length",
                "target.amplitudes": measured.target.amplitudes,
            }
        )
        length = perform("length", self._study(by_length))
        # Whatever the spare process has not done, for whatever reason, is done here.
        wait(ahead)
        nine = perform("amplitudes", self._study(self._nine_genes))
        winners = tuple(each.run for each in nine.runs)
        validating = ValidationSpec(winners, VALIDATIONS, REPEATS)
        validation = perform("validation", self._repeats("validation", validating))
        both = perform("length-amplitude", self._study(measured))
        return Paper(single, averaged, variation, sweep, length, both, nine, validation)

    def _study(self, experiment: Experiment) -> StudySpec:
        return StudySpec(experiment, seeds=RUNS, folder=self._folder, goes_on=True, in_turn=True)

    def _sweep(self) -> JobSpec[Sweep]:
        return self._journalled("sweep", SweepSpec(self._two_genes))

    def _variation(self) -> VariationSpec:
        return VariationSpec(self._two_genes, self._centre, REPEATS)

    def _repeats(self, name: str, spec: VariationSpec | ValidationSpec) -> JobSpec[Samples]:
        return self._journalled(name, spec) if self._repeats_are_journalled else spec

    def _journal(self, name: str) -> Path:
        return self._folder / "runs" / f"{name}-{self._key}.jsonl"

    def _journalled(
        self, name: str, spec: SweepSpec | VariationSpec | ValidationSpec
    ) -> JobSpec[Any]:
        path = self._journal(name)
        return ResumeSpec(path) if path.exists() else replace(spec, journal=path)


class Claim(NamedTuple):
    """What a figure of the paper shows, what we find, and whether that passes the test."""

    figure: str
    paper: str
    ours: str
    test: str
    met: bool


def fitted_claims(paper: Paper) -> Iterator[Claim]:
    """The claims that the virtual chip was fitted to meet, which prove nothing there."""
    one, ten = (np.array([s.lengths, s.amplitudes[:, 0, 0]]) for s in paper.variation.samples)
    (length, height), (length_sd, height_sd) = ten.mean(axis=1), ten.std(axis=1, ddof=1)
    yield Claim(
        "3",
        "λ = 1.07 ± 0.02",
        f"{length:.3f} ± {length_sd:.3f}",
        "mean within 0.01, SD 0.015 to 0.03",
        abs(length - 1.07) <= 0.01 and 0.015 <= length_sd <= 0.03,
    )
    yield Claim(
        "3",
        "h_00 = 147 ± 1",
        f"{height:.1f} ± {height_sd:.2f}",
        "mean within 1, SD 0.7 to 1.3",
        abs(height - 147) <= 1 and 0.7 <= height_sd <= 1.3,
    )
    ratios = one.std(axis=1, ddof=1) / np.maximum([length_sd, height_sd], 1e-9)
    yield Claim(
        "3",
        "Averaging ten spikes makes both SDs three times smaller",
        f"{ratios[0]:.1f} and {ratios[1]:.1f} times",
        "2 to 4 times",
        bool(((ratios >= 2) & (ratios <= 4)).all()),
    )
    shift = one[1].mean() - height
    yield Claim(
        "3",
        "Averaging lowers h_00 by about 3 steps",
        f"{shift:.1f} steps",
        "2 to 4",
        2 <= shift <= 4,
    )
    lengths, heights, _ = paper.sweep.maps()
    (l0, l1), (h0, h1) = ((np.nanmin(values), np.nanmax(values)) for values in (lengths, heights))
    yield Claim(
        "5",
        "Contours run over λ 0.5 to 1.7 and h_00 150 to 270",
        f"λ {l0:.2f} to {l1:.2f}, h_00 {h0:.0f} to {h1:.0f}",
        "the grid spans them",
        l0 <= 0.5 and l1 >= 1.7 and h0 <= 150 and h1 >= 270,
    )


def predicted_claims(paper: Paper) -> Iterator[Claim]:
    """The claims to which nothing was fitted."""
    yield from _of_the_neuron(paper)
    yield from _of_two_genes(paper)
    yield from _of_nine_genes(paper)


def _of_the_neuron(paper: Paper) -> Iterator[Claim]:
    one, ten = paper.variation.samples
    attenuation, heights = Attenuation(paper.variation.experiment), ten.amplitudes.mean(axis=0).T
    worst = (
        np.abs(attenuation.decay(heights).at(attenuation.distances) - heights).max() / heights.max()
    )
    yield Claim(
        "2",
        "The EPSP fades about exponentially",
        f"largest residual {worst:.1%} of h_00",
        "below 3 %",
        worst < 0.03,
    )
    gap, sd = abs(one.lengths.mean() - ten.lengths.mean()), ten.lengths.std(ddof=1)
    yield Claim(
        "3",
        "λ is the same with and without averaging",
        f"{gap:.3f} apart",
        "within one SD",
        gap <= max(sd, 1e-6),
    )
    lengths, amplitudes, _ = paper.sweep.maps()
    for text, lines, sign in (
        ("λ falls with leak", lengths.T, -1),
        ("λ rises with coupling", lengths, 1),
        ("h_00 falls with leak", amplitudes.T, -1),
        ("h_00 falls with coupling", amplitudes, -1),
    ):
        quarters = np.array([np.nanmean(part, axis=1) for part in np.array_split(lines, 4, axis=1)])
        agreeing = int((sign * np.diff(quarters, axis=0) > 0).all(axis=0).sum())
        ours = f"on {agreeing} of {len(lines)} grid lines"
        yield Claim(
            "5",
            text,
            ours,
            "from each quarter of a line to the next, on all",
            agreeing == len(lines),
        )


def _of_two_genes(paper: Paper) -> Iterator[Claim]:
    runs, objective = [each.run for each in paper.length.runs], Objective(paper.sweep.experiment)
    sd = float(paper.variation.samples[1].lengths.std(ddof=1))
    settled = float(np.median(_curves(paper.length, MEAN)[:, -10:]))
    yield Claim(
        "7",
        "With `length`, the mean fitness nears the trial-to-trial SD",
        f"{settled:.3f} in the last ten generations; SD {sd:.3f}",
        "within twice the SD",
        settled <= 2 * sd,
    )
    best = _curves(paper.length, BEST)
    levels = int((np.median(best, axis=0) <= 2 * np.median(best[:, -15:])).argmax())
    yield Claim(
        "7",
        "The best levels off after about five generations",
        f"at generation {levels}",
        "the median is within twice its final level by generation 7",
        levels <= 7,
    )
    rising = int((np.diff(best, axis=1) > 0).any(axis=1).sum())
    yield Claim(
        "7",
        "Noise lets the best fitness rise despite the elites",
        f"in {rising} of {len(runs)} runs",
        "in most",
        2 * rising > len(runs),
    )
    found = np.array(
        [run.validation.length_constant if run.validation else None for run in runs], dtype=float
    )
    off, scattered = np.abs(found - objective.length).max(), _distance(paper.length)
    yield Claim(
        "8",
        "With `length`, solutions scatter along the target's contour",
        f"λ off by at most {off:.3f}; median {scattered:.0f} DAC steps from the reference",
        "within twice the SD, and over 100 steps away",
        off <= 2 * sd and scattered > 100,
    )
    gathered = _distance(paper.length_amplitude)
    yield Claim(
        "8",
        "With `length-amplitude`, they gather at the reference",
        f"median {gathered:.0f} DAC steps from it",
        "under a third of the distance with `length`",
        3 * gathered < scattered,
    )


def _of_nine_genes(paper: Paper) -> Iterator[Claim]:
    two, nine = _saturation(paper.length), _saturation(paper.amplitudes)
    yield Claim(
        "9",
        "Nine genes converge more slowly than two",
        f"{nine} generations against {two}",
        "until the median mean fitness is within 20 % of its last five generations",
        nine > two,
    )
    comparison = compare(paper.validation)
    assert comparison is not None
    difference, spread = comparison.difference, comparison.solutions.std(axis=0)
    inside = int((np.abs(difference) <= spread).sum())
    yield Claim(
        "10",
        "The solutions' mean amplitudes agree with the target's",
        f"{np.sqrt(np.mean(difference**2)):.2f} steps RMS apart; "
        f"{inside} of {difference.size} pass",
        "each within one SD of the solutions' histogram",
        inside == difference.size,
    )
    wider = spread / np.maximum(comparison.sd, 1e-9)
    near, far = np.diag(wider).mean(), (wider[0, -1] + wider[-1, 0]) / 2
    yield Claim(
        "10",
        "Near the input, the target's histograms are narrower than the solutions'",
        f"{near:.1f} times on the diagonal, {far:.1f} in the far corners",
        "more so on the diagonal",
        near > max(far, 1),
    )


def _curves(study: Study, row: int) -> Floats:
    return np.array([fitness_history(each.run)[row] for each in study.runs])


def _saturation(study: Study) -> int:
    """The generation from which the median mean fitness is within 20 % of its final level."""
    median = np.median(_curves(study, MEAN), axis=0)
    return int((median <= 1.2 * median[-5:].mean()).argmax())


def _distance(study: Study) -> float:
    """The winners' median distance from the reference, in the plane of leak and coupling."""
    winners = np.array([each.run.estimate.settings for each in study.runs if each.run.estimate])
    return float(np.median(np.hypot(*(winners[:, [0, -1]] - DAC_MIDDLE).T)))


def report(paper: Paper, pictures: Sequence[str]) -> str:
    backend, seed = paper.sweep.backend, paper.sweep.experiment.search.seed
    fitted = "Virtual chip 0 was fitted to these figures, so there they test only the fit."
    predicted = "Nothing in the virtual chip was fitted to these."
    paragraphs = [
        "# Reproduction of Stock et al., Open Research Europe 3:144",
        f"Back end: {backend.label}. Seed {seed}. {score(paper)}",
        f"## Fitted\n\n{fitted}\n\n{_table(list(fitted_claims(paper)))}",
        f"## Predicted\n\n{predicted}\n\n{_table(list(predicted_claims(paper)))}",
        "## Figures",
        *(f"{name}\n\n![{name}]({name}.png)" for name in pictures),
    ]
    return "\n\n".join(paragraphs) + "\n"


def score(paper: Paper) -> str:
    fitted, predicted = list(fitted_claims(paper)), list(predicted_claims(paper))
    return (
        f"Met: {sum(claim.met for claim in fitted)} of {len(fitted)} fitted figures, and "
        f"{sum(claim.met for claim in predicted)} of {len(predicted)} predicted ones."
    )


def _table(claims: Sequence[Claim]) -> str:
    rows = [(*claim[:4], "met" if claim.met else "**not met**") for claim in claims]
    head = [("Fig.", "The paper", "Computed", "Test", "Result"), ("---",) * 5]
    return "\n".join(f"| {' | '.join(row)} |" for row in [*head, *rows])
