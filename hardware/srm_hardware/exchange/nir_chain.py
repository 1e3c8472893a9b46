"""NIR nodes in one order of execution, which every reader follows.

Norse visits nodes depth first, and gives a node last step's value of any source that it has not yet
visited. So each node gets an edge from the one before it, through zero weights if it has no use for
that node. Then an edge to a later node takes no time, and one to an earlier node takes one step.
"""

from collections.abc import Sequence
from typing import Any

import nir
import numpy as np

from srm._network import weights as ops
from srm_hardware.errors import ExportError
from srm_hardware.programs.synapses import MAX_DENSE_WEIGHTS

Shape = tuple[int, ...]
AID = "aid"  # in a node's metadata: it only serves the readers, and `from_nir` leaves it out


class Chain:
    """Nodes and edges. There is one Input and one Output, which is all that the readers take."""

    def __init__(self, entry: Any) -> None:
        self.entry = self.last = "n0_input"
        self.nodes = {self.entry: entry}
        self._in_order: list[tuple[str, str]] = []  # from each node to the next
        self._others: list[tuple[str, str]] = []

    def shape(self, key: str) -> Shape:
        """Return the shape of what a node puts out."""
        return tuple(map(int, self.nodes[key].output_type["output"]))

    def add(self, name: str, node: Any, sources: Sequence[str]) -> str:
        """Append a node that takes the sum of `sources`, and return its key."""
        if self.last not in sources:
            wanted = tuple(map(int, node.input_type["input"]))
            for zeros in _zero_path(self.shape(self.last), wanted):
                self.add("order", as_aid(zeros), [self.last])
        # A file lists its nodes by name. It reads "/" as nesting, and nirtorch reads "." so.
        plain = "".join(c if c.isascii() and c.isalnum() else "_" for c in name)
        key = f"n{len(self.nodes):05}_{plain}"
        self.nodes[key] = node
        self._in_order.append((self.last, key))
        self._others += [(source, key) for source in sources if source != self.last]
        self.last = key
        return key

    def extend(self, name: str, nodes: Sequence[Any], source: str) -> str:
        """Append nodes in series, and return the key of the last."""
        for node in nodes:
            source = self.add(name, node, [source])
        return source

    def feed_back(self, source: str, earlier: str) -> None:
        """Add an edge that takes one step."""
        self._others.append((source, earlier))

    def finish(self, sources: Sequence[str], metadata: dict[str, Any]) -> Any:
        """Add an Output of the sum of `sources`, and return the `nir.NIRGraph`.

        A Flatten node takes the sum, as snnTorch's Output cannot. It also makes Rockpool refuse the
        graph, which that reader would run with other equations and no error.
        """
        shape = self.shape(sources[0])
        total = self.add("sum", passing(shape), sources)
        self.add("output", nir.Output(np.array(shape)), [total])
        return nir.NIRGraph(self.nodes, self._in_order + self._others, metadata=metadata)


def as_aid(node: Any) -> Any:
    """Mark a node as no part of the network."""
    node.metadata = {AID: 1}
    return node


def passing(shape: Shape) -> Any:
    """Return a node that changes nothing."""
    return nir.Flatten({"input": np.array(shape)}, -1, -1)


def flattening(shape: Shape) -> Any:
    """Its axes count from the end, because the readers add an axis for the batch."""
    return nir.Flatten({"input": np.array(shape)}, -len(shape), -1)


def linear(weights: ops.Weights, what: str, channels: Any = None, width: int | None = None) -> Any:
    """Return a Linear node. The weights' columns may be for only some `channels` of `width`."""
    rows, columns = weights.shape
    width = width or columns
    if rows * width > MAX_DENSE_WEIGHTS:
        raise ExportError(
            f"{what} needs a full matrix of {rows:,} by {width:,} weights in NIR, but the limit is "
            f"{MAX_DENSE_WEIGHTS:,}; use smaller layers"
        )
    entries = ops.to_sparse(weights).tocoo(copy=True)
    entries.sum_duplicates()
    matrix = np.zeros((rows, width), np.float64 if np.any(entries.data % 1) else np.float32)
    matrix[entries.row, entries.col if channels is None else channels[entries.col]] = entries.data
    return nir.Linear(matrix)


def convolution(
    kernel: Any, shape: Shape, stride: Any = 1, padding: Any = 0, dilation: Any = 1
) -> Any:
    """Return a Conv2d node without a bias, for images of this shape."""
    return nir.Conv2d(shape[1:], kernel, stride, padding, dilation, 1, np.zeros(len(kernel)))


def _zero_path(given: Shape, wanted: Shape) -> list[Any]:
    """Return small nodes that turn one shape into zeros of another. No vector becomes an image."""
    if len(given) == 1:
        return [nir.Linear(np.zeros((1, *given))), nir.Linear(np.zeros((*wanted, 1)))]
    point = (1, 1, 1)
    shrink = convolution(np.zeros((1, given[0], 1, 1)), given, stride=given[1:])
    if len(wanted) == 1:
        return [shrink, flattening(point), nir.Linear(np.zeros((*wanted, 1)))]
    channels, height, width = wanted
    kernel = np.zeros((channels, 1, 1, 1))
    return [shrink, convolution(kernel, point, stride=2, padding=(height - 1, width - 1))]
