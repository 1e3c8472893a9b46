"""Between spikes and the forms in which others keep them: rasters, and a sensor's events."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from srm.errors import InputError
from srm.support import checks
from srm.support.checks import Array
from srm.support.rounding import SAME_TIME


def raster_spikes(raster: Any, dt: float) -> tuple[Array, Array]:
    """Return the times and neurons of a (steps, ...) array of counts."""
    dt = checks.number(dt, "dt", "finite and > 0")
    is_plain = isinstance(raster, np.ndarray) and raster.dtype.kind in "biu"
    raster = raster if is_plain else checks.real_array(raster, "the raster")
    if raster.ndim < 2:
        raise InputError(f"a raster must be (steps, neurons), not shape {raster.shape}")
    places = np.flatnonzero(raster)
    counts = raster.ravel()[places]
    if not (np.isfinite(counts) & (counts > 0) & (counts == np.floor(counts))).all():
        raise InputError("a raster holds counts of spikes; give analogue values as srm.Current")
    checks.memory(24 * counts.sum(dtype=float), "the spikes of this raster")
    steps, neurons = np.divmod(places.repeat(counts.astype(int)), math.prod(raster.shape[1:]) or 1)
    return steps * dt, neurons


def raster_of(times: Array, neurons: Array, shape: Sequence[int], dt: float) -> Array:
    """Return the counts of some spikes by step and neuron."""
    sizes = _sizes(shape)
    steps, width = steps_of(times, dt), math.prod(sizes[1:])
    if len(times) and (steps[0] < 0 or steps[-1] >= sizes[0] or neurons.max() >= width):
        raise InputError(
            f"spikes in steps {steps[0]:.0f} to {steps[-1]:.0f}, of neurons up to "
            f"{neurons.max()}, do not fit a raster of shape {sizes}"
        )
    checks.memory(8 * math.prod(sizes), "this raster")
    places = steps.astype(int) * width + neurons
    return np.bincount(places, minlength=math.prod(sizes)).reshape(sizes)


def steps_of(times: Array, dt: float) -> Array:
    """Return the step that each time falls in. One that is short of k·dt by rounding is in k."""
    steps = times / checks.number(dt, "dt", "finite and > 0")
    return np.floor(steps + np.abs(steps) * SAME_TIME)


def event_spikes(
    events: Any, shape: Sequence[int], unit: float, dt: float | None
) -> tuple[Array, Array]:
    """Return the times and neurons of events with named fields."""
    sizes = _sizes(shape)
    if len(sizes) > 3:
        raise InputError(f"shape must be (polarities, height, width) or (channels,), not {sizes}")
    times = checks.constant(_field(events, "t"), "the events' t")
    times = times * checks.number(unit, "unit", "finite and > 0")
    neurons = np.zeros(times.shape, np.int64)
    for name, size in zip("pyx"[-len(sizes) :], sizes, strict=True):
        if (name, size) != ("p", 1):
            neurons = neurons * size + _coordinates(events, name, size, sizes)
    if len(sizes) == 1 and "y" in _field_names(events) and np.any(events["y"]):
        raise InputError("these events have a y, so shape must be (polarities, height, width)")
    return times if dt is None else steps_of(times, dt) * dt, neurons


def _sizes(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(checks.integer(size, "each size of shape") for size in np.atleast_1d(shape))


def _field_names(events: Any) -> Sequence[str]:
    if hasattr(events, "keys"):
        return list(events.keys())
    return list(getattr(getattr(events, "dtype", None), "fields", None) or ())


def _field(events: Any, name: str) -> Array:
    if name not in _field_names(events):
        raise InputError(f"the events need a field {name!r}, but have {_field_names(events)}")
    return np.asarray(events[name])


def _coordinates(events: Any, name: str, size: int, shape: tuple[int, ...]) -> Array:
    values = _field(events, name)
    if values.shape != _field(events, "t").shape:
        raise InputError(f"the events need one {name} for each t")
    if values.size and not 0 <= values.min() <= values.max() < size:
        raise InputError(
            f"the events' {name} runs from {values.min()} to {values.max()}, which does not fit "
            f"shape {shape}; that is (polarities, height, width), "
            "the reverse of Tonic's sensor_size"
        )
    return checks.indices(
        values.astype(np.result_type(values, int)), f"the events' {name}", 0, size
    )
