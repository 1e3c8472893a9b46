"""What the rate code and the graded code share: each value is rounded to a whole *level*.

Level 0 sends nothing. Layers are lowered in order, each fitted to the levels that the layers before
it give on the calibration samples. An output is not sent at all: the host reads it from the voltage
of a *readout* neuron at the end of a sample.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm.relu import levels
from srm.relu.graph import Maximum, Unit, sources_of
from srm.relu.halves import without_leaks
from srm.relu.units import read_units
from srm.support.checks import Array
from srm_hardware.lowering import fitting
from srm_hardware.lowering.wiring import Wiring
from srm_hardware.programs.program import Layer, Port, Program

_RANGE_SHARES = np.array([1.0, 0.85, 0.7, 0.55, 0.4])  # of the range that is best for many levels
_RANGE_VALUES = 1 << 20  # on which they are tried
_UNSEEN = 0.25  # the weight of a value beyond the calibration samples, where one of these has 1


class Settings(NamedTuple):
    """The number of levels above 0 of a neuron and of an input, and the largest weight."""

    steps: int
    input_steps: int
    top_weight: int


class Signal(NamedTuple):
    """A layer whose level k stands for the value offset + scale·k."""

    layer: str
    last_step: int  # in which it sends
    steps: int  # the number of levels above 0 that it was lowered for
    offset: Array
    scale: Array
    levels: Array  # (samples, neurons) on the calibration samples


class Term(NamedTuple):
    """The weights from one layer, per level."""

    source: Signal
    weights: ops.Weights

    def sums(self) -> Array:
        """Return what it adds to each neuron, on each calibration sample."""
        return ops.multiply(self.weights, self.source.levels)


class Sums(NamedTuple):
    """Neurons to be made. Each should give `wanted`, cut off below 0, from its terms."""

    terms: list[Term]
    wanted: Array  # (samples, neurons)
    groups: Array  # labels of the neurons that must share a scale
    bias: Array  # the model's own part of `wanted`

    @property
    def last_input(self) -> int:
        """The last step in which a source sends."""
        return max((term.source.last_step for term in self.terms), default=1)

    @property
    def first_input(self) -> int:
        """The first step in which a source sends, if each sends for a step per level."""
        return min(
            (term.source.last_step - term.source.steps + 1 for term in self.terms), default=1
        )

    def largest(self, values: Array) -> Array:
        """Give each neuron the largest value in its group."""
        return levels.group_max(values, self.groups)

    def mean(self, values: Array, counted: Array) -> Array:
        """Give each neuron its group's mean of the (samples, neurons) values that are counted."""
        shares = np.where(counted, 1.0, 1e-3)
        totals = [
            levels.group_mean(own.sum(axis=0), self.groups) for own in (values * shares, shares)
        ]
        return totals[0] / totals[1]


class Rounded(NamedTuple):
    """Whole weights, and on the calibration samples their sums and the bias that best fits them."""

    terms: list[Term]
    sums: Array
    bias: Array


class Staircase(ABC):
    """Lowers a converted model. A subclass says how a layer sends its levels."""

    code: ClassVar[str]
    max_steps: ClassVar[int]
    readout_range: ClassVar[int]  # of a readout's sums on the calibration samples

    def __init__(self, model: srm.Model, times: Mapping[str, Array], settings: Settings) -> None:
        if max(settings.steps, settings.input_steps) > self.max_steps:
            raise srm.InputError(f"the {self.code} code has at most {self.max_steps} steps")
        self.model = model
        self.steps, self.input_steps, self.top_weight = settings
        self.outputs = list(dict.fromkeys(decoder.population for decoder in model.decoders))
        self.units = without_leaks(read_units(model), self.outputs)
        self.values = self.units.values(times)  # exact, on the calibration samples
        for name, node in self.units.nodes.items():
            if isinstance(node, Maximum):
                self.values[name] = node.apply(self.values[node.source])
            else:
                self.values[name] = node.activate(node.before(self.values))
        sizes = {name: values.shape[1] for name, values in self.values.items()}
        self.groups = levels.sharing_groups(self.units, sizes)
        self.wiring = Wiring(sizes)
        self.signals: dict[str, Signal] = {}
        self.last_step = 1

    @abstractmethod
    def input_levels(self, pivot: int) -> tuple[int, int]:
        """Return the lowest level and last step of an input whose zero is `pivot` levels up."""

    @abstractmethod
    def add_layer(self, name: str, sums: Sums, top: Array) -> Signal:
        """Add neurons that send `sums.wanted` from 0 up to `top`."""

    @abstractmethod
    def add_maximum(self, name: str, source: Signal, members: sparse.csr_array) -> tuple[str, int]:
        """Add neurons that send their members' largest level. Return their layer and step."""

    @abstractmethod
    def readout_layer(self, sums: Sums) -> Layer:
        """Return neurons that sum their input and never send."""

    def connect(self, term: Term, target: str, last_input: int) -> None:
        """Add a term's synapses."""
        self.wiring.projections.append(srm.Projection(term.source.layer, target, term.weights))

    @abstractmethod
    def schedule(self) -> tuple[int, int]:
        """Return the steps that one sample takes, and those between samples in a pipeline."""

    def program(self) -> Program:
        """Lower every node that another reads, and give each output a readout."""
        ports = [self._port(encoder) for encoder in self.model.encoders]
        readers = Counter(name for node in self.units.nodes.values() for name in sources_of(node))
        for name, node in self.units.nodes.items():
            if isinstance(node, Maximum):
                self.signals[name] = self._maximum(name, node)
            elif readers[name]:
                self.signals[name] = self._unit(name, node)
        readouts = {name: self._readout(name) for name in self.outputs}
        decoders = [self._decoder(own, readouts[own.population]) for own in self.model.decoders]
        floors = {own.layer: own.floor for own in readouts.values() if own.floor is not None}
        period, interval = self.schedule()
        return self.wiring.program(
            code=self.code,
            ports=ports,
            decoders=decoders,
            floors=floors,
            period=period,
            interval=interval,
        )

    def _port(self, encoder: srm.Encoder) -> Port:
        name, steps = encoder.population, self.input_steps
        values, (start, sign) = self.values[name], self.units.codes[name]
        zero, scale, pivot = levels.input_grid(
            encoder, self.units, values, self.groups[name], steps
        )
        lowest, last_step = self.input_levels(pivot)
        offset = zero - scale * (pivot + lowest)
        sent = np.rint((values - offset) / scale).clip(lowest, lowest + steps)
        self.signals[name] = Signal(name, last_step, steps, offset, scale, sent)
        origin = ((encoder.origin - start) * sign - offset) / scale
        in_levels = replace(encoder, origin=origin, gain=encoder.gain * sign / scale)
        return Port(in_levels, lowest, lowest + steps)

    def _maximum(self, name: str, node: Maximum) -> Signal:
        source = self.signals[node.source]
        layer, last_step = self.add_maximum(name, source, node.members)
        first = node.members.indices[node.members.indptr[:-1]]
        offset, scale = source.offset[first], source.scale[first]
        return Signal(layer, last_step, source.steps, offset, scale, node.apply(source.levels))

    def _terms(self, unit: Unit) -> list[Term]:
        terms = []
        for name, weights in unit.terms:
            source = self.signals[name]
            terms.append(Term(source, ops.scale_columns(weights, source.scale)))
        return terms

    def _unit(self, name: str, unit: Unit) -> Signal:
        z, groups, terms = unit.before(self.values), self.groups[name], self._terms(unit)
        linear = unit.kind == "sum"
        low, high = _least_error_range(z, groups, self.steps, linear)
        sums = _refitted(Sums(terms, z - low, groups, unit.bias - low), rectified=not linear)
        return self.add_layer(name, sums, high - low)._replace(offset=low)

    def round_weights(self, sums: Sums, unit: Array, counted: Array) -> Rounded:
        """Round the weights to multiples of each neuron's `unit`."""
        terms = []
        for source, weights in sums.terms:
            scaled = ops.scale_rows(weights, 1 / unit)
            terms.append(Term(source, fitting.rounded(scaled, source.levels, self.top_weight)))
        total = sum((term.sums() for term in terms), np.zeros(sums.wanted.shape))
        return Rounded(terms, total, _bias(sums, terms, unit, total, counted))

    def finest_unit(self, sums: Sums) -> Array:
        """Return the least value of a weight of 1 at which each neuron's weights fit."""
        peaks = [ops.row_peaks(term.weights) for term in sums.terms]
        return np.max([np.full(len(sums.groups), 1e-300), *peaks], axis=0) / self.top_weight

    def _readout(self, name: str) -> "_Readout":
        unit = self.units.nodes.get(name)
        if not isinstance(unit, Unit):
            size = self.values[name].shape[1]
            unit = Unit([(name, sparse.eye_array(size, format="csr"))], np.zeros(size), 1.0)
        layer = name if name not in self.signals else self.wiring.fresh(f"{name}.out")
        z = unit.before(self.values)
        sums = _refitted(Sums(self._terms(unit), z, self.groups[name], unit.bias), rectified=False)
        reach = sum((np.abs(term.sums()).max(axis=0) for term in sums.terms), np.zeros(z.shape[1]))
        scale = sums.largest(np.maximum(self.finest_unit(sums), reach / self.readout_range))
        whole = self.round_weights(sums, scale, np.ones(z.shape, bool))
        self.wiring.layers[layer] = self.readout_layer(sums)
        for term in whole.terms:
            self.connect(term, layer, sums.last_input)
        self.last_step = max(self.last_step, sums.last_input + 1)
        floor = None if np.all(unit.slope == 1) else -whole.bias
        return _Readout(layer, whole.bias * scale, scale, floor)

    def _decoder(self, decoder: srm.Decoder, readout: "_Readout") -> srm.Decoder:
        origin, gain = self.units.codes[decoder.population]
        per_unit = gain * readout.scale / decoder.gain
        at_zero = (origin - decoder.origin + gain * readout.offset) / decoder.gain
        return replace(
            decoder, population=readout.layer, origin=-at_zero / per_unit, gain=1 / per_unit
        )


class _Readout(NamedTuple):
    """A layer whose sum s stands for offset + scale·max(s, floor)."""

    layer: str
    offset: Array
    scale: Array
    floor: Array | None


def _least_error_range(z: Array, groups: Array, steps: int, linear: bool) -> tuple[Array, Array]:
    """Return the values of the lowest and highest level. Few levels call for a narrow range."""
    low, high = levels.unit_range(z, groups, steps, linear)
    if linear:
        return low, high
    values = np.maximum(z[:: max(z.size // _RANGE_VALUES, 1)] - low, 0) / (high - low)
    # A later sample may reach the top of the range, though none of these does.
    rarity = _UNSEEN / (len(z) * np.bincount(groups)[groups])
    errors = []
    for share in _RANGE_SHARES:
        sent = np.minimum(np.rint(values * (steps / share)), steps) * (share / steps)
        seen = levels.group_mean(np.square(sent - values).mean(axis=0), groups)
        errors.append(seen + rarity * (1 - share) ** 2)
    return low, low + (high - low) * _RANGE_SHARES[np.argmin(errors, axis=0)]


def _bias(sums: Sums, terms: list[Term], unit: Array, total: Array, counted: Array) -> Array:
    """Return each neuron's mean shortfall. A group shares it, but for what padding leaves out."""
    # Where level 0 is not the value 0, a neuron at a padded border needs a bias of its own.
    own = sums.bias / unit
    for source, weights in terms:
        own += ops.multiply(weights, source.offset / source.scale)
    return own + sums.mean(sums.wanted / unit - total - own, counted)


def _refitted(sums: Sums, rectified: bool) -> Sums:
    """Move each term's weights in turn, to make up for the rounding of the levels before."""
    terms = list(sums.terms)
    parts = [term.sums() for term in terms]
    for index, (source, weights) in enumerate(terms):
        errors = sums.wanted - sum(parts)
        errors -= errors.mean(axis=0)
        if rectified:  # an error does no harm while both values are cut off
            errors[(sums.wanted < 0) & (sums.wanted < errors)] = 0
        terms[index] = Term(source, fitting.refitted(weights, source.levels, errors))
        if index + 1 < len(terms):
            parts[index] = terms[index].sums()
    return sums._replace(terms=terms)
