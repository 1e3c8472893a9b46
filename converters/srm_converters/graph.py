"""The small graph that both front ends produce and both constructions read.

A node is a flat vector of values, and becomes one population (in "sfk", up to three).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from srm._network.weights import Weights, multiply
from srm.support.checks import Array, Values


@dataclass(frozen=True, eq=False)
class Node:
    """The base of all nodes, and by itself an input."""

    size: int

    @property
    def parents(self) -> list["Node"]:
        return []


class Term(NamedTuple):
    """weights @ node."""

    node: Node
    weights: Weights


@dataclass(frozen=True, eq=False)
class Unit(Node):
    """max(z, slope·z) for z = Σ terms + bias. The slope is 0 (a ReLU) or in (0, 1]."""

    terms: tuple[Term, ...]
    bias: Array
    slope: Values

    @property
    def parents(self) -> list[Node]:
        return [term.node for term in self.terms]

    @property
    def kind(self) -> str:
        return "relu" if not np.any(self.slope) else "sum" if np.all(self.slope == 1) else "leaky"

    def activate(self, z: Array) -> Array:
        return np.maximum(z, self.slope * z)


@dataclass(frozen=True, eq=False)
class Maximum(Node):
    """For each row of `table`, the largest of the parent's values that it lists."""

    parent: Node
    table: Array

    @property
    def parents(self) -> list[Node]:
        return [self.parent]

    def apply(self, values: Array) -> Array:
        return values[..., self.table].max(axis=-1)


class Output(NamedTuple):
    """A node read as samples of `shape`, through a decoder's head."""

    node: Node
    shape: tuple[int, ...]
    head: str | None = None
    axes: tuple[int, ...] = (-1,)


class Graph:
    """The named inputs, and the nodes that the outputs depend on, parents first."""

    def __init__(self, inputs: Mapping[str, Node], outputs: Sequence[Output]) -> None:
        self.inputs, self.outputs = dict(inputs), list(outputs)
        self.names = {node: name for name, node in inputs.items()}
        ends = [output.node for output in outputs]
        self.nodes = _ancestry(ends, set(self.names))
        counts: dict[str, int] = {}
        taken = set(inputs)
        for node in self.nodes:
            kind = "output" if node in ends else node.kind if isinstance(node, Unit) else "max"
            name = "output" if kind == "output" and len(ends) == 1 else None
            while name is None or name in taken:
                counts[kind] = counts.get(kind, 0) + 1
                name = f"{kind}{counts[kind]}"
            self.names[node] = name
            taken.add(name)

    def evaluate(self, inputs: Mapping[Node, Array]) -> Iterator[tuple[Node, Array, Array]]:
        """Yield each node with its (samples, size) values before and after activation."""
        values = dict(inputs)
        last_use = {parent: node for node in self.nodes for parent in node.parents}
        count = len(next(iter(inputs.values())))
        for node in self.nodes:
            if isinstance(node, Maximum):
                before = after = node.apply(values[node.parent])
            else:
                before = np.tile(node.bias, (count, 1))
                for parent, weights in node.terms:
                    before += multiply(weights, values[parent])
                after = node.activate(before)
            values[node] = after
            yield node, before, after
            for parent in node.parents:
                if last_use[parent] is node:
                    values.pop(parent, None)


def _ancestry(ends: Sequence[Node], seen: set[Node]) -> list[Unit | Maximum]:
    """Walk depth first, without recursion, since networks can be thousands of layers deep."""
    ordered = []
    stack = [(node, False) for node in reversed(ends)]
    while stack:
        node, expanded = stack.pop()
        if expanded and isinstance(node, Unit | Maximum):
            ordered.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((parent, False) for parent in reversed(node.parents))]
    return ordered
