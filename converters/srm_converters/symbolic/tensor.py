"""Symbolic tensors: affine functions of graph nodes, with NumPy's arithmetic.

Linear operations fold into a tensor's terms. A node is made only at a non-linearity, or where
folding would cost more than one extra population.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from srm import Convolution
from srm._network.weights import Weights, multiply, stored, to_dense
from srm.relu.graph import Unit
from srm.support.checks import Array, Values
from srm_converters.symbolic.compose import as_selection, compose, cost, selection
from srm_converters.symbolic.nodes import Node

_GROWTH = 2.5  # folding may cost this many times the separate steps
_SMALL = 4096  # multiplications that are never worth a population


class Unsupported(Exception):
    """An operation that has no exact spiking form. The message says why."""


class Term(NamedTuple):
    """weights @ node."""

    node: Node
    weights: Weights


class Tensor:
    """Σ terms + bias, in `shape`."""

    __array_ufunc__ = None  # so that array + tensor calls the methods below

    def __init__(self, shape: Sequence[int], terms: Iterable[Term], bias: Array) -> None:
        self.shape = tuple(shape)
        self.terms = tuple(terms)
        self.bias = bias

    @classmethod
    def of(cls, node: Node, shape: Sequence[int]) -> "Tensor":
        """Return a node's values."""
        identity = sparse.eye_array(node.size, format="csr")
        return cls(shape, [Term(node, identity)], np.zeros(node.size))

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_costly(self) -> bool:
        """Whether using the tensor twice would repeat real work."""
        return any(as_selection(term.weights) is None for term in self.terms)

    def node(self) -> Node | None:
        """Return the node whose values these are, unchanged and in order, if there is one."""
        if len(self.terms) != 1 or self.bias.any():
            return None
        node, picks = self.terms[0].node, as_selection(self.terms[0].weights)
        plain = (
            picks
            and np.array_equal(picks.indices, np.arange(node.size))
            and (picks.factors == 1).all()
        )
        return node if plain else None

    def activated(self, slope: Values) -> "Tensor":
        """Return max(x, slope·x), as a new node."""
        numbers = [self.bias, *(stored(term.weights) for term in self.terms)]
        if not all(np.isfinite(values).all() for values in numbers):
            raise Unsupported("a weight or constant before it is NaN or infinite")
        unit = Unit(list(self.terms), self.bias.copy(), slope)
        return Tensor.of(Node(self.size, unit), self.shape)

    def settle(self) -> None:
        """Give these values a node of their own, which this and all later uses read."""
        settled = self.activated(1.0)
        self.terms, self.bias = settled.terms, settled.bias

    def apply(self, weights: Weights, shape: Sequence[int]) -> "Tensor":
        """Return weights @ self, in `shape`."""
        budget = _GROWTH * (cost(weights) + sum(cost(t.weights) for t in self.terms)) + _SMALL
        terms = []
        for node, inner in self.terms:
            product = compose(weights, inner, budget)
            if product is None or (budget := budget - cost(product)) < 0:
                self.settle()
                return Tensor(
                    shape, [Term(self.terms[0].node, weights)], np.zeros(weights.shape[0])
                )
            if stored(product).any():
                terms.append(Term(node, product))
        bias = multiply(weights, self.bias) if self.bias.any() else np.zeros(weights.shape[0])
        return Tensor(shape, terms, bias)

    def positions(self) -> Array:
        """Return each value's flat index, in the tensor's shape."""
        return np.arange(self.size).reshape(self.shape)

    def take(self, positions: Array) -> "Tensor":
        """Return the values at flat `positions`, with 0 for -1."""
        if np.array_equal(positions.ravel(), np.arange(self.size)):
            return self.reshape(positions.shape)
        return self.apply(selection(positions.ravel(), self.size), positions.shape)

    def reshape(self, shape: Sequence[int]) -> "Tensor":
        return Tensor(np.broadcast_to(0, self.size).reshape(shape).shape, self.terms, self.bias)

    def transpose(self, axes: Sequence[int] | None = None) -> "Tensor":
        return self.take(self.positions().transpose(axes))

    def broadcast_to(self, shape: Sequence[int]) -> "Tensor":
        if self.shape == tuple(shape):
            return self
        return self.take(np.broadcast_to(self.positions(), shape))

    def __getitem__(self, index: Any) -> "Tensor":
        return self.take(self.positions()[index])

    def __add__(self, other: Any) -> "Tensor":
        other = lift(other)
        shape = np.broadcast_shapes(self.shape, other.shape)
        left, right = self.broadcast_to(shape), other.broadcast_to(shape)
        return Tensor(shape, _merged(left.terms + right.terms), left.bias + right.bias)

    def __mul__(self, other: Any) -> "Tensor":
        if isinstance(other, Tensor):
            raise Unsupported("a product of two input-dependent values is not piecewise linear")
        if np.ndim(other) == 0 and other == 1:
            return self
        shape = np.broadcast_shapes(self.shape, np.shape(other))
        positions = np.broadcast_to(self.positions(), shape).ravel()
        factors = np.broadcast_to(other, shape).ravel()
        return self.apply(selection(positions, self.size, factors), shape)

    def __truediv__(self, other: Any) -> "Tensor":
        if isinstance(other, Tensor):
            return other.__rtruediv__(self)
        if not np.all(other):
            raise Unsupported("it divides by zero")
        return self * (1 / np.asarray(other, np.float64))

    def __rtruediv__(self, other: Any) -> "Tensor":
        raise Unsupported("dividing by an input-dependent value is not piecewise linear")

    def __neg__(self) -> "Tensor":
        return self * -1.0

    def __sub__(self, other: Any) -> "Tensor":
        return self + -lift(other)

    def __rsub__(self, other: Any) -> "Tensor":
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__


def lift(value: Any) -> Tensor:
    """Return a tensor as it is, or a constant as a tensor without terms."""
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value, np.float64)
    return Tensor(array.shape, (), array.ravel())


def _merged(terms: Iterable[Term]) -> list[Term]:
    """Add up the matrices on each node. Convolutions stay apart."""
    merged: dict[object, Term] = {}
    for node, weights in terms:
        key = object() if isinstance(weights, Convolution) else node
        if key in merged:
            other = merged[key].weights
            both_sparse = sparse.issparse(weights) and sparse.issparse(other)
            weights = weights + other if both_sparse else to_dense(weights) + to_dense(other)  # type: ignore[operator]
        merged[key] = Term(node, weights)
    return list(merged.values())


def rearrange(
    operands: Sequence[Any], move: Callable[[list[Array]], Sequence[Array]], fill: float = 0.0
) -> list[Tensor]:
    """Apply an operation that only moves values, by running it on their numbers.

    `move` gets the operands numbered from 1, as floats. Where it leaves a 0, `fill` goes.
    """
    tensors = [lift(operand) for operand in operands]
    starts = np.cumsum([1] + [tensor.size for tensor in tensors])[:-1]
    parts = list(zip(tensors, starts, strict=True))
    results = []
    for moved in move([np.asarray(t.positions() + start, np.float64) for t, start in parts]):
        numbers = np.asarray(moved).astype(np.int64)
        result = lift(np.where(numbers == 0, fill, 0.0))
        for tensor, start in parts:
            taken = (numbers >= start) & (numbers < start + tensor.size)
            if taken.any():
                result = result + tensor.take(np.where(taken, numbers - start, -1))
        results.append(result)
    return results


def concatenate(operands: Sequence[Any], axis: int) -> Tensor:
    """Join tensors along an axis."""
    if len(operands) == 1:
        return operands[0]
    return rearrange(operands, lambda numbers: [np.concatenate(numbers, axis)])[0]


def along_channels(values: Any, rank: int) -> Array:
    """Shape per-channel constants to broadcast over a (batch, channels, ...) tensor."""
    return constant(values).reshape((-1,) + (1,) * (rank - 2))


def constant(value: Any) -> Array:
    """Return a parameter as float64, which must not depend on the input."""
    if isinstance(value, Tensor):
        raise Unsupported("its weights or settings depend on the input")
    return np.asarray(value, np.float64)


def split_axes(x: Tensor, axes: Iterable[int], keep: bool) -> tuple[Array, tuple[int, ...]]:
    """Return a table of the positions that each result of a reduction covers, and its shape."""
    reduced = sorted({axis % x.ndim for axis in axes})
    table = np.moveaxis(x.positions(), reduced, range(-len(reduced), 0))
    shape = [1 if axis in reduced else n for axis, n in enumerate(x.shape)]
    kept = tuple(n for axis, n in enumerate(shape) if keep or axis not in reduced)
    return table.reshape(math.prod(shape), -1), kept
