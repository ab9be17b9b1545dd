"""What commands put out: two-column summaries, and the data and pictures of --out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dendrotune_desktop.cli.options import PATH, F, chosen_units

if TYPE_CHECKING:
    from dendrotune.files.kinds import Kind
    from dendrotune.results import Run, Samples, Sweep

Facts = list[tuple[str, str]]


def print_facts(facts: Facts) -> None:
    """Prints the facts in two columns, leaving out those that have no text."""
    facts = [(name, text) for name, text in facts if text]
    width = max([10, *(len(name) for name, _ in facts)])
    for name, text in facts:
        click.echo(f"{name:<{width}} {text}")


def fault_facts(faults: Mapping[int, object]) -> Facts:
    return [(f"Circuit {circuit}", f"Bad: {fault}.") for circuit, fault in faults.items()]


@contextmanager
def printed_afterwards(facts: Facts, saved: Sequence[Path] = ()) -> Iterator[None]:
    """Prints the facts after a block that saves files, and names those if it succeeds.

    In this order a closed pipe does not cost the files, and a full disk does not hide the result.
    """
    try:
        yield
        facts = facts + [("Saved", str(path)) for path in saved]
    finally:
        print_facts(facts)


PICTURES = (".png", ".svg", ".pdf")


def out_option(data: str) -> Callable[[F], F]:
    text = f"Save {data}, or the plot (.png, .svg, .pdf). May be given several times."
    return click.option("--out", "outs", type=PATH, multiple=True, help=text)


def folder_option(text: str) -> Callable[[F], F]:
    return click.option("--out", "folder", type=PATH, required=True, metavar="DIR", help=text)


def figure_files(folder: Path, figure: str) -> list[Path]:
    """A figure's data and its pictures, as a folder of results holds them."""
    return [folder / f"{figure}{suffix}" for suffix in (".csv", *PICTURES)]


def check_folder(folder: Path, figures: Mapping[str, Kind], files: Mapping[str, Kind]) -> None:
    """Refuses a folder in which other files would be replaced, before chip time is spent.

    `figures` has the kind of each figure's data.
    """
    from dendrotune.files.kinds import Kind, check_replaceable

    pictures = {figure + suffix: Kind.PLOT for figure in figures for suffix in PICTURES}
    data = {f"{figure}.csv": kind for figure, kind in figures.items()}
    for name, kind in {**files, **pictures, **data}.items():
        if (folder / name).parent.is_dir():
            check_replaceable(folder / name, kind)


def check_outputs(outs: Sequence[Path], data: Mapping[str, Kind]) -> None:
    """Refuses outputs that could not be written, before chip time is spent.

    `data` holds the suffixes that are allowed beside pictures. No output may replace a file that
    the command reads.
    """
    from dendrotune.files.kinds import Kind
    from dendrotune.storage.export import check_destination

    kinds, inputs = {**data, **dict.fromkeys(PICTURES, Kind.PLOT)}, _named_files()
    for path in outs:
        check_destination(path, kinds, inputs)
        if kinds[path.suffix.lower()] in (Kind.PLOT, Kind.PLOT_DATA):
            start_drawing()


def _named_files() -> list[Path]:
    given = click.get_current_context().params
    named = [
        given.get(key) for key in ("source", "table", "divide_by", "start", "journal", "chip_model")
    ]
    module, is_function, _ = (given.get("name") or "").partition(":")
    rig = f"{module.replace('.', '/')}.py" if is_function else None
    return [Path(each) for each in (*named, *given.get("solutions", ()), rig) if each]


def write_outputs(result: Run | Sweep | Samples, outs: Sequence[Path]) -> None:
    from dendrotune.storage.export import save

    for path in outs:
        if not _is_picture(path):
            save(result, path)
    if pictures := [path for path in outs if _is_picture(path)]:
        from dendrotune_desktop.cli.picture import draw

        draw(result, pictures, chosen_units(result))


def start_drawing() -> None:
    from dendrotune_desktop.qt import application

    application(offscreen=True)


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURES
