"""Export to a torch module of snnTorch neurons, with Lava's timing."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
import snntorch
import torch
from torch import nn

import srm
from srm_hardware.programs import graded
from srm_hardware.programs.coding import coding_of
from srm_hardware.programs.fields import MAX_VOLTAGE, UNITY, WEIGHT_UNIT
from srm_hardware.programs.program import Layer, Program
from srm_hardware.programs.synapses import by_delay, is_plain_image


class _Route(NamedTuple):
    """Where one set of synapses leads."""

    source: str
    target: str
    delay: int  # in steps


class SnnTorchProgram(nn.Module):
    """`module(x)` is `program(x)`. Its state is whole numbers in float64, rounded as on Loihi."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program = program
        self.coding = coding_of(program)
        is_graded = program.code == "graded"
        kind = _GradedNeurons if is_graded else _BinaryNeurons
        self.neurons: Any = nn.ModuleList(map(kind, program.layers.values()))
        self.synapses = nn.ModuleList()
        self.routes: list[_Route] = []  # one for each of `synapses`
        for p in program.projections:
            plain = is_plain_image(p.weights) and not np.ndim(p.delays)
            for delay, weights in ({p.delays: p.weights} if plain else by_delay(p)).items():
                self.routes.append(_Route(p.source, p.target, int(delay)))
                self.synapses.append(_synapses(weights).to(torch.float64 if is_graded else None))

    def forward(self, x: Any) -> Any:
        """Encode a batch, run it and decode the outputs."""
        program = self.program
        run = self._run_graded if program.code == "graded" else self._run_binary
        results = run(program.encode(x))
        outputs = [
            torch.from_numpy(program.decode(decoder, results[decoder.population].cpu().numpy()))
            for decoder in program.decoders
        ]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _run_binary(self, encoded: Any) -> dict[str, torch.Tensor]:
        """Return, for each output's layer, its first steps with 0 for none, or a readout's sums."""
        layers = dict(zip(self.program.layers, self.neurons, strict=True))
        for neurons in layers.values():
            neurons.restart(len(encoded))
        firsts = {
            d.population: torch.zeros_like(layers[d.population].v) for d in self.program.decoders
        }
        longest_delay = max((route.delay for route in self.routes), default=0)
        past: deque[dict[str, torch.Tensor]] = deque(maxlen=1 + longest_delay)  # latest first
        steps, lines = self.program.input_spikes(encoded)
        for step in range(1, self.program.period + 1):
            given = np.zeros(encoded.shape, np.float32)
            samples, columns = np.nonzero(steps == step)
            given[samples, lines[columns]] = 1
            arrived = self._deliver(past)
            fired = {name: neurons(arrived.get(name)) for name, neurons in layers.items()}
            past.appendleft(self._by_source(given) | fired)
            for name, first in firsts.items():
                first += step * fired[name] * (first == 0)
        return {
            name: (layers[name].v / WEIGHT_UNIT).floor() if layers[name].layer.readout else first
            for name, first in firsts.items()
        }

    def _deliver(self, past: deque[dict[str, torch.Tensor]]) -> dict[str, Any]:
        """Return the summed weights that reach each layer in this step, if any spike does."""
        arrived: dict[str, Any] = {}
        for (source, target, delay), synapses in zip(self.routes, self.synapses, strict=True):
            if delay < len(past) and past[delay][source].any():
                total = synapses(past[delay][source])
                arrived[target] = arrived[target] + total if target in arrived else total
        return arrived

    def _run_graded(self, encoded: Any) -> dict[str, torch.Tensor]:
        """Return each layer's payloads, or a readout's sums."""
        sent = self._by_source(encoded.astype(np.float64))
        if self.program.clock_name in sent:
            sent[self.program.clock_name].fill_(graded.CLOCK_PAYLOAD)
        for name, neurons in zip(self.program.layers, self.neurons, strict=True):
            routes = zip(self.routes, self.synapses, strict=True)
            sent[name] = neurons([own(sent[r.source]) for r, own in routes if r.target == name])
        return sent

    def _by_source(self, lines: Any) -> dict[str, torch.Tensor]:
        sizes = self.program.lines
        on_device = torch.from_numpy(lines).to(next(self.buffers()).device)
        return dict(zip(sizes, on_device.split(list(sizes.values()), 1), strict=True))


class _BinaryNeurons(nn.Module):
    """snnTorch's leaky neurons, with Loihi's current u, and with what Loihi rounds off v."""

    bias: torch.Tensor
    initial: torch.Tensor

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.layer = layer
        self.keep_u = 1 - layer.current_decay / UNITY
        self.keep_v = 1 - layer.voltage_decay / UNITY
        self.leaky = snntorch.Leaky(
            beta=self.keep_v,
            threshold=float(WEIGHT_UNIT * layer.threshold),
            reset_mechanism="zero",
            reset_delay=False,
        ).double()
        voltages = {"initial": layer.initial, "bias": layer.bias * 2.0**layer.bias_exponent}
        for key, value in voltages.items():
            self.register_buffer(key, torch.tensor(np.full(layer.size, value, np.float64)))

    def restart(self, samples: int) -> None:
        """Begin a batch. The initial voltage comes as input, as it may be above the threshold."""
        self.u = self.bias.new_zeros(samples, self.layer.size)
        self.v = torch.zeros_like(self.u)
        self.added = self.bias + (self.keep_v * self.initial).trunc()

    def forward(self, arrived: torch.Tensor | None) -> torch.Tensor:
        self.u.mul_(self.keep_u).trunc_()
        if arrived is not None:
            self.u.add_(arrived, alpha=WEIGHT_UNIT)
            self.u.add_(MAX_VOLTAGE).remainder_(2 * MAX_VOLTAGE + 2).sub_(MAX_VOLTAGE)  # it wraps
        change = self.u + self.added
        if self.layer.voltage_decay:
            change -= (self.keep_v * self.v).frac_()
        spikes, v = self.leaky(change, self.v)
        self.v = v.clamp_(min=-MAX_VOLTAGE)
        self.added = self.bias
        return spikes.float()


class _GradedNeurons(nn.Module):
    """snnTorch's neurons without a memory, whose spikes carry their voltage."""

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.layer = layer
        self.leaky = snntorch.Leaky(
            beta=0.0, threshold=layer.threshold - 0.5, reset_mechanism="none"
        ).double()

    def forward(self, sums: list[torch.Tensor]) -> torch.Tensor:
        """Take the sum of each projection."""
        if self.layer.readout:
            return torch.stack(sums).sum(0)
        spikes, v = self.leaky((torch.stack(sums) / graded.DIVISOR).floor().sum(0))
        return spikes * v


def _synapses(weights: Any) -> nn.Module:
    """Return torch's own layers where they fit, since tools such as NeuroBench count only those."""
    if isinstance(weights, srm.Convolution):
        channels, inputs, *size = weights.kernel.shape
        geometry = weights.stride, [before for before, _ in weights.padding], weights.dilation
        layer = nn.utils.skip_init(
            nn.Conv2d, inputs * weights.groups, channels, size, *geometry, weights.groups, False
        )
        layer.weight = nn.Parameter(torch.tensor(weights.kernel).float(), requires_grad=False)
        return nn.Sequential(nn.Unflatten(1, weights.input_shape), layer, nn.Flatten())
    rows, columns = weights.shape
    is_diagonal = weights.nnz == rows == columns == np.count_nonzero(weights.diagonal())
    if is_diagonal or 32 * weights.nnz < rows * columns:
        return _SparseSynapses(weights, is_diagonal)
    layer = nn.utils.skip_init(nn.Linear, columns, rows, bias=False)
    layer.weight = nn.Parameter(torch.tensor(weights.toarray()).float(), requires_grad=False)
    return layer


class _SparseSynapses(nn.Module):
    """A matrix that is faster stored sparse, or as its diagonal."""

    weight: torch.Tensor

    def __init__(self, weights: Any, is_diagonal: bool) -> None:
        super().__init__()
        if is_diagonal:
            weight = torch.tensor(weights.diagonal())
        else:
            entries = weights.tocoo()
            places = torch.tensor(np.stack(entries.coords))
            weight = torch.sparse_coo_tensor(
                places, entries.data, entries.shape, check_invariants=True
            ).coalesce()
        self.register_buffer("weight", weight.float())

    def forward(self, spikes: torch.Tensor) -> torch.Tensor:
        return (self.weight @ spikes.T).T if self.weight.is_sparse else spikes * self.weight
