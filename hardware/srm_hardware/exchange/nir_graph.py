"""Building a NIR graph. As in its simulators, a spike is a pulse of height 1 for one step."""

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import nir
import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm.support.checks import Array
from srm_hardware.errors import ExportError
from srm_hardware.exchange.nir_chain import Chain, Shape, convolution, flattening, linear, passing
from srm_hardware.exchange.nir_images import Images, first_lines
from srm_hardware.exchange.nir_neurons import (
    Cells,
    add_onset,
    add_register,
    add_silencer,
    cuba_node,
    drive_node,
)
from srm_hardware.programs.synapses import by_delay

_MAX_REGISTER = 4096  # neurons that delay one layer's spikes


class Sums(NamedTuple):
    """A layer without neurons, which puts out its weighted input at each step."""

    size: int


class Circuit(NamedTuple):
    """What a graph is to compute."""

    lines: Mapping[str, int]  # the sizes of the inputs
    layers: Mapping[str, Cells | Sums]
    projections: Sequence[srm.Projection]  # with delays in steps
    outputs: Sequence[str]  # layers or inputs
    step: float  # in seconds


class _Vector(NamedTuple):
    """Where a layer's or an input's spikes are, among the channels of a flat node."""

    key: str
    channels: Array  # one for each neuron


class Graph:
    """A circuit as NIR nodes: first the layers that are images, then the others."""

    def __init__(self, circuit: Circuit) -> None:
        if not circuit.lines:
            raise ExportError("a NIR graph needs an Input or a Clock")
        self.circuit = circuit
        self.incoming: dict[str, list[srm.Projection]] = {name: [] for name in circuit.layers}
        for projection in circuit.projections:
            self.incoming[projection.target].append(projection)
        order = _order(self.incoming)
        candidates = {name: circuit.layers[name].size for name in order if self._is_plain(name)}
        self.images = Images(circuit.lines, candidates, self.incoming)
        self.keys: dict[str, str] = {}  # of the nodes of layers, and of an input that is an image
        self._vectors: dict[str, _Vector] = {}
        self._registers: dict[str, str] = {}  # by the key of the node that each delays
        self._onset: str | None = None
        if self.images.shapes:
            self._add_images()
        else:
            self._add_flat_entry()
        for name in (name for name in order if name not in self.images.shapes):
            self._add_layer(name)

    def finish(self, coding: dict[str, Any]) -> Any:
        """Return the `nir.NIRGraph`, with all outputs side by side in its one Output."""
        sizes = {**self.circuit.lines, **{n: own.size for n, own in self.circuit.layers.items()}}
        sizes = {name: sizes[name] for name in self.circuit.outputs}
        starts, total = first_lines(sizes), sum(sizes.values())
        parts: list[str] = []
        for name, size in sizes.items():
            places = sparse.eye_array(total, size, k=-starts[name], format="csr")
            parts.append(self._add_matrix(name, places, "the output", may_pass=True))
        for output in coding["outputs"]:
            first = starts[output["name"]]
            output["neurons"] = list(range(first, first + sizes[output["name"]]))
        coding["nodes"] = {name: self.keys[name] for name in self.circuit.layers}
        coding["first_lines"] = first_lines(self.circuit.lines)
        if self.images.shapes:
            coding["lines"] = self.images.lines().tolist()
        return self.chain.finish(parts, {"dt": self.circuit.step, "coding": json.dumps(coding)})

    def _is_plain(self, name: str) -> bool:
        """Whether a layer does without the onset and without delays, which are vectors."""
        layer = self.circuit.layers[name]
        needs_onset = isinstance(layer, Cells) and layer.needs_onset
        return not needs_onset and all(_is_prompt(p) for p in self.incoming[name])

    def _add_flat_entry(self) -> None:
        lines = self.circuit.lines
        self.chain = Chain(nir.Input(np.array([sum(lines.values())])))
        for name, first in first_lines(lines).items():
            self._vectors[name] = _Vector(self.chain.entry, first + np.arange(lines[name]))

    def _add_images(self) -> None:
        """Add an Input that is an image, the layers that are images, and the bridge from them."""
        images, circuit = self.images, self.circuit
        wanted = [p.source for p in circuit.projections if p.target not in images.shapes]
        bridge = images.bridge(list(dict.fromkeys([*wanted, *circuit.outputs])), circuit.lines)
        lines = images.lines()
        entry = nir.Input(np.array(lines.shape))
        entry.metadata = {"lines": lines, "width": sum(circuit.lines.values())}
        self.chain = chain = Chain(entry)
        kernel = np.eye(len(images.grid), len(lines))[:, :, None, None]
        picking = [convolution(kernel, lines.shape)] if images.planes else []
        self.keys[images.picture] = chain.extend("picture", picking, chain.entry)
        for name in images.shapes:
            self._add_layer(name)
        stacked = []
        for name, part in bridge.parts.items():
            source = self.keys.get(name, chain.entry)
            nodes = part.nodes(chain.shape(source), bridge.shape)
            stacked.append(chain.extend("bridge", nodes, source))
        flat = chain.add("flat", flattening(bridge.shape), stacked)
        self._vectors |= {name: _Vector(flat, part.places) for name, part in bridge.parts.items()}

    def _add_layer(self, name: str) -> None:
        """Add a layer, the synapses onto it from earlier ones, and its own onto earlier ones."""
        layer = self.circuit.layers[name]
        shape = self.images.shapes.get(name, (layer.size,))
        sources: list[str] = []
        for p in self.incoming[name]:
            if p.source in self.keys or p.source in self.circuit.lines:
                sources += self._add_synapses(p, is_back=False, taken=sources)
        if isinstance(layer, Sums):
            self.keys[name] = self.chain.add(name, passing(shape), sources)
        else:
            self.keys[name] = self._add_cells(name, layer, shape, sources)
        if len(shape) == 1:
            self._vectors[name] = _Vector(self.keys[name], np.arange(layer.size))
        for p in self.circuit.projections:
            if p.source == name and p.target in self.keys:
                for key in self._add_synapses(p, is_back=True):
                    self.chain.feed_back(key, self.keys[p.target])

    def _add_cells(self, name: str, cells: Cells, shape: Shape, sources: Sequence[str]) -> str:
        chain, step = self.chain, self.circuit.step
        if cells.needs_onset:
            any_vector = next(iter(self._vectors.values()))
            self._onset = self._onset or add_onset(chain, any_vector.key, step)
            sources = [*sources, chain.add("drive", drive_node(cells), [self._onset])]
        key = chain.add(name, cuba_node(cells, shape, step), sources)
        if cells.fires_once:
            add_silencer(chain, key)
        return key

    def _add_synapses(
        self, p: srm.Projection, *, is_back: bool, taken: Sequence[str] = ()
    ) -> list[str]:
        """Return the nodes that the target is to add up. It has edges from `taken` already."""
        if p.target in self.images.shapes:
            source = self.keys.get(p.source, self.chain.entry)
            nodes = self.images.nodes(p, self.chain.shape(source))
            keys = [self.chain.extend("weights", nodes, source)]
        elif _is_prompt(p):
            is_new = self._vectors[p.source].key not in taken
            may_pass = is_new and not is_back and not p.stored_delays().any()
            keys = [self._add_matrix(p.source, p.weights, p.label, may_pass=may_pass)]
        elif self._stages(p.source) * self._width(p.source) <= _MAX_REGISTER:
            return [self._add_taps(p, is_back)]
        else:
            return self._add_delay_nodes(p)
        if delay := p.stored_delays().max(initial=0):
            self.chain.nodes[keys[0]].metadata = {"delay": delay * self.circuit.step}
        return keys

    def _add_matrix(self, source: str, weights: Any, what: str, *, may_pass: bool) -> str:
        """Return the node that weights a source's spikes. `may_pass` saves an identity matrix."""
        key, channels = self._vectors[source]
        width = self._width(source)
        if may_pass and _is_identity(weights, channels, width):
            return key
        return self.chain.add("weights", linear(weights, what, channels, width), [key])

    def _add_taps(self, p: srm.Projection, is_back: bool) -> str:
        """Delay spikes in a shift register, as neither reader runs a Delay node."""
        key, channels = self._vectors[p.source]
        if key not in self._registers:
            stages = self._stages(p.source)
            self._registers[key] = add_register(self.chain, key, stages, self.circuit.step)
        register = self._registers[key]
        targets, sources, weights, delays = p.synapses()
        sources = channels[sources]
        stage = np.maximum(np.rint(delays).astype(int) - is_back, 0)
        shape = p.weights.shape[0], *self.chain.shape(register)
        places = targets, stage * self._width(p.source) + sources
        node = linear(sparse.csr_array((weights, places), shape), p.label)
        node.metadata = {"source": key, "targets": targets, "sources": sources}
        node.metadata |= {"weights": weights, "delays": delays * self.circuit.step}
        return self.chain.add("taps", node, [register])

    def _add_delay_nodes(self, p: srm.Projection) -> list[str]:
        """Add a branch for each delay, since NIR delays channels and not synapses.

        Each delay is written as two halves: Norse would silently ignore a lone Delay node, but it
        refuses a graph with two.
        """
        key, channels = self._vectors[p.source]
        width = self._width(p.source)
        keys = []
        for delay, matrix in by_delay(p).items():
            halves = [nir.Delay(np.full(width, delay * self.circuit.step / 2)) for _ in range(2)]
            late = self.chain.extend("delay", halves if delay else [], key)
            keys.append(self.chain.add("weights", linear(matrix, p.label, channels, width), [late]))
        return keys

    def _stages(self, source: str) -> int:
        """Return the length of the register that serves all delays from a source's node."""
        key = self._vectors[source].key
        sharers = [name for name, vector in self._vectors.items() if vector.key == key]
        delays = [p.stored_delays() for p in self.circuit.projections if p.source in sharers]
        return round(max(own.max(initial=0) for own in delays)) + 1

    def _width(self, source: str) -> int:
        return self.chain.shape(self._vectors[source].key)[0]


def _order(incoming: Mapping[str, Sequence[srm.Projection]]) -> list[str]:
    """Return the layers with sources before their targets, except around a cycle."""
    waiting = {name: {p.source for p in own} - {name} for name, own in incoming.items()}
    order = []
    while waiting:
        ready = (name for name, sources in waiting.items() if waiting.keys().isdisjoint(sources))
        entered = (name for name, sources in waiting.items() if sources - waiting.keys())
        order.append(next(itertools.chain(ready, entered, waiting)))
        del waiting[order[-1]]
    return order


def _is_prompt(projection: srm.Projection) -> bool:
    """Whether it has one delay, which rounds to no more than its edge takes anyway."""
    delays = np.unique(projection.stored_delays())
    return len(delays) <= 1 and all(np.rint(delays) <= (projection.source == projection.target))


def _is_identity(weights: ops.Weights, channels: Array, width: int) -> bool:
    if weights.shape != (width, width) or not np.array_equal(channels, np.arange(width)):
        return False
    return not (ops.to_sparse(weights) != sparse.eye_array(width)).nnz
