"""A single-spike network, as the tables of the walk over its causal patterns."""

import math
import statistics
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
from srm.regions.cells.domain import Domain, floats, fractions, shadows
from srm.regions.cells.tables import Outcome
from srm.regions.problem import Problem, digests
from srm.regions.spiking.tables import FREE, MARKS, PLACE, SOURCE_BOUNDS, SPIKE, Net, Numbers
from srm.regions.spiking.walk import walk
from srm.regions.tasks import Method, Task
from srm.responses import Linear
from srm.support.checks import Array


class SpikingProblem(Problem):
    """A network, or a model that is not from `convert`. Every entry of a dense matrix counts."""

    kind = "causal patterns"
    walk = staticmethod(walk)
    place = PLACE
    pattern_type = np.uint8
    extra_width = 1  # the free time
    repeats = True

    def __init__(self, thing: Model | Network) -> None:
        network = (thing.network if isinstance(thing, Model) else thing).canonical()
        populations: Any = network.populations
        self.network = network
        self.layers = list(plan_for(network).layers)
        _check(network, self.layers)
        encoders, decoders = (
            time_codings(thing) if isinstance(thing, Network) else (thing.encoders, thing.decoders)
        )
        clocks = network.names(Clock)
        self.inputs = {e.population: populations[e.population].n for e in encoders}
        sizes = {name: populations[name].n for name in [*self.layers, *self.inputs, *clocks]}
        self.number_neurons(sizes, outputs=[d.population for d in decoders])
        self.clock_times = np.concatenate([[], *(populations[name].times for name in clocks)])
        self.thresholds = np.concatenate([populations[n].each("threshold") for n in self.layers])
        self.origin, self.gain = self._origins_and_gains(encoders)
        origin, gain = self._origins_and_gains(decoders)
        self.output_origin = -origin / gain
        self.output_gain = 1 / gain
        self._wire()
        self.may_jump = bool((self.weights < 0).any())
        self.synapse_count = len(self.weights)
        self.values_per_input = sum(sizes.values()) + self.synapse_count
        self.time_unit = self._typical_wait()
        self.unit = self.time_unit / np.abs(self.gain).max()

    def _origins_and_gains(self, codings: Any) -> Array:
        counts = [self.sizes[coding.population] for coding in codings]
        parts = [
            np.array([np.full(count, coding.origin), np.full(count, coding.gain)])
            for coding, count in zip(codings, counts, strict=True)
        ]
        return np.hstack(parts)

    def _wire(self) -> None:
        """List all synapses and marks, sorted by target."""
        neurons = np.arange(len(self.thresholds))
        parts = []  # each with rows of targets, sources, weights and delays
        for projection in self.network.projections:
            targets, sources, weights, delays = _stored_synapses(projection)
            targets = targets + self.firsts[projection.target]
            sources = sources + self.firsts[projection.source]
            parts.append(np.array([targets, sources, weights, delays]))
        marks = np.zeros((4, len(neurons), MARKS))
        marks[0] = neurons[:, None]
        marks[1, :, SPIKE] = neurons
        marks[1, :, FREE] = sum(self.sizes.values())  # the last source
        table = np.hstack([*parts, marks.reshape(4, -1)])
        order = np.argsort(table[0], kind="stable")
        self.targets, self.sources = table[:2, order].astype(np.int64)
        self.weights, self.delays = np.ascontiguousarray(table[2:, order])
        self.is_synapse = order < len(order) - len(neurons) * MARKS
        self.starts = np.searchsorted(self.targets, np.arange(len(neurons) + 1))
        self.widest = int(np.diff(self.starts).max())

    def _typical_wait(self) -> float:
        """Return a power of two near the time that a neuron takes to reach its threshold."""
        slopes = np.add.reduceat(np.abs(self.weights), self.starts[:-1])
        waits = self.thresholds / np.maximum(slopes, 1e-100)
        return 2.0 ** math.ceil(
            math.log2(min(statistics.median(waits.tolist()), 1e6 * waits.min()))
        )

    def _source_forms(self, domain: Domain) -> Array:
        """Return the exact forms of the sources' times. The neurons' are still zero."""
        inputs = domain.inputs(self.origin, self.gain)
        first_input = len(self.thresholds)
        first_clock = first_input + len(inputs)
        forms = np.zeros((sum(self.sizes.values()) + 1, inputs.shape[1] + 1), object)
        forms[first_input:first_clock, :-1] = inputs
        forms[first_clock:-1, 0] = fractions(self.clock_times)
        spread = np.abs(floats(inputs[:, 1:])).max(initial=0)
        forms[-1, -1] = Fraction(max(self.time_unit, spread))  # the free time's scale
        return forms

    def tables(self, domain: Domain, mapped: bool) -> Callable[[Task, int], Net]:
        forms = self._source_forms(domain)
        sizes = np.abs(floats(forms)).sum(axis=1)
        values = {
            "weights": self.weights,
            "delays": self.delays,
            "thresholds": self.thresholds,
            "forms": forms,
        }
        residues = {name: shadows(array) for name, array in values.items()}

        def new_net(task: Task, slots: int) -> Net:
            convert = fractions if task.method == Method.FRACTIONS else floats
            source_bounds = np.zeros(len(forms), SOURCE_BOUNDS)
            source_bounds["serial"] = -1
            return Net(
                starts=self.starts,
                sources=self.sources.copy(),
                outputs=self.outputs,
                forced=np.array(bytearray(task.forced or b""), bool),
                sizes=sizes.copy(),
                fires=np.ones(len(forms), bool),
                causal=np.zeros(self.synapse_count, bool),
                undecided=np.zeros(self.synapse_count, bool),
                earliest=np.zeros(self.synapse_count),
                latest=np.zeros(self.synapse_count),
                source_bounds=source_bounds,
                serial=np.zeros(1, np.int64),
                entry_cells=np.zeros(len(self.thresholds), np.int64),
                sorted_times=np.zeros(self.widest),
                sorted_synapses=np.zeros(self.widest, np.int64),
                powers=POWERS,
                numbers=_numbers({name: convert(array) for name, array in values.items()}, slots),
                shadows=_numbers(residues, slots),
            )

        return new_net

    def must_restart(self, task: Task, outcome: Outcome) -> bool:
        """Never: a pattern that is found twice still counts once."""
        return False

    def retry(self, branch: Task, net: Net, outcome: Outcome) -> Task:
        """Name the branch by the causal sets so far, since the choices depend on rounding."""
        decided = net.causal[: net.starts[outcome.stage]]
        return branch._replace(path=b"", floor=0, forced=decided.tobytes())

    def pattern_size(self, net: Net) -> int:
        return len(net.causal)

    def pattern_digests(self, patterns: Array) -> set[bytes]:
        return digests(np.packbits(patterns, axis=1))

    def named(self, pattern: Array) -> dict[str, Any]:
        """Return each neuron's causal set of (population, neuron). It is empty if silent."""
        senders = [(name, k) for name, size in self.sizes.items() for k in range(size)]
        causal = np.split(np.where(pattern, self.sources, -1), self.starts[1:-1])
        sets = [frozenset(senders[k] for k in sources[sources >= 0]) for sources in causal]
        return {name: sets[self.rows_of(name)] for name in self.layers}

    def times(self, x: Array) -> Array:
        """Simulate flat inputs, and return every source's spike time."""
        given = np.split(self.origin + self.gain * x, np.cumsum(list(self.inputs.values()))[:-1], 1)
        spikes = first_spikes(self.network, dict(zip(self.inputs, given, strict=True)))
        return np.hstack([*(spikes[name] for name in self.sizes), np.zeros((len(x), 1))])

    def patterns(self, x: Array) -> Array:
        """Return the pattern at each flat input. An arrival within rounding of a spike is late."""
        times = self.times(x)
        spikes = np.where(times < np.inf, times, -np.inf)[:, self.targets]
        arrivals = times[:, self.sources] + self.delays
        return self.is_synapse & (arrivals < spikes - 2.0**-46 * np.abs(spikes))

    def piece(self, x: Array) -> tuple[Array, Array, Array]:
        pattern = self.patterns(x[None])[0]
        times = self.times(x[None])[0]
        first_input = len(self.thresholds)
        first_clock = first_input + len(x)
        forms = np.zeros((len(times), 1 + len(x)))
        forms[first_input:first_clock] = np.column_stack([self.origin, np.diag(self.gain)])
        forms[first_clock:-1, 0] = self.clock_times
        one = np.eye(1, 1 + len(x))
        rows = [0 * one]
        for neuron, threshold in enumerate(self.thresholds):
            synapses = self._in_order_of_arrival(neuron, times)
            arrivals = forms[self.sources[synapses]] + self.delays[synapses, None] * one
            weights = self.weights[synapses]
            if times[neuron] < np.inf:
                causal = pattern[synapses]
                slope = weights[causal].sum()
                forms[neuron] = (threshold * one + weights[causal] @ arrivals[causal]) / slope
                rows.append((forms[neuron] - arrivals) * np.where(causal, 1, -1)[:, None])
                arrivals, weights = arrivals[causal], weights[causal]
            if (weights < 0).any():  # keep the order of arrivals, and each peak below the threshold
                column = weights[:, None]
                potentials = arrivals * column.cumsum(axis=0) - (column * arrivals).cumsum(axis=0)
                rows.append(np.diff(arrivals, axis=0))
                rows.append((threshold * one - potentials)[weights < 0])
        forms[times == np.inf, 0] = np.inf
        return pattern, np.vstack(rows), forms[self.outputs]

    def _in_order_of_arrival(self, neuron: int, times: Array) -> Array:
        """Return those of a neuron's synapses whose sources fire."""
        synapses = np.arange(self.starts[neuron], self.starts[neuron + 1] - MARKS)
        arrivals = times[self.sources[synapses]] + self.delays[synapses]
        order = np.argsort(arrivals, kind="stable")
        return synapses[order[arrivals[order] < np.inf]]

    def upper_bound(self, dimensions: int) -> int:
        """Multiply each layer's most patterns."""
        total = 1
        fan_ins = np.diff(self.starts) - MARKS
        for name in self.layers:
            total *= layer_bound(fan_ins[self.rows_of(name)], dimensions, self.may_jump)
        return total


def _numbers(values: dict[str, Array], slots: int) -> Numbers:
    forms = values["forms"]
    return Numbers(
        weights=values["weights"].copy(),
        delays=values["delays"].copy(),
        thresholds=values["thresholds"].copy(),
        forms=forms.copy(),
        headroom=np.zeros((slots, forms.shape[1]), forms.dtype),
    )


def _check(network: Network, layers: list[str]) -> None:
    if not layers or not network.names(Input):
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
    """Return targets, sources, weights and delays, including the weights that are zero."""
    weights = projection.weights
    ones: Any = ops.transform(weights, np.ones_like)
    targets, sources, _, delays = Projection("", "", ones, projection.delays).synapses()
    entries = (
        slice(None) if sparse.issparse(ones) or isinstance(ones, np.ndarray) else ones.synapses()[2]
    )
    return targets, sources, ops.stored(weights).ravel()[entries], delays
