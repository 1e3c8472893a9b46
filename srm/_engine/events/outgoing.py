"""Turning synapses listed by target into rows by source and worker, without a temporary copy."""

import numpy as np

from srm._engine.jit import Array, kernel, signed


@kernel
def transpose(
    incoming: tuple[Array, Array, Array, Array],
    bounds: Array,
    starts: Array,
    outgoing: tuple[Array, ...],
) -> None:
    """Fill the zeroed `starts`, and the `outgoing` targets, weights and delays from a CSR matrix.

    `incoming` is its row starts, columns, weights and delays; the last two may be empty. Worker k
    owns the targets from `bounds[k]`.
    """
    rows, sources, weights, delays = incoming
    targets, new_weights, new_delays = outgoing
    workers = len(bounds) - 1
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
                targets[filled[row]] = target
                if len(weights):
                    new_weights[filled[row]] = weights[k]
                if len(delays):
                    new_delays[filled[row]] = delays[k]
                filled[row] += 1


@kernel
def sort_rows(starts: Array, targets: Array, weights: Array, delays: Array) -> None:
    """Sort each row by its delays, keeping the order of equal ones. `weights` may be empty."""
    for row in range(len(starts) - 1):
        begin, stop = starts[row], starts[row + 1]
        order = begin + np.argsort(delays[begin:stop], kind="mergesort")
        for k, (target, delay) in enumerate(zip(targets[order], delays[order])):  # noqa: B905
            targets[begin + k], delays[begin + k] = target, delay
        if len(weights):
            for k, weight in enumerate(weights[order]):
                weights[begin + k] = weight
