"""Codings: how values become spike times, and spike times values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from srm._network.network import Network
from srm.errors import InputError, WindowError
from srm.populations import Input
from srm.support import checks
from srm.support.checks import Array, Values
from srm.support.rounding import MAX_MAGNITUDE

HEADS = ("softmax", "log_softmax", "sigmoid", "tanh")
# A range such as (0, 0.1) must admit float32(0.1), which is a little more.
_RANGE_SLACK = 2.0**-22


@dataclass(frozen=True, eq=False)
class Coding:
    """A value x is one spike at `origin + gain·x`. A sample of `shape` fills the population."""

    population: str
    shape: tuple[int, ...]
    origin: Values = 0.0
    gain: Values = 1.0

    def _check(self, **rules: str) -> None:
        shape = tuple(checks.integer(n, "each size in a coding's shape") for n in self.shape)
        checks.set_fields(self, shape=shape)
        for name, rule in ({"origin": "finite", "gain": "finite"} | rules).items():
            label = f"the {name} of the coding of {self.population!r}"
            value = checks.one_or_each(getattr(self, name), math.prod(shape), label, rule)
            checks.set_fields(self, **{name: value})
        if not np.all(self.gain):
            raise InputError(f"the gain of the coding of {self.population!r} must not be 0")


@dataclass(frozen=True, eq=False)
class Encoder(Coding):
    """How an input's values become spikes: x is one spike at `origin + gain·x`.

    Args:
        population: The name of the population.
        shape: That of one sample, which fills the population.
        origin: The time of the value 0: one number, or one per neuron.
        gain: The time that one unit of value adds. With a negative gain, larger is earlier.
        low: The least value that is accepted.
        high: The greatest.

    Example:
        >>> srm.Encoder("in", (2,), origin=1, gain=-1).encode(np.array([[0.25, 1.0]])).tolist()
        [[0.75, 0.0]]
    """

    low: Values = -math.inf
    high: Values = math.inf

    def __post_init__(self) -> None:
        self._check(low="a number", high="a number")

    def accepted(self) -> tuple[Values, Values]:
        """Return the range, widened by float32 rounding, and cut to what the engine takes."""
        top = MAX_MAGNITUDE / np.maximum(np.abs(self.gain), 1)
        return (
            np.maximum(self.low - _RANGE_SLACK * np.abs(self.low), -top),
            np.minimum(self.high + _RANGE_SLACK * np.abs(self.high), top),
        )

    def encode(self, values: Array) -> Array:
        """Return (batch, n) spike times for (batch, n) values."""
        times = np.multiply(values, self.gain, dtype=np.float64, order="C")
        times += self.origin
        return times


@dataclass(frozen=True, eq=False)
class Decoder(Coding):
    """How an output's spikes become values: one at t is (t − `origin`) / `gain`.

    Args:
        population: The name of the population.
        shape: That of one sample, which fills the population.
        origin: The time of the value 0: one number, or one per neuron.
        gain: The time that one unit of value adds. With a negative gain, larger is earlier.
        head: "softmax", "log_softmax", "sigmoid" or "tanh", to apply last.
        axes: The axes of a sample over which a softmax runs.

    Example:
        >>> srm.Decoder("out", (2,), origin=4, gain=-2).decode(np.array([[3.0, 1.0]])).tolist()
        [[0.5, 1.5]]
    """

    head: str | None = None
    axes: tuple[int, ...] = (-1,)

    def __post_init__(self) -> None:
        self._check()
        if self.head not in (None, *HEADS):
            raise InputError(f"a decoder's head must be one of {HEADS}, not {self.head!r}")
        rank = max(len(self.shape), 1)
        axes = checks.indices(self.axes, "a decoder's axes", -rank, rank) % rank
        checks.set_fields(self, axes=tuple(sorted(set(axes.tolist()))))

    def decode(self, times: Array) -> Array:
        """Return (batch, *shape) values for (batch, n) spike times."""
        return self.apply_head((times - self.origin) / self.gain)

    def apply_head(self, values: Array) -> Array:
        """Shape (batch, n) values as samples, and apply the head."""
        values = values.reshape(len(values), *(self.shape or (1,)))
        axes = tuple(axis + 1 for axis in self.axes)
        if self.head and hasattr(values, "detach"):
            values = _torch_head(values, self.head, axes)
        elif self.head == "tanh":
            values = np.tanh(values)
        elif self.head:
            from scipy import special  # slow to import, and seldom needed

            sigmoid = self.head == "sigmoid"
            values = special.expit(values) if sigmoid else getattr(special, self.head)(values, axes)
        return values.reshape(len(values), *self.shape)


def _torch_head(values: Any, head: str, axes: tuple[int, ...]) -> Any:
    if "softmax" not in head:
        return getattr(values, head)()
    values = values - values.logsumexp(axes, keepdim=True)
    return values.exp() if head == "softmax" else values


def time_codings(network: Network) -> tuple[list[Encoder], list[Decoder]]:
    """Return codings that take as they are the times of the inputs and of the last populations."""
    shapes = {name: (population.n,) for name, population in network.populations.items()}
    receivers = [name for name, own in network.populations.items() if own.receives_spikes]
    senders = {p.source for p in network.projections if p.source != p.target}
    ends = [name for name in receivers if name not in senders] or receivers
    encoders = [Encoder(name, shapes[name]) for name in network.names(Input)]
    return encoders, [Decoder(name, shapes[name]) for name in ends]


def as_batches(x: Any, encoders: Sequence[Encoder], on_gpu: bool = False) -> dict[str, Array]:
    """Return an array, a list or a dict of batches as a dict by input, with checked shapes."""
    names = [encoder.population for encoder in encoders]
    if not isinstance(x, Mapping):
        several = len(names) > 1 and isinstance(x, list | tuple) and len(x) == len(names)
        x = dict(zip(names, x, strict=True)) if several else {names[0]: x}
    if len(x) == len(names) == 1:
        x = {names[0]: next(iter(x.values()))}
    if set(x) != set(names):
        raise InputError(f"the model takes the inputs {names}; pass a list or a dict of them")
    return {
        e.population: checks.batch(x[e.population], e.shape, f"input {e.population!r}", on_gpu)
        for e in encoders
    }


def encode_checked(encoder: Encoder, values: Array, first: int) -> Array:
    """Return the spike times of the samples from `first` on, or refuse those out of range."""
    values = values.reshape(-1, math.prod(encoder.shape))
    _check_range(values, encoder, first)
    return encoder.encode(values)


def _check_range(values: Array, encoder: Encoder, first: int) -> None:
    low, high = encoder.accepted()
    axis = 0 if np.ndim(low) or np.ndim(high) else None
    if not len(values) or ((values.min(axis) >= low) & (values.max(axis) <= high)).all():
        return
    outside = ~((values >= low) & (values <= high))
    sample, feature = np.argwhere(outside)[0]
    value = values[sample, feature]
    start, end = (np.broadcast_to(b, values.shape[1])[feature] for b in (encoder.low, encoder.high))
    cause = f"input {encoder.population!r} holds {value} at position {feature}"
    if np.isfinite(value) and start <= value <= end:
        cause += f", which is too large: values and their times are within ±{MAX_MAGNITUDE:g}"
    elif np.isfinite(value):
        cause += (
            f", outside the model's range [{start:g}, {end:g}]; scale the samples as in training, "
            "or convert with a wider input_range"
        )
    else:
        cause += "; samples must be finite, with no NaN"
    raise refusal(outside, first, cause)


def refusal(faults: Array, first: int, cause: str) -> WindowError:
    """Return the error for the samples that have any of the (samples, n) `faults`."""
    samples = tuple((first + np.flatnonzero(faults.any(axis=1))).tolist())
    listed = ", ".join(map(str, samples[:5])) + (" and more" if len(samples) > 5 else "")
    return WindowError(f"sample{'s' * (len(samples) > 1)} {listed}: {cause}", samples)
