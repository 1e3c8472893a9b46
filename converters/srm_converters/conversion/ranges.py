"""How large each node's values get: proven for a box of inputs, or observed on samples."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from srm import Convolution
from srm._network.weights import Weights, multiply, row_sums, to_sparse, transform
from srm.relu.graph import Graph, Maximum, Unit, sources_of
from srm.support.checks import Array, batch_size
from srm_converters.symbolic.compose import cost

_BUDGET = 2e10  # multiplications for back-substitution: about a second
_SPARSE_PRICE = 16  # a sparse product is this much slower than a dense one
_MAX_COEFFICIENTS = 1 << 23  # in one matrix of back-substitution
_CHUNK_VALUES = 1 << 22  # of one node that are evaluated at a time
_LEAST_SHARE = 2.0**-10  # of its terms' magnitude that a sum is taken to have
_UNBOUNDED = 1e100  # stands for a bound that overflows: it proves nothing, but is a number


class Box(NamedTuple):
    """Elementwise bounds."""

    low: Array
    high: Array


def prove(graph: Graph, inputs: Mapping[str, Box]) -> dict[str, Box]:
    """Bound each node before its activation, by intervals and, where affordable, by CROWN."""
    before = dict(inputs)
    after = dict(inputs)
    budget = _BUDGET
    row_price = 0  # of substituting one linear function back through the units so far
    widest = max(graph.inputs.values())
    units: dict[str, Unit] = {}
    for name, node in graph.nodes.items():
        if isinstance(node, Maximum):
            before[name] = after[name] = Box(*map(node.apply, after[node.source]))
            continue
        units[name] = node
        sums = _intervals(node, after)
        if node.kind == "relu":
            _raise_dead_biases(node, sums)
        box = Box(sums.low + node.bias, sums.high + node.bias)
        row_price += sum(_price(weights) for _, weights in node.terms)
        widest = max(widest, node.size)
        price = 2 * node.size * row_price
        affordable = price <= budget and node.size * widest <= _MAX_COEFFICIENTS
        if affordable and any(source in units for source in sources_of(node)):
            budget -= price
            tight = _back_substitute(name, units, before, after)
            box = Box(np.fmax(box.low, tight.low), np.fmin(box.high, tight.high))
        before[name] = Box(np.fmax(box.low, -_UNBOUNDED), np.fmin(box.high, _UNBOUNDED))
        after[name] = Box(*map(node.activate, before[name]))
    return before


def _price(weights: Weights) -> int:
    return cost(weights) * (1 if isinstance(weights, np.ndarray) else _SPARSE_PRICE)


def _raise_dead_biases(node: Unit, sums: Box) -> None:
    """Replace, in place, a hugely negative bias by a milder one that still keeps its ReLU off.

    The values stay the same, and the spike times keep more digits.
    """
    mild = -4 * np.maximum(-sums.low, sums.high) - 1
    np.copyto(node.bias, mild, where=node.bias < 256 * mild)


def _intervals(node: Unit, boxes: Mapping[str, Box]) -> Box:
    """Bound the weighted sums, without the bias."""
    centre = np.zeros(node.size)
    radius = np.zeros(node.size)
    for source, weights in node.terms:
        low, high = boxes[source]
        centre += multiply(weights, (low + high) / 2)
        radius += multiply(transform(weights, np.abs), (high - low) / 2)
        if max(-low.min(), high.max()) >= _UNBOUNDED:
            radius[:] = np.inf
    return Box(centre - radius, centre + radius)


def _back_substitute(
    target: str, units: Mapping[str, Unit], before: Mapping[str, Box], after: Mapping[str, Box]
) -> Box:
    """Bound z and −z of the target from above, by linear functions of ever earlier nodes."""
    size = units[target].size
    identity = np.eye(size)
    coefficients: dict[str, Array] = {target: np.vstack([identity, -identity])}
    bound = np.zeros(2 * size)
    for name, unit in reversed(list(units.items())):
        if name not in coefficients:
            continue
        rows = coefficients.pop(name)
        if name != target:
            upper, lift, lower = _relax(unit, before[name])
            bound += np.maximum(rows, 0) @ lift
            rows = rows * np.where(rows > 0, upper, lower)
        bound += rows @ unit.bias
        for source, weights in unit.terms:
            coefficients[source] = coefficients.get(source, 0) + _pull_back(rows, weights)
    for name, rows in coefficients.items():  # only inputs and maxima are left
        bound += np.maximum(rows, 0) @ after[name].high + np.minimum(rows, 0) @ after[name].low
    return Box(low=-bound[size:], high=bound[:size])


def _relax(node: Unit, box: Box) -> tuple[Array, Array, Array]:
    """Return (upper, lift, lower), such that lower·z ≤ activation ≤ upper·z + lift in the box."""
    low, high = box
    exact = np.where(low >= 0, 1.0, node.slope)  # the slope, where the box is on one side of 0
    bends = (low < 0) & (high > 0)
    upper = np.where(bends, (high - node.slope * low) / np.where(bends, high - low, 1), exact)
    lift = np.where(bends, (node.slope - upper) * low, 0)
    lower = np.where(bends & (high > -low), 1.0, exact)
    return upper, lift, lower


def _pull_back(rows: Array, weights: Weights) -> Array:
    return rows @ (to_sparse(weights) if isinstance(weights, Convolution) else weights)


def observe(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, float]:
    """Return each node's largest magnitude before activation, on the samples.

    Where large terms cancel, it is raised to a share of them, since their rounding remains.
    """
    largest = dict.fromkeys(graph.nodes, 0.0) | dict.fromkeys(inputs, 1.0)
    rows = max(_CHUNK_VALUES // max(node.size for node in graph.nodes.values()), 1)
    for start in range(0, batch_size(inputs), rows):
        chunk = {name: values[start : start + rows] for name, values in inputs.items()}
        for name, before, _ in graph.evaluate(chunk):
            largest[name] = max(largest[name], before.max(), -before.min())
    for name, node in graph.nodes.items():
        if isinstance(node, Maximum):
            largest[name] = largest[node.source]
            continue
        for source, weights in node.terms:
            summands = row_sums(transform(weights, np.abs)).max() * largest[source]
            largest[name] = max(largest[name], _LEAST_SHARE * summands)
    return largest
