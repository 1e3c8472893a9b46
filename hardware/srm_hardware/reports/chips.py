"""How many cores a program needs. docs/hardware.md names the sources of the limits."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from srm._network import weights as ops
from srm_hardware.programs.program import Program, in_bytes

CORES_PER_CHIP = 128


class Chip(NamedTuple):
    """The limits of one core."""

    neurons: int
    memory: int  # bytes
    neuron_bytes: int  # of that memory, for each neuron's state
    axons: float  # sources that reach the core, and separately its neurons' target cores
    delay_slots: float  # neurons times the steps of their longest delay


CHIPS = {
    "Loihi 1": Chip(1024, 128 * 1024, 0, 4096, 8 * 1024),
    "Loihi 2": Chip(8192, 192 * 1024, 8, math.inf, math.inf),
}


def count_cores(program: Program, chip: Chip) -> int | None:
    """Split each layer into equal runs of neurons that fit a core. None if one neuron does not.

    A dense synapse takes a byte, and any other three, with its index. No weights are shared.
    """
    axons, total = {name: np.zeros(layer.size) for name, layer in program.layers.items()}, 0
    for name, layer in reversed([*program.layers.items()]):
        parts = [part for p in program.projections if p.target == name for part, _ in in_bytes(p)]
        matrices = [ops.to_sparse(part.weights) != 0 for part in parts]
        sizes = np.full(layer.size, chip.neuron_bytes)
        for part, matrix in zip(parts, matrices, strict=True):
            sizes += np.diff(matrix.indptr) * (1 if isinstance(part.weights, np.ndarray) else 3)
        delay = max([1, *(part.stored_delays().max(initial=0) + 1 for part in parts)])
        cores = math.ceil(layer.size / int(min(chip.neurons, chip.delay_slots / delay)))
        while True:
            core_of = np.arange(layer.size) * cores // layer.size
            members = sparse.csr_array(
                (np.ones(layer.size, bool), (core_of, np.arange(layer.size)))
            )
            heard = [members @ matrix for matrix in matrices]
            fan_in = sum(np.diff(own.indptr) for own in heard)
            loads = [
                members @ sizes / chip.memory,
                fan_in / chip.axons,
                members @ axons[name] / chip.axons,
            ]
            if (worst := max(np.max(load) for load in loads)) <= 1:
                break
            if cores == layer.size:
                return None
            cores = min(max(cores + 1, int(cores * min(worst, 1.5))), layer.size)
        for part, own in zip(parts, heard, strict=True):
            if part.source in axons:
                axons[part.source] += own.sum(axis=0)
        total += cores
    return total
