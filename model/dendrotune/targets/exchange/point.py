"""Integrate-and-fire neurons from NeuroML 2 or PyNN, as models that fire."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dendrotune.arguments import checked
from dendrotune.errors import InputError
from dendrotune.experiment import Experiment
from dendrotune.experiment.cell_model import CellModel
from dendrotune.files.disk import read_text, reading
from dendrotune.files.kinds import Kind, identify, refusal
from dendrotune.targets.exchange.documents import chosen, documents, quantity
from dendrotune.targets.firing.point_neuron import experiment_of
from dendrotune.text import listed

_ASSUMED_PF = 100.0
_NEAR_THE_PEAK = 5
"""In slopes. From this far above the threshold on, it hardly matters where a spike is counted."""
_OF_ADEX = ("v_spike", "delta_T", "a", "b", "tau_w")
_OF_NEUROML = {
    "C": ("capacitance_pf", "pF"),
    "g_l": ("leak_ns", "nS"),
    "leak_conductance": ("leak_ns", "nS"),
    "tau": ("tau_ms", "ms"),
    "EL": ("rest_mv", "mV"),
    "leak_reversal": ("rest_mv", "mV"),
    "thresh": ("spike_mv", "mV"),
    "VT": ("threshold_mv", "mV"),
    "del_t": ("slope_mv", "mV"),
    "reset": ("reset_mv", "mV"),
    "refract": ("refractory_ms", "ms"),
    "a": ("a_ns", "nS"),
    "b": ("b_pa", "pA"),
    "tauw": ("tau_w_ms", "ms"),
}
_OF_PYNN = {
    "cm": ("capacitance_pf", 1000),
    "tau_m": ("tau_ms", 1),
    "v_rest": ("rest_mv", 1),
    "v_spike": ("spike_mv", 1),
    "v_thresh": ("threshold_mv", 1),
    "delta_T": ("slope_mv", 1),
    "v_reset": ("reset_mv", 1),
    "tau_refrac": ("refractory_ms", 1),
    "a": ("a_ns", 1),
    "b": ("b_pa", 1000),
    "tau_w": ("tau_w_ms", 1),
    "tau_syn_E": ("tau_syn_ms", 1),
    "tau_syn_I": ("tau_inh_ms", 1),
}
_CELLS = ("ad_ex_ia_f_cells", "iaf_cells", "iaf_ref_cells", "iaf_tau_cells", "iaf_tau_ref_cells")
_PYNN_CELLS = (
    *("IF_curr_exp", "IF_curr_alpha", "IF_cond_exp", "IF_cond_alpha"),
    *("EIF_cond_exp_isfa_ista", "EIF_cond_alpha_isfa_ista"),
)


@checked
def read_model(source: Any, id: str | None = None) -> Experiment:
    """Makes an experiment of a LIF or AdEx neuron from NeuroML 2 or PyNN.

    Parameters
    ----------
    source : path, dict or PyNN cell type
        A NeuroML file, or PyNN's parameters in its own units (nF, ms, mV, nA, and nS for `a`).
        They may stand in a JSON file. PyNN's defaults fill in those that are missing.
    id : str, optional
        The cell to take from a NeuroML file that holds several.

    Returns
    -------
    Experiment
        Its `target.source` lists whatever was left out.

    Examples
    --------
    >>> lif = dendrotune.read_model({"cm": 0.2, "tau_m": 15.0, "v_thresh": -52.0})
    """
    if isinstance(source, Mapping):
        return _of_pynn("PyNN's parameters", source)
    if hasattr(source, "parameter_space"):
        if not (space := source.parameter_space).is_homogeneous:
            raise InputError("its parameters differ between neurons; give those of one", "source")
        kind = type(source).__name__
        return _of_pynn(kind, {key: x.base_value for key, x in space.items()}, kind)
    if not isinstance(source, str | Path):
        raise InputError("must be a path, a dictionary or a cell type of PyNN", "source")
    with reading(path := Path(source)):
        if (found := identify(path)) is not Kind.POINT_NEURON:
            raise refusal(path, found, Kind.POINT_NEURON.value)
        if (text := read_text(path)).lstrip().startswith("{"):
            try:
                return _of_pynn(path.name, json.loads(text))
            except json.JSONDecodeError as error:
                raise InputError(f"is not valid JSON: {error}") from None
        files, lists = list(documents(path)), (*_CELLS, *_PYNN_CELLS)
        cells = [x for file in files for name in lists for x in getattr(file, name)]
        cell = chosen(cells, id, "LIF or AdEx cell, and no cell with a morphology")
        name, kind = f"{cell.id} of {path.name}", type(cell).__name__
        if kind in _PYNN_CELLS:
            keys = (*_OF_PYNN, "i_offset")
            given = {key: x for key in keys if (x := getattr(cell, key, None)) is not None}
            # NeuroML's copy of PyNN's AdEx has its a in µS.
            return _of_pynn(name, given | ({"a": 1000 * given["a"]} if "a" in given else {}), kind)
        stated = (key for key in _OF_NEUROML if hasattr(cell, key))
        values = {_OF_NEUROML[key][0]: quantity(cell, key, _OF_NEUROML[key][1]) for key in stated}
        rest = any(file.networks for file in files) * ["the network"]
        return _experiment(name, values, rest)


def _of_pynn(name: str, given: Mapping[str, Any], kind: str = "") -> Experiment:
    from pyNN.standardmodels import cells

    known = {key.lower(): key for key in (*_OF_PYNN, "i_offset", "e_rev_E", "e_rev_I")}
    if unknown := [str(key) for key in given if str(key).lower() not in known]:
        raise InputError(f"PyNN's LIF and AdEx neurons have no {listed(unknown)}")
    given = {known[key.lower()]: x for key, x in given.items()}
    usual = cells.EIF_cond_exp_isfa_ista if given.keys() & _OF_ADEX else cells.IF_curr_exp
    stated, values = usual.default_parameters | given, {}
    for key, (ours, factor) in _OF_PYNN.items():
        if key in stated:
            if isinstance(stated[key], bool) or not isinstance(stated[key], int | float):
                raise InputError(f"must be a number, not {stated[key]!r:.40}", key)
            values[ours] = factor * stated[key]
    if values["capacitance_pf"] > 20_000:
        raise InputError(f"{stated['cm']:g} looks like pF, but PyNN's unit is nF", "cm")
    left_out: dict[str, object] = {
        f"its steady current of {stated['i_offset']} nA": stated["i_offset"],
        "its synapses' conductances, which become currents": "cond" in kind or "e_rev_E" in given,
        "its synapses' rise": "alpha" in kind,
    }
    return _experiment(name, values, [words for words, is_so in left_out.items() if is_so])


def _experiment(name: str, values: dict[str, float], left_out: list[str]) -> Experiment:
    remarks = [name + "."]
    if "capacitance_pf" not in values:
        remarks.append(f"It has no capacitance, so {_ASSUMED_PF:g} pF are assumed.")
    pf = values.pop("capacitance_pf", _ASSUMED_PF)
    leak = values.pop("leak_ns") if "leak_ns" in values else pf / max(values.pop("tau_ms"), 1e-9)
    spike = values.pop("spike_mv", None)
    threshold = values.setdefault("threshold_mv", spike or 0)
    slope = values.get("slope_mv", 0)
    if spike is not None and spike < threshold - _NEAR_THE_PEAK * slope:
        values |= {"threshold_mv": spike, "slope_mv": 0}  # The exponential never sets in.
    elif spike is not None and slope and spike < threshold + _NEAR_THE_PEAK * slope:
        left_out.append(f"its cut-off at {spike:g} mV, so that each spike comes a little later")
    if left_out:
        remarks.append(f"Left out: {'; '.join(left_out)}.")
    shared = ("rest_mv", "tau_syn_ms", "tau_inh_ms")
    keys: dict[str, float] = {x: values.pop(x) for x in shared if x in values}
    model = CellModel.parse({"capacitance_pf": [pf], "leak_ns": [leak], "firing": values, **keys})
    return experiment_of(model).edited({"name": name[:200], "target.source": " ".join(remarks)})
