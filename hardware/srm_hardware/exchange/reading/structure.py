"""A NIR graph without nesting, with the shape of each node's output and its edges that loop back.

Exporters leave out or misstate the nodes' own types, so shapes are followed from the inputs.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import nir
import numpy as np

import srm
from srm_hardware.exchange.reading.linear_maps import MAPS, LinearMap, linear_map, numbers

SPIKING = (nir.LIF, nir.CubaLIF, nir.IF, nir.Threshold)
INTEGRATORS = (nir.LI, nir.CubaLI, nir.I)
NEURONS = (*SPIKING, *INTEGRATORS)
_KNOWN = (*NEURONS, *MAPS, nir.Flatten, nir.Delay, nir.Input, nir.Output)
_MOST_BATCH_AXES = 2  # samples and steps

Edge = tuple[str, str]
Shape = tuple[int, ...]


class Structure(NamedTuple):
    """A flat graph. A nested node is named "outer.inner", and its Input and Output are None."""

    nodes: dict[str, Any]  # sources first, but for the edges that loop back
    sources: dict[str, list[str]]
    back_edges: set[Edge]
    shapes: dict[str, Shape]
    maps: dict[str, LinearMap]
    metadata: dict[str, Any]
    follows_notes: bool  # whether to undo the detours that `to_nir` has noted in the nodes

    def input_size(self, key: str) -> int:
        """Return the lines of an Input, which `to_nir` may have spread over an image."""
        return int(self.nodes[key].metadata.get("width", math.prod(self.shapes[key])))

    def each(self, key: str, parameter: str) -> Any:
        """Return a node's parameter, with one value for each of its outputs."""
        values, shape = numbers(getattr(self.nodes[key], parameter)), self.shapes[key]
        if np.isnan(values).any():
            raise srm.InputError(f"the {parameter} of the NIR node {key!r} is NaN")
        if values.size == math.prod(shape):
            return values.ravel()
        try:
            return np.broadcast_to(values, shape).ravel()
        except ValueError:
            raise srm.InputError(
                f"the {parameter} of the NIR node {key!r} has shape {values.shape}, "
                f"but its input has shape {shape}"
            ) from None


def structure_of(graph: Any, follows_notes: bool) -> Structure:
    """Check a `nir.NIRGraph`, and return its structure."""
    nodes, edges = _flattened(graph)
    if others := [
        f"{key!r} ({type(node).__name__})"
        for key, node in nodes.items()
        if not isinstance(node, (*_KNOWN, type(None)))
    ]:
        raise srm.InputError(f"these NIR nodes are of an unknown kind: {', '.join(others)}")
    sources: dict[str, list[str]] = {key: [] for key in nodes}
    for edge in edges:
        if missing := [key for key in edge if key not in nodes]:
            raise srm.InputError(f"the NIR edge {edge} names {missing[0]!r}, which is no node")
        sources[edge[1]].append(edge[0])
    order, back_edges = _ordered(nodes, edges)
    errors = []
    for batch_axes in range(_MOST_BATCH_AXES + 1):
        structure = Structure(
            nodes={key: nodes[key] for key in order},
            sources=sources,
            back_edges=back_edges,
            shapes={},
            maps={},
            metadata=graph.metadata,
            follows_notes=follows_notes,
        )
        try:
            _follow_shapes(structure, batch_axes)
        except srm.InputError as error:
            errors.append(error)
        else:
            return structure
    raise errors[0]


def _flattened(graph: Any) -> tuple[dict[str, Any], list[Edge]]:
    nodes: dict[str, Any] = {}
    edges: list[Edge] = []
    ends: dict[tuple[str, type], list[str]] = {}  # the Inputs and Outputs of each nested graph
    for key, node in graph.nodes.items():
        if not isinstance(node, nir.NIRGraph):
            _add(nodes, key, node)
            continue
        inner_nodes, inner_edges = _flattened(node)
        for name, inner in inner_nodes.items():
            is_end = isinstance(inner, nir.Input | nir.Output)
            _add(nodes, f"{key}.{name}", None if is_end else inner)
            ends.setdefault((key, type(inner)), []).append(f"{key}.{name}")
        edges += [(f"{key}.{source}", f"{key}.{target}") for source, target in inner_edges]
    for source, target in graph.edges:
        exits = ends.get((source, nir.Output), [source])
        entries = ends.get((target, nir.Input), [target])
        if len(exits) > 1 or len(entries) > 1:
            raise srm.InputError(
                f"the NIR edge {(source, target)} must name one end of its nested graph, "
                f"among {exits if len(exits) > 1 else entries}"
            )
        edges.append((exits[0], entries[0]))
    return nodes, edges


def _add(nodes: dict[str, Any], key: str, node: Any) -> None:
    if key in nodes:
        raise srm.InputError(f"two NIR nodes are named {key!r}")
    nodes[key] = node


def _ordered(nodes: dict[str, Any], edges: list[Edge]) -> tuple[list[str], set[Edge]]:
    """Search depth first from the inputs. An edge to a node on the present path loops back."""
    targets: dict[str, list[str]] = {key: [] for key in nodes}
    for source, target in sorted(edges):  # a file does not keep their order
        targets[source].append(target)
    finished: dict[str, None] = {}
    back_edges = set()
    for root in sorted(nodes, key=lambda key: not isinstance(nodes[key], nir.Input)):
        path: dict[str, Iterator[str]] = {} if root in finished else {root: iter(targets[root])}
        while path:
            key = next(reversed(path))
            following = next(path[key], None)
            if following is None:
                finished[path.popitem()[0]] = None
            elif following in path:
                back_edges.add((key, following))
            elif following not in finished:
                path[following] = iter(targets[following])
    return list(reversed(finished)), back_edges


def _follow_shapes(structure: Structure, batch_axes: int) -> None:
    shapes = structure.shapes
    for key, node in structure.nodes.items():
        given = [shapes[source] for source in structure.sources[key] if source in shapes]
        if isinstance(node, nir.Input):
            declared = _declared(key, node.output_type)
            shapes[key] = declared[min(batch_axes, len(declared) - 1) :]
            continue
        shapes[key] = max(given, key=len) if given else _declared(key, node and node.input_type)
        if isinstance(node, MAPS):
            structure.maps[key] = linear_map(key, node, shapes[key])
            shapes[key] = structure.maps[key].shape
        elif isinstance(node, nir.Flatten):
            shapes[key] = (math.prod(shapes[key]),)
        elif isinstance(node, NEURONS):
            structure.each(key, "threshold" if isinstance(node, nir.Threshold) else "r")
    for key, sources in structure.sources.items():
        sizes = {math.prod(shapes[source]) for source in sources}
        sizes.add(
            structure.maps[key].weights.shape[1]
            if key in structure.maps
            else math.prod(shapes[key])
        )
        if len(sizes) > 1:
            raise srm.InputError(
                f"the NIR node {key!r} adds up {sources}, whose sizes {sorted(sizes)} differ"
            )


def _declared(key: str, types: Any) -> Shape:
    shape = next(iter(types.values()), None) if types else None
    if shape is None:
        raise srm.InputError(f"the NIR node {key!r} has no input, and does not state its shape")
    return tuple(int(size) for size in np.ravel(shape)) or (1,)
