"""A paragraph that says how a solution was found, for a paper's methods."""

from dendrotune.experiment.cell_model import CellModel, Firing
from dendrotune.experiment.sources import Reference
from dendrotune.hardware.placement import spans_in_words
from dendrotune.registry import STRATEGIES, backend_entry
from dendrotune.results import Run
from dendrotune.sentences import joined_with_and
from dendrotune.text import counted

_OBJECTIVES = {
    "length": "the length constant",
    "length-amplitude": "the length constant and the EPSP at the input",
    "amplitudes": "the peaks of the EPSPs",
    "traces": "the time courses of the EPSPs",
}


def methods_paragraph(run: Run) -> str:
    middle = (_model, _stimuli) if run.experiment.target.aim.fires else (_target, _protocol)
    return " ".join(part(run) for part in (_place, *middle, _search, _validation))


def _place(run: Run) -> str:
    backend, neuron = run.backend, run.experiment.neuron
    shape = "chain" if neuron.tree.is_chain else "tree"
    where = [backend.label]
    if run.placement:
        where.append(f"circuits {spans_in_words(run.placement.circuits, ' to ')}")
    if backend.calibration:
        where.append(f"with the calibration of SHA-256 {backend.calibration}")
    elif not backend_entry(backend.name).users_code:
        where.append("with no calibration file")
    size = counted(neuron.compartments, "compartment")
    what = f"A spiking neuron of {size}" if neuron.parts else f"A passive {shape} of {size}"
    return f"{what} was tuned on {run.started:%Y-%m-%d} on {', '.join(where)}."


def _model(run: Run) -> str:
    target, neuron, scale = run.experiment.target, run.experiment.neuron, run.experiment.scale
    assert target.firing_model is not None
    sites = [
        f"{neuron.name_of(x.compartment)} as {_sort_of(x)}" for x in target.firing_model.firing
    ]
    origin = f" The model comes from {target.source.rstrip('.')}." if target.source else ""
    return (
        f"Its {len(neuron.genome().kinds)} parameters were set to match the voltage and the spikes "
        f"of a model that fires in {joined_with_and(sites)}.{origin} The speed-up was "
        f"{scale.speed_up:g}, and one ADC step stood for {scale.mv_per_step:g} mV."
    )


def _sort_of(firing: Firing) -> str:
    adapts = "adaptive " * bool(firing.a_ns or firing.b_pa)
    sort = f"{adapts}{'exponential' if firing.slope_mv else 'leaky'} integrate-and-fire"
    plateau = " that makes all-or-nothing plateaus" * firing.is_plateau
    return f"{'a' if sort.startswith('leaky') else 'an'} {sort} unit{plateau}"


def _stimuli(run: Run) -> str:
    experiment = run.experiment
    steps, held = sorted(experiment.judged_steps_pa), ""
    if steps:
        sizes = f"{steps[0]:g} to {steps[-1]:g}" if len(steps) > 1 else f"{steps[0]:g}"
        held = f" and had to match at {sizes} pA"
    trials = "separate trials of single inputs, pairs and inhibition, " * bool(experiment.assays)
    return (
        f"The stimuli were {trials}Poisson barrages of excitatory and inhibitory input, and steps "
        f"of current into {experiment.neuron.name_of(experiment.neuron.input_site)}, which lasted "
        f"{experiment.target.step_ms:g} ms{held}."
    )


def _target(run: Run) -> str:
    experiment, target = run.experiment, run.experiment.target
    matched = _OBJECTIVES.get(target.objective, f"the objective {target.objective}")
    if isinstance(basis := target.basis, Reference):
        codes = ", ".join(map(str, basis.settings))
        source = f"the chip's own response at the codes {codes}, measured {target.repeats} times"
    elif isinstance(basis, CellModel):
        source = f"a passive model, with a speed-up of {experiment.speed_up:g}"
    else:
        source = "the target"
    origin = f" ({target.source.rstrip('.')})" if target.source else ""
    kinds = joined_with_and([kind.name for kind in dict.fromkeys(experiment.neuron.genome().kinds)])
    return f"The {kinds} parameters were set to match {matched} of {source}{origin}."


def _protocol(run: Run) -> str:
    experiment, protocol = run.experiment, run.experiment.protocol
    weight = (
        "a tuned weight" if "weight" in experiment.neuron.tune else f"the weight {protocol.weight}"
    )
    count = len(experiment.inputs)
    sites = (
        f"each of {count} sites" if count > 1 else experiment.neuron.name_of(experiment.inputs[0])
    )
    return (
        f"The protocol of one measurement averaged {counted(protocol.spikes, 'EPSP')} at {sites}, "
        f"evoked by {counted(protocol.sources, 'simultaneous spike source')} of {weight}."
    )


def _search(run: Run) -> str:
    search = run.experiment.search
    strategy = f'The strategy "{STRATEGIES[search.strategy].label}"'
    if search.reads("population"):
        parallel = ", in parallel" if search.is_parallel else ""
        source = "Deb et al. 2002" if search.strategy == "nsga-ii" else "Stock et al. 2023"
        strategy += f" ({source}; a population of {search.population}{parallel})"
    runs = f", and the run {run.hardware_runs:,} hardware runs in all" if run.hardware_runs else ""
    spent = counted(run.measurements, "measurement")
    return f"{strategy} with the seed {search.seed} took {spent}{runs}."


def _validation(run: Run) -> str:
    if run.validation is None:
        return "The result was not validated."
    repeats = counted(run.validation.repeats, "further measurement")
    verdict = f"The verdict rests on {repeats} of the result."
    if run.experiment.target.aim.fires:
        return f"{verdict.rstrip('.')}, with input that the search had not seen."
    if run.experiment.target.readout is None:
        return verdict
    return f"{verdict} Each compartment's read-out gain was estimated, and taken out."
