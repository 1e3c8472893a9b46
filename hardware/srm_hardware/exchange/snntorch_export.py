"""Export to a torch module of snnTorch neurons, with Lava's timing."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
import snntorch
import torch
from torch import nn

import srm
from srm._model.coding import as_batches
from srm_hardware.programs.coding import coding_of
from srm_hardware.programs.fields import UNITY, WEIGHT_UNIT
from srm_hardware.programs.program import Program
from srm_hardware.programs.synapses import by_delay, is_plain_image
from srm_hardware.targets import standalone


class _Route(NamedTuple):
    """Where one set of synapses leads."""

    source: str
    target: str
    delay: int  # in steps


class SnnTorchProgram(nn.Module):
    """`module(x)` is `program(x)`. Leaks do not round as Loihi's do, and nothing overflows."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program = program
        self.coding = coding_of(program)
        self.neurons: Any = nn.ModuleList()
        self.synapses = nn.ModuleList()
        self.routes: list[_Route] = []  # one for each of `synapses`
        for index, layer in enumerate(program.layers.values()):
            neurons = snntorch.Synaptic(
                alpha=1 - layer.current_decay / UNITY,
                beta=1 - layer.voltage_decay / UNITY,
                threshold=float(layer.threshold),
                reset_mechanism="zero",
                reset_delay=False,
            )
            self.neurons.append(neurons)
            voltages = {"initial": layer.initial, "bias": layer.bias * 2.0**layer.bias_exponent}
            for key, value in voltages.items():
                in_weights = np.full(layer.size, value) / WEIGHT_UNIT
                self.register_buffer(f"{key}{index}", torch.tensor(in_weights).float())
        for projection in program.projections:
            plain = is_plain_image(projection.weights) and not projection.stored_delays().any()
            parts = {0: projection.weights} if plain else by_delay(projection)
            for delay, weights in parts.items():
                self.routes.append(_Route(projection.source, projection.target, int(delay)))
                self.synapses.append(_Synapses(weights))

    def forward(self, x: Any) -> Any:
        """Encode a batch, run it and decode the outputs."""
        batches = as_batches(x, [port.encoder for port in self.program.ports])
        self.program.encode(batches)  # refuses samples out of range
        spikes = standalone.encode(self.coding, batches)
        wanted = self.coding["outputs"]
        fired = self.spikes(torch.from_numpy(spikes), [output["name"] for output in wanted])
        outputs = [
            torch.from_numpy(standalone.decode(o, fired[o["name"]].cpu().numpy())) for o in wanted
        ]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def spikes(self, lines: torch.Tensor, names: list[str]) -> dict[str, torch.Tensor]:
        """Return the named layers' (samples, steps, n) spikes for those of the input lines."""
        layers = range(len(self.neurons))
        voltages = [self.get_buffer(f"initial{k}").expand(len(lines), -1) for k in layers]
        currents = [0 * voltage for voltage in voltages]
        biases = [self.get_buffer(f"bias{k}") for k in layers]
        biased = [bias.any() for bias in biases]
        sizes = self.program.lines
        longest_delay = max((route.delay for route in self.routes), default=0)
        past: deque[dict[str, torch.Tensor]] = deque(maxlen=1 + longest_delay)  # latest first
        kept: dict[str, list[torch.Tensor]] = {name: [] for name in names}
        for given in lines.unbind(1):
            arrived = self._deliver(past)
            now = dict(zip(sizes, given.to(biases[0]).split(list(sizes.values()), 1), strict=True))
            for k, (name, neurons) in enumerate(
                zip(self.program.layers, self.neurons, strict=True)
            ):
                drive = arrived.get(name, 0 * currents[k])
                # A bias goes straight to v on Loihi. Here it passes through the current, so after
                # the first step only what has decayed is added again.
                if biased[k]:
                    drive = drive + biases[k] * (1 - neurons.alpha * bool(past))
                now[name], currents[k], voltages[k] = neurons(drive, currents[k], voltages[k])
            past.appendleft(now)
            for name, steps in kept.items():
                steps.append(now[name].bool())
        return {name: torch.stack(steps, 1) for name, steps in kept.items()}

    def _deliver(self, past: deque[dict[str, torch.Tensor]]) -> dict[str, Any]:
        """Return the summed weights that reach each layer in this step."""
        arrived: dict[str, Any] = {}
        for (source, target, delay), synapses in zip(self.routes, self.synapses, strict=True):
            if delay < len(past):
                total = synapses(past[delay][source])
                arrived[target] = arrived[target] + total if target in arrived else total
        return arrived


class _Synapses(nn.Module):
    """A convolution, or a matrix that is stored sparse where that is faster."""

    weight: torch.Tensor

    def __init__(self, weights: Any) -> None:
        super().__init__()
        self.image_shape: tuple[int, ...] | None = None
        self.diagonal = False
        rows, columns = weights.shape
        if isinstance(weights, srm.Convolution):
            self.image_shape = weights.input_shape
            self.geometry: dict[str, Any] = {
                "stride": weights.stride,
                "padding": [before for before, _ in weights.padding],
                "dilation": weights.dilation,
                "groups": weights.groups,
            }
            weight = torch.tensor(weights.kernel)
        elif weights.nnz == rows == columns == np.count_nonzero(weights.diagonal()):
            self.diagonal = True
            weight = torch.tensor(weights.diagonal())
        elif 32 * weights.nnz < rows * columns:
            entries = weights.tocoo()
            places = torch.tensor(np.stack(entries.coords))
            weight = torch.sparse_coo_tensor(
                places, entries.data, entries.shape, check_invariants=True
            ).coalesce()
        else:
            weight = torch.tensor(weights.toarray())
        self.register_buffer("weight", weight.float())

    def forward(self, spikes: torch.Tensor) -> torch.Tensor:
        if self.image_shape:
            images = spikes.reshape(-1, *self.image_shape)
            return nn.functional.conv2d(images, self.weight, **self.geometry).flatten(1)
        if self.diagonal:
            return spikes * self.weight
        return (self.weight @ spikes.T).T if self.weight.is_sparse else spikes @ self.weight.T
