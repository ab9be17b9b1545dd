"""What a passive fit says about a cell, beside the recording's own numbers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from dendrotune.experiment import Experiment
from dendrotune.targets.recordings.choices import Choices
from dendrotune.targets.recordings.passive_fit import ASSUMED_PF, PassiveFit, Value
from dendrotune.text import two_digits

_PLAUSIBLE_REST_MV = (-120.0, -30.0)
_SUBTRACTED_MV = 1.0
_SYNAPSES_PER_MEMBRANE = 5
"""Unless it is stated, the synapse is so many times as quick as the membrane."""
_NOTABLE = 0.02
"""As a share of the response. A smaller sag, drift or imbalance is fitted, but not mentioned."""


class Property(NamedTuple):
    """One property of the cell, as read off the recording and as fitted."""

    key: str
    name: str
    unit: str
    measured: float | None
    fitted: Value | None

    @property
    def measured_text(self) -> str:
        return "" if self.measured is None else _with_unit(_digits(self.measured), self.unit)

    @property
    def fitted_text(self) -> str:
        if self.fitted is None:
            return ""
        return _with_unit(f"{_digits(self.fitted.value)} ± {two_digits(self.fitted.sd)}", self.unit)


def _digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _with_unit(number: str, unit: str) -> str:
    return f"{number} {unit}".strip()


def properties(fit: PassiveFit, names: tuple[str, ...]) -> list[Property]:
    """The rows of a table that sets the recording's own numbers beside the fit."""
    own, is_scaled = fit.measured, fit.is_scaled
    rows = [
        Property("rest_mv", "rest", "mV", round(own.rest_mv, 1), None),
        Property(
            "input_resistance_mohm",
            "input resistance",
            "MΩ",
            own.resistance_mohm,
            fit.resistance_mohm if is_scaled else None,
        ),
        Property("tau_ms", "τ", "ms", own.tau_ms, fit.slowest_ms),
        Property("capacitance_pf", "capacitance", "pF", None, fit.total_pf if is_scaled else None),
        Property("sag_percent", "sag", "%", round(100 * own.sag, 0), None),
    ]
    for site, (name, ratio) in enumerate(zip(names, fit.ratios, strict=False)):
        if site != fit.input_site:
            label = "steady-state ratio" + (f" at {name}" if len(fit.ratios) > 2 else "")
            rows.append(Property(f"ratio_{site}", label, "", float(own.ratios[site]), ratio))
    return [row for row in rows if row.measured is not None or row.fitted]


def model_remarks(fit: PassiveFit, names: tuple[str, ...], choices: Choices) -> list[str]:
    rows = properties(fit, names)
    own = ", ".join(f"{x.name} {x.measured_text}" for x in rows if x.measured_text)
    fitted = ", ".join(f"{x.name} {x.fitted_text}" for x in rows if x.fitted_text)
    article, tau_syn = (
        "a" if choices.tau_syn_ms else "an assumed",
        tau_syn_ms(fit, choices),
    )
    within = two_digits(max(100 * fit.error, 0.1))
    return [
        f"Read off the recording: {own}.",
        *_doubts(fit),
        *_blemishes(fit),
        f"A passive model fits to {within} % of the response, beyond its noise: {fitted}.",
        *_limits(fit),
        f"Its EPSPs are wanted for {article} synaptic τ of {tau_syn:g} ms.",
    ]


def _doubts(fit: PassiveFit) -> Iterator[str]:
    rest, (low, high) = fit.measured.rest_mv, _PLAUSIBLE_REST_MV
    if abs(rest) > _SUBTRACTED_MV and not low < rest < high:
        yield (
            f"A rest of {rest:.0f} mV is implausible. Has the voltage an offset, or is the cell "
            "unwell? An offset changes nothing here."
        )
    if fit.is_implausible:
        yield "No cell has this capacitance and resistance. Is the size of the current right?"


def _blemishes(fit: PassiveFit) -> Iterator[str]:
    resistance = fit.resistance_mohm.value
    if (bridge := fit.bridge_mohm) and abs(bridge.value) > max(
        _NOTABLE * resistance, 3 * bridge.sd
    ):
        size = f"{100 * bridge.value / resistance:.0f} % of the input resistance"
        if fit.is_scaled:
            size = f"{bridge.value:.2g} MΩ"
        yield f"The bridge is unbalanced by {size}, which is kept out of the model."
    if abs(fit.drift_mv) > _NOTABLE * abs(fit.measured.steady_mv):
        yield f"The baseline drifts by {fit.drift_mv:.2g} mV, which is kept out of the model."
    if (sag := fit.sag) and abs(sag.resistance_mohm / resistance - 1) > _NOTABLE:
        what = "sags" if sag.resistance_mohm > resistance else "creeps on"
        without = f"{_digits(sag.resistance_mohm)} MΩ and " if fit.is_scaled else ""
        yield (
            f"The voltage {what}, as under a slow current of {sag.ms:.0f} ms. Without that, the "
            f"cell would have {without}a τ of {sag.slowest_ms:.3g} ms. A passive neuron has no "
            "sag, so the model keeps the cell's capacitance and its steady state."
        )


def _limits(fit: PassiveFit) -> Iterator[str]:
    if not fit.is_scaled:
        yield f"No amplitude is known, so {ASSUMED_PF:g} pF are assumed, which changes no shape."
    if fit.is_rough:
        yield "The recording fixes these only roughly; more sweeps or larger steps would help."
    if fit.is_at_limit:
        yield "One of its ratios is at the limit of what the chip can follow."
    if len(fit.fixed_inputs) < len(fit.ratios):
        yield "The recording leaves open how the other sites answer input, so that is not wanted."


def fit_facts(fit: PassiveFit, names: tuple[str, ...], experiment: Experiment) -> dict[str, Any]:
    """What `inspect` reports of the fit, in JSON's types."""
    rows = properties(fit, names)
    fitted = {x.key: {"value": x.fitted.value, "sd": x.fitted.sd} for x in rows if x.fitted}
    return {
        "model": experiment.target.model_dump(mode="json", exclude_none=True)["model"],
        "residual_mv": round(fit.residual_mv, 4),
        "measured": {x.key: x.measured for x in rows if x.measured is not None},
        "fitted": fitted,
        "sag": fit.sag._asdict() if fit.sag else None,
        "bridge_mohm": fit.bridge_mohm.value if fit.bridge_mohm and fit.is_scaled else None,
        "drift_mv": round(fit.drift_mv, 4),
    }


def tau_syn_ms(fit: PassiveFit, choices: Choices) -> float:
    return choices.tau_syn_ms or float(f"{fit.slowest_ms.value / _SYNAPSES_PER_MEMBRANE:.1g}")
