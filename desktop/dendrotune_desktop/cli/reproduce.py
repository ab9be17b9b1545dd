"""reproduce: the paper's experiments, with their figures and a report."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dendrotune_desktop.cli import options
from dendrotune_desktop.cli.facts import print_facts
from dendrotune_desktop.cli.help import command
from dendrotune_desktop.cli.outputs import check_folder, folder_option

if TYPE_CHECKING:
    from dendrotune.jobs.job import Job, S
    from dendrotune.results import Snapshot
    from dendrotune_desktop.cli.illustrator import Illustrator


@command()
@folder_option("The folder for report.md, the figures and the runs.")
@click.option("--seed", type=int, default=0, show_default=True, help="The first run's seed.")
@options.backend_options
def reproduce(folder: Path, seed: int, **backend: Any) -> None:
    """Repeat all experiments of the paper, and draw its figures.

    The paper is Stock et al., Open Research Europe 3:144. The report says which of its claims are
    met. After an interruption, the same command goes on from there.
    """
    from dendrotune_desktop.cli.illustrator import start_illustrator

    with start_illustrator() as illustrator:
        _reproduce(folder, seed, backend, illustrator)


def _reproduce(folder: Path, seed: int, backend: dict[str, Any], illustrator: Illustrator) -> None:
    from dendrotune.files.disk import write_whole, writing
    from dendrotune.files.kinds import Kind, check_replaceable
    from dendrotune.jobs.paper import Reproduction, report, score
    from dendrotune.registry import backend_entry
    from dendrotune.results import Samples
    from dendrotune.storage.export import save
    from dendrotune.storage.workstation import backend_choice
    from dendrotune_desktop.cli.drive import RUNS_ARE_KEPT, announce_if_slow, drive
    from dendrotune_desktop.plots.paper import FIGURES

    choice = backend_choice(**backend)
    reproduction = Reproduction(choice, folder, seed)
    repeats = ("variation", "validation")
    data = dict.fromkeys(repeats, Kind.REPEATS) | {"sweep": Kind.SWEEP}
    check_folder(
        folder,
        {figure: data.get(jobs[0], Kind.PLOT_DATA) for figure, jobs in FIGURES.items()},
        {"report.md": Kind.REPORT} | {f"runs/{name}.csv": Kind.REPEATS for name in repeats},
    )
    entry = backend_entry(choice.name)
    if announce_if_slow("The whole paper", reproduction.seconds, choice) or entry.users_code:
        illustrator.check()
    with writing(folder):
        (folder / "runs").mkdir(parents=True, exist_ok=True)

    def follow(name: str, job: Job[S]) -> S:
        def keep(part: Snapshot) -> str:
            if isinstance(part, Samples):
                save(part, folder / "runs" / f"{name}.csv")
            return RUNS_ARE_KEPT

        result = drive(job, keep)
        illustrator.add(name, result)
        keep(result)
        return result

    paper = reproduction.run(follow, illustrator.process)
    check_replaceable(folder / "report.md", Kind.REPORT)
    write_whole(folder / "report.md", report(paper, list(FIGURES)))
    claims = score(paper)
    illustrator.deliver(folder)
    origin = paper.sweep.backend.origin
    print_facts([("Back end", origin), ("Claims", claims), ("Report", str(folder / "report.md"))])
