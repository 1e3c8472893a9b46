"""A converted model, as the tables of the walk over its activation regions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from srm._model.model import Model
from srm._network import weights as ops
from srm.regions.bounds import arrangement_bound
from srm.regions.domain import Domain, shadows
from srm.regions.relu import walk as relu_walk
from srm.regions.relu.walk import BENT, LINEAR, POOL, Net, Numbers
from srm.relu.units import Maximum, Unit, read_units
from srm.support.checks import Array
from srm.support.simd import LANES


class ReluProblem:
    """The source of a converted model. Its outputs are taken before any softmax."""

    kind = "activation patterns"
    walk = staticmethod(relu_walk.walk)
    extra_width, repeats, may_jump = 0, False, False

    def __init__(self, model: Model) -> None:
        self.units = read_units(model)
        populations, codes = model.network.populations, self.units.codes
        self.inputs = {e.population: populations[e.population].n for e in model.encoders}
        self.sizes = self.inputs | {name: populations[name].n for name in self.units.nodes}
        self.firsts = dict(
            zip(self.sizes, np.cumsum([0, *self.sizes.values()]).tolist(), strict=False)
        )
        self.origin, self.gain = np.hstack(
            [_recoded(e, e.origin, e.gain, *codes[e.population]) for e in model.encoders]
        )
        self.output_origin, self.output_gain = np.hstack(
            [_recoded(d, *codes[d.population], d.origin, d.gain) for d in model.decoders]
        )
        self.outputs = np.concatenate(
            [
                self.firsts[d.population] + np.arange(self.sizes[d.population])
                for d in model.decoders
            ]
        )
        self.unit = 1 / np.abs(self.gain).max()
        pools = [node for node in self.units.nodes.values() if isinstance(node, Maximum)]
        self.widest = max([1, *(int(np.diff(pool.members.indptr).max()) for pool in pools)])
        self.synapse_count = model.network.synapse_count if model.network.neuron_count > 9999 else 0

    def tables(self, domain: Domain, mapped: bool) -> Callable[[Any], Net]:
        """Return a function that makes a walker's tables, given one that converts floats."""
        inputs, nodes = domain.inputs(self.origin, self.gain), dict(self.units.nodes)
        while not mapped and nodes and _kind(list(nodes.values())[-1]) == LINEAR:
            nodes.popitem()
        layers = np.cumsum([0, len(inputs), *(self.sizes[name] for name in nodes)])
        counts, slopes, biases = (
            [np.ones(len(inputs), int)],
            [np.ones(len(inputs))],
            [np.zeros(len(inputs))],
        )
        sizes, synapses = np.abs(inputs.astype(float)).sum(axis=1), [np.zeros((3, 0))]
        magnitudes, first = [sizes], len(inputs)
        for name, node in nodes.items():
            pooled = isinstance(node, Maximum)
            terms, bias = _registers(node)
            squares = bias**2
            for source, weights in terms:
                own = slice(self.firsts[source], self.firsts[source] + self.sizes[source])
                squares += ops.transform(weights, np.square) @ sizes[own] ** 2
                targets, sources, values = _entries(weights)
                synapses.append(np.stack([targets + first, sources + own.start, values]))
            magnitudes.append(np.sqrt(squares))
            counts.append(np.diff(node.members.indptr) if pooled else np.ones(len(bias), int))  # type: ignore[union-attr]
            sizes = np.append(
                sizes, np.maximum.reduceat(magnitudes[-1], np.cumsum(counts[-1]) - counts[-1])
            )
            slopes.append(np.full(self.sizes[name], 0.0 if pooled else node.slope))  # type: ignore[union-attr]
            biases.append(bias)
            first += len(bias)
        targets, sources, weights = np.hstack(synapses)
        order = np.lexsort((targets, sources))  # equal pairs stay apart, since a sum would round
        given = weights[order], np.concatenate(slopes), np.concatenate([*biases, np.zeros(LANES)])
        targets, sources = targets[order].astype(np.uint32), sources[order].astype(int)
        starts = np.searchsorted(sources, np.arange(layers[-1] + 1))
        consecutive = np.diff(starts) > 0
        consecutive[sources[1:][(np.diff(targets) != 1) & (np.diff(sources) == 0)]] = False
        wiring = (
            np.array([LINEAR, *map(_kind, nodes.values())]),
            layers,
            np.append(0, np.cumsum(np.concatenate(counts))),
            starts,
            targets,
            consecutive,
            np.concatenate([*magnitudes, np.zeros(LANES)]),
            self.outputs,
        )
        residues = _numbers(shadows, inputs, *given)

        def make(convert: Any) -> Net:
            state = (np.zeros(n, np.int64) for n in (layers[-1], layers[-1], len(layers), 1))
            fresh = residues._replace(forms=residues.forms.copy(), sent=residues.sent.copy())
            return Net._make([*wiring, *state, _numbers(convert, inputs, *given), fresh])

        return make

    def pattern_size(self, net: Net) -> int:
        """Return the length of a walker's pattern."""
        return len(net.pattern)

    def named(self, pattern: Array) -> dict[str, Any]:
        """Return which units are above zero, and which member of each pool is largest."""
        return {
            name: pattern[self.firsts[name] :][: self.sizes[name]].astype(
                int if _kind(node) == POOL else bool
            )
            for name, node in self.units.nodes.items()
            if _kind(node) != LINEAR
        }

    def patterns(self, x: Array) -> Array:
        """Return the pattern at each flat input."""
        values = self._split((self.origin + self.gain * x).T)
        values, parts = {n: own.T for n, own in values.items()}, [np.zeros(x.shape, int)]
        for name, node in self.units.nodes.items():
            if isinstance(node, Maximum):
                values[name] = node.apply(values[node.source])
                starts, counts = node.members.indptr[:-1], np.diff(node.members.indptr)
                tops = values[node.source][:, node.members.indices] == values[name].repeat(
                    counts, 1
                )
                places = np.where(
                    tops, np.arange(counts.sum()) - starts.repeat(counts), self.widest
                )
                parts.append(np.minimum.reduceat(places, starts, 1))
            else:
                z = node.before(values)
                values[name] = node.activate(z)
                parts.append((z > 0) & (np.asarray(node.slope) != 1))
        return np.hstack(parts)

    def piece(self, x: Array) -> tuple[Array, Array, Array]:
        """Return the pattern at one flat input, and the forms of its region and of the outputs."""
        pattern, rows = self.patterns(x[None])[0], [np.zeros((0, 1 + len(x)))]
        forms = self._split(np.column_stack([self.origin, np.diag(self.gain)]))
        for name, node in self.units.nodes.items():
            (terms, bias), own = _registers(node), pattern[self.firsts[name] :][: self.sizes[name]]
            z = np.outer(bias, np.eye(1, 1 + len(x))) + sum(
                w @ forms[source] for source, w in terms
            )
            if isinstance(node, Maximum):
                forms[name] = z[node.members.indptr[:-1] + own]
                rows.append(forms[name].repeat(np.diff(node.members.indptr), 0) - z)
            else:
                forms[name] = z * np.where(own, 1, node.slope)[:, None]
                rows.append((z * (2 * own - 1)[:, None])[np.full(len(z), node.slope) != 1])
        return pattern, np.vstack(rows), np.vstack(list(forms.values()))[self.outputs]

    def _split(self, rows: Array) -> dict[str, Array]:
        return {name: rows[self.firsts[name] :][:size] for name, size in self.inputs.items()}

    def upper_bound(self, dimensions: int) -> int:
        """Multiply each layer's most regions: those of hyperplanes in general position."""
        total = 1
        for name, node in self.units.nodes.items():
            if isinstance(node, Maximum):
                counts = np.diff(node.members.indptr)
                total *= arrangement_bound(int((counts * (counts - 1) // 2).sum()), dimensions)
            elif _kind(node) == BENT:
                total *= arrangement_bound(self.sizes[name], dimensions)
        return total


def _recoded(coding: Any, origin: Any, gain: Any, new_origin: Any, new_gain: Any) -> Array:
    """Return the origin and gain that turn values under one coding into those under another."""
    size = int(np.prod(coding.shape))
    return np.stack(
        [np.full(size, (origin - new_origin) / new_gain), np.full(size, gain / new_gain)]
    )


def _kind(node: Unit | Maximum) -> int:
    return POOL if isinstance(node, Maximum) else LINEAR if np.all(node.slope == 1) else BENT


def _registers(node: Unit | Maximum) -> tuple[list[tuple[str, Any]], Array]:
    if isinstance(node, Unit):
        return node.terms, node.bias
    members, count = node.members, node.members.nnz
    picks = sparse.csr_array(
        (np.ones(count), members.indices, np.arange(count + 1)), (count, members.shape[1])
    )
    return [(node.source, picks)], np.zeros(count)


def _entries(weights: ops.Weights) -> tuple[Array, Array, Array]:
    if isinstance(weights, np.ndarray):
        return *np.indices(weights.shape).reshape(2, -1), weights.ravel()  # type: ignore[return-value]
    entries = ops.to_sparse(weights).tocoo()
    return *entries.coords, entries.data


def _numbers(convert: Any, inputs: Array, weights: Array, slopes: Array, biases: Array) -> Numbers:
    biases = convert(biases)
    forms = np.zeros((inputs.shape[1], len(biases)), biases.dtype)
    forms[0], forms[:, : len(inputs)] = biases, convert(inputs).T
    return Numbers(
        convert(weights), convert(slopes), forms, np.zeros((len(forms), len(slopes)), forms.dtype)
    )
