"""Responses: the shape that one spike delivers, as a function of the time s since it arrived.

Each is a sum of `Term`s, which is all that the simulators, plots and exporters read.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from srm.errors import InputError
from srm.support import checks
from srm.support.checks import Array

IMPULSE = -1
_CANCELLED = 2.0**-46  # a sum this small, relative to its parts, is rounding error
_SAME_TAU = 3e-5  # closer than this, the limit is more accurate than the difference


class Term(NamedTuple):
    """size · x^power · exp(−rate · x), for x = s − onset ≥ 0 (or > 0 if `late`).

    The power is 0 or 1, or `IMPULSE` for a jump of a membrane.
    """

    size: float
    power: int = 0
    rate: float = 0.0
    onset: float = 0.0
    late: bool = False


class Response(ABC):
    """The base of all responses. Calling one gives its value at the times `s`.

    Responses can be scaled and added, as in `-2 * Exponential(10) - Exponential(100)`.
    """

    __array_ufunc__ = None  # so that a NumPy number times a response calls `__rmul__`

    @abstractmethod
    def terms(self) -> tuple[Term, ...]:
        """Return the terms that sum to this response."""

    def __call__(self, s: Any) -> Array:
        s = checks.real_array(s, "the times of a response").astype(np.float64, copy=False)
        total = np.zeros(s.shape)
        for size, power, rate, onset, late in self.terms():
            if power == IMPULSE:
                raise InputError("a Delta response is a jump, and has no value to evaluate")
            x = np.maximum(s - onset, 0)
            total += size * x**power * np.exp(-rate * x) * (s > onset if late else s >= onset)
        return total

    def __mul__(self, factor: float) -> "Response":
        return Mixture((self,), (factor,))

    __rmul__ = __mul__

    def __neg__(self) -> "Response":
        return self * -1.0

    def __add__(self, other: "Response") -> "Response":
        return Mixture((self, other), (1.0, 1.0))

    def __sub__(self, other: "Response") -> "Response":
        return Mixture((self, other), (1.0, -1.0))

    def _check_times(self, *names: str) -> None:
        for name in names:
            label = f"{type(self).__name__} {name}"
            value = checks.number(getattr(self, name), label, "finite and > 0")
            checks.set_fields(self, **{name: value})


@dataclass(frozen=True)
class Linear(Response):
    """A ramp: s, where s is the time since the spike arrived.

    Args:
        duration: After this time the response is 0 again. By default, it rises for ever.

    Example:
        >>> srm.Linear(duration=2)([1, 2, 3])
        array([1., 2., 0.])
    """

    duration: float = math.inf

    def __post_init__(self) -> None:
        checks.set_fields(self, duration=checks.number(self.duration, "Linear duration", "> 0"))

    def terms(self) -> tuple[Term, ...]:
        if self.duration == math.inf:
            return (Term(1.0, power=1),)
        return PiecewiseLinear((0, self.duration), (0, self.duration)).terms()


@dataclass(frozen=True)
class Step(Response):
    """1, from the arrival on.

    Example:
        >>> srm.Step()([-1, 0, 5])
        array([0., 1., 1.])
    """

    def terms(self) -> tuple[Term, ...]:
        return (Term(1.0),)


@dataclass(frozen=True)
class PiecewiseLinear(Response):
    """Straight lines through some points, and 0 before and after them.

    Args:
        times: The points' times since the arrival, ascending.
        values: The response at each of those times.

    Example:
        >>> srm.PiecewiseLinear([0, 1, 3], [0, 1, 0])([0.5, 2, 4])
        array([0.5, 0.5, 0. ])
    """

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


@dataclass(frozen=True)
class Exponential(Response):
    """exp(−s/τ): a jump to 1, and then a decay.

    Args:
        tau: The time constant τ.

    Example:
        >>> srm.Exponential(5)([0, 5]).round(3)
        array([1.   , 0.368])
    """

    tau: float

    def __post_init__(self) -> None:
        self._check_times("tau")

    def terms(self) -> tuple[Term, ...]:
        return (Term(1.0, rate=1 / self.tau),)


@dataclass(frozen=True)
class Alpha(Response):
    """(s/τ)·exp(1 − s/τ): a smooth rise to 1, and then a decay.

    Args:
        tau: The time τ of the peak.

    Example:
        >>> srm.Alpha(2)([0, 2]).round(3)
        array([0., 1.])
    """

    tau: float

    def __post_init__(self) -> None:
        self._check_times("tau")

    def terms(self) -> tuple[Term, ...]:
        return (Term(math.e / self.tau, 1, 1 / self.tau),)


@dataclass(frozen=True)
class DoubleExponential(Response):
    """exp(−s/decay) − exp(−s/rise), scaled to peak at 1. Equal times give `Alpha`.

    Args:
        rise: The time constant of the rise.
        decay: That of the decay.

    Example:
        >>> float(srm.DoubleExponential(1, 5)(np.linspace(0, 9, 999)).max().round(4))
        1.0
    """

    rise: float
    decay: float

    def __post_init__(self) -> None:
        self._check_times("rise", "decay")

    def terms(self) -> tuple[Term, ...]:
        slow, fast = sorted((1 / self.rise, 1 / self.decay))
        if fast - slow < _SAME_TAU * slow:
            return Alpha(2 / (slow + fast)).terms()
        peak_time = math.log1p((fast - slow) / slow) / (fast - slow)
        size = math.exp(slow * peak_time) * fast / (fast - slow)
        return Term(size, rate=slow), Term(-size, rate=fast)


@dataclass(frozen=True)
class Delta(Response):
    """Onto `LIF` or `Stepped`: the potential jumps by the weight, unless the neuron is refractory.

    Example:
        >>> jump = srm.Projection("tick", "cell", [[1.5]], delays=1, response=srm.Delta())
        >>> net = srm.Network({"tick": srm.Clock([2]), "cell": srm.LIF(1, tau=10)}, [jump])
        >>> srm.simulate(net, duration=9).spikes["cell"].times
        array([3.])
    """

    def terms(self) -> tuple[Term, ...]:
        return (Term(1.0, IMPULSE),)


@dataclass(frozen=True)
class Mixture(Response):
    """Σ factor · response: what scaling and adding responses gives."""

    responses: tuple[Response, ...]
    factors: tuple[float, ...]

    def __post_init__(self) -> None:
        responses = tuple(self.responses)
        if not all(isinstance(response, Response) for response in responses):
            raise InputError("only responses can be added to a response")
        factors = tuple(checks.number(f, "the factor of a response") for f in self.factors)
        if len(factors) != len(responses):
            raise InputError("a Mixture needs one factor for each response")
        checks.set_fields(self, responses=responses, factors=factors)

    def terms(self) -> tuple[Term, ...]:
        sizes: dict[Term, list[float]] = {}
        for part, factor in zip(self.responses, self.factors, strict=True):
            for term in part.terms():
                sizes.setdefault(term._replace(size=1.0), []).append(term.size * factor)
        terms = (shape._replace(size=_total(parts)) for shape, parts in sizes.items())
        return tuple(term for term in terms if term.size)


def _total(parts: list[float]) -> float:
    """Add numbers up. If they cancel but for rounding, as 0.1 + 0.2 − 0.3 does, return 0."""
    total = math.fsum(parts)
    return total if abs(total) > _CANCELLED * math.fsum(map(abs, parts)) else 0.0


def has_impulse(response: Response) -> bool:
    """Whether a response makes a membrane jump."""
    return any(term.power == IMPULSE for term in response.terms())


def final_slope(response: Response) -> float:
    """Return the slope that a response keeps for ever, once all its corners have passed."""
    return _total([term.size for term in response.terms() if term.power == 1 and not term.rate])


def factored(response: Response) -> tuple[float, Response]:
    """Write a response as a factor times a plain response, if it is one, and else as 1 times it."""
    terms = response.terms()
    if not terms:
        return 0.0, next(ingredients(response), Step())
    rate = terms[0].rate
    plain: list[Response] = [Linear(), Step(), Delta(), *ingredients(response)]
    for candidate in plain + ([Exponential(1 / rate), Alpha(1 / rate)] if rate else []):
        own = candidate.terms()
        if len(own) == len(terms):
            factor = terms[0].size / own[0].size
            if all(map(_same, terms, (term._replace(size=term.size * factor) for term in own))):
                return factor, candidate
    return 1.0, response


def ingredients(response: Response) -> Iterator[Response]:
    """Yield the plain responses that were scaled and added to make a response."""
    if isinstance(response, Mixture):
        for part in response.responses:
            yield from ingredients(part)
    else:
        yield response


def _same(first: Term, second: Term) -> bool:
    return first[1:] == second[1:] and not _total([first.size, -second.size])


def check_response(response: Any, name: str) -> None:
    """Refuse anything but a response whose terms the simulators can follow."""
    if not isinstance(response, Response):
        raise InputError(f"{name} must be one such as srm.Exponential(5), not {response!r}")
    for term in response.terms():
        finite = math.isfinite(term.size + term.rate + term.onset)
        if not finite or term.power not in (IMPULSE, 0, 1) or min(term.rate, term.onset) < 0:
            raise InputError(f"{name} has a term that cannot be simulated: {term}")
