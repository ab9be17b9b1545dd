"""Where neurons land, as grenade's greedy mapper decides it since June 2026."""

from types import SimpleNamespace

_FAST_ADC_SITES = 2


def executions(populations, permutation, recorded):
    """For each execution, the circuit of each of its cells. `populations` are lists of cells.

    What needs too many circuits or sites of the fast ADC is split without a word, and each part
    begins at the start of the permutation.
    """

    def fits(cells):
        return len(cells) <= len(permutation) and len(recorded & {*cells}) <= _FAST_ADC_SITES

    def joined(parts):
        wholes = [[]]
        for part in parts:
            if not fits(wholes[-1] + part):
                wholes.append([])
            wholes[-1] += part
        return wholes

    slices = [x for own in populations for x in ([own] if fits(own) else joined([y] for y in own))]
    return [dict(zip(cells, permutation, strict=False)) for cells in joined(slices)]


def coordinates(circuits):
    """A LogicalNeuronOnDLS for each."""

    def logical(circuit):
        atomic = SimpleNamespace(toEnum=lambda: circuit)
        return SimpleNamespace(get_atomic_neurons=lambda: [atomic])

    return list(map(logical, circuits))
