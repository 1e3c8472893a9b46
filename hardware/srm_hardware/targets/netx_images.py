"""Keeping a chain's leading layers as convolutions, which are far smaller than dense matrices."""

import itertools
import math
from typing import Any

import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm.support.checks import Array
from srm_hardware.programs.synapses import is_plain_image

_LARGEST_KERNEL = 12  # of those that are looked for in a sparse matrix


def as_convolution(weights: Any, shape: tuple[int, ...] | None) -> srm.Convolution | None:
    """Return the weights as a convolution without groups, over an image of this shape if known.

    Pooling, which netx lacks, is such a convolution too.
    """
    if is_plain_image(weights) and weights.groups == 1:
        return weights if shape in (None, weights.input_shape) else None
    if isinstance(weights, np.ndarray) or shape is None:
        return None
    matrix = ops.to_sparse(weights)
    for size in range(1, _LARGEST_KERNEL + 1):
        for stride, padding in itertools.product(range(1, size + 1), range(size // 2 + 1)):
            if image := _matching(matrix, shape, size, stride, padding):
                return image
    return None


def _matching(
    matrix: sparse.csr_array, shape: tuple[int, ...], size: int, stride: int, padding: int
) -> srm.Convolution | None:
    """Return the convolution with this square geometry that equals the matrix, if there is one."""
    plane = [(length + 2 * padding - size) // stride + 1 for length in shape[1:]]
    if min(plane) < 1 or matrix.shape[0] % math.prod(plane):
        return None
    channels = matrix.shape[0] // math.prod(plane)
    entries = matrix.tocoo()
    target, *site = np.unravel_index(entries.row, (channels, *plane))
    source, *place = np.unravel_index(entries.col, shape)
    taps = np.array(place) - np.array(site) * stride + padding
    if ((taps < 0) | (taps >= size)).any():
        return None
    kernel = np.zeros((channels, shape[0], size, size))
    kernel[target, source, *taps] = entries.data
    image = srm.Convolution(kernel, shape, stride, padding)
    return None if (image.tocsr() != matrix).nnz else image


def taps_inside(image: srm.Convolution) -> Array:
    """Return (sites, taps): whether a tap of the kernel falls on the image, and not on padding."""
    sources, sites, taps, *_ = image.layout
    return sources[sites[:, None] + taps[:: image.kernel.shape[1]]] >= 0


def kernel_for(totals: Array, inside: Array) -> Array | None:
    """Return the (channels, taps) kernel that turns a full channel of spikes into these totals.

    The totals are (channels, sites). They can differ only where padding hides different taps.
    """
    kinds, kind_of = np.unique(inside, axis=1, return_inverse=True)  # taps that act alike
    sums = np.rint(np.linalg.lstsq(kinds.astype(float), totals.T, rcond=None)[0])
    if not np.array_equal(kinds @ sums, totals.T):
        return None
    parts = [spread(own, kind_of.ravel() == kind) for kind, own in enumerate(sums)]
    return np.sum(parts, axis=0)


def spread(totals: Array, chosen: Array) -> Array:
    """Divide each total into whole shares, as evenly as possible, among the chosen places."""
    shares = np.zeros((len(totals), len(chosen)), np.int32)
    shares[:, chosen] = (totals[:, None] + np.arange(chosen.sum())) // chosen.sum()
    return shares
