"""Closed-form bounds on the number of regions."""

import math
from collections.abc import Iterable


def arrangement_bound(hyperplanes: int, dimensions: int) -> int:
    """Return the most cells that hyperplanes cut a space into (Zaslavsky)."""
    return sum(math.comb(hyperplanes, k) for k in range(min(dimensions, hyperplanes) + 1))


def layer_bound(fan_ins: Iterable[int], dimensions: int, signed: bool) -> int:
    """Return the most causal patterns of a layer, where its inputs are affine in `dimensions`.

    A neuron with n inputs has 2ⁿ − 1 causal sets, or with signed weights 2ⁿ, and their borders lie
    on n·(2ⁿ⁻¹ − 1) hyperplanes (Singh, Montúfar and Kutyniok). With signed weights, what is counted
    instead is the convex cells, which the next layer's bound must be multiplied with: those of the
    borders and of each pair's order.
    """
    counts = [int(n) for n in fan_ins]
    borders = sum(n * (2**n // 2 - 1) for n in counts)
    if signed:
        return arrangement_bound(borders + sum(math.comb(n, 2) for n in counts), dimensions)
    return min(math.prod(max(2**n - 1, 1) for n in counts), arrangement_bound(borders, dimensions))
