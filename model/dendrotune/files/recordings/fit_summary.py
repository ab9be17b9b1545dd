"""What a passive fit says about a cell, in words and as data."""

from typing import Any

from dendrotune.experiment import Experiment
from dendrotune.files.recordings import targets
from dendrotune.files.recordings.choices import Choices, Pulse
from dendrotune.files.recordings.passive_fit import ASSUMED_PF, PassiveFit
from dendrotune.report.steady_state import model_ratios


def model_remarks(
    fit: PassiveFit, pulses: tuple[Pulse, ...], experiment: Experiment, choices: Choices
) -> list[str]:
    ratios = ", ".join(f"{ratio:.3f}" for ratio in model_ratios(experiment).values())
    attenuation = f" and a steady-state ratio of {ratios}" if ratios else ""
    remarks = [
        f"A passive model fits to {fit.residual_mv:.2g} mV RMS, with a slowest time constant of "
        f"{fit.slowest_ms:.3g} ms{attenuation}."
    ]
    if fit.is_at_limit:
        remarks.append("One of its ratios is at the limit of what the chip can follow.")
    is_scaled = any(pulse.amplitude_pa for pulse in pulses)
    if fit.electrode_share:
        size = f"{100 * fit.electrode_share:.0f} % of the response"
        if is_scaled:
            size = f"{fit.electrode_mohm:.2g} MΩ"
        remarks.append(f"The bridge is unbalanced by {size}, which is kept out of the model.")
    if is_scaled:
        remarks.append(f"Its capacitance is {fit.capacitance_pf.sum():,.0f} pF.")
    else:
        remarks.append(
            f"No amplitude is known, so {ASSUMED_PF:g} pF are assumed, which changes no shape."
        )
    article = "a" if choices.tau_syn_ms else "an assumed"
    tau_syn = targets.tau_syn_ms(fit, choices)
    return [*remarks, f"Its EPSPs are wanted for {article} synaptic τ of {tau_syn:g} ms."]


def fit_facts(fit: PassiveFit, experiment: Experiment) -> dict[str, Any]:
    """What `inspect` reports of the fit, in JSON's types."""
    model = experiment.target.model_dump(mode="json", exclude_none=True)["model"]
    return {"model": model, "residual_mv": round(fit.residual_mv, 4)}
