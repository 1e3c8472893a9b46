"""The parts of a tunable module: grids of values, pools, and weights of any kind."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import srm
from srm._network import weights as ops
from srm.relu.units import Maximum, Unit


def rounded(values: Tensor) -> Tensor:
    """Round, and let the gradient pass as if not."""
    return values + (values.round() - values).detach()


class Grid(nn.Module):
    """The values low + scale·k of a window's steps k. Without `steps`, nothing is rounded."""

    def __init__(self, low: Any, scale: Any, steps: int | None) -> None:
        super().__init__()
        self.steps, self.low, self.scale = (
            steps,
            nn.Buffer(torch.tensor(low)),
            nn.Buffer(torch.tensor(scale)),
        )

    def forward(self, values: Tensor, jitter: float) -> Tensor:
        if not self.steps:
            return values
        level = (values - self.low) / self.scale
        level = level + jitter * torch.randn_like(level) if jitter else level
        return self.low + self.scale * rounded(level.clamp(0, self.steps))


class Pool(nn.Module):
    """The maxima of a node."""

    def __init__(self, node: Maximum) -> None:
        super().__init__()
        starts, counts = node.members.indptr[:-1, None], np.diff(node.members.indptr)[:, None]
        self.table = nn.Buffer(
            torch.tensor(node.members.indices[starts + np.arange(counts.max()) % counts]).long()
        )

    def forward(self, values: Tensor) -> Tensor:
        return values[:, self.table].amax(-1)


class Affine(nn.Module):
    """A unit before its activation. It is called with its weights, so they can be rounded."""

    def __init__(self, node: Unit, groups: Any) -> None:
        super().__init__()
        self.terms = nn.ModuleList(_Term(weights) for _, weights in node.terms)
        self.bias, self.groups = (
            nn.Parameter(torch.tensor(node.bias)),
            nn.Buffer(torch.tensor(groups)),
        )

    def forward(self, inputs: list[Tensor], weights: list[Tensor]) -> Tensor:
        parts = zip(self.terms, inputs, weights, strict=True)
        return sum((term(values, own) for term, values, own in parts), self.bias[None])


class _Term(nn.Module):
    """Stored weights of any kind, each with a target and a source that stand for all of its own."""

    def __init__(self, weights: ops.Weights) -> None:
        super().__init__()
        self.weight, self.rows = nn.Parameter(torch.tensor(ops.stored(weights))), weights.shape[0]
        self.image = weights if isinstance(weights, srm.Convolution) else None
        if isinstance(weights, srm.Convolution):
            outputs, inputs = (
                grid.reshape(len(grid), -1).max(axis=1)
                for grid in (weights.target_grid(), weights.source_grid())
            )
            inputs = inputs.reshape(weights.groups, -1).repeat(len(outputs) // weights.groups, 0)
            places = [
                own.reshape(own.shape + (1,) * (weights.kernel.ndim - own.ndim))
                for own in (outputs, inputs)
            ]
        else:
            places = (
                np.indices(weights.shape, sparse=True)  # type: ignore[assignment]
                if isinstance(weights, np.ndarray)
                else weights.tocoo().coords
            )
        self.targets, self.sources = (nn.Buffer(torch.tensor(own).long()) for own in places)

    def forward(self, values: Tensor, weight: Tensor) -> Tensor:
        if weight.ndim == 2:
            return values @ weight.T
        out, image = values.new_zeros(len(values), self.rows + 1), self.image
        if image is None:
            return out.index_add(1, self.targets, values[:, self.sources] * weight)[:, :-1]
        # Index -1, for no neuron, reads a zero and writes to a spare column.
        grid = nn.functional.pad(values, (0, 1))[:, torch.tensor(image.source_grid())]
        grid = nn.functional.pad(grid, [n for pair in image.padding[::-1] for n in pair])
        convolve = getattr(nn.functional, f"conv{weight.ndim - 2}d")
        out[:, torch.tensor(image.target_grid())] = convolve(
            grid, weight, None, image.stride, 0, image.dilation, image.groups
        )
        return out[:, :-1]
