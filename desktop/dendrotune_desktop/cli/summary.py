"""What a finished command prints."""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from dendrotune.registry import STRATEGIES
from dendrotune.results import Run, Samples, Snapshot, Sweep
from dendrotune.runs.comparison import statistics
from dendrotune_desktop.cli.outputs import write_outputs
from dendrotune_desktop.wording import length_text, plus_minus, target_text, validation_facts

Facts = list[tuple[str, str]]


def report(result: Run | Sweep | Samples, outs: Sequence[Path]) -> None:
    """A closed pipe does not cost the file, and a full disk does not hide the result."""
    facts = origin_facts(result)
    if isinstance(result, Run):
        facts += _run_facts(result)
    elif isinstance(result, Sweep):
        facts += _sweep_facts(result)
    else:
        facts += _sample_facts(result)
    if result.failures and not isinstance(result, Run):
        facts.append(("Failed", f"{result.failures} measurements"))
    if result.journal:
        facts.append(("Journal", str(result.journal)))
    try:
        write_outputs(result, outs)
        facts += [("Saved", str(path)) for path in outs]
    finally:
        print_facts(facts)


def origin_facts(result: Snapshot) -> Facts:
    facts = [("Back end", result.backend.origin), ("Note", result.displacement)]
    return [(name, text) for name, text in facts if text]


def print_facts(facts: Facts) -> None:
    for name, text in facts:
        click.echo(f"{name:<10} {text}")


def _run_facts(run: Run) -> Facts:
    search, space = run.experiment.search, run.experiment.neuron.space
    label = STRATEGIES[search.strategy].label
    facts = [("Search", f"{label}, seed {search.seed}, {run.measurements:,} measurements")]
    if estimate := run.estimate:
        for name, dacs in space.blocks.items():
            facts.append(
                (name.capitalize(), " ".join(f"{value:>9}" for value in estimate.settings[dacs]))
            )
            if estimate.intervals:
                spans = (f"{low}–{high}" for low, high in estimate.intervals[dacs])
                facts.append(("  90 %", " ".join(f"{span:>9}" for span in spans)))
            if estimate.time_constants:
                taus = estimate.time_constants[dacs]
                facts.append(("  τ in µs", " ".join(f"{tau:>9.3g}" for tau in taus)))
    notes = [("Note", note) for note in run.notes]
    return [
        *facts,
        *validation_facts(run.experiment, run.validation),
        ("Verdict", run.verdict),
        *notes,
    ]


def _sweep_facts(sweep: Sweep) -> Facts:
    facts = [("Grid", f"{len(sweep.leak)} leaks × {len(sweep.coupling)} couplings")]
    lengths, heights, fitness = sweep.maps()
    if np.isfinite(fitness).any():
        row, column = np.unravel_index(np.nanargmin(fitness), fitness.shape)
        facts += [
            ("λ", f"{np.nanmin(lengths):.3g} to {np.nanmax(lengths):.3g} compartments"),
            ("h_00", f"{np.nanmin(heights):.4g} to {np.nanmax(heights):.4g} ADC steps"),
            ("Fittest", f"leak {sweep.leak[row]}, coupling {sweep.coupling[column]}"),
        ]
    return facts


def _sample_facts(result: Samples) -> Facts:
    facts: Facts = []
    site = result.experiment.neuron.input_site
    for sample in result.samples:
        facts += [
            ("Sample", f"{sample.label}, measured {len(sample.lengths):,}×"),
            ("Settings", " ".join(map(str, sample.settings))),
        ]
        found = statistics(result.experiment, sample)
        if sample.validation and sample.judged_by:
            facts += [("Target", target_text(sample.judged_by))]
        facts += [
            ("λ", length_text(result.experiment, found.length, found.length_sd)),
            ("h_00", f"{plus_minus(found.heights[site], found.height_sd, 4)} ADC steps"),
            ("Fading", " ".join(f"{height:.1f}" for height in found.heights)),
        ]
        if found.outliers:
            facts.append(("Outliers", f"{found.outliers:,} amplitudes, left out of these figures"))
        if sample.validation:
            facts.append(("Verdict", sample.validation.summary))
    return facts
