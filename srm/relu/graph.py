"""The ReLU graph: affine maps, ReLUs and maxima of flat vectors of values.

A node refers to its sources by name. Only while the converter traces a network, before there are
any names, does it use other keys.
"""

from collections.abc import Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from srm._network.weights import Weights, multiply
from srm.support.checks import Array, Values

Key = TypeVar("Key")  # what identifies a source


class Unit(NamedTuple, Generic[Key]):
    """The values max(z, slope·z), for z = Σ weights @ source + bias."""

    terms: list[tuple[Key, Weights]]  # each source, with its (targets, sources) weights
    bias: Array
    slope: Values  # 0 for a ReLU, 1 for no activation, and in between for a leaky ReLU

    @property
    def size(self) -> int:
        """The number of values."""
        return len(self.bias)

    @property
    def kind(self) -> str:
        """One of "relu", "leaky" and "sum"."""
        if not np.any(self.slope):
            return "relu"
        return "sum" if np.all(self.slope == 1) else "leaky"

    def before(self, values: Mapping[Key, Array]) -> Array:
        """Return z, given each source's (samples, size) values."""
        samples = len(next(iter(values.values())))
        total = np.tile(self.bias, (samples, 1))
        for source, weights in self.terms:
            total += multiply(weights, values[source])
        return total

    def activate(self, z: Array) -> Array:
        """Return the values for z."""
        return np.maximum(z, self.slope * z)


class Maximum(NamedTuple, Generic[Key]):
    """The largest value in each of several pools of a source's values."""

    source: Key
    members: sparse.csr_array  # (pools, the source's size), with 1 for each member of a pool

    @property
    def size(self) -> int:
        """The number of pools."""
        return self.members.shape[0]

    @property
    def kind(self) -> str:
        """Always "max"."""
        return "max"

    def apply(self, values: Array) -> Array:
        """Return the maxima of the source's values, which lie along the last axis."""
        members = self.members
        return np.maximum.reduceat(values[..., members.indices], members.indptr[:-1], axis=-1)


def sources_of(node: Unit[Key] | Maximum[Key]) -> list[Key]:
    """Return the sources that a node reads."""
    return [node.source] if isinstance(node, Maximum) else [source for source, _ in node.terms]


class Output(NamedTuple, Generic[Key]):
    """A node whose values the network returns."""

    source: Key
    shape: tuple[int, ...]  # of one sample
    head: str | None = None  # a function, such as "softmax", that the decoder applies
    axes: tuple[int, ...] = (-1,)  # over which a softmax normalises


class Graph(NamedTuple):
    """A whole network. Each node becomes one population, or in "sfk" up to three."""

    inputs: dict[str, int]  # the size of each
    nodes: dict[str, Unit[str] | Maximum[str]]  # each comes after its sources
    outputs: list[Output[str]]

    def evaluate(self, inputs: Mapping[str, Array]) -> Iterator[tuple[str, Array, Array]]:
        """Yield each node's name, and its (samples, size) values before and after activation."""
        values = dict(inputs)
        last_reader = {
            source: name for name, node in self.nodes.items() for source in sources_of(node)
        }
        for name, node in self.nodes.items():
            if isinstance(node, Maximum):
                before = after = node.apply(values[node.source])
            else:
                before = node.before(values)
                after = node.activate(before)
            values[name] = after
            yield name, before, after
            for source in sources_of(node):
                if last_reader[source] == name:
                    values.pop(source, None)
