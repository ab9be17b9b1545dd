"""Which channels stand for the compartments, and which of their sweeps can be used."""

import json
import shlex
from collections.abc import Iterable, Sequence

from dendrotune import limits
from dendrotune.errors import InputError, Question
from dendrotune.targets.recordings.choices import Choices
from dendrotune.targets.recordings.recording import CellRecording, Channel
from dendrotune.targets.tables.headings import site_and_sweep
from dendrotune.text import listed

NO_CURRENT = "none"
SPIKES = "spikes"


def sites_of(recording: CellRecording, choices: Choices) -> list[Channel]:
    """The channels of compartments 0, 1, ...: those chosen, or else those that names suggest."""
    if not choices.channels:
        return _proposed_sites(recording)
    sites = [recording.channel(name, "channels") for name in choices.channels]
    for site in sites:
        if site.why_no_voltage:
            raise InputError(f"{site.name!r} {site.why_no_voltage}, so it is no site", "channels")
        if sites.count(site) > 1:
            raise InputError(f"{site.name!r} is named twice", "channels")
    return sites


def _proposed_sites(recording: CellRecording) -> list[Channel]:
    voltages = [each for each in recording.channels if each.kind == "voltage"]
    if not voltages:
        causes = [
            f"{each.name!r} {each.why_no_voltage or 'is named like a stimulus'}"
            for each in recording.channels[:6]
        ]
        raise InputError(f"no channel is a membrane's voltage: {'; '.join(causes)}")
    _ask_for_protocol(voltages)
    labels = [site_and_sweep(each.name)[0] for each in voltages]
    if len(voltages) == 1 or (all(labels) and len(labels) <= limits.RECORDING_SITES):
        return voltages[::-1] if labels[-1] == "soma" else voltages
    names = [each.name for each in voltages]
    raise Question(
        f"{listed(list(map(repr, names)))} are voltages. Which stand for compartments 0, 1, ...?",
        shlex.join(word for name in names[:2] for word in ("--channel", name)),
        f"channels = {json.dumps(names[:2], ensure_ascii=False)}",
    )


def _ask_for_protocol(voltages: Sequence[Channel]) -> None:
    """Voltages that share no sweep are no sites of one recording. The quietest is proposed."""
    sweeps = [sweep for each in voltages for sweep in each.signals]
    if len(voltages) == 1 or len(set(sweeps)) < len(sweeps):
        return
    quietest = max(voltages, key=lambda x: sum(x.spike_in(k) is None for k in x.signals)).name
    raise Question(
        f"{listed([repr(x.name) for x in voltages])} were recorded at different times. Which is "
        f"to be used? {quietest!r} has the most sweeps without spikes.",
        shlex.join(["--channel", quietest]),
        f"channels = {json.dumps([quietest], ensure_ascii=False)}",
    )


def current_of(recording: CellRecording, choices: Choices) -> Channel | None:
    """The channel of the injected current: the one chosen, or else the only one that varies.

    A command has no noise, so it comes first, unless a recorded current shows it to be misscaled.
    """
    if choices.current is None:
        currents = [each for each in recording.channels if each.kind == "current"]
        stepped = [each for each in currents if each.extremes[1] > each.extremes[0]]
        if choices.channels:
            # A folder may hold several protocols, each with a current of its own.
            sweeps = recording.channel(choices.channels[0], "channels").signals.keys()
            stepped = [each for each in stepped if sweeps & each.signals.keys()]
        commands = [each for each in stepped if each.is_command]
        if len(commands) == 1:
            return next((each for each in stepped if each.rescales(commands[0])), commands[0])
        return stepped[0] if len(stepped) == 1 else None
    if choices.current.strip().lower() == NO_CURRENT:
        return None
    if (current := recording.channel(choices.current, "current")).kind != "current":
        raise InputError(f"{current.name!r} is not in pA, nA or A", "current")
    return current


def unusable_sweeps(
    recording: CellRecording, sites: Sequence[Channel], choices: Choices
) -> dict[int, str]:
    """The sweeps that are dropped or lack a channel, each with its cause."""
    if (last := max(choices.drop_sweeps, default=1)) not in recording.sweeps:
        raise InputError(f"there is no sweep {last}, only {len(recording.sweeps)}", "drop_sweeps")
    causes = dict.fromkeys(choices.drop_sweeps, "dropped")
    for sweep in recording.sweeps:
        if sweep in causes:
            continue
        if any(is_missing := [sweep not in site.signals for site in sites]):
            causes[sweep] = "of other channels" if all(is_missing) else "a channel is missing"
    return causes


def causes_text(causes: dict[int, str]) -> str:
    """Words for sweeps and their causes, such as "sweeps 2-4, 7 (spikes); sweep 9 (dropped)"."""
    groups: dict[str, list[int]] = {}
    for sweep, cause in sorted(causes.items()):
        groups.setdefault(cause, []).append(sweep)
    return "; ".join(f"{sweeps_text(sweeps)} ({cause})" for cause, sweeps in groups.items())


def sweeps_text(sweeps: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for sweep in sweeps:
        if runs and runs[-1][1] == sweep - 1:
            runs[-1][1] = sweep
        else:
            runs.append([sweep, sweep])
    names = [str(first) if first == last else f"{first}-{last}" for first, last in runs]
    noun = "sweep" if runs[0][0] == runs[-1][1] else "sweeps"
    return f"{noun} {listed(names, 12)}"
