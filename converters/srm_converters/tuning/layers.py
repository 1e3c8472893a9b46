"""The parts of a tunable module: grids of values, pools, and weights of any kind."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import srm
from srm._network.weights import Weights, stored
from srm.relu.graph import Maximum, Unit
from srm.support.checks import Array


def rounded(values: Tensor) -> Tensor:
    """Round, and let the gradient pass as if not."""
    return values + (values.round() - values).detach()


class Grid(nn.Module):
    """The values low + scale·k of a window's steps k. Without `steps`, nothing is rounded."""

    def __init__(self, low: Any, scale: Any, steps: int | None) -> None:
        super().__init__()
        self.steps = steps
        self.low = nn.Buffer(torch.tensor(low))
        self.scale = nn.Buffer(torch.tensor(scale))

    def forward(self, values: Tensor, jitter: float) -> Tensor:
        if not self.steps:
            return values
        level = (values - self.low) / self.scale
        if jitter:
            level = level + jitter * torch.randn_like(level)
        return self.low + self.scale * rounded(level.clamp(0, self.steps))


class Pool(nn.Module):
    """The maxima of a node."""

    def __init__(self, node: Maximum) -> None:
        super().__init__()
        starts = node.members.indptr[:-1, None]
        counts = np.diff(node.members.indptr)[:, None]
        # A smaller pool repeats its members to fill its row of the table.
        table = node.members.indices[starts + np.arange(counts.max()) % counts]
        self.table = nn.Buffer(torch.tensor(table).long())

    def forward(self, values: Tensor) -> Tensor:
        return values[:, self.table].amax(-1)


class Affine(nn.Module):
    """A unit before its activation. It is called with its weights, so they can be rounded."""

    def __init__(self, node: Unit, groups: Any) -> None:
        super().__init__()
        self.terms = nn.ModuleList(_Term(weights) for _, weights in node.terms)
        self.bias = nn.Parameter(torch.tensor(node.bias))
        self.groups = nn.Buffer(torch.tensor(groups))  # neurons in a group share a range

    def forward(self, inputs: list[Tensor], weights: list[Tensor]) -> Tensor:
        parts = zip(self.terms, inputs, weights, strict=True)
        return sum((term(values, weight) for term, values, weight in parts), self.bias[None])


class _Term(nn.Module):
    """Dense, sparse or convolution weights as a parameter."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(stored(weights)))
        self.size = weights.shape[0]
        self.convolution = weights if isinstance(weights, srm.Convolution) else None
        targets, sources = _endpoints(weights)
        self.targets = nn.Buffer(torch.tensor(targets).long())
        self.sources = nn.Buffer(torch.tensor(sources).long())

    def forward(self, values: Tensor, weight: Tensor) -> Tensor:
        if self.convolution is not None:
            return _convolve(self.convolution, values, weight)
        if weight.ndim == 2:
            return values @ weight.T
        sums = values.new_zeros(len(values), self.size)
        return sums.index_add(1, self.targets, values[:, self.sources] * weight)


def _endpoints(weights: Weights) -> tuple[Array, ...]:
    """Return the target and the source of each stored weight, in shapes that broadcast to them.

    A kernel's weight joins two channels, and one neuron stands for each channel.
    """
    if isinstance(weights, np.ndarray):
        return np.indices(weights.shape, sparse=True)
    if not isinstance(weights, srm.Convolution):
        return weights.tocoo().coords
    targets, sources = (
        grid.reshape(len(grid), -1).max(axis=1)
        for grid in (weights.target_grid(), weights.source_grid())
    )
    sources = sources.reshape(weights.groups, -1).repeat(len(targets) // weights.groups, axis=0)
    spatial = (1,) * (weights.kernel.ndim - 2)
    return targets.reshape(-1, 1, *spatial), sources.reshape(sources.shape + spatial)


def _convolve(layout: srm.Convolution, values: Tensor, kernel: Tensor) -> Tensor:
    # Index -1, for no neuron, reads a zero and writes to a spare column.
    image = nn.functional.pad(values, (0, 1))[:, torch.tensor(layout.source_grid())]
    image = nn.functional.pad(image, [n for pair in layout.padding[::-1] for n in pair])
    convolve = getattr(nn.functional, f"conv{kernel.ndim - 2}d")
    sums = values.new_zeros(len(values), layout.shape[0] + 1)
    sums[:, torch.tensor(layout.target_grid())] = convolve(
        image, kernel, stride=layout.stride, dilation=layout.dilation, groups=layout.groups
    )
    return sums[:, :-1]
