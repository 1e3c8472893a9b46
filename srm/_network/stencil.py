"""Weights that many sites share, packed for vector loads, and their product with a batch.

A convolution is a stencil with one site per output position. A dense matrix has a single site.
"""

from typing import NamedTuple

import numpy as np

from srm.support.jit import Array, helper, kernel, unsigned
from srm.support.simd import LANES, aligned_zeros, fma, load, splat, splat_at, store

_ROWS = 6  # sites whose sums stay in registers together
_BLOCK_VALUES = 32_768  # inputs that stay in the L2 cache while every panel passes over them


class Stencil(NamedTuple):
    """Channel c at site s weighs the cells `sites[s] + taps + shift`, for its panel's shift."""

    sites: Array  # (sites,) first cell
    taps: Array  # (taps,) distance from that cell
    panels: Array  # (panels, taps, LANES) weights of up to LANES channels of one group
    shifts: Array  # (panels,) distance to the cells of the panel's group
    channels: Array  # (panels + 1,) first channel of each panel
    targets: Array  # (sites, channels) neuron, or -1


def pack(weights: Array, sites: Array, taps: Array, shifts: Array, targets: Array) -> Stencil:
    """Pack (channels, taps) weights. `shifts` has an entry for each equal group of channels."""
    groups = len(shifts)
    width = len(weights) // groups
    per_group = -(-width // LANES)
    panels = aligned_zeros(groups, per_group, len(taps), LANES)
    grouped = weights.reshape(groups, width, -1)
    for panel in range(per_group):
        part = grouped[:, panel * LANES : (panel + 1) * LANES]
        panels[:, panel, :, : part.shape[1]] = part.transpose(0, 2, 1)
    firsts = np.arange(groups)[:, None] * width + np.arange(per_group) * LANES
    return Stencil(
        sites.astype(np.int64),
        taps.astype(np.int64),
        panels.reshape(-1, len(taps), LANES),
        np.repeat(shifts, per_group).astype(np.int64),
        np.append(firsts, len(weights)),
        np.array(targets, np.int32, order="C"),
    )


def pack_dense(weights: Array) -> Stencil:
    """Pack a (targets, sources) matrix."""
    targets, sources = weights.shape
    return pack(weights, np.zeros(1), np.arange(sources), np.zeros(1), np.arange(targets)[None])


@kernel
def gather(values: Array, cells: Array, fill: float) -> Array:
    """Return values[:, cells], with `fill` where a cell is -1."""
    out = np.empty((len(values), len(cells)))
    for sample in range(len(values)):
        for k in range(len(cells)):
            out[sample, k] = values[sample, cells[k]] if cells[k] >= 0 else fill
    return out


@helper
def _multiply_tile(
    cells: Array, starts: Array, row: int, stencil: Stencil, panel: int, tile: Array
) -> None:
    """Fill `tile` with one panel's sums at `_ROWS` sites."""
    taps, panels, shift = stencil.taps, stencil.panels, stencil.shifts[panel]
    at0, at1, at2 = starts[row], starts[row + 1], starts[row + 2]
    at3, at4, at5 = starts[row + 3], starts[row + 4], starts[row + 5]
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = splat(0.0)
    for k in range(len(taps)):
        weights = load(panels, (panel * len(taps) + k) * LANES)
        tap = taps[k] + shift
        sum0 = fma(splat_at(cells, at0 + tap), weights, sum0)
        sum1 = fma(splat_at(cells, at1 + tap), weights, sum1)
        sum2 = fma(splat_at(cells, at2 + tap), weights, sum2)
        sum3 = fma(splat_at(cells, at3 + tap), weights, sum3)
        sum4 = fma(splat_at(cells, at4 + tap), weights, sum4)
        sum5 = fma(splat_at(cells, at5 + tap), weights, sum5)
    store(tile, 0, sum0)
    store(tile, LANES, sum1)
    store(tile, 2 * LANES, sum2)
    store(tile, 3 * LANES, sum3)
    store(tile, 4 * LANES, sum4)
    store(tile, 5 * LANES, sum5)


@kernel
def add_product(stencil: Stencil, cells: Array, out: Array) -> None:
    """Add the weighted sums of `cells` (samples, cells) to `out` (samples, neurons).

    Each sum runs over its taps in order, so it does not depend on the rest of the batch.
    """
    sites, targets, channels = stencil.sites, stencil.targets, stencil.channels
    total = len(cells) * len(sites)
    block = _ROWS * min(max(_BLOCK_VALUES // (_ROWS * len(stencil.taps)), 10), 32)
    sample_of, site_of = np.empty(block, np.uint64), np.empty(block, np.uint64)
    starts = np.empty(block, np.int64)
    tile = np.empty((_ROWS, LANES))
    for first in range(0, total, block):
        count = min(block, total - first)
        for row in range(block):
            sample, site = divmod(first + min(row, count - 1), len(sites))
            sample_of[row], site_of[row] = sample, site
            starts[row] = sample * cells.shape[1] + sites[site]
        for panel in range(len(stencil.panels)):
            channel, width = channels[panel], channels[panel + 1] - channels[panel]
            for row in range(0, count, _ROWS):
                _multiply_tile(cells, starts, row, stencil, panel, tile)
                for i in range(min(_ROWS, count - row)):
                    sample_i, site_i = sample_of[row + i], site_of[row + i]
                    for j in range(width):
                        neuron = targets[site_i, unsigned(channel + j)]
                        if neuron >= 0:
                            out[sample_i, neuron] += tile[i, j]
