"""Turning synapses listed by target into rows by source and worker, without a temporary copy."""

from typing import NamedTuple

import numpy as np

from srm.support.jit import Array, kernel, signed


class Columns(NamedTuple):
    """A list of synapses. The weights or the delays are empty if they are all equal."""

    neurons: Array  # at the other end
    weights: Array
    delays: Array


@kernel
def transpose(
    rows: Array, incoming: Columns, bounds: Array, starts: Array, outgoing: Columns
) -> None:
    """Fill the zeroed `starts` and `outgoing`, from the `incoming` synapses of each of the `rows`.

    Worker k owns the targets from `bounds[k]` on.
    """
    sources, workers = incoming.neurons, len(bounds) - 1
    for worker in range(workers):
        for k in range(rows[bounds[worker]], rows[bounds[worker + 1]]):
            starts[signed(sources[k]) * workers + worker + 1] += 1
    for row in range(1, len(starts)):
        starts[row] += starts[row - 1]
    filled = starts.copy()
    for worker in range(workers):
        for target in range(bounds[worker], bounds[worker + 1]):
            for k in range(rows[target], rows[target + 1]):
                row = signed(sources[k]) * workers + worker
                outgoing.neurons[filled[row]] = target
                if len(incoming.weights):
                    outgoing.weights[filled[row]] = incoming.weights[k]
                if len(incoming.delays):
                    outgoing.delays[filled[row]] = incoming.delays[k]
                filled[row] += 1


@kernel
def sort_rows(starts: Array, synapses: Columns) -> None:
    """Sort each row by its delays, keeping the order of equal ones."""
    targets, weights, delays = synapses
    for row in range(len(starts) - 1):
        begin, stop = starts[row], starts[row + 1]
        order = begin + np.argsort(delays[begin:stop], kind="mergesort")
        for k, (target, delay) in enumerate(zip(targets[order], delays[order])):  # noqa: B905
            targets[begin + k], delays[begin + k] = target, delay
        if len(weights):
            for k, weight in enumerate(weights[order]):
                weights[begin + k] = weight
