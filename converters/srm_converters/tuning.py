"""A converted model as a torch module, with the hardware's rounding in the loop.

Inside its window a spike time is affine in the value that it carries, so the module computes with
those values. Its gradients are those of the spike times.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import srm
from srm._model.coding import as_batches
from srm._network import weights as ops
from srm.relu import levels
from srm.relu.units import Maximum, Unit, is_converted, read_units, sources_of
from srm.support import checks
from srm.support.checks import batch_size
from srm_converters import graph
from srm_converters.constructions import CONSTRUCTIONS
from srm_converters.conversion import wire
from srm_converters.domain import Domain
from srm_converters.tuning_layers import Affine, Grid, Pool, rounded


class Tunable(nn.Module):
    """`module(x)` gives a model's outputs before any softmax. See `tunable`."""

    def __init__(
        self, model: srm.Model, calibration: Any, steps: int | None, bits: int | None, jitter: float
    ) -> None:
        super().__init__()
        if not (isinstance(model, srm.Model) and is_converted(model)):
            raise srm.InputError("tunable takes a Model from convert")
        self.model, self.units, self.samples = model, read_units(model), model.batches(calibration)
        if not batch_size(self.samples):
            raise srm.InputError("the calibration batch is empty")
        self._steps = None if steps is None else checks.integer(steps, "steps", 2)
        self._bits = None if bits is None else checks.integer(bits, "weight_bits", 2)
        self.jitter = checks.number(jitter, "jitter", "finite and ≥ 0")
        if (jitter or bits) and not steps:
            raise srm.InputError("weight_bits and jitter need steps, which sets each neuron's grid")
        self.grids: Any = nn.ModuleList()
        self.layers: Any = nn.ModuleList()
        values = self.units.values(model.encode(self.samples))
        self.names = [*values, *self.units.nodes]
        self.groups = levels.sharing_groups(
            self.units, {n: model.network.populations[n].n for n in self.names}
        )
        for encoder in model.encoders:
            name = encoder.population
            offset, scale, pivot = levels.input_grid(
                encoder, self.units, values[name], self.groups[name], steps or 64
            )
            self.grids.append(Grid(offset - pivot * scale, scale, steps))
        for name, node in self.units.nodes.items():
            self._add(name, node, values)

    @property
    def steps(self) -> int | None:
        """The steps of a window, which each neuron's grid was fitted to."""
        return self._steps

    @property
    def weight_bits(self) -> int | None:
        """The bits that weights are rounded to."""
        return self._bits

    def _add(self, name: str, node: Unit | Maximum, values: dict[str, Any]) -> None:
        if isinstance(node, Maximum):
            values[name], source = node.apply(values[node.source]), self._grid(node.source)
            leaders = node.members.indices[node.members.indptr[:-1]]
            self.grids.append(
                Grid(source.low[leaders].numpy(), source.scale[leaders].numpy(), None)
            )
            self.layers.append(Pool(node))
            return
        z, steps = node.before(values), self.steps or 64
        steps *= 1 if any(name in sources_of(other) for other in self.units.nodes.values()) else 4
        values[name], linear = node.activate(z), bool(np.all(node.slope == 1))
        low, high = levels.unit_range(z, self.groups[name], steps, linear)
        self.grids.append(Grid(low, (high - low) / steps, self.steps and steps))
        self.layers.append(Affine(node, self.groups[name]))

    def _grid(self, name: str) -> Any:
        return self.grids[self.names.index(name)]

    def forward(self, x: Any) -> Any:
        return self.with_penalty(x)[0]

    def with_penalty(self, x: Any) -> tuple[Any, Tensor]:
        """Return the outputs, and a penalty on spikes: how early the ReLUs fire, from 0 to 1."""
        encoders, jitter = self.model.encoders, self.jitter * self.training
        batches: dict[str, Any] = as_batches(x, encoders, on_gpu=True)
        if isinstance(x, Tensor):  # its shape is checked, and it keeps its gradient
            batches = {encoders[0].population: x}
        values, activity = {}, []
        for encoder, grid in zip(encoders, self.grids, strict=False):
            (start, sign), like = self.units.codes[encoder.population], grid.scale
            given = _like(batches[encoder.population], like).reshape(-1, len(like))
            values[encoder.population] = grid(
                sign * (_like(encoder.origin - start, like) + _like(encoder.gain, like) * given),
                jitter,
            )
        for (name, node), layer in zip(self.units.nodes.items(), self.layers, strict=True):
            inputs, grid = [values[source] for source in sources_of(node)], self._grid(name)
            if isinstance(node, Maximum):
                values[name] = layer(*inputs)
                continue
            weights, unit = self._weights(name)
            z = layer(inputs, weights)
            if unit is not None:  # the voltage is a whole number, and a tie rounds down
                z = grid.low + unit * (rounded((z - grid.low) / unit) - 0.25)
            values[name] = grid(z, jitter) if np.all(node.slope == 1) else grid(z, jitter).relu()
            if not np.all(node.slope == 1):
                activity.append((values[name] / (grid.scale * (grid.steps or 64))).flatten())
                values[name] = (
                    values[name] + _like(node.slope, z) * z.clamp(max=0)
                    if np.any(node.slope)
                    else values[name]
                )
        outputs = [
            self._decode(decoder, values[decoder.population]) for decoder in self.model.decoders
        ]
        penalty = torch.cat(activity).mean() if activity else torch.zeros(())
        return outputs[0] if len(outputs) == 1 else tuple(outputs), penalty

    def _decode(self, decoder: srm.Decoder, values: Tensor) -> Tensor:
        origin, gain = self.units.codes[decoder.population]
        values = (values * gain + _like(origin - decoder.origin, values)) / _like(
            decoder.gain, values
        )
        return values.reshape(-1, *decoder.shape)

    def _weights(self, name: str) -> tuple[list[Tensor], Tensor | None]:
        """Return a unit's rounded weights, and the value that one unit of voltage stands for."""
        layer: Any = self.layers[self.names.index(name) - len(self.model.encoders)]
        weights = [term.weight for term in layer.terms]
        if not self.weight_bits or not weights:
            return weights, None
        scale, peaks = self._grid(name).scale, torch.zeros_like(layer.bias)
        sizes = [
            self._grid(s).scale[t.sources]
            for s, t in zip(sources_of(self.units.nodes[name]), layer.terms, strict=True)
        ]
        for term, size in zip(layer.terms, sizes, strict=True):
            per_level = (term.weight.detach() * size).abs()
            peaks.scatter_reduce_(
                0,
                layer.groups[term.targets].expand_as(per_level).flatten(),
                per_level.flatten(),
                "amax",
            )
        top_weight = 2 ** (self.weight_bits - 1) - 1
        least = (peaks[layer.groups] / top_weight).maximum(scale * 2.0**-20)
        scale = self._grid(name).scale = scale.maximum(least)  # a step is at least one unit
        unit = scale / (scale / least).floor()
        return [
            rounded(w * size / unit[t.targets]) * unit[t.targets] / size
            for w, t, size in zip(weights, layer.terms, sizes, strict=True)
        ], unit

    def to_model(self) -> srm.Model:
        """Return the tuned spiking model. `quantize` keeps its rounded weights and its ranges."""
        domains = [self._domain(encoder) for encoder in self.model.encoders]
        nodes = {domain.name: domain.node for domain in domains}
        for (name, node), layer in zip(self.units.nodes.items(), self.layers, strict=True):
            if isinstance(node, Maximum):
                nodes[name] = graph.Maximum(
                    len(layer.table), nodes[node.source], layer.table.cpu().numpy()
                )
                continue
            tuned = [_numpy(weights) for weights in self._weights(name)[0]]
            terms = [
                graph.Term(nodes[s], ops.transform(old, lambda _, new=new: new))  # type: ignore[misc]
                for (s, old), new in zip(node.terms, tuned, strict=True)
            ]
            nodes[name] = graph.Unit(len(node.bias), tuple(terms), _numpy(layer.bias), node.slope)
        outputs = [
            graph.Output(nodes[d.population], d.shape, d.head, d.axes) for d in self.model.decoders
        ]
        whole = graph.Graph({domain.name: domain.node for domain in domains}, outputs)
        kind = CONSTRUCTIONS["compact" if next(iter(self.units.codes.values()))[1] < 0 else "sfk"]
        model = wire(
            whole, domains, kind, [d.samples[:8] for d in domains], np.random.default_rng(0)
        )
        windows = dict(model.windows)
        for name in self.units.nodes:
            if (grid := self._grid(name)).steps:
                unit, new = self._weights(name)[1], whole.names[nodes[name]]
                rows = (
                    grid.low,
                    grid.low + grid.steps * grid.scale,
                    grid.scale,
                    0 * grid.low if unit is None else unit,
                )
                windows[new] = replace(windows[new], levels=_numpy(torch.stack(rows)))
        return replace(model, windows=windows)

    def _domain(self, encoder: srm.Encoder) -> Domain:
        size, (start, sign) = math.prod(encoder.shape), self.units.codes[encoder.population]
        samples = self.samples[encoder.population].reshape(-1, size).astype(np.float64)
        ends = (
            np.full(size, end)
            for end in (encoder.low, encoder.high, (start - encoder.origin) / encoder.gain)
        )
        usual = samples.min(axis=0), np.ptp(samples, axis=0)
        return Domain._make(
            [
                encoder.population,
                graph.Node(size),
                encoder.shape,
                *ends,
                sign / encoder.gain,
                *usual,
                samples,
            ]
        )


def _like(values: Any, other: Tensor) -> Tensor:
    return (values if isinstance(values, Tensor) else torch.tensor(np.asarray(values))).to(other)


def _numpy(tensor: Tensor) -> Any:
    return tensor.detach().cpu().double().numpy()
