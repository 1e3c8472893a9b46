"""Products of weights that stay cheap: a convolution absorbs its neighbours or is left alone."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from srm import Convolution
from srm._network.weights import Weights, stored
from srm.support.checks import Array


class Selection(NamedTuple):
    """A matrix that only picks and scales: result k is factors[k] · values[indices[k]]."""

    indices: Array  # -1 where the result is 0
    factors: Array


def cost(weights: Weights) -> int:
    """Count the multiplications for one sample."""
    sites = math.prod(weights.output_shape[1:]) if isinstance(weights, Convolution) else 1
    return sites * stored(weights).size


def selection(indices: Array, width: int, factors: Array | float = 1.0) -> sparse.csr_array:
    """Return the matrix that picks `indices` from `width` values; -1 picks zero."""
    used = indices >= 0
    values = np.broadcast_to(factors, indices.shape)[used].astype(np.float64)
    starts = np.concatenate([[0], np.cumsum(used)])
    return sparse.csr_array((values, indices[used], starts), (len(indices), width))


def as_selection(weights: Weights) -> Selection | None:
    """Return the indices and factors of a sparse matrix with at most one entry per row."""
    if not isinstance(weights, sparse.csr_array):
        return None
    lengths = np.diff(weights.indptr)
    if lengths.max() > 1:
        return None
    indices = np.full(len(lengths), -1)
    indices[lengths > 0] = weights.indices
    factors = np.zeros(len(lengths))
    factors[lengths > 0] = weights.data
    return Selection(indices, factors)


def compose(outer: Weights, inner: Weights, budget: float) -> Weights | None:
    """Return outer @ inner, or None if that would cost more than `budget` or expand a kernel."""
    if isinstance(outer, Convolution):
        return _after_selection(outer, inner)
    if isinstance(inner, Convolution):
        return _before_selection(inner, outer)
    if isinstance(outer, np.ndarray) or isinstance(inner, np.ndarray):
        size = outer.shape[0] * inner.shape[1]
    else:
        size = np.diff(inner.indptr)[outer.indices].sum()
    if size > budget:
        return None
    return outer @ inner


def _per_channel(factors: Array, wired: Array) -> Array | None:
    """Return each channel's factor, if all of its wired positions agree."""
    factors = factors.reshape(len(factors), -1)
    wired = wired.reshape(len(wired), -1)
    first = factors[np.arange(len(factors)), wired.argmax(axis=1)] * wired.any(axis=1)
    return first if ((factors == first[:, None]) | ~wired).all() else None


def _follow(grid: Array, picks: Selection) -> tuple[Array, Array | None]:
    """Send a convolution's neurons through a selection. Return them and the channels' factors."""
    moved = np.where(grid >= 0, picks.indices[grid], -1)
    return moved, _per_channel(picks.factors[grid], moved >= 0)


def _after_selection(convolution: Convolution, inner: Weights) -> Convolution | None:
    """Return convolution @ inner, if `inner` only picks values and scales whole channels."""
    if (picks := as_selection(inner)) is None:
        return None
    sources, factors = _follow(convolution.source_grid(), picks)
    if factors is None:
        return None
    kernel, groups = convolution.kernel, convolution.groups
    factors = np.repeat(factors.reshape(groups, -1), len(kernel) // groups, axis=0)
    kernel = kernel * factors.reshape(factors.shape + (1,) * (kernel.ndim - 2))
    if groups == 1 and factors.any():  # one part of a concatenation fills only some channels
        used = factors[0] != 0
        kernel, sources = kernel[:, used], sources[used]
    return replace(
        convolution,
        kernel=kernel,
        input_shape=sources.shape,
        sources=_unless_plain(sources, inner.shape[1]),
        shape=(convolution.shape[0], inner.shape[1]),
    )


def _before_selection(convolution: Convolution, outer: Weights) -> Convolution | None:
    """Return outer @ convolution, if `outer` only moves values and scales whole channels."""
    if isinstance(outer, np.ndarray) or (picks := as_selection(outer.T.tocsr())) is None:  # type: ignore[union-attr]
        return None
    targets, factors = _follow(convolution.target_grid(), picks)
    if factors is None or as_selection(outer) is None:
        return None
    kernel = convolution.kernel
    return replace(
        convolution,
        kernel=kernel * factors.reshape((-1,) + (1,) * (kernel.ndim - 1)),
        targets=_unless_plain(targets, outer.shape[0]),
        shape=(outer.shape[0], convolution.shape[1]),
    )


def _unless_plain(wiring: Array, count: int) -> Array | None:
    """Return None, a convolution's default, for wiring that lists all neurons in order."""
    return None if np.array_equal(wiring.ravel(), np.arange(count)) else wiring
