"""The limits of Loihi's integer fields."""

from typing import Any

import numpy as np

from srm_hardware.errors import ExportError

UNITY = 4096  # a decay of this size takes all of a value in one step
WEIGHT_UNIT = 64  # what a weight, or a threshold, of 1 is in the current and the voltage
MAX_VOLTAGE = 2**23 - 1
MAX_THRESHOLD = 2**17 - 1
MAX_WEIGHT = 127
MAX_WIDE_WEIGHT = 127 * 256 + 127  # as two synapses
MAX_BIAS = 2**12 - 1
MAX_DELAY = 62


def power_of_two(steps: int) -> int:
    """Round steps up to a length of time after which Loihi 2 can reset its neurons."""
    return 1 << (steps - 1).bit_length()


def check_field(values: Any, low: int, high: int, what: str) -> None:
    """Refuse values that are not whole numbers from `low` to `high`."""
    values = np.asarray(values)
    if (faults := (values < low) | (values > high) | (values != np.rint(values))).any():
        raise ExportError(
            f"{what} is {values[faults][0]:g}, but Loihi holds whole numbers from {low} to {high}"
        )
