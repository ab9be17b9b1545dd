"""The experiments that a mean EPSP and a fitted model give."""

from collections.abc import Sequence
from dataclasses import replace

from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.reduction.experiment import chip_experiment
from dendrotune.targets.recordings.averaging import Response
from dendrotune.targets.recordings.choices import Choices, Span
from dendrotune.targets.recordings.passive_fit import PassiveFit
from dendrotune.targets.tables.traces import Sweeps, trace_table

_LATEST_PEAK = 0.7
"""When an EPSP must have peaked, as a share of the time that follows the event."""
_SYNAPSES_PER_MEMBRANE = 5
"""Unless it is stated, the synapse is so many times as quick as the membrane."""


def of_epsps(
    response: Response,
    names: Sequence[str],
    site: int,
    event: float,
    baseline: Span,
    speed_up: float | None,
) -> tuple[Experiment, list[str]]:
    """The experiment that wants the shapes of the mean EPSPs, and remarks on them."""
    times = response.times
    end = times[response.is_used][-1]
    kept = response.within(baseline) | ((times >= event) & (times <= end))
    sweeps: Sweeps = {
        (k, site): [(1000 * (times[kept] - event), response.bridged(k)[kept])]
        for k in range(len(names))
    }
    remarks: list[str] = []
    table, _ = trace_table(sweeps, "mV", "", "ms", remarks, from_onset=True)
    if table.peak_us > _LATEST_PEAK * table.traces[0].times[-1]:
        raise InputError("the response rises to the end, as a drift does; an EPSP must decay")
    blank = {"neuron": {"compartments": max(len(names), 2)}, "search": {"strategy": "guided"}}
    applied = replace(table, source="the recording").applied_to(
        Experiment.parse(blank).with_suggested(["search.strategy"]), speed_up=speed_up
    )
    return applied.edited({"neuron.names": _names(names)}), remarks


def of_model(fit: PassiveFit, names: Sequence[str], site: int, choices: Choices) -> Experiment:
    """The experiment that wants the EPSPs of a fitted model."""
    return chip_experiment(
        range(len(fit.coupling_ns)),
        fit.capacitance_pf.tolist(),
        fit.leak_ns.tolist(),
        fit.coupling_ns.tolist(),
        tau_syn_ms(fit, choices),
        _names(names),
        choices.speed_up,
        site,
        sites=None if len(names) > 1 else (0,),
        recording_error=round(100 * fit.error, 2),
        inputs=fit.fixed_inputs if len(fit.fixed_inputs) < len(names) else None,
    )


def tau_syn_ms(fit: PassiveFit, choices: Choices) -> float:
    return choices.tau_syn_ms or float(f"{fit.slowest_ms.value / _SYNAPSES_PER_MEMBRANE:.1g}")


def _names(channels: Sequence[str]) -> list[str]:
    """The names of the compartments. A single site gets a second one, as the chip needs two."""
    names = [channel[-60:] for channel in channels]
    return names if len(names) > 1 else [*names, "not recorded"]
