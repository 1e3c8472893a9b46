"""Relays: extra neurons that carry the clock's spikes down a chain, a step per layer.

A relay has the same threshold and decays as the other neurons of its layer. So the clock itself
brings it close to that threshold, and then kicks it over.
"""

from typing import NamedTuple

import numpy as np

from srm.support.checks import Array
from srm_hardware.errors import ExportError
from srm_hardware.programs.fields import MAX_WEIGHT, UNITY, WEIGHT_UNIT
from srm_hardware.programs.graded import CLOCK_PAYLOAD
from srm_hardware.programs.program import Layer, Program

_BASE = 2 * MAX_WEIGHT + 1  # a graded pulse is two digits in this base, each a signed weight
_HIGH_PAYLOAD = _BASE * CLOCK_PAYLOAD

Pulses = list[tuple[int, int]]  # the steps and weights of clock spikes


class Relay(NamedTuple):
    """One spike in each sample."""

    step: int
    payload: int = 1


def split_pulse(code: str, step: int, weights: Array) -> list[tuple[Relay, Array]]:
    """Return relays, with 8-bit weights from each, that together add a clock spike's `weights`."""
    if code != "graded":
        copies = int(np.ceil(np.abs(weights).max() / MAX_WEIGHT))
        return [(Relay(step), (weights + copy) // copies) for copy in range(copies)]
    # A neuron cannot send less than its threshold, so two large payloads differ by the clock's.
    high = (weights + MAX_WEIGHT) // _BASE
    low = weights - _BASE * high
    return [
        (Relay(step, _HIGH_PAYLOAD), high),
        (Relay(step, _HIGH_PAYLOAD + CLOCK_PAYLOAD), low),
        (Relay(step, _HIGH_PAYLOAD), -low),
    ]


def driving_pulses(program: Program, name: str, relay: Relay) -> Pulses:
    """Return the clock's weights that make a neuron of this layer send the relay's spike."""
    layer = program.layers[name]
    if program.timing or (program.code == "graded" and layer.threshold > relay.payload):
        raise ExportError(f"netx cannot bring the clock's spikes through {name!r}; use to_lava")
    if program.code == "graded":
        return [(relay.step - 1, relay.payload)]
    if layer.current_decay == UNITY:  # a kick lasts one step
        return [(relay.step - 1, layer.threshold + 1)]
    if program.code == "rate":  # v follows u
        pulses = [(layer.first - 1, layer.threshold)]
    else:
        pulses = _lift_voltage(layer, begins=min(program.pulses(name)))
    _, voltage = _state(layer, pulses, relay.step)
    kick = (WEIGHT_UNIT * layer.threshold - voltage) // WEIGHT_UNIT + 1
    pulses.append((relay.step - 1, kick))
    if program.code == "rate" or kick * program.period > layer.threshold:  # it would fire again
        pulses.append((relay.step, -kick))
    return pulses


def _lift_voltage(layer: Layer, begins: int) -> Pulses:
    """Raise a ramp's v to just below the threshold before its window, and then stop its current."""
    ends = layer.first - 1
    pulses = [(begins, layer.threshold // (ends - begins))]
    _, voltage = _state(layer, pulses, ends)
    pulses.append((ends - 1, (WEIGHT_UNIT * layer.threshold - voltage) // WEIGHT_UNIT))
    current, _ = _state(layer, pulses, ends + 1)
    return [*pulses, (ends, -current // WEIGHT_UNIT)]


def _state(layer: Layer, pulses: Pulses, until: int) -> tuple[int, int]:
    """Return u and v at a step, in Loihi's arithmetic, of a neuron that hears only the pulses."""
    current = voltage = 0
    for step in range(pulses[0][0], until):
        current = int(current * (UNITY - layer.current_decay) / UNITY)
        current += WEIGHT_UNIT * sum(weight for sent, weight in pulses if sent == step)
        voltage = int(voltage * (UNITY - layer.voltage_decay) / UNITY) + current
    return current, voltage
