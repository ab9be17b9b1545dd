"""stimulate and report: playing a protocol to a solution, and printing solutions as a PDF."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.options import PATH, command
from dendrotune_desktop.cli.outputs import Facts, printed_afterwards, start_drawing

if TYPE_CHECKING:
    from dendrotune.storage.stimulation import Stimulation

_STIMULI_SHOWN = 12


@command()
@click.argument("solution", type=options.PATH)
@click.argument("protocol", type=options.PATH)
@click.option("--out", type=options.PATH, help="Save the voltages and spike times (.json).")
@options.seed_option
@options.backend_options
def stimulate(
    solution: Path, protocol: Path, out: Path | None, seed: int | None, **backend: Any
) -> None:
    """Play synaptic inputs and steps of current to a solution.

    PROTOCOL is a TOML file in ms and pA. It is played on the solution's own back end.
    """
    from dendrotune.jobs.loading import load_run
    from dendrotune.jobs.stimulate import StimulateSpec
    from dendrotune.storage.export import check_destination
    from dendrotune.storage.stimulation import OUTPUTS, read_protocol
    from dendrotune_desktop.cli.drive import drive

    def keep(part: Stimulation) -> str:
        if not (out and part.spikes_ms):
            return ""
        part.save(out)
        return f"The repeats so far are saved in {out}."

    job = StimulateSpec(load_run(solution), read_protocol(protocol), seed).on(**backend)
    if out:
        check_destination(out, OUTPUTS, [solution, protocol])
    done = drive(job, keep)
    with printed_afterwards(_facts(done), [out] if out else []):
        if out:
            done.save(out)


def _facts(result: Stimulation) -> Facts:
    import numpy as np

    from dendrotune.units import Units
    from dendrotune_desktop.cli.summary import closing_facts, origin_facts
    from dendrotune_desktop.wording import plus_minus

    neuron, voltages = result.experiment.neuron, result.voltages_mv
    given = [
        (
            key.replace(".", " ").capitalize(),
            f"{each.pa:,.4g} pA into {neuron.name_of(each.compartment)}, for {asked.pa:,g} wanted"
            + (
                "" if each.is_measured else " (the tuning had no input there, so this is estimated)"
            ),
        )
        for (key, asked), each in zip(result.protocol.stimuli(), result.given, strict=True)
    ]
    unit = "mV" if neuron.parts else "mV above rest"
    counts = np.array([[len(times) for times in repeat] for repeat in result.spikes_ms])
    spikes = [
        f"{plus_minus(own.mean(), own.std(), 4)} in {neuron.name_of(site)}"
        for site, own in enumerate(counts.T)
        if own.any() or site in neuron.parts.get("threshold", ())
    ]
    return [
        *origin_facts(result),
        *given[:_STIMULI_SHOWN],
        ("", f"and {len(given) - _STIMULI_SHOWN} more" if given[_STIMULI_SHOWN:] else ""),
        ("Highest", f"{' '.join(f'{x:.3g}' for x in voltages.max(axis=1))} {unit}"),
        ("Lowest", f"{' '.join(f'{x:.3g}' for x in voltages.min(axis=1))} {unit}"),
        ("Spikes", ", ".join(spikes)),
        *closing_facts(result, Units.of(result.experiment, "cell", result.scaling)),
    ]


@command()
@click.argument("solutions", metavar="SOLUTION...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, required=True, help="The PDF to write.")
@options.units_option
def report(solutions: Sequence[Path], out: Path) -> None:
    """Write a PDF report of one or several solutions.

    It shows each one's neuron, EPSPs, residuals, parameters and methods. SOLUTION may also be a
    journal, or a folder that 'replicate' wrote.
    """
    from dendrotune.jobs.loading import load_neurons, load_run
    from dendrotune.results import Run
    from dendrotune_desktop.wording import left_out, unsolved

    runs: list[Run] = []
    lacking: list[str] = []
    for path in solutions:
        if path.is_dir():
            neurons = load_neurons(path)
            runs += [run for run in neurons.runs if run.estimate]
            lacking += unsolved(neurons)
        else:
            runs.append(load_run(path))
    start_drawing()
    from dendrotune_desktop.plots.export import finish
    from dendrotune_desktop.plots.report import report_steps

    remark = left_out(lacking)
    finish(report_steps(runs, out, options.chosen_units(*runs), remark))
    if remark:
        click.echo(remark)
    click.echo(f"Saved {out}")
