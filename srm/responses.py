"""Responses: the shape that one spike delivers, as a function of the time s since it arrived.

Each is a sum of `Term`s, which is all that the simulators, plots and exporters read.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from srm import checks
from srm.checks import Array
from srm.errors import InputError


class Term(NamedTuple):
    """size · x^power · exp(−rate · x), for x = s − onset ≥ 0 (or > 0 if `late`)."""

    size: float
    power: int = 0
    rate: float = 0.0
    onset: float = 0.0
    late: bool = False


class Response(ABC):
    """The base of all responses. Calling one gives its value at the times `s`."""

    @abstractmethod
    def terms(self) -> tuple[Term, ...]:
        """Return the terms that sum to this response."""

    def __call__(self, s: Any) -> Array:
        s = np.asarray(s, np.float64)
        total = np.zeros(s.shape)
        for size, power, rate, onset, late in self.terms():
            x = np.maximum(s - onset, 0)
            total += size * x**power * np.exp(-rate * x) * (s > onset if late else s >= onset)
        return total


@dataclass(frozen=True)
class Linear(Response):
    """s, and 0 after `duration`."""

    duration: float = math.inf

    def __post_init__(self) -> None:
        checks.set_fields(self, duration=checks.number(self.duration, "Linear duration", "> 0"))

    def terms(self) -> tuple[Term, ...]:
        if self.duration == math.inf:
            return (Term(1.0, power=1),)
        return PiecewiseLinear((0, self.duration), (0, self.duration)).terms()


@dataclass(frozen=True)
class Step(Response):
    """1, from the arrival on."""

    def terms(self) -> tuple[Term, ...]:
        return (Term(1.0),)


@dataclass(frozen=True)
class PiecewiseLinear(Response):
    """Straight lines through the points (times, values), and 0 before and after them."""

    times: tuple[float, ...]
    values: tuple[float, ...]

    def __post_init__(self) -> None:
        times = checks.constant(self.times, "PiecewiseLinear times", "finite and ≥ 0")
        values = checks.constant(self.values, "PiecewiseLinear values")
        if times.ndim != 1 or times.shape != values.shape or len(times) < 2:
            raise InputError("PiecewiseLinear needs two or more times, and one value for each")
        if (np.diff(times) <= 0).any():
            raise InputError("PiecewiseLinear times must increase")
        checks.set_fields(self, times=tuple(times.tolist()), values=tuple(values.tolist()))

    def terms(self) -> tuple[Term, ...]:
        slopes = np.diff(self.values) / np.diff(self.times)
        bends = np.diff(slopes, prepend=0, append=0).tolist()
        terms = [Term(bend, 1, onset=time) for bend, time in zip(bends, self.times, strict=True)]
        terms.append(Term(self.values[0], onset=self.times[0]))
        terms.append(Term(-self.values[-1], onset=self.times[-1], late=True))
        return tuple(term for term in terms if term.size)
