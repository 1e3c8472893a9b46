"""The integer fields of each chip, with the source of each limit, and the check of a program."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from srm._network.weights import stored
from srm_hardware.errors import ExportError

UNITY = 4096  # a decay of this size takes all of a value in one step
WEIGHT_UNIT = 64  # what a weight, or a threshold, of 1 is in the current and the voltage
MAX_VOLTAGE = 2**23 - 1
MAX_THRESHOLD = 2**17 - 1
MAX_WEIGHT = 127
MAX_WIDE_WEIGHT = 127 * 256 + 127  # as two synapses
MAX_BIAS = 2**12 - 1
MAX_DELAY = 62


class Field(NamedTuple):
    """The whole numbers that a chip holds in one place, and where that is documented."""

    low: int
    high: int
    source: str


_NENGO = "nengo-loihi 1.1"
_LAVA = "lava-nc 0.10"
_LOIHI_1 = {
    "threshold": Field(1, MAX_THRESHOLD, f"{_NENGO}, validate_vth_cfg"),
    "current decay": Field(1, UNITY, f"{_NENGO}, validate_compartment_cfg: decay_u + 1"),
    "voltage decay": Field(0, UNITY - 1, f"{_NENGO}, validate_compartment_cfg"),
    "bias": Field(-MAX_BIAS, MAX_BIAS, f"{_NENGO}, BIAS_MAN_MAX"),
    "bias exponent": Field(0, 7, f"{_NENGO}, BIAS_EXP_MAX"),
    "initial voltage": Field(-MAX_VOLTAGE, MAX_VOLTAGE, f"{_LAVA}, lif/models.py: v has 24 bits"),
    "weight": Field(-MAX_WIDE_WEIGHT, MAX_WIDE_WEIGHT, f"{_NENGO}, validate_synapse_cfg"),
    "delay": Field(0, MAX_DELAY, "brian2-loihi 0.5, loihi_synapses.py"),
}
_LOIHI_2 = {
    "threshold": Field(0, MAX_THRESHOLD, f"{_LAVA}, lif/models.py: vth has 17 bits"),
    "current decay": Field(1, UNITY, f"{_LAVA}, lif/models.py: du + 1, with 12 unsigned bits"),
    "voltage decay": Field(0, UNITY - 1, f"{_LAVA}, lif/models.py: dv has 12 unsigned bits"),
    "bias": Field(-MAX_BIAS - 1, MAX_BIAS, f"{_LAVA}, lif/models.py: bias_mant has 13 bits"),
    "bias exponent": Field(0, 7, f"{_LAVA}, lif/models.py: bias_exp has 3 bits"),
    "initial voltage": _LOIHI_1["initial voltage"],
    "weight": Field(-MAX_WIDE_WEIGHT, MAX_WIDE_WEIGHT, f"{_LAVA}, dense/models.py: 8 bits each"),
    "delay": Field(0, MAX_DELAY, "lava-dl 0.6, netx/hdf5.py"),
    "graded threshold": Field(0, MAX_VOLTAGE, f"{_LAVA}, graded/models.py: vth has 24 bits"),
    "payload": Field(-(2**15), 2**15 - 1, "our choice: 16 of the 24 bits of Lava's spikes"),
}
FIELDS = {"Loihi 1": _LOIHI_1, "Loihi 2": _LOIHI_2}


def power_of_two(steps: int) -> int:
    """Round steps up to a length of time after which Loihi 2 can reset its neurons."""
    return 1 << (steps - 1).bit_length()


def check_fields(program: Any) -> None:
    """Refuse a program that a chip cannot hold. Only Loihi 2 has graded spikes."""
    chips = ["Loihi 2"] if program.code == "graded" else list(FIELDS)
    for kind, values, what in _entries(program):
        values = np.asarray(values)
        fractions = values != np.rint(values)
        for chip in chips:
            low, high, _ = FIELDS[chip][kind]
            if (faults := (values < low) | (values > high) | fractions).any():
                raise ExportError(
                    f"{what} is {values[faults][0]:g}, but {chip} holds whole numbers from {low} "
                    f"to {high}"
                )
    # Graded neurons keep nothing from one step to the next, so they need no reset.
    if program.resets and program.code != "graded":
        for steps in (program.period, program.interval or program.period):
            if steps != power_of_two(steps):  # lava-dl's netx tutorial on MNIST
                raise ExportError(
                    f"the reset interval is {steps} steps, but Loihi 2 needs a power of two"
                )


def _entries(program: Any) -> Iterator[tuple[str, Any, str]]:
    """Yield the kind of each field that a program fills, its values, and words that name it."""
    graded = program.code == "graded"
    for name, layer in program.layers.items():
        binary = {
            "threshold": layer.threshold,
            "current decay": layer.current_decay,
            "voltage decay": layer.voltage_decay,
            "bias": layer.bias,
            "bias exponent": layer.bias_exponent,
            "initial voltage": layer.initial,
        }
        for kind, values in ({"graded threshold": layer.threshold} if graded else binary).items():
            yield kind, values, f"the {kind} of {name!r}"
    for port in program.ports if graded else ():
        yield "payload", [port.first, port.last], f"a payload of {port.encoder.population!r}"
    for projection in program.projections:
        label = projection.label
        yield "weight", stored(projection.weights), f"a weight of {label}"
        yield "delay", projection.stored_delays(), f"the step is too short: a delay of {label}"
