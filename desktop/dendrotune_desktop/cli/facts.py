"""Summaries as the terminal shows them: a name and a text on each line."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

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
