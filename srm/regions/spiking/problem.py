"""A single-spike network, as the tables of the walk over its causal patterns."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from srm._model.coding import time_codings
from srm._model.model import Model
from srm._network import weights as ops
from srm._network.network import Network
from srm._network.projection import Projection
from srm._single.batches import first_spikes
from srm._single.plan import plan_for
from srm.errors import InputError
from srm.populations import Clock, Input, Neurons
from srm.regions.bounds import layer_bound
from srm.regions.cells.arithmetic import POWERS
from srm.regions.domain import Domain, fractions, shadows
from srm.regions.spiking import walk as spike_walk
from srm.regions.spiking.forms import FREE, MARKS, OWN, Net, Numbers
from srm.responses import Linear
from srm.support.checks import Array


class SpikingProblem:
    """A network, or a model that is not from `convert`. Every entry of a dense matrix counts."""

    kind = "causal patterns"
    walk = staticmethod(spike_walk.walk)
    extra_width, repeats = 1, True

    def __init__(self, thing: Model | Network) -> None:
        network = (thing.network if isinstance(thing, Model) else thing).canonical()
        self.network = network
        groups: Any = network.populations
        self.cells = list(plan_for(network).layers)
        _check(network, self.cells)
        encoders, decoders = (
            time_codings(thing) if isinstance(thing, Network) else (thing.encoders, thing.decoders)
        )
        self.inputs = {e.population: groups[e.population].n for e in encoders}
        self.sizes = {n: groups[n].n for n in [*self.cells, *self.inputs, *network.names(Clock)]}
        self.firsts = dict(
            zip(self.sizes, np.cumsum([0, *self.sizes.values()]).tolist(), strict=False)
        )
        self.ticks = np.concatenate([[], *(groups[name].times for name in network.names(Clock))])
        self.origin, self.gain = self._each(encoders)
        origin, gain = self._each(decoders)
        self.output_origin, self.output_gain = -origin / gain, 1 / gain
        self.outputs = np.concatenate(
            [self.firsts[d.population] + np.arange(self.sizes[d.population]) for d in decoders]
        )
        self.thresholds = np.concatenate([groups[name].each("threshold") for name in self.cells])
        self._wire()
        self.may_jump, self.synapse_count = bool((self.weights < 0).any()), len(self.weights)
        waits = self.thresholds / np.maximum(
            np.add.reduceat(np.abs(self.weights), self.starts[:-1]), 1e-100
        )
        self.time_unit = 2.0 ** math.ceil(math.log2(min(np.median(waits), 1e6 * waits.min())))
        self.unit = self.time_unit / np.abs(self.gain).max()

    def _each(self, codings: Any) -> Array:
        return np.hstack(
            [
                np.stack([np.full(self.sizes[c.population], v) for v in (c.origin, c.gain)])
                for c in codings
            ]
        )

    def _wire(self) -> None:
        count, parts = len(self.thresholds), []
        for p in self.network.projections:
            targets, sources, weights, delays = _stored_synapses(p)
            parts.append(
                [targets + self.firsts[p.target], sources + self.firsts[p.source], weights, delays]
            )
        marks = np.zeros((4, count, MARKS))
        marks[0], marks[1, :, OWN], marks[1, :, FREE] = (
            np.arange(count)[:, None],
            np.arange(count),
            sum(self.sizes.values()),
        )
        table = np.hstack([*map(np.stack, parts), marks.reshape(4, -1)])
        order = np.argsort(table[0], kind="stable")
        self.targets, self.sources = table[:2, order].astype(np.int64)
        self.weights, self.delays = np.ascontiguousarray(table[2:, order])
        self.real = order < len(order) - count * MARKS
        self.starts = np.searchsorted(self.targets, np.arange(count + 1))
        self.widest = int(np.diff(self.starts).max())

    def tables(self, domain: Domain, mapped: bool) -> Callable[[Any], Net]:
        """Return a function that makes a walker's tables, given one that converts floats."""
        inputs, count, synapses = (
            domain.inputs(self.origin, self.gain),
            len(self.thresholds),
            len(self.weights),
        )
        forms = np.zeros((sum(self.sizes.values()) + 1, inputs.shape[1] + 1), object)
        forms[count : count + len(inputs), :-1] = inputs
        forms[count + len(inputs) : -1, 0] = fractions(self.ticks)
        forms[-1, -1] = Fraction(
            max(self.time_unit, np.abs(inputs[:, 1:].astype(float)).max(initial=0))
        )
        given = self.weights, self.delays, self.thresholds, forms, np.zeros((0, forms.shape[1]))
        sizes, residues = np.abs(forms.astype(float)).sum(axis=1), list(map(shadows, given))

        def make(convert: Any) -> Net:
            return Net(
                self.starts,
                self.sources.copy(),
                self.outputs,
                sizes.copy(),
                np.ones(len(forms), bool),
                np.zeros(synapses, bool),
                np.zeros(synapses, bool),
                np.zeros((synapses, 2)),
                np.full((len(forms), 4), -1.0),
                np.zeros(count, np.int64),
                np.zeros(self.widest),
                np.zeros(self.widest, np.int64),
                POWERS,
                Numbers._make(convert(values).copy() for values in given),
                Numbers._make(values.copy() for values in residues),
            )

        return make

    def pattern_size(self, net: Net) -> int:
        """Return the length of a walker's pattern."""
        return len(net.causal)

    def named(self, pattern: Array) -> dict[str, Any]:
        """Return each neuron's causal set of (population, neuron). It is empty if silent."""
        senders = [(name, k) for name, size in self.sizes.items() for k in range(size)]
        causal = np.split(np.where(pattern, self.sources, -1), self.starts[1:-1])
        sets = [frozenset(senders[source] for source in own[own >= 0]) for own in causal]
        return {name: sets[self.firsts[name] :][: self.sizes[name]] for name in self.cells}

    def times(self, x: Array) -> Array:
        """Simulate flat inputs, and return every source's spike time."""
        given = np.split(self.origin + self.gain * x, np.cumsum(list(self.inputs.values()))[:-1], 1)
        spikes = first_spikes(self.network, dict(zip(self.inputs, given, strict=True)))
        return np.hstack([*(spikes[name] for name in self.sizes), np.zeros((len(x), 1))])

    def patterns(self, x: Array) -> Array:
        """Return the pattern at each flat input. An arrival within rounding of a spike is late."""
        times = self.times(x)
        own = np.where(times < np.inf, times, -np.inf)[:, self.targets]
        return self.real & (times[:, self.sources] + self.delays < own - 2.0**-46 * np.abs(own))

    def piece(self, x: Array) -> tuple[Array, Array, Array]:
        """Return the pattern at a flat input, and the forms of a convex part and the outputs."""
        pattern, times, count = (
            self.patterns(x[None])[0],
            self.times(x[None])[0],
            len(self.thresholds),
        )
        forms, one = np.zeros((len(times), 1 + len(x))), np.eye(1, 1 + len(x))
        forms[count : count + len(x)] = np.column_stack([self.origin, np.diag(self.gain)])
        forms[count + len(x) : -1, 0], rows = self.ticks, []
        for neuron, threshold in enumerate(self.thresholds):
            own = np.arange(self.starts[neuron], self.starts[neuron + 1] - MARKS)
            own = own[np.argsort(times[self.sources[own]] + self.delays[own], kind="stable")]
            own = own[times[self.sources[own]] < np.inf]
            arrivals, weights = (
                forms[self.sources[own]] + self.delays[own, None] * one,
                self.weights[own],
            )
            counted = pattern[own] if times[neuron] < np.inf else np.ones(len(own), bool)
            if times[neuron] < np.inf:
                forms[neuron] = (threshold * one + weights[counted] @ arrivals[counted]) / weights[
                    counted
                ].sum()
                rows.append((forms[neuron] - arrivals) * (2 * counted - 1)[:, None])
            arrivals, weights = arrivals[counted], weights[counted, None]
            if (weights < 0).any():  # keep the order of arrivals, and each peak below the threshold
                peaks = arrivals * weights.cumsum(axis=0) - (weights * arrivals).cumsum(axis=0)
                rows += [np.diff(arrivals, axis=0), (threshold * one - peaks)[weights[:, 0] < 0]]
        forms[times == np.inf, 0] = np.inf
        return pattern, np.vstack([0 * one, *rows]), forms[self.outputs]

    def upper_bound(self, dimensions: int) -> int:
        """Multiply each layer's most patterns."""
        total = 1
        for name in self.cells:
            own = slice(self.firsts[name], self.firsts[name] + self.sizes[name] + 1)
            total *= layer_bound(np.diff(self.starts[own]) - MARKS, dimensions, self.may_jump)
        return total


def _check(network: Network, cells: list[str]) -> None:
    if not cells or not network.names(Input):
        raise InputError("regions need a network with an Input and Neurons")
    for projection in network.projections:
        if projection.response != Linear():
            raise InputError(
                f"regions need Linear() responses, but {projection.label} has {projection.response}"
            )
    for name in network.names(Neurons):
        if np.any(network.populations[name].each("deadline") < np.inf):
            raise InputError(
                f"{name!r} has a deadline, which regions take only in a converted Model"
            )


def _stored_synapses(projection: Projection) -> tuple[Array, ...]:
    weights = projection.weights
    ones: Any = ops.transform(weights, np.ones_like)
    targets, sources, _, delays = Projection("", "", ones, projection.delays).synapses()
    entries = (
        slice(None) if sparse.issparse(ones) or isinstance(ones, np.ndarray) else ones.synapses()[2]
    )
    return targets, sources, ops.stored(weights).ravel()[entries], delays
