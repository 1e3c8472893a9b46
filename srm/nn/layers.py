"""Dense and convolutional layers of single-spike neurons with linear responses."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from srm.errors import InputError
from srm.nn.function import FirstSpikes
from srm.support import checks
from srm.support.rounding import MAX_MAGNITUDE

_LEAST_SLOPE = 0.02  # by default, for thresholds of 1 or more
_THRESHOLDS = 1e-30, 1e30  # float32 holds weights and gradients of these scales


class SpikingLayer(nn.Module):
    """What both layers share. Thresholds and delays act as their absolute values."""

    def __init__(
        self, shape: tuple[int, ...], threshold: float, delays: bool, least_slope: float | None
    ) -> None:
        super().__init__()
        shape = tuple(checks.integer(size, "each size of a layer") for size in shape)
        self.first_threshold = checks.number(threshold, "threshold", "finite and > 0")
        if not _THRESHOLDS[0] <= self.first_threshold <= _THRESHOLDS[1]:
            raise InputError(f"threshold must be within {_THRESHOLDS}, not {threshold}")
        if not isinstance(delays, bool | np.bool_):
            raise InputError(f"delays must be True or False, not {delays!r}; set them in .delay")
        self.least_slope = least_slope
        self.weight = nn.Parameter(torch.empty(shape))
        self.threshold = nn.Parameter(torch.empty(shape[0]))
        self.delay = nn.Parameter(torch.empty(shape)) if delays else None
        self._latest: list[tuple[Tensor, Tensor]] = []  # by group: input times, and silences
        self.reset_parameters()

    @property
    def least_slope(self) -> float:
        """The sum of causal weights below which gradients fade. Assign None for the default."""
        return self._least_slope or _LEAST_SLOPE * self.scale()

    @least_slope.setter
    def least_slope(self, value: float | None) -> None:
        if value is not None:
            value = checks.number(value, "least_slope", "finite and > 0")
        self._least_slope = value

    def scale(self) -> float:
        """Return the largest threshold, but at most 1. Weights of this size count as large."""
        return min(float(self.thresholds().detach().max()), 1.0)

    def reset_parameters(self) -> None:
        """Draw weights whose sum is the threshold for each neuron, so that all fire, at any depth.

        Their spread passes on about as much variance in time as a layer receives.
        """
        with torch.no_grad():
            rows = self.weight.view(len(self.weight), -1).normal_(
                0, 1 / math.sqrt(self.weight[0].numel())
            )
            rows.add_((1 - rows.sum(1, keepdim=True)) / rows.shape[1]).mul_(self.first_threshold)
            self.threshold.fill_(self.first_threshold)
            if self.delay is not None:
                self.delay.uniform_(0.01, 0.1)

    def fire(self, parts: list[Tensor]) -> Tensor:
        """Return the spikes for each group's (samples, inputs) times, side by side."""
        count = len(parts)
        spikes = []
        weights, thresholds = self.weight.flatten(1).chunk(count), self.thresholds().chunk(count)
        delays = [None] * count if self.delay is None else self.delay.abs().flatten(1).chunk(count)
        if parts[0].shape[1] != weights[0].shape[1]:
            raise InputError(
                "the weights no longer fit the layer's inputs and clock; make a new one"
            )
        for times, *parameters in zip(parts, weights, thresholds, delays, strict=True):
            spikes.append(FirstSpikes.apply(times, *parameters, self.least_slope))
        if self.training:
            self._latest = [(t.detach(), s.isinf()) for t, s in zip(parts, spikes, strict=True)]
        return spikes[0] if count == 1 else torch.cat(spikes, 1)

    def thresholds(self) -> Tensor:
        """Return the thresholds that are in effect."""
        return self.threshold.abs().clamp_min(torch.finfo(self.threshold.dtype).tiny)

    def checked(self, times: Any, size: int, axis: int) -> Tensor:
        """Refuse times that the kernels cannot take."""
        name, weight = type(self).__name__, self.weight
        if not isinstance(times, Tensor) or times.ndim < -axis or times.shape[axis] != size:
            found = tuple(times.shape) if isinstance(times, Tensor) else type(times).__name__
            raise InputError(f"{name} needs a tensor with {size} along axis {axis}, not {found}")
        if weight.dtype not in (torch.float32, torch.float64) or times.device != weight.device:
            raise InputError(f"{name} must be float32 or float64, on the device of its input")
        if times.dtype == torch.bool or times.is_complex():
            raise InputError(f"{name} takes spike times, with inf for none, not {times.dtype}")
        times = times.to(weight.dtype)
        # The largest number of a type is what nan_to_num makes of "no spike".
        limit = min(MAX_MAGNITUDE, torch.finfo(weight.dtype).max / 2)
        sizes = times.detach().nan_to_num(nan=math.inf, posinf=0.0).abs()
        if times.numel() and sizes.max() > limit:
            raise InputError(
                f"{name} got NaN, -inf or a time beyond ±{limit:.0e}; use inf for no spike"
            )
        return times


class SpikingLinear(SpikingLayer):
    """(..., in_features) spike times to (..., out_features).

    `delays` adds a trained delay to each synapse. `clock` is the time of one more input spike,
    which acts as a bias; its weights are the last column. Gradients are exact while the causal
    weights sum to at least `least_slope`, and fade out below that. By default it is 0.02, times
    the largest threshold if that is below 1.

    Args:
        in_features: The number of inputs.
        out_features: The number of neurons.
        clock: The time of the bias spike, or None for none.
        threshold: Each neuron's threshold before training.
        delays: Whether each synapse has a trained delay.
        least_slope: The slope of the potential below which gradients fade out.

    Example:
        >>> import torch
        >>> srm.nn.SpikingLinear(3, 2)(torch.zeros(5, 3)).shape
        torch.Size([5, 2])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        threshold: float = 1.0,
        *,
        delays: bool = False,
        clock: float | None = None,
        least_slope: float | None = None,
    ) -> None:
        in_features = checks.integer(in_features, "in_features")
        super().__init__(
            (out_features, in_features + (clock is not None)), threshold, delays, least_slope
        )
        self.in_features, self.out_features = in_features, out_features
        self.clock = clock if clock is None else checks.number(clock, "clock")

    def forward(self, times: Tensor) -> Tensor:
        rows = self.checked(times, self.in_features, -1).reshape(-1, self.in_features)
        if self.clock is not None:
            rows = nn.functional.pad(rows, (0, 1), value=self.clock)
        return self.fire([rows]).reshape(*times.shape[:-1], self.out_features)

    def extra_repr(self) -> str:
        options = f"delays={self.delay is not None}, clock={self.clock}"
        return f"{self.in_features}, {self.out_features}, {options}"


class SpikingConv2d(SpikingLayer):
    """As `torch.nn.Conv2d`, on spike times. Padding sends no spikes. See `SpikingLinear`.

    Args:
        in_channels: The channels of the input.
        out_channels: The channels of the output.
        kernel_size: One number, or height and width, as are the next three.
        stride: The distance between patches.
        padding: The silent border on each side.
        dilation: The distance between a kernel's taps.
        groups: How many separate groups the channels form.
        threshold: Each neuron's threshold before training.
        delays: Whether each synapse has a trained delay.
        least_slope: The slope of the potential below which gradients fade out.

    Example:
        >>> import torch
        >>> srm.nn.SpikingConv2d(1, 2, 3)(torch.zeros(5, 1, 4, 4)).shape
        torch.Size([5, 2, 2, 2])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        threshold: float = 1.0,
        *,
        delays: bool = False,
        least_slope: float | None = None,
    ) -> None:
        in_channels = checks.integer(in_channels, "in_channels")
        out_channels = checks.integer(out_channels, "out_channels")
        if in_channels % checks.integer(groups, "groups") or out_channels % groups:
            raise InputError(f"{groups} groups must divide both numbers of channels")
        size = _pair(kernel_size, "kernel_size", 1)
        super().__init__(
            (out_channels, in_channels // groups, *size), threshold, delays, least_slope
        )
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.groups = groups
        self.kernel_size = size
        self.stride, self.dilation = _pair(stride, "stride", 1), _pair(dilation, "dilation", 1)
        self.padding = _pair(padding, "padding", 0)

    def forward(self, times: Tensor) -> Tensor:
        image = self.checked(times, self.in_channels, -3).reshape(-1, *times.shape[-3:])
        image = nn.functional.pad(
            image, (self.padding[1],) * 2 + (self.padding[0],) * 2, value=math.inf
        )
        for axis, size, stride, gap in zip(
            (2, 3), self.kernel_size, self.stride, self.dilation, strict=True
        ):
            if image.shape[axis] <= (size - 1) * gap:
                raise InputError(f"the kernel {self.kernel_size} is larger than its padded input")
            image = image.unfold(axis, (size - 1) * gap + 1, stride)[..., ::gap]
        patches = image.permute(0, 2, 3, 1, 4, 5).chunk(self.groups, 3)
        spikes = self.fire([patch.reshape(-1, self.weight[0].numel()) for patch in patches])
        return spikes.reshape(*times.shape[:-3], *image.shape[2:4], self.out_channels).movedim(
            -1, -3
        )

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, {self.kernel_size}, stride={self.stride}"


def _pair(value: Any, name: str, least: int) -> tuple[int, int]:
    pair = value if isinstance(value, tuple | list) else (value, value)
    if len(pair) != 2:
        raise InputError(f"{name} must be one whole number or two, not {value!r}")
    return checks.integer(pair[0], name, least), checks.integer(pair[1], name, least)


def silence_penalty(module: nn.Module) -> Tensor:
    """Return a loss that raises the weights of the neurons that were silent in the last batch.

    A silent neuron has no exact gradient. This is its way back: the mean, over all neurons and
    samples, of how far a silent one's final slope is below its threshold per unit of time. Where
    all of a layer's thresholds are below 1, that is measured in units of the largest.

    Args:
        module: A module with spiking layers, after a forward pass in training mode.

    Returns:
        A number to add to the loss, which is 0 if every neuron fired.

    Example:
        >>> import torch
        >>> layer = srm.nn.SpikingLinear(3, 2)
        >>> times = layer(torch.zeros(5, 3))
        >>> srm.nn.silence_penalty(layer).item()
        0.0
    """
    if not isinstance(module, nn.Module):
        raise InputError(f"silence_penalty takes a torch module, not {type(module).__name__}")
    total = torch.zeros(())
    for layer in module.modules():
        if isinstance(layer, SpikingLayer) and (count := len(layer._latest)):
            groups = layer.weight.flatten(1).chunk(count), layer.thresholds().detach().chunk(count)
            for (times, silent), weights, thresholds in zip(layer._latest, *groups, strict=True):
                if len(neurons := silent.any(0).nonzero()[:, 0]):
                    # Counts are whole numbers, so they sum alike on any number of threads.
                    silences = silent[:, neurons].T.to(weights.dtype)
                    heard = silences @ times.isfinite().to(weights.dtype)
                    wanted = (thresholds[neurons] * silences.sum(1)).sum()
                    shortfall = wanted - (weights[neurons] * heard).sum()
                    total = total + shortfall / (silent.numel() * count * layer.scale())
    return total
