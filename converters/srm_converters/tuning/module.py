"""A converted model as a torch module.

Inside its window a spike time is affine in the value that it carries, so the module computes with
those values. Its gradients are those of the spike times.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import srm
from srm._model.coding import as_batches
from srm._network.weights import Weights, transform
from srm.relu import levels
from srm.relu.constructions import construction_with
from srm.relu.graph import Graph, Maximum, Output, Unit, sources_of
from srm.relu.halves import without_leaks
from srm.relu.units import is_converted, read_units
from srm.support import checks
from srm.support.checks import Array, batch_size
from srm_converters.conversion.domain import Domain
from srm_converters.conversion.wiring import wire
from srm_converters.tuning.layers import Affine, Grid, Pool, rounded

_NOMINAL_STEPS = 64  # that ranges are fitted to when nothing is rounded
_OUTPUT_REFINEMENT = 4  # a unit that no other reads has this many times the steps
_TRIALS = 8  # calibration samples on which the tuned model's accuracy is checked


class _RoundedWeights(NamedTuple):
    """A unit's weights as the hardware will hold them."""

    weights: list[Tensor]  # of each term
    quantum: Tensor | None  # the value of one unit of each neuron's voltage; None if not rounded


class Tunable(nn.Module):
    """`module(x)` gives a model's outputs before any softmax. See `tunable`."""

    def __init__(
        self, model: srm.Model, calibration: Any, steps: int | None, bits: int | None, jitter: float
    ) -> None:
        super().__init__()
        if not (isinstance(model, srm.Model) and is_converted(model)):
            raise srm.InputError("tunable takes a Model from convert")
        self.model = model
        self.units = read_units(model)
        if steps is not None:  # the hardware rounds each side of a leaky ReLU by itself
            self.units = without_leaks(self.units, [own.population for own in model.decoders])
        self.samples = model.batches(calibration)
        if not batch_size(self.samples):
            raise srm.InputError("the calibration batch is empty")
        self._steps = None if steps is None else checks.integer(steps, "steps", 2)
        self._bits = None if bits is None else checks.integer(bits, "weight_bits", 2)
        self.jitter = checks.number(jitter, "jitter", "finite and ≥ 0")
        if (jitter or bits) and not steps:
            raise srm.InputError("weight_bits and jitter need steps, which sets each neuron's grid")
        values = self.units.values(model.encode(self.samples))
        self.names = [*values, *self.units.nodes]  # the inputs, then the nodes
        self.grids: Any = nn.ModuleList()  # one for each name
        self.layers: Any = nn.ModuleList()  # one for each node
        sizes = {name: own.shape[1] for name, own in values.items()}
        sizes |= {name: node.size for name, node in self.units.nodes.items()}
        self.groups = levels.sharing_groups(self.units, sizes)
        for encoder in model.encoders:
            self._add_input(encoder, values[encoder.population])
        for name, node in self.units.nodes.items():
            if isinstance(node, Maximum):
                values[name] = node.apply(values[node.source])
                self._add_maximum(node)
            else:
                z = node.before(values)
                values[name] = node.activate(z)
                self._add_unit(name, node, z)

    @property
    def steps(self) -> int | None:
        """The steps of a window, which each neuron's grid was fitted to."""
        return self._steps

    @property
    def weight_bits(self) -> int | None:
        """The bits that weights are rounded to."""
        return self._bits

    def _add_input(self, encoder: srm.Encoder, values: Array) -> None:
        groups = self.groups[encoder.population]
        offset, scale, pivot = levels.input_grid(
            encoder, self.units, values, groups, self.steps or _NOMINAL_STEPS
        )
        self.grids.append(Grid(offset - pivot * scale, scale, self.steps))

    def _add_maximum(self, node: Maximum) -> None:
        """A pool's members share one grid, so their maximum lies on it without rounding."""
        source = self._grid(node.source)
        first = node.members.indices[node.members.indptr[:-1]]
        self.grids.append(Grid(source.low[first].numpy(), source.scale[first].numpy(), steps=None))
        self.layers.append(Pool(node))

    def _add_unit(self, name: str, node: Unit, z: Array) -> None:
        steps = self.steps or _NOMINAL_STEPS
        if not any(name in sources_of(other) for other in self.units.nodes.values()):
            steps *= _OUTPUT_REFINEMENT
        low, high = levels.unit_range(z, self.groups[name], steps, linear=node.kind == "sum")
        self.grids.append(Grid(low, (high - low) / steps, steps if self.steps else None))
        self.layers.append(Affine(node, self.groups[name]))

    def _grid(self, name: str) -> Any:
        return self.grids[self.names.index(name)]

    def _layer(self, name: str) -> Any:
        return self.layers[self.names.index(name) - len(self.model.encoders)]

    def forward(self, x: Any) -> Any:
        return self.with_penalty(x)[0]

    def with_penalty(self, x: Any) -> tuple[Any, Tensor]:
        """Return the outputs, and a penalty on spikes: how early the ReLUs fire, from 0 to 1."""
        jitter = self.jitter if self.training else 0.0
        values = self._encode(x, jitter)
        earliness = []
        for name, node in self.units.nodes.items():
            if isinstance(node, Maximum):
                values[name] = self._layer(name)(values[node.source])
                continue
            grid = self._grid(name)
            z = self._weighted_sum(name, [values[source] for source in sources_of(node)])
            values[name] = grid(z, jitter)
            if node.kind == "sum":
                continue
            values[name] = values[name].relu()
            full_range = grid.scale * (grid.steps or _NOMINAL_STEPS)
            earliness.append((values[name] / full_range).flatten())
            if node.kind == "leaky":
                values[name] = values[name] + _like(node.slope, z) * z.clamp(max=0)
        outputs = tuple(self._decode(d, values[d.population]) for d in self.model.decoders)
        penalty = torch.cat(earliness).mean() if earliness else torch.zeros(())
        return outputs[0] if len(outputs) == 1 else outputs, penalty

    def _encode(self, x: Any, jitter: float) -> dict[str, Tensor]:
        """Return the values that the input spikes stand for."""
        encoders = self.model.encoders
        batches: dict[str, Any] = as_batches(x, encoders, on_gpu=True)
        if isinstance(x, Tensor):  # now that its shape is checked, use it with its gradient
            batches = {encoders[0].population: x}
        values = {}
        for encoder, grid in zip(encoders, self.grids, strict=False):
            origin, sign = self.units.codes[encoder.population]
            given = _like(batches[encoder.population], grid.scale).reshape(-1, len(grid.scale))
            delay = _like(encoder.origin - origin, given) + _like(encoder.gain, given) * given
            values[encoder.population] = grid(sign * delay, jitter)
        return values

    def _decode(self, decoder: srm.Decoder, values: Tensor) -> Tensor:
        origin, gain = self.units.codes[decoder.population]
        delay = values * gain + _like(origin - decoder.origin, values)
        return (delay / _like(decoder.gain, delay)).reshape(-1, *decoder.shape)

    def _weighted_sum(self, name: str, inputs: list[Tensor]) -> Tensor:
        weights, quantum = self._rounded_weights(name)
        z = self._layer(name)(inputs, weights)
        if quantum is None:
            return z
        # The voltage is a whole number. Taking a quarter off makes a tie between steps round down.
        low = self._grid(name).low
        return low + quantum * (rounded((z - low) / quantum) - 0.25)

    def _rounded_weights(self, name: str) -> _RoundedWeights:
        """Round a unit's weights, and widen its grid where a step would be below one quantum."""
        layer = self._layer(name)
        if not self.weight_bits or not layer.terms:
            return _RoundedWeights([term.weight for term in layer.terms], quantum=None)
        sources = sources_of(self.units.nodes[name])
        # Each term, with the value of one step of each weight's source.
        terms = [
            (term, self._grid(source).scale[term.sources])
            for source, term in zip(sources, layer.terms, strict=True)
        ]
        peaks = torch.zeros_like(layer.bias)  # the most that one step of a source adds, by group
        for term, source_step in terms:
            effects = (term.weight.detach() * source_step).abs()
            groups = layer.groups[term.targets].expand_as(effects)
            peaks.scatter_reduce_(0, groups.flatten(), effects.flatten(), "amax")
        grid = self._grid(name)
        largest_weight = 2 ** (self.weight_bits - 1) - 1
        least_quantum = (peaks[layer.groups] / largest_weight).maximum(grid.scale * 2.0**-20)
        grid.scale = grid.scale.maximum(least_quantum)
        quantum = grid.scale / (grid.scale / least_quantum).floor()
        weights = []
        for term, source_step in terms:
            integers = rounded(term.weight * source_step / quantum[term.targets])
            weights.append(integers * quantum[term.targets] / source_step)
        return _RoundedWeights(weights, quantum)

    def to_model(self) -> srm.Model:
        """Return the tuned spiking model. `quantize` keeps its rounded weights and its ranges."""
        domains = [self._domain(encoder) for encoder in self.model.encoders]
        graph = Graph(
            inputs={domain.name: domain.size for domain in domains},
            nodes={name: self._tuned_node(name) for name in self.units.nodes},
            outputs=[Output(d.population, d.shape, d.head, d.axes) for d in self.model.decoders],
        )
        _, gain = self.units.codes[domains[0].name]
        trials = [domain.samples[:_TRIALS] for domain in domains]
        model = wire(graph, domains, construction_with(gain), trials, np.random.default_rng(0))
        windows = dict(model.windows)
        for name in self.units.nodes:
            if self._grid(name).steps:
                windows[name] = replace(windows[name], levels=self._levels(name))
        return replace(model, windows=windows)

    def _tuned_node(self, name: str) -> Unit | Maximum:
        node = self.units.nodes[name]
        if isinstance(node, Maximum):
            return node
        tuned = self._rounded_weights(name).weights
        terms = [
            (source, _with_values(weights, _numpy(values)))
            for (source, weights), values in zip(node.terms, tuned, strict=True)
        ]
        return Unit(terms, _numpy(self._layer(name).bias), node.slope)

    def _levels(self, name: str) -> Array:
        """Return the rows of `srm.Window.levels`."""
        quantum = self._rounded_weights(name).quantum
        grid = self._grid(name)
        if quantum is None:
            quantum = torch.zeros_like(grid.low)
        high = grid.low + grid.steps * grid.scale
        return _numpy(torch.stack([grid.low, high, grid.scale, quantum]))

    def _domain(self, encoder: srm.Encoder) -> Domain:
        """Describe an input so that it keeps its range and its normalisation."""
        size = math.prod(encoder.shape)
        origin, sign = self.units.codes[encoder.population]
        samples = self.samples[encoder.population].reshape(-1, size).astype(np.float64)
        return Domain(
            name=encoder.population,
            shape=encoder.shape,
            low=np.full(size, encoder.low),
            high=np.full(size, encoder.high),
            offset=np.full(size, (origin - encoder.origin) / encoder.gain),
            scale=sign / encoder.gain,
            usual_low=samples.min(axis=0),
            usual_span=np.ptp(samples, axis=0),
            samples=samples,
        )


def _with_values(weights: Weights, values: Array) -> Weights:
    return transform(weights, lambda _: values)


def _like(values: Any, other: Tensor) -> Tensor:
    """Return the values as a tensor with the type and device of `other`."""
    return (values if isinstance(values, Tensor) else torch.tensor(np.asarray(values))).to(other)


def _numpy(tensor: Tensor) -> Array:
    return tensor.detach().cpu().double().numpy()
