"""The forms in which the emulator and the targets take a projection's weights."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

import srm
from srm._network.weights import stored, transform
from srm_hardware.programs.fields import MAX_WEIGHT

MAX_DENSE_WEIGHTS = 2**28  # of a projection that a target can only store as a full matrix


def in_bytes(projection: srm.Projection) -> list[tuple[srm.Projection, int]]:
    """Return a projection as 8-bit weights with an exponent: one, or two if it is wide."""
    weights = projection.weights
    if np.abs(stored(weights)).max(initial=0) <= MAX_WEIGHT:
        return [(projection, 0)]
    low = transform(weights, lambda w: (w + 128) % 256 - 128)
    high = transform(weights, lambda w: (w + 128) // 256)
    return [(replace(projection, weights=low), 0), (replace(projection, weights=high), 8)]


def is_plain_image(weights: Any) -> bool:
    """Whether weights are a 2-D convolution that other tools have: evenly padded, in order."""
    if not isinstance(weights, srm.Convolution) or weights.kernel.ndim != 4:
        return False
    grids = zip((weights.target_grid(), weights.source_grid()), weights.shape, strict=True)
    ordered = all(np.array_equal(grid.ravel(), np.arange(size)) for grid, size in grids)
    return ordered and all(before == after for before, after in weights.padding)


def by_delay(projection: srm.Projection) -> dict[Any, sparse.csr_array]:
    """Return a projection as one matrix for each of its delays."""
    targets, sources, weights, delays = projection.synapses()
    shape = projection.weights.shape
    return {
        delay: sparse.csr_array((weights[chosen], (targets[chosen], sources[chosen])), shape)
        for delay in np.unique(projection.stored_delays()).tolist()
        if (chosen := delays == delay).any()
    }
