"""What every population has."""

from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np

from srm.errors import LimitError
from srm.support import checks
from srm.support.checks import Array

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
