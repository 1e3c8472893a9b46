"""The integer neurons that turn a weighted sum of spike times into one spike time.

A *level* is a value rounded to a whole number of steps. A ramp sums its sources' levels while their
window lasts. The clock then gives it a known slope, so that it fires earlier for a larger sum.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm.relu import levels
from srm.support.checks import Array
from srm_hardware.lowering.wiring import Wiring
from srm_hardware.programs.fields import MAX_THRESHOLD
from srm_hardware.programs.program import Layer

_HEADROOM = 1.25  # a threshold is this many times the largest sum, to leave room for partial sums
_CANCELLING = 2  # the same factor for the sum of one source among several
_PULSE_BUDGET = 10_000  # the limit on each of the three parts of a clock's weight


class Settings(NamedTuple):
    """The precision that the caller has asked for."""

    steps: int  # of a window
    output_steps: int  # of an output's window
    top_weight: int  # the largest integer weight


class Signal(NamedTuple):
    """How a layer's spikes stand for values: a spike at `zero` − level is offset + scale·level."""

    layer: str
    zero: int  # the step of level 0
    last: int  # the last step of its window
    steps: int  # the length of its window
    offset: Array
    scale: Array
    levels: Array  # (samples, neurons) on the calibration samples
    mix: sparse.csr_array | None = None  # from those values to the unit's, if they differ


class WeightedSum(NamedTuple):
    """What a ramp is to compute. Values count from that of level 0."""

    terms: list[tuple[Signal, ops.Weights]]
    bias: Array
    exact: Array  # (samples, neurons) its values on the calibration samples
    scale: Array  # the value of one level that would just cover its range
    groups: Array  # neurons with the same number here must share a scale
    steps: int  # the length of its window
    tuned_unit: Array | None  # the value of a weight of 1, if fine-tuning has rounded to one


class Ramp(NamedTuple):
    """A layer whose neurons fire at `end` + 1 + steps − level."""

    end: int  # the last step at which a source may spike
    scale: Array  # the value of one level, which the integer fields may have made coarser
    levels: Array  # (samples, neurons) on the calibration samples


def add_ramp(wiring: Wiring, name: str, wanted: WeightedSum, settings: Settings) -> Ramp:
    """Add a layer that computes the sum, with its projections and clock pulses."""
    signals = [signal for signal, _ in wanted.terms]
    per_level = [ops.scale_columns(weights, signal.scale) for signal, weights in wanted.terms]
    steps = wanted.steps
    end = max([signal.last for signal in signals], default=settings.steps + 1)
    lead = settings.steps  # the steps over which the clock adds the bias
    ceiling = min(MAX_THRESHOLD, _PULSE_BUDGET * lead)  # the highest usable threshold
    reach = _reach(wanted, per_level)

    # `unit` is the value that 1 in the voltage stands for. A level is a whole `slope` of those.
    unit = np.maximum(_least_unit(wanted, per_level, settings), reach / ceiling)
    unit = levels.group_max(unit, wanted.groups)
    if wanted.tuned_unit is not None:
        unit = np.maximum(unit * (1 - 2.0**-20), wanted.tuned_unit)
    scale = np.maximum(wanted.scale, unit)
    slope = np.floor(scale / unit * (1 + 2.0**-20))

    sums = np.zeros_like(wanted.exact)
    for signal, weights in zip(signals, per_level, strict=True):
        whole = ops.transform(ops.scale_rows(weights, slope / scale), np.rint)
        wiring.projections.append(srm.Projection(signal.layer, name, whole))
        wiring.pulse(name, signal.zero, -ops.row_sums(whole))  # so that zeros add nothing
        sums += ops.multiply(whole, signal.levels)
    errors = (wanted.exact - wanted.bias) * (slope / scale) - sums
    bias = np.rint(wanted.bias * slope / scale + _mean_error(wanted, errors))

    threshold = int(np.clip((reach * slope / scale).max(), ceiling // 16, ceiling))
    threshold = max(threshold, int(slope.max() * (steps + 1)))
    lift = threshold + bias - np.floor(slope * (steps + 0.5))  # the half step rounds to nearest
    for step, weights in lifting_pulses(lift, end, lead):
        wiring.pulse(name, step, weights)
    wiring.pulse(name, end, slope)
    wiring.pulse(name, end + steps, -slope)
    wiring.layers[name] = Layer(size=len(slope), threshold=threshold, first=end + 1, slope=slope)
    rounded = np.clip(steps - (threshold - lift - sums) // slope, 0, steps)
    return Ramp(end=end, scale=scale, levels=rounded)


def lifting_pulses(lift: Array, end: int, lead: int) -> list[tuple[int, Array]]:
    """Return the clock weights that add exactly `lift` to v in the `lead` steps up to `end`."""
    rate = np.rint(lift / lead)
    remainder = lift - rate * lead
    return [(end - lead, rate), (end - 1, remainder), (end, -rate - remainder)]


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
        limits.append(ops.row_peaks(weights) / settings.top_weight)
    return np.max(limits, axis=0)


def _mean_error(wanted: WeightedSum, errors: Array) -> Array:
    """Return the mean error of all rounding so far, where it matters: above level 0.

    It is 0 for a fine-tuned layer, which has learnt with these errors.
    """
    active = (wanted.exact > 0) & (wanted.tuned_unit is None)
    counts = levels.group_mean(active.sum(axis=0) + 4.0, wanted.groups)  # 4 damps rare neurons
    return levels.group_mean((errors * active).sum(axis=0), wanted.groups) / counts
