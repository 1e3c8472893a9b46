"""Populations: groups of neurons of one kind. A parameter is one number, or one per neuron."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

from srm import checks
from srm.checks import Array, Values
from srm.errors import InputError, LimitError
from srm.responses import Response, check_response, has_impulse

MAX_NEURONS = 2**31 - 1


@dataclass(frozen=True, eq=False, repr=False)
class Population:
    """The base of all populations. Each has `n` neurons."""

    n: int

    receives_spikes: ClassVar[bool] = False  # and is simulated, unlike a source
    takes_jumps: ClassVar[bool] = False  # whether it takes the `Delta` response
    silent_until_driven: ClassVar[bool] = True  # so that a simulation may begin at any time

    def _check(self, **rules: str) -> None:
        """Check the size, and each named parameter against its rule."""
        kind = type(self).__name__
        n = checks.integer(self.n, f"the size of {kind}")
        if n > MAX_NEURONS:
            raise LimitError(f"a population holds at most {MAX_NEURONS:,} neurons, not {n:,}")
        checks.set_fields(self, n=n)
        for name, rule in rules.items():
            value = checks.one_or_each(getattr(self, name), n, f"{kind} {name}", rule)
            checks.set_fields(self, **{name: value})

    def each(self, parameter: str) -> Array:
        """Return a parameter as a new array with one value per neuron."""
        return np.full(self.n, getattr(self, parameter))

    def __repr__(self) -> str:
        parts = [str(self.n)] if fields(self)[0].init else []
        for entry in fields(self)[1:]:
            value = getattr(self, entry.name)
            if isinstance(value, np.ndarray) or value != entry.default:
                parts.append(f"{entry.name}={checks.summary(value)}")
        return f"{type(self).__name__}({', '.join(parts)})"


@dataclass(frozen=True, eq=False, repr=False)
class Input(Population):
    """`n` neurons whose spikes the caller supplies."""

    def __post_init__(self) -> None:
        self._check()


@dataclass(frozen=True, eq=False, repr=False)
class Clock(Population):
    """One neuron for each of `times`, which fires then."""

    n: int = field(init=False)
    times: Any

    def __post_init__(self) -> None:
        times = np.atleast_1d(
            checks.constant(checks.times(self.times, "Clock times"), "Clock times")
        )
        if times.ndim != 1:
            raise InputError(f"Clock times must be a flat list, not shape {times.shape}")
        checks.set_fields(self, n=len(times), times=times)
        self._check()


@dataclass(frozen=True, eq=False, repr=False)
class Neurons(Population):
    """Spike Response Model neurons: P(t) = Σ w·ε(t − arrival) + Σ η(t − own spike).

    A neuron fires at the first time when P ≥ `threshold`, and then not again for `refractory`:
    by default, never. `after_spike` is the kernel η. A neuron that has not fired by `deadline`
    fires then.
    """

    threshold: Values
    refractory: Values = math.inf
    after_spike: Response | None = None
    deadline: Values = math.inf

    receives_spikes = True

    def __post_init__(self) -> None:
        self._check(threshold="finite and > 0", refractory="≥ 0", deadline="finite or inf")
        if self.after_spike is None:
            return
        check_response(self.after_spike, "after_spike")
        if has_impulse(self.after_spike):
            raise InputError("after_spike cannot be Delta, which only LIF takes")
        if np.isinf(self.refractory).all():
            raise InputError(
                "after_spike shapes a neuron's later spikes, but with refractory=inf, the default, "
                "it fires only once; give a refractory period, which may be 0"
            )


@dataclass(frozen=True, eq=False, repr=False)
class LIF(Population):
    """Leaky integrate-and-fire neurons: τ·dv/dt = rest − v + I, where I sums the responses.

    When v reaches `threshold`, it is held at `reset` for `refractory`, while I keeps evolving.
    `reset` and `initial` default to `rest`.
    """

    tau: Values
    rest: Values = 0.0
    threshold: Values = 1.0
    reset: Values = None  # type: ignore[assignment]  # filled in below
    refractory: Values = 0.0
    initial: Values = None  # type: ignore[assignment]

    receives_spikes = takes_jumps = True
    silent_until_driven = False

    def __post_init__(self) -> None:
        for name in ("reset", "initial"):
            if getattr(self, name) is None:
                checks.set_fields(self, **{name: self.rest})
        voltages = dict.fromkeys(("rest", "threshold", "reset", "initial"), "finite")
        self._check(tau="finite and > 0", refractory="≥ 0", **voltages)
        if np.any(self.reset >= self.threshold):
            raise InputError("LIF reset, which defaults to rest, must be below the threshold")


@dataclass(frozen=True, eq=False, repr=False)
class Poisson(Population):
    """`n` independent Poisson processes. `rate` is per unit of time: 0.02 is 20 Hz in ms."""

    rate: Values

    silent_until_driven = False

    def __post_init__(self) -> None:
        self._check(rate="finite and ≥ 0")
