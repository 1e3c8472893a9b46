"""How many cores a program needs. docs/hardware.md names the sources of the limits."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from srm._network import weights as ops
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


def count_cores(program: Program, chip: Chip) -> int | None:
    """Split each layer into equal runs of neurons that fit a core. None if one neuron does not.

    A dense synapse takes a byte, and any other three, with its index. No weights are shared.
    """
    # How many cores each neuron sends to. Later layers are placed first, so that this is known.
    axons = {name: np.zeros(layer.size) for name, layer in program.layers.items()}
    total = 0
    for name, layer in reversed([*program.layers.items()]):
        parts = [part for p in program.projections if p.target == name for part, _ in in_bytes(p)]
        matrices = [ops.to_sparse(part.weights) != 0 for part in parts]
        memory = np.full(layer.size, chip.neuron_bytes)
        for part, matrix in zip(parts, matrices, strict=True):
            memory += np.diff(matrix.indptr) * (1 if isinstance(part.weights, np.ndarray) else 3)
        delay = max([1, *(part.stored_delays().max(initial=0) + 1 for part in parts)])
        cores = math.ceil(layer.size / int(min(chip.neurons, chip.delay_slots / delay)))
        while True:
            core_of = np.arange(layer.size) * cores // layer.size
            members = sparse.csr_array(
                (np.ones(layer.size, bool), (core_of, np.arange(layer.size)))
            )
            heard = [members @ matrix for matrix in matrices]  # each is (cores, sources)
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
