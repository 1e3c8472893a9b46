"""Loihi's least leak. A current cannot stay constant: it loses at least a 4096th at each step."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from srm.support.checks import Array
from srm_hardware.programs.fields import UNITY, WEIGHT_UNIT

LEAST_DECAY = 1  # Lava's du = 0
KEEP = 1 - LEAST_DECAY / UNITY  # the share of a current that is left after a step


def charge(steps: Any) -> Any:
    """Return what a weight of 1 adds to the voltage in so many steps: a little less than that."""
    return (1 - KEEP**steps) / (1 - KEEP)


def steps_to_charge(voltage: Any) -> Any:
    """Undo `charge`."""
    return np.log1p(-voltage * (1 - KEEP)) / np.log(KEEP)


def integrate(arrivals: Iterable[Any]) -> tuple[Array, Array]:
    """Return the current and the voltage after the weights that arrive at each step.

    Both are in units of a weight, and rounded as on the chip.
    """
    current = voltage = np.zeros(())
    for weights in arrivals:
        current = np.trunc(current * KEEP) + WEIGHT_UNIT * weights
        voltage = voltage + current
    return current / WEIGHT_UNIT, voltage / WEIGHT_UNIT


def coast(current: Array, steps: int) -> tuple[Array, Array]:
    """Return what is left of a current after some steps, and what it has added to the voltage."""
    return integrate(0 if step else current for step in range(steps))
