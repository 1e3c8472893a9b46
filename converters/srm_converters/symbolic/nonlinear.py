"""Piecewise-linear operations on symbolic tensors, and the heads that a decoder applies."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from srm._network.weights import multiply
from srm.relu.graph import Maximum, Unit
from srm.support.checks import Array
from srm_converters.symbolic.compose import as_selection
from srm_converters.symbolic.nodes import Node
from srm_converters.symbolic.tensor import Tensor, Unsupported, constant, lift, split_axes

_LEAST_SLOPE = 2.0**-16  # a smaller leak needs a clock weight that costs too many digits
_FAR_BOUND = -(2.0**10)
_NO_BOUND = -1e29  # stands for -inf in exported models


def relu(x: Tensor) -> Tensor:
    """max(x, 0)."""
    node = x.node()
    if node is None:
        return x.activated(0.0)
    if node.kind == "relu":
        return x
    if isinstance(node.operation, Maximum):
        pooled = node.operation.source.operation
        if isinstance(pooled, Unit) and pooled.kind == "sum":
            # Rectifying before the pooling gives the same values, from one population fewer.
            rectified = Node(pooled.size, pooled._replace(slope=0.0))
            return Tensor.of(Node(node.size, node.operation._replace(source=rectified)), x.shape)
    return x.activated(0.0)


def leaky_relu(x: Tensor, slope: Any, native: bool) -> Tensor:
    """x where x > 0, and slope·x elsewhere. `native` neurons can leak by themselves."""
    slope = constant(slope)
    if not slope.any():
        return relu(x)
    if native and ((slope >= _LEAST_SLOPE) & (slope <= 1)).all():
        uniform = slope.min() == slope.max()
        return x.activated(slope.max() if uniform else np.broadcast_to(slope, x.shape).ravel())
    x = _reusable(x)
    return x * slope + relu(x) * (1 - slope)


def maximum(a: Any, b: Any) -> Tensor:
    """The elementwise maximum: b + relu(a − b)."""
    a, b = (b, a) if isinstance(b, Tensor) and not isinstance(a, Tensor) else (a, b)
    if isinstance(b, Tensor):
        b = _reusable(b)
        return relu(a - b) + b
    b = constant(b)
    if (b <= _NO_BOUND).all():
        return a + np.zeros(b.shape)
    if not (far := b < _FAR_BOUND).any():
        return relu(a - b) + b
    # a + relu(b − a) is the same, and keeps the digits of a.
    a, sign = _reusable(a), np.where(far, -1.0, 1.0)
    return relu((a - np.maximum(b, _NO_BOUND)) * sign) + a * far + np.where(far, 0, b)


def minimum(a: Any, b: Any) -> Tensor:
    """The elementwise minimum."""
    return -maximum(*(-x if isinstance(x, Tensor) else -constant(x) for x in (a, b)))


def clip(x: Any, low: Any, high: Any) -> Tensor:
    """min(max(x, low), high). Either bound may be None."""
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def pooled_maximum(x: Tensor, table: Array, shape: tuple[int, ...], native: bool) -> Tensor:
    """The largest of the positions in each row of `table`, where -1 is none.

    `native` neurons take the first of their spikes. Otherwise it is a tree of pairwise maxima.
    """
    absent = x.bias <= _NO_BOUND  # padding with -inf
    if absent.any():
        table = np.where((table >= 0) & absent[table], -1, table)
        x = Tensor(x.shape, x.terms, np.where(absent, 0, x.bias))
    if (table.max(axis=1) < 0).any():
        raise Unsupported("one of its windows holds nothing but padding")
    table = np.where(table < 0, table.max(axis=1, keepdims=True), table)
    if native:
        return _first_spike(x, table).reshape(shape)
    x = _reusable(x).take(table)
    while (width := x.shape[1]) > 1:
        half = (width + 1) // 2
        x = maximum(x[:, :half], x[:, -half:])
    return x.reshape(shape)


def _first_spike(x: Tensor, table: Array) -> Tensor:
    """Pool straight from a node if each window scales and shifts its values alike."""
    picks = as_selection(x.terms[0].weights) if len(x.terms) == 1 else None
    if picks:
        factors = picks.factors[table]
        shifts = x.bias[table]
        if ((factors > 0) & (factors == factors[:, :1]) & (shifts == shifts[:, :1])).all():
            source = x.terms[0].node
            node = Node(len(table), Maximum(source, _members(picks.indices[table], source.size)))
            return Tensor.of(node, [len(table)]) * factors[:, 0] + shifts[:, 0]
    x.settle()
    return _first_spike(x, table)


def _members(table: Array, source_size: int) -> sparse.csr_array:
    """Return a matrix with a 1 at each position that a row of `table` lists, once or more."""
    pools, width = table.shape
    starts = np.arange(pools + 1) * width
    counts = sparse.csr_array((np.ones(table.size), table.flatten(), starts), (pools, source_size))
    counts.sum_duplicates()
    return counts.sign()


def reduced_extreme(x: Tensor, axes: Iterable[int], keep: bool, sign: int, native: bool) -> Tensor:
    """The maximum (`sign` 1) or minimum (-1) over axes."""
    return pooled_maximum(x * sign, *split_axes(x, axes, keep), native) * sign


def _reusable(x: Tensor) -> Tensor:
    if x.is_costly:
        x.settle()
    return x


@dataclass(frozen=True)
class Positive:
    """The condition x > 0. Only continuous uses convert, so > and ≥ are the same."""

    x: Tensor


def where(condition: Any, then: Any, otherwise: Any) -> Tensor:
    """Choose elementwise. If the condition varies, the branches must meet where it changes."""
    if not isinstance(condition, Positive):
        chosen = constant(condition)
        return lift(then) * chosen + lift(otherwise) * (1 - chosen)
    gap = lift(then) - otherwise
    shape = np.broadcast_shapes(gap.shape, condition.x.shape)
    gaps, tests = _at_random_points(gap.broadcast_to(shape), condition.x.broadcast_to(shape))
    ratio = (gaps * tests).sum(axis=0) / np.maximum((tests * tests).sum(axis=0), 1e-300)
    if np.abs(gaps - ratio * tests).max() > 1e-12 * np.abs(gaps).max():
        raise Unsupported("its result jumps where the condition changes")
    # Rounding to 40 bits restores equal ratios, so that they fold into a convolution.
    fraction, exponent = np.frexp(ratio)
    ratio = np.ldexp(np.round(fraction * 2.0**40), exponent - 40).reshape(shape)
    return relu(condition.x) * ratio + otherwise


def product(a: Any, b: Any) -> Tensor:
    """a·b, where one side may be a condition."""
    a, b = (b, a) if isinstance(a, Positive) else (a, b)
    return where(b, a, 0.0) if isinstance(b, Positive) else a * b


def _at_random_points(*tensors: Tensor) -> list[Array]:
    """Evaluate at shared points. Affine functions that agree there agree everywhere."""
    rng = np.random.default_rng(0)
    points = {t.node: rng.normal(size=(4, t.node.size)) for x in tensors for t in x.terms}
    return [
        sum((multiply(weights, points[node]) for node, weights in x.terms), np.tile(x.bias, (4, 1)))
        for x in tensors
    ]


@dataclass(frozen=True)
class Headed:
    """A softmax, sigmoid or the like of x, which converts only at an output.

    `places` holds where each value was when the head was applied, from 1. Places with the same
    entry in `groups` are normalised together.
    """

    x: Tensor
    head: str
    places: Tensor
    groups: Array

    @classmethod
    def over(cls, x: Tensor, head: str, axes: Iterable[int] = ()) -> "Headed":
        first = x.positions().min(axis=tuple(axes), keepdims=True)
        return cls(x, head, lift(x.positions() + 1), np.broadcast_to(first, x.shape).ravel())

    def axes(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Find the axes of an output of `shape` that the groups lie along."""
        places = self.places.bias.astype(np.int64).reshape(shape or (1,)) - 1
        groups = self.groups[places]
        axes = tuple(k for k in range(groups.ndim) if not np.diff(groups, axis=k).any())
        kept = np.isin(self.groups, groups).sum()
        whole = kept == places.size == len(np.unique(places))
        whole &= len(np.unique(groups)) == groups.min(axis=axes).size
        if (places < 0).any() or ("softmax" in self.head and not whole):
            raise Unsupported(
                f"its {self.head} is cut or rearranged in a way that a decoder cannot repeat; "
                f"return the whole {self.head}"
            )
        return axes
