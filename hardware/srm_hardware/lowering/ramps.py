"""The integer neurons that turn a weighted sum of spike times into one spike time.

A *level* is a value rounded to a whole number of steps. A ramp sums its sources' levels while their
window lasts. The clock then gives it a known slope, so that it fires earlier for a larger sum.

The current leaks, so a spike that is k steps early counts as `charge(k)` levels, a little less than
k. The ramp's own slope leaks alike, so it fires k steps early for a sum of just `charge(k)` levels.
"""

import math
from typing import NamedTuple

import numpy as np

import srm
from srm._network import weights as ops
from srm.relu import levels
from srm.support.checks import Array
from srm_hardware.lowering.leak import KEEP, LEAST_DECAY, charge, coast, integrate, steps_to_charge
from srm_hardware.lowering.wiring import Wiring
from srm_hardware.programs.fields import MAX_THRESHOLD, MAX_WEIGHT
from srm_hardware.programs.program import Layer

_HEADROOM = 1.25  # a threshold is this many times the largest sum, to leave room for partial sums
_CANCELLING = 2  # the same factor for the sum of one source among several
_PULSE_BUDGET = 10_000  # the limit on each of the three parts of a clock's weight
# The lifting current, per step of its duration. While it outweighs the inputs the current keeps its
# sign, so the chip's rounding towards zero takes the same from every sample.
_STEADY_CURRENT = 16
_ROUNDING_CASES = 32  # of a neuron or a channel, on which that rounding is measured
_TUNED_SLACK = 1.05  # a tuned rounding is kept if it overfills the fields by less than this factor


class Settings(NamedTuple):
    """The precision that the caller has asked for."""

    steps: int  # of a window
    output_steps: int  # of an output's window
    top_weight: int  # the largest integer weight


class Signal(NamedTuple):
    """How a layer's spikes stand for values: one at `zero` − k is offset + scale·charge(k)."""

    layer: str
    zero: int  # the step of level 0
    last: int  # the last step of its window
    steps: int  # the length of its window
    offset: Array
    scale: Array
    levels: Array  # (samples, neurons) on the calibration samples


Terms = list[tuple[Signal, ops.Weights]]


class WeightedSum(NamedTuple):
    """What a ramp is to compute. Values count from that of level 0."""

    terms: Terms
    bias: Array
    exact: Array  # (samples, neurons) its values on the calibration samples
    scale: Array  # the value of one level that would just cover its range
    groups: Array  # neurons with the same number here must share a scale
    steps: int  # the length of its window
    tuned_unit: Array | None  # the value of a weight of 1, if fine-tuning has rounded to one


class Ramp(NamedTuple):
    """A layer whose neurons fire at `end` + 1 + steps − k, for the level charge(k)."""

    end: int  # the last step at which a source may spike
    scale: Array  # the value of one level, which the integer fields may have made coarser
    levels: Array  # (samples, neurons) on the calibration samples


class _Course(NamedTuple):
    """How a ramp's voltage should rise if its sources add nothing."""

    threshold: int
    bias: Array
    slope: Array
    steps: int

    def voltage(self, step: int) -> Array:
        """Return the voltage so many steps after the end of the inputs' window."""
        least_sum = self.slope * charge(self.steps + 0.5 - step)  # the half step rounds to nearest
        return self.threshold + (self.bias - least_sum) * KEEP**step


def add_ramp(wiring: Wiring, name: str, wanted: WeightedSum, settings: Settings) -> Ramp:
    """Add a layer that computes the sum, with its projections and clock pulses."""
    signals = [signal for signal, _ in wanted.terms]
    steps = wanted.steps
    end = max([signal.last for signal in signals], default=settings.steps + 1)
    kept = [KEEP ** (end - signal.zero) for signal in signals]  # of each source's sum, by the end
    per_level = [
        ops.scale_columns(weights, signal.scale / share)
        for (signal, weights), share in zip(wanted.terms, kept, strict=True)
    ]
    # The clock adds the bias during the steps in which sources may spike.
    lead = max([settings.steps, *(end - signal.last + signal.steps for signal in signals)])
    ceiling = min(MAX_THRESHOLD, _PULSE_BUDGET * lead)  # the highest usable threshold
    reach = _reach(wanted, per_level)

    # `unit` is the value that 1 in the voltage stands for. A level is a whole `slope` of those.
    least_unit = np.maximum(_least_unit(wanted, per_level, settings), reach / ceiling)
    peaks = [ops.row_peaks(weights) / settings.top_weight for weights in per_level]
    unit = levels.group_max(np.max([least_unit, *peaks], axis=0), wanted.groups)
    tuned_unit = 0.0 if wanted.tuned_unit is None else wanted.tuned_unit
    is_tuned = unit < _TUNED_SLACK * tuned_unit
    unit = np.where(is_tuned, tuned_unit, unit)
    scale = np.maximum(wanted.scale, unit)
    slope = np.where(is_tuned, scale / unit, np.floor(scale / unit * (1 + 2.0**-20)))
    stride = _stride(settings.top_weight, room=(unit / least_unit).min())

    terms = []
    sums = np.zeros_like(wanted.exact)
    for signal, weights, share in zip(signals, per_level, kept, strict=True):
        whole = _rounded(ops.scale_rows(weights, slope / scale), settings.top_weight, stride)
        wiring.projections.append(srm.Projection(signal.layer, name, whole))
        wiring.pulse(name, signal.zero, -ops.row_sums(whole))  # so that zeros add nothing
        terms.append((signal, whole))
        sums += share * ops.multiply(whole, signal.levels)
    slope *= stride
    errors = (wanted.exact - wanted.bias) * (slope / scale) - sums
    bias = wanted.bias * slope / scale + _mean_error(wanted, errors)
    # Tuning has taken the bias for a whole number, less a quarter so that ties round down.
    bias = np.where(is_tuned, stride * (np.rint(bias / stride) - 0.25), bias)
    earliness = steps_to_charge(np.clip((sums + bias) / slope, 0, charge(steps)))

    highest = (reach * slope / scale).max() + _STEADY_CURRENT * lead**2
    threshold = int(np.clip(highest, ceiling // 16, ceiling))
    threshold = max(threshold, int(slope.max() * (steps + 1)))
    course = _Course(threshold=threshold, bias=bias, slope=slope, steps=steps)
    usual = int(np.average(earliness, weights=(earliness > 0) + 1e-9))  # of the active neurons
    pulses = _clock_pulses(course, terms, range(end - lead, end), wanted.groups, steps - usual)
    for step, weights in pulses.items():
        wiring.pulse(name, step, weights)
    wiring.layers[name] = Layer(
        size=len(slope), threshold=threshold, current_decay=LEAST_DECAY, first=end + 1, slope=slope
    )
    return Ramp(end=end, scale=scale, levels=charge(np.rint(earliness)))


def _stride(top_weight: int, room: float) -> int:
    """Return the power of two by which narrow weights are shifted up, within the `room` there is.

    The chip rounds a current down at each step, which would soon wipe out a small one.
    """
    return 2 ** int(np.log2(np.clip(room, 1, MAX_WEIGHT / top_weight)))


def _rounded(weights: ops.Weights, top_weight: int, stride: int) -> ops.Weights:
    return ops.transform(weights, lambda own: stride * np.rint(own).clip(-top_weight, top_weight))


def _lifted(terms: Terms, lift: Array, window: range, groups: Array) -> tuple[Array, Array]:
    """Return the current and voltage that the clock's `lift` has given by the end of the window.

    What the chip's rounding takes depends on the other spikes, so it is measured on some samples.
    """
    rows = slice(math.ceil(_ROUNDING_CASES / np.bincount(groups).min()))
    sent = [signal.zero - np.rint(steps_to_charge(signal.levels[rows])) for signal, _ in terms]

    def arrivals(step: int) -> Array:
        total = np.atleast_2d(lift * (step == window.start))
        for (signal, weights), steps in zip(terms, sent, strict=True):
            spikes = (steps == step) - float(step == signal.zero)
            if spikes.any():
                total = total + ops.multiply(weights, spikes)
        return total

    current, voltage = integrate(map(arrivals, window))
    for (signal, weights), steps in zip(terms, sent, strict=True):  # the inputs' own share
        waits, zero_wait = window.stop - steps, window.stop - signal.zero
        voltage = voltage - ops.multiply(weights, charge(waits) - charge(zero_wait))
        left = (waits > 0) * KEEP ** (waits - 1) - (zero_wait > 0) * KEEP ** (zero_wait - 1)
        current = current - ops.multiply(weights, left)
    current, voltage = current.mean(axis=0), voltage.mean(axis=0)
    return levels.group_mean(current, groups), levels.group_mean(voltage, groups)


def _clock_pulses(
    course: _Course, terms: Terms, window: range, groups: Array, exact_at: int
) -> dict[int, Array]:
    """Return the clock's weights, by step, that keep a ramp on its course.

    They lift it during the inputs' `window`, let it rise, and stop it. Rounding bends the course a
    little, so the voltage is made exact at one step of the rise.
    """
    steps, end = course.steps, window.stop
    lift = np.rint(course.voltage(0) / charge(len(window)))
    current, voltage = _lifted(terms, lift, window, groups)
    rise = course.voltage(steps) - course.voltage(0)
    slope = rise / charge(steps)
    slope += (rise - coast(slope, steps)[1]) / charge(steps)
    kick = np.rint(slope - current * KEEP)
    slope = current * KEEP + kick
    shortfall = course.voltage(exact_at) - voltage - coast(slope, exact_at)[1]
    remainder = np.rint(shortfall / KEEP**exact_at)
    brake = -np.ceil(coast(slope, steps)[0])
    return {window.start: lift, end - 1: remainder, end: kick - remainder, end + steps: brake}


def _reach(wanted: WeightedSum, per_level: list[ops.Weights]) -> Array:
    """Return the largest value that each neuron must hold without firing."""
    reach = _HEADROOM * (wanted.steps + 1) * wanted.scale
    if len(per_level) < 2:
        return reach
    # An earlier source's sum stands alone until a later one cancels it.
    rising = np.zeros_like(wanted.exact)
    for (signal, _), weights in zip(wanted.terms, per_level, strict=True):
        rising += np.maximum(ops.multiply(weights, signal.levels), 0)
    return np.maximum(reach, _CANCELLING * rising.max(axis=0))


def _least_unit(wanted: WeightedSum, per_level: list[ops.Weights], settings: Settings) -> Array:
    """Return the least value that 1 in a neuron's voltage may stand for, if no field overflows."""
    for_bias = np.abs(wanted.bias) / min(_PULSE_BUDGET * settings.steps, MAX_THRESHOLD / 2)
    for_negative_sums = -wanted.exact.min(axis=0) / (0.5 * MAX_THRESHOLD)
    limits = [for_bias, for_negative_sums]
    for weights in per_level:
        spread = np.sqrt(ops.row_sums(ops.transform(weights, np.square)))
        pulse = np.abs(ops.row_sums(weights)) * len(per_level) + 2 * spread
        limits.append(pulse / _PULSE_BUDGET)
    return np.max(limits, axis=0)


def _mean_error(wanted: WeightedSum, errors: Array) -> Array:
    """Return the mean error of all rounding so far, where it matters: above level 0.

    It is 0 for a fine-tuned layer, which has learnt with these errors.
    """
    active = (wanted.exact > 0) & (wanted.tuned_unit is None)
    counts = levels.group_mean(active.sum(axis=0) + 4.0, wanted.groups)  # 4 damps rare neurons
    return levels.group_mean((errors * active).sum(axis=0), wanted.groups) / counts
