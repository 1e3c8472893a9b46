"""A converted model, as the tables of the walk over its activation regions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from srm._model.model import Model
from srm._network import weights as ops
from srm.regions.bounds import arrangement_bound
from srm.regions.cells.domain import Domain, floats, fractions, shadows
from srm.regions.cells.tables import UNSURE, Outcome
from srm.regions.problem import Problem, digests
from srm.regions.relu.tables import LINEAR, PLACE, POOL, RECTIFIED, Net, Numbers
from srm.regions.relu.walk import walk
from srm.regions.tasks import Method, Task
from srm.relu.graph import Maximum, Unit
from srm.relu.units import read_units
from srm.support.checks import Array
from srm.support.simd import LANES


class _Wiring(NamedTuple):
    """The layers as flat arrays, with the meanings of `Net` and `Numbers`."""

    members: Array
    sizes: Array
    slopes: Array
    biases: Array  # (registers + LANES,)
    sources: Array  # (synapses,) neurons
    targets: Array
    weights: Array


class ReluProblem(Problem):
    """The source of a converted model. Its outputs are taken before any softmax."""

    kind = "activation patterns"
    walk = staticmethod(walk)
    place = PLACE
    pattern_type = np.int32

    def __init__(self, model: Model) -> None:
        self.units = read_units(model)
        network, codes = model.network, self.units.codes
        self.inputs = {e.population: network.populations[e.population].n for e in model.encoders}
        sizes = self.inputs | {name: network.populations[name].n for name in self.units.nodes}
        self.number_neurons(sizes, outputs=[d.population for d in model.decoders])
        self.origin, self.gain = np.hstack(
            [_recoded(e, e.origin, e.gain, *codes[e.population]) for e in model.encoders]
        )
        self.output_origin, self.output_gain = np.hstack(
            [_recoded(d, *codes[d.population], d.origin, d.gain) for d in model.decoders]
        )
        self.unit = 1 / np.abs(self.gain).max()
        pools = [node for node in self.units.nodes.values() if isinstance(node, Maximum)]
        self.widest = max((int(np.diff(pool.members.indptr).max()) for pool in pools), default=1)
        self.synapse_count = network.synapse_count if network.neuron_count > 9999 else 0
        self.values_per_input = sum(sizes.values())

    def tables(self, domain: Domain, mapped: bool) -> Callable[[Task, int], Net]:
        inputs = domain.inputs(self.origin, self.gain)
        nodes = dict(self.units.nodes)
        while not mapped and nodes and _kind(list(nodes.values())[-1]) == LINEAR:
            nodes.popitem()  # a last, linear layer makes no cuts
        kinds = np.array([LINEAR, *map(_kind, nodes.values())])
        layers = np.array([0, len(inputs), *(self.sizes[name] for name in nodes)]).cumsum()
        neurons = layers[-1]
        float_inputs = floats(inputs)
        wiring = self._wire(nodes, input_sizes=np.abs(float_inputs).sum(axis=1))
        starts = wiring.sources.searchsorted(np.arange(neurons + 1))
        same_source = wiring.sources[1:] == wiring.sources[:-1]
        skips = same_source & (wiring.targets[1:] != wiring.targets[:-1] + 1)
        consecutive = starts[1:] > starts[:-1]
        consecutive[wiring.sources[1:][skips]] = False
        residues = _numbers(shadows, inputs, wiring)

        def new_net(task: Task, _slots: int) -> Net:
            if task.method == Method.FRACTIONS:
                numbers = _numbers(fractions, inputs, wiring)
            else:
                numbers = _numbers(floats, float_inputs, wiring)
            return Net(
                kinds=kinds,
                layers=layers,
                members=wiring.members,
                starts=starts,
                targets=wiring.targets,
                consecutive=consecutive,
                sizes=wiring.sizes,
                outputs=self.outputs,
                widest=self.widest,
                pattern=np.zeros(neurons, np.int64),
                crossing=np.zeros(neurons, np.int64),
                crossing_ends=np.zeros(len(kinds), np.int64),
                shadowed=np.zeros(1, np.int64),
                numbers=numbers,
                shadows=residues._replace(forms=residues.forms.copy(), sent=residues.sent.copy()),
            )

        return new_net

    def _wire(self, nodes: dict[str, Unit | Maximum], input_sizes: Array) -> _Wiring:
        registers = len(input_sizes)
        neuron_sizes = input_sizes
        sizes = [input_sizes]
        member_counts = [np.ones(registers, int)]
        slopes = [np.ones(registers)]
        biases = [np.zeros(registers)]
        synapses = [np.zeros((3, 0))]
        for name, node in nodes.items():
            terms, bias = _registers(node)
            squares = bias**2  # rounding errors are taken to be independent
            for source, weights in terms:
                span = self.rows_of(source)
                squares += ops.transform(weights, np.square) @ neuron_sizes[span] ** 2
                targets, sources, values = _entries(weights)
                synapses.append(np.array([targets + registers, sources + span.start, values]))
            sizes.append(np.sqrt(squares))
            if isinstance(node, Maximum):
                member_counts.append(np.diff(node.members.indptr))
                slopes.append(np.zeros(self.sizes[name]))
                layer_sizes = np.maximum.reduceat(sizes[-1], node.members.indptr[:-1])
            else:
                member_counts.append(np.ones(len(bias), int))
                slopes.append(np.full(self.sizes[name], node.slope))
                layer_sizes = sizes[-1]
            neuron_sizes = np.concatenate([neuron_sizes, layer_sizes])
            biases.append(bias)
            registers += len(bias)
        targets, sources, weights = np.concatenate(synapses, axis=1)
        order = np.lexsort((targets, sources))  # equal pairs stay apart, since a sum would round
        padding = np.zeros(LANES)
        return _Wiring(
            members=np.concatenate([[0], *member_counts]).cumsum(),
            sizes=np.concatenate([*sizes, padding]),
            slopes=np.concatenate(slopes),
            biases=np.concatenate([*biases, padding]),
            sources=sources[order].astype(int),
            targets=targets[order].astype(np.uint32),
            weights=weights[order],
        )

    def must_restart(self, task: Task, outcome: Outcome) -> bool:
        """A doubt above the task's path would give a branch that reaches beyond the task."""
        return outcome.ending == UNSURE and outcome.depth < len(task.path)

    def retry(self, branch: Task, net: Net, outcome: Outcome) -> Task:
        """Every method makes the same choices, so the branch's path is enough."""
        return branch

    def pattern_digests(self, patterns: Array) -> set[bytes]:
        return digests(np.packbits(patterns, axis=1) if self.widest <= 2 else patterns)

    def pattern_size(self, net: Net) -> int:
        return len(net.pattern)

    def named(self, pattern: Array) -> dict[str, Any]:
        """Return which units are above zero, and which member of each pool is largest."""
        return {
            name: pattern[self.rows_of(name)].astype(int if _kind(node) == POOL else bool)
            for name, node in self.units.nodes.items()
            if _kind(node) != LINEAR
        }

    def patterns(self, x: Array) -> Array:
        inputs = self.origin + self.gain * x
        values = {name: inputs[:, self.rows_of(name)] for name in self.inputs}
        parts = [np.zeros(x.shape, int)]
        for name, node in self.units.nodes.items():
            if isinstance(node, Maximum):
                values[name] = node.apply(values[node.source])
                parts.append(_first_largest(node, values[node.source], values[name]))
            else:
                z = node.before(values)
                values[name] = node.activate(z)
                parts.append((z > 0) & (np.asarray(node.slope) != 1))
        return np.hstack(parts)

    def piece(self, x: Array) -> tuple[Array, Array, Array]:
        pattern = self.patterns(x[None])[0]
        inputs = np.column_stack([self.origin, np.diag(self.gain)])
        forms = {name: inputs[self.rows_of(name)] for name in self.inputs}
        one = np.eye(1, 1 + len(x))
        rows = [np.zeros((0, 1 + len(x)))]
        for name, node in self.units.nodes.items():
            terms, bias = _registers(node)
            choices = pattern[self.rows_of(name)]
            z = np.outer(bias, one) + sum(weights @ forms[source] for source, weights in terms)
            if isinstance(node, Maximum):
                forms[name] = z[node.members.indptr[:-1] + choices]
                rows.append(forms[name].repeat(np.diff(node.members.indptr), 0) - z)
            else:
                forms[name] = z * np.where(choices, 1, node.slope)[:, None]
                kinked = np.full(len(z), node.slope) != 1
                rows.append((z * np.where(choices, 1, -1)[:, None])[kinked])
        return pattern, np.vstack(rows), np.vstack(list(forms.values()))[self.outputs]

    def upper_bound(self, dimensions: int) -> int:
        """Multiply each layer's most regions: those of hyperplanes in general position."""
        total = 1
        for name, node in self.units.nodes.items():
            if isinstance(node, Maximum):
                counts = np.diff(node.members.indptr)
                total *= arrangement_bound(int((counts * (counts - 1) // 2).sum()), dimensions)
            elif _kind(node) == RECTIFIED:
                total *= arrangement_bound(self.sizes[name], dimensions)
        return total


def _recoded(coding: Any, origin: Any, gain: Any, new_origin: Any, new_gain: Any) -> Array:
    """Return the origin and gain that turn values under one coding into those under another."""
    size = int(np.prod(coding.shape))
    return np.stack(
        [np.full(size, (origin - new_origin) / new_gain), np.full(size, gain / new_gain)]
    )


def _kind(node: Unit | Maximum) -> int:
    return (
        POOL
        if isinstance(node, Maximum)
        else LINEAR
        if np.equal(node.slope, 1).all()
        else RECTIFIED
    )


def _first_largest(pool: Maximum, values: Array, maxima: Array) -> Array:
    """Return, for each sample and pool, the first member that equals the maximum."""
    starts, counts = pool.members.indptr[:-1], np.diff(pool.members.indptr)
    is_largest = values[:, pool.members.indices] == maxima.repeat(counts, 1)
    members = np.arange(counts.sum()) - starts.repeat(counts)
    return np.minimum.reduceat(np.where(is_largest, members, counts.max()), starts, 1)


def _registers(node: Unit | Maximum) -> tuple[list[tuple[str, Any]], Array]:
    """Return the (source, weights) terms and the biases that give a layer's registers."""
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


def _numbers(convert: Callable[[Array], Array], inputs: Array, wiring: _Wiring) -> Numbers:
    """Return the values before anything is sent: each register holds its bias or its input."""
    width = inputs.shape[1]
    biases = convert(wiring.biases)
    forms = np.zeros((width, len(biases)), biases.dtype)
    forms[0] = biases
    forms[:, : len(inputs)] = convert(inputs).T
    return Numbers(
        weights=convert(wiring.weights),
        slopes=convert(wiring.slopes),
        forms=forms,
        sent=np.zeros((width, len(wiring.slopes)), forms.dtype),
    )
