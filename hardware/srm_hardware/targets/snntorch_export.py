"""Export to a torch module of snnTorch neurons, with Lava's timing."""

from collections import deque
from typing import Any

import numpy as np
import snntorch
import torch
from torch import nn

import srm
from srm._model.coding import as_batches
from srm_hardware.programs.coding import coding_of
from srm_hardware.programs.emulator import by_delay
from srm_hardware.programs.program import UNITY, Program, is_plain_image
from srm_hardware.targets import standalone


class SnnTorchProgram(nn.Module):
    """`module(x)` is `program(x)`. Leaks do not round as Loihi's do, and nothing overflows."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.coding, self.lines, self.names = (
            coding_of(program),
            program.lines,
            list(program.layers),
        )
        self.program = program
        self.cells: Any = nn.ModuleList()
        self.synapses = nn.ModuleList()
        self.routes: list[tuple[str, str, int]] = []
        for index, layer in enumerate(program.layers.values()):
            keeps = 1 - layer.current_decay / UNITY, 1 - layer.voltage_decay / UNITY
            options = {"reset_mechanism": "zero", "reset_delay": False}
            self.cells.append(snntorch.Synaptic(*keeps, float(layer.threshold), **options))
            bias = np.full(layer.size, layer.bias * 2.0**layer.bias_exponent)
            start = np.full(layer.size, layer.initial)
            self.register_buffer(
                f"voltages{index}", torch.tensor(np.stack([start, bias]) / 64).float()
            )
        for projection in program.projections:
            plain = is_plain_image(projection.weights) and not projection.stored_delays().any()
            for delay, weights in (
                {0: projection.weights} if plain else by_delay(projection)
            ).items():
                self.routes.append((projection.source, projection.target, int(delay)))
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
        voltages = [self.get_buffer(f"voltages{k}") for k in range(len(self.names))]
        states = [
            (own[0].expand(len(lines), -1) * 0, own[0].expand(len(lines), -1)) for own in voltages
        ]
        past: deque[dict[str, torch.Tensor]] = deque(
            maxlen=1 + max([0, *(r[2] for r in self.routes)])
        )
        kept, biased = (
            {name: list[torch.Tensor]() for name in names},
            [own[1].any() for own in voltages],
        )
        for given in lines.unbind(1):
            arrived: dict[str, Any] = {}
            for (source, target, delay), synapses in zip(self.routes, self.synapses, strict=True):
                if delay < len(past):
                    total = synapses(past[delay][source])
                    arrived[target] = arrived[target] + total if target in arrived else total
            now = dict(
                zip(
                    self.lines,
                    given.to(voltages[0]).split(list(self.lines.values()), 1),
                    strict=True,
                )
            )
            for k, (name, cells) in enumerate(zip(self.names, self.cells, strict=True)):
                current, (u, v) = arrived.get(name, 0 * states[k][0]), states[k]
                if biased[k]:  # a bias skips the current, so take it out of there again
                    current = current + voltages[k][1] * (1 - cells.alpha * bool(past))
                now[name], *states[k] = cells(current, u, v)
            past.appendleft(now)
            for name, own in kept.items():
                own.append(now[name].bool())
        return {name: torch.stack(own, 1) for name, own in kept.items()}


class _Synapses(nn.Module):
    """A convolution, or a matrix that is stored sparse where that is faster."""

    weight: torch.Tensor

    def __init__(self, weights: Any) -> None:
        super().__init__()
        self.image: Any = None
        self.same = False
        if isinstance(weights, srm.Convolution):
            padding = [before for before, _ in weights.padding]
            self.image = (
                weights.input_shape,
                weights.stride,
                padding,
                weights.dilation,
                weights.groups,
            )
            weight = torch.tensor(weights.kernel)
        elif (
            weights.nnz
            == weights.shape[0]
            == weights.shape[1]
            == np.count_nonzero(weights.diagonal())
        ):
            self.same, weight = True, torch.tensor(weights.diagonal())
        elif 32 * weights.nnz < np.prod(weights.shape):
            entries = weights.tocoo()
            places = torch.tensor(np.stack(entries.coords))
            weight = torch.sparse_coo_tensor(
                places, entries.data, entries.shape, check_invariants=True
            ).coalesce()
        else:
            weight = torch.tensor(weights.toarray())
        self.register_buffer("weight", weight.float())

    def forward(self, spikes: torch.Tensor) -> torch.Tensor:
        if self.image:
            shape, *geometry = self.image
            return nn.functional.conv2d(
                spikes.reshape(-1, *shape), self.weight, None, *geometry
            ).flatten(1)
        if self.same:
            return spikes * self.weight
        return (self.weight @ spikes.T).T if self.weight.is_sparse else spikes @ self.weight.T
