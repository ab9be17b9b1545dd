"""Asks for the units and the sampling interval that a file lacks, and applies the answers."""

import json
import shlex
from dataclasses import replace

from dendrotune.errors import Question
from dendrotune.targets.recordings.choices import NO_UNIT, TIME, Choices
from dendrotune.targets.recordings.signal import Series, converted


class NoInterval(Question):
    """The file does not say how far apart its samples are."""

    def __init__(self) -> None:
        question = "there are no times. What is the sampling interval, in ms?"
        super().__init__(question, "--interval 0.1", "interval_ms = 0.1")


class NoUnit(Question):
    """The file gives no unit for a channel, or for the time."""

    def __init__(self, name: str, question: str, example: str) -> None:
        answer = f"{name}={example}"
        written = f"units = {json.dumps([answer], ensure_ascii=False)}"
        super().__init__(question, shlex.join(["--unit", answer]), written)
        self.name = name


def time_unit(choices: Choices, evidence: str) -> str:
    """The unit of time that the user has given. Asks if there is none."""
    if unit := choices.unit_of(TIME):
        return unit
    raise NoUnit(TIME, f"there is no unit of time, and {evidence}. Is that in s, ms or µs?", "s")


def unit_question(channel: str, example: str) -> NoUnit:
    question = f"{channel!r:.40} states no unit. Is it in mV, V, pA, nA or A?"
    return NoUnit(channel, f"{question} With {NO_UNIT}, it is passed over.", example)


def with_unit(series: Series, choices: Choices) -> Series:
    """The series with the unit that the user has given it, if it has none of its own."""
    unit = choices.unit_of(series.channel)
    if series.stated_unit or unit in ("", NO_UNIT):
        return series
    signal, factor = series.signal, converted(unit)[1]
    scaled = replace(signal, gain=factor * signal.gain, offset=factor * signal.offset)
    return series._replace(stated_unit=unit, signal=scaled)
