"""How many cores a program needs. docs/hardware.md names the sources of the limits."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm.support.checks import Array
from srm_hardware.programs.program import Program
from srm_hardware.programs.synapses import in_bytes

CORES_PER_CHIP = 128


class Chip(NamedTuple):
    """The limits of one core."""

    neurons: int
    memory: int  # bytes
    neuron_bytes: int  # of that memory, for each neuron's state
    axons: float  # sources that reach the core, and separately its neurons' target cores
    delay_slots: float  # neurons times the steps of their longest delay


CHIPS = {
    "Loihi 1": Chip(
        neurons=1024, memory=128 * 1024, neuron_bytes=0, axons=4096, delay_slots=8 * 1024
    ),
    "Loihi 2": Chip(
        neurons=8192, memory=192 * 1024, neuron_bytes=8, axons=math.inf, delay_slots=math.inf
    ),
}


class _Reach(NamedTuple):
    """Which sources a projection's targets hear. A convolution's channels share their rows."""

    rows: sparse.csr_array  # (targets, rows)
    sources: sparse.csr_array  # (rows, sources)

    @classmethod
    def of(cls, weights: ops.Weights) -> "_Reach":
        if not isinstance(weights, srm.Convolution):
            same = sparse.eye_array(weights.shape[0], dtype=bool, format="csr")
            return cls(same, ops.to_sparse(weights) != 0)
        cells, sites, taps, shifts, targets = weights.layout
        groups = weights.groups
        used = weights.by_tap(weights.kernel != 0).reshape(groups, -1, len(taps)).any(axis=1)
        heard = np.where(used, cells[sites[:, None, None] + shifts[:, None] + taps], -1)
        rows = len(sites) * groups
        return cls(
            _incidence(targets.reshape(rows, -1), weights.shape[0]).T.tocsr(),
            _incidence(heard.reshape(rows, -1), weights.shape[1]),
        )


def _incidence(members: Array, size: int) -> sparse.csr_array:
    """Return a matrix that marks each row's members. -1 stands for none."""
    present = members >= 0
    starts = np.append(0, np.cumsum(present.sum(axis=1)))
    return sparse.csr_array(
        (np.ones(starts[-1], bool), members[present], starts), (len(members), size)
    )


def _places(parts: list[srm.Projection], size: int) -> Array:
    """Number a layer's neurons so that the channels of one position are neighbours."""
    position = np.zeros(size + 1, int)  # the last takes the targets of -1
    for part in parts:
        if isinstance(part.weights, srm.Convolution):
            targets = part.weights.layout.targets
            position[targets] = np.arange(len(targets))[:, None]
    return np.argsort(np.argsort(position[:-1], kind="stable"))


def _synapse_bytes(weights: ops.Weights) -> Array:
    """Return each target's memory: a byte per dense synapse, and three with an index."""
    counts = ops.row_sums(ops.transform(weights, lambda values: values != 0))
    return counts * (1 if isinstance(weights, np.ndarray) else 3)


def count_cores(program: Program, chip: Chip) -> int | None:
    """Split each layer into equal runs of neurons that fit a core. None if one neuron does not."""
    # How many cores each neuron sends to. Later layers are placed first, so that this is known.
    axons = {name: np.zeros(layer.size) for name, layer in program.layers.items()}
    total = 0
    for name, layer in reversed([*program.layers.items()]):
        parts = [part for p in program.projections if p.target == name for part, _ in in_bytes(p)]
        reaches = [_Reach.of(part.weights) for part in parts]
        places = _places(parts, layer.size)
        memory = np.full(layer.size, float(chip.neuron_bytes))
        for part in parts:
            memory += _synapse_bytes(part.weights)
        delay = max([1, *(part.stored_delays().max(initial=0) + 1 for part in parts)])
        by_neurons = layer.size / int(min(chip.neurons, chip.delay_slots / delay))
        cores = min(math.ceil(max(by_neurons, memory.sum() / chip.memory)), layer.size)
        while True:
            members = _incidence((places * cores // layer.size)[:, None], cores).T.tocsr()
            heard = [members @ own.rows @ own.sources for own in reaches]  # (cores, sources)
            fan_in = sum(np.diff(by_core.indptr) for by_core in heard)
            loads = [
                members @ memory / chip.memory,
                fan_in / chip.axons,
                members @ axons[name] / chip.axons,
            ]
            if (worst := max(np.max(load) for load in loads)) <= 1:
                break
            if cores == layer.size:
                return None
            cores = min(max(cores + 1, int(cores * min(worst, 1.5))), layer.size)
        for part, by_core in zip(parts, heard, strict=True):
            if part.source in axons:
                axons[part.source] += by_core.sum(axis=0)
        total += cores
    return total
