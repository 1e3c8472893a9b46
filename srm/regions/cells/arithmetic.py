"""Arithmetic on floats, on fractions, and on their *shadows*: exact residues modulo a prime.

A float that is nearly zero and whose shadow is zero is a tie, but for a chance of 1 in 10^15.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from srm.support.jit import Array, helper, kernel, signed, subroutine, unsigned

PRIME = 10**15 + 37
_LEAST_EXPONENT = -1126
POWERS = np.array([pow(2, exponent, PRIME) for exponent in range(_LEAST_EXPONENT, 972)])


def _operation(plain: Callable[..., Any], modular: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function of two numbers that treats whole numbers in kernels as shadows."""

    def function(a: Any, b: Any) -> Any:
        return plain(a, b)

    @overload(function, jit_options={"forceinline": True, "error_model": "numpy"})
    def _(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        chosen = modular if all(isinstance(x, types.Integer) for x in (a, b)) else plain
        return lambda a, b: chosen(a, b)

    return function


@helper
def _reduced(value: int) -> int:
    return value + PRIME if value < 0 else value - PRIME if value >= PRIME else value


@helper
def _sum(a: int, b: int) -> int:
    return _reduced(a + b)


@helper
def _difference(a: int, b: int) -> int:
    return _reduced(a - b)


@helper
def _product(a: int, b: int) -> int:
    """Floats give the quotient to within one, and the overflows cancel."""
    quotient = unsigned(signed(float(a) * float(b) * (1 / PRIME)))
    return _reduced(signed(unsigned(a) * unsigned(b) - quotient * unsigned(PRIME)))


@subroutine
def _quotient(a: int, b: int) -> int:
    """Multiply by b to the power PRIME − 2, which is its inverse (Fermat)."""
    exponent = PRIME - 2
    while exponent:
        if exponent & 1:
            a = _product(a, b)
        b = _product(b, b)
        exponent >>= 1
    return a


plus = _operation(operator.add, _sum)
minus = _operation(operator.sub, _difference)
times = _operation(operator.mul, _product)
over = _operation(operator.truediv, _quotient)


def exactly(value: float) -> Any:
    """Return a float as it is in a kernel, and as a fraction outside."""
    return Fraction(value)


overload(exactly)(lambda value: lambda value: value)


@helper
def shadow_of(value: float, powers: Array) -> int:
    """Return a float's shadow. `powers` is `POWERS`."""
    fraction, exponent = math.frexp(value)
    return _product(int(fraction * 2.0**53) % PRIME, powers[exponent - 53 - _LEAST_EXPONENT])


@kernel
def shadows_of(values: Array, powers: Array) -> Array:
    """Return the shadows of a flat array."""
    return np.array([shadow_of(value, powers) for value in values])


@helper
def _first_nonzero(row: Array) -> int:
    for k in range(len(row)):
        if row[k]:
            return k
    return len(row)


@subroutine
def last_is_in_span(rows: Array, count: int) -> bool:
    """Whether row `count` of these shadows is a combination of those before. This changes them."""
    width = rows.shape[1]
    for first in range(count + 1):
        pivot = _first_nonzero(rows[first])
        for later in range(first + 1, count + 1 if pivot < width else 0):
            factor = rows[later, pivot]
            if factor:
                for k in range(width):
                    scaled = _product(rows[later, k], rows[first, pivot])
                    rows[later, k] = _difference(scaled, _product(rows[first, k], factor))
    return _first_nonzero(rows[count]) == width
