"""How large each node's values get: proven for a box of inputs, or observed on samples."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from srm import Convolution
from srm._network.weights import Weights, multiply, row_sums, to_sparse, transform
from srm.support.checks import Array
from srm_converters.compose import cost
from srm_converters.graph import Graph, Maximum, Node, Unit

_BUDGET = 2e10  # multiplications for back-substitution: about a second
_SPARSE_PRICE = 16  # a sparse product is this much slower than a dense one
_MAX_COEFFICIENTS = 1 << 23
_CHUNK_VALUES = 1 << 22
_LEAST_SHARE = 2.0**-10


class Box(NamedTuple):
    """Elementwise bounds."""

    low: Array
    high: Array


def prove(graph: Graph, inputs: Mapping[Node, Box]) -> dict[Node, Box]:
    """Bound each node before its activation, by intervals and, where affordable, by CROWN."""
    before = dict(inputs)
    after = dict(inputs)
    budget, price, widest = _BUDGET, 0, max(node.size for node in inputs)
    for index, node in enumerate(graph.nodes):
        if isinstance(node, Maximum):
            before[node] = after[node] = Box(*map(node.apply, after[node.parent]))
            continue
        box = _intervals(node, after)
        if node.kind == "relu":
            _raise_dead_biases(node, box)
        box = Box(box.low + node.bias, box.high + node.bias)
        price += sum(
            cost(w) * (1 if isinstance(w, np.ndarray) else _SPARSE_PRICE) for _, w in node.terms
        )
        widest = max(widest, node.size)
        affordable = 2 * node.size * price <= budget and node.size * widest <= _MAX_COEFFICIENTS
        if affordable and any(isinstance(parent, Unit) for parent in node.parents):
            budget -= 2 * node.size * price
            tight = _back_substitute(graph.nodes[: index + 1], before, after)
            box = Box(np.fmax(box.low, tight.low), np.fmin(box.high, tight.high))
        # Bounds that overflow prove nothing, but must stay numbers.
        before[node] = box = Box(np.fmax(box.low, -1e100), np.fmin(box.high, 1e100))
        after[node] = Box(*map(node.activate, box))
    return before


def _raise_dead_biases(node: Unit, sums: Box) -> None:
    """A ReLU that is off on the whole box stays off with a milder bias, which saves digits."""
    mild = -4 * np.maximum(-sums.low, sums.high) - 1
    np.copyto(node.bias, mild, where=node.bias < 256 * mild)


def _intervals(node: Unit, boxes: Mapping[Node, Box]) -> Box:
    """Bound the weighted sums, without the bias."""
    centre, radius = np.zeros((2, node.size))
    for parent, weights in node.terms:
        low, high = boxes[parent]
        centre += multiply(weights, (low + high) / 2)
        radius += multiply(transform(weights, np.abs), (high - low) / 2)
        if max(-low.min(), high.max()) >= 1e100:
            radius[:] = np.inf
    return Box(centre - radius, centre + radius)


def _back_substitute(
    nodes: list[Unit | Maximum], before: Mapping[Node, Box], after: Mapping[Node, Box]
) -> Box:
    """Bound z and −z of the last node from above, by linear functions of ever earlier nodes."""
    last = nodes[-1]
    identity = np.eye(last.size)
    pending: dict[Node, Array] = {last: np.vstack([identity, -identity])}
    bound = np.zeros(2 * last.size)
    for node in reversed(nodes):
        if not isinstance(node, Unit) or node not in pending:
            continue
        rows = pending.pop(node)
        if node is not last:
            upper, lift, lower = _relax(node, before[node])
            bound += np.maximum(rows, 0) @ lift
            rows = rows * np.where(rows > 0, upper, lower)
        bound += rows @ node.bias
        for parent, weights in node.terms:
            pending[parent] = pending.get(parent, 0) + _pull_back(rows, weights)
    for leaf, rows in pending.items():  # inputs and maxima
        bound += np.maximum(rows, 0) @ after[leaf].high + np.minimum(rows, 0) @ after[leaf].low
    return Box(-bound[last.size :], bound[: last.size])


def _relax(node: Unit, box: Box) -> tuple[Array, Array, Array]:
    """Return lines around the activation: lower·z ≤ activation ≤ upper·z + lift."""
    low, high = box
    exact = np.where(low >= 0, 1.0, node.slope)
    bends = (low < 0) & (high > 0)
    upper = np.where(bends, (high - node.slope * low) / np.where(bends, high - low, 1), exact)
    lift = np.where(bends, (node.slope - upper) * low, 0)
    return upper, lift, np.where(bends & (high > -low), 1.0, exact)


def _pull_back(rows: Array, weights: Weights) -> Array:
    return rows @ (to_sparse(weights) if isinstance(weights, Convolution) else weights)


def observe(graph: Graph, inputs: Mapping[Node, Array]) -> dict[Node, float]:
    """Return each node's largest magnitude before activation, on the samples.

    Where large terms cancel, it is raised to a share of them, since their rounding remains.
    """
    largest: dict[Node, float] = dict.fromkeys(graph.nodes, 0.0) | dict.fromkeys(inputs, 1.0)
    rows = max(_CHUNK_VALUES // max(node.size for node in graph.nodes), 1)
    for start in range(0, len(next(iter(inputs.values()))), rows):
        chunk = {node: values[start : start + rows] for node, values in inputs.items()}
        for node, before, _ in graph.evaluate(chunk):
            largest[node] = max(largest[node], before.max(), -before.min())
    for node in graph.nodes:
        if isinstance(node, Unit):
            for parent, weights in node.terms:
                summands = row_sums(transform(weights, np.abs)).max() * largest[parent]
                largest[node] = max(largest[node], _LEAST_SHARE * summands)
        else:
            largest[node] = largest[node.parent]
    return largest
