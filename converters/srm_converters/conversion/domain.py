"""What a model accepts: each input's shape and range, and the samples that stand for them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from srm import InputError
from srm.support import checks
from srm.support.checks import Array, Values
from srm_converters.conversion.calibration import collect
from srm_converters.symbolic.tracing import Shape, Source

_MARGIN = 16  # without a range, accept inputs this many spans beyond the calibration samples
_NARROW = 2.0**-8  # a feature this much narrower than the widest gets its own scale


class Domain(NamedTuple):
    """One input x of the source. The graph's input is (x − offset) / scale, which spans about 1."""

    name: str
    shape: Shape  # of one sample
    low: Array  # the least value that is accepted at each position
    high: Array  # the greatest
    offset: Array
    scale: Values
    usual_low: Array  # usual values lie from here to usual_low + usual_span
    usual_span: Array
    samples: Array  # (count, size) calibration samples, perhaps none

    @property
    def size(self) -> int:
        """The number of values in one sample."""
        return math.prod(self.shape)

    def normalised(self, values: Array) -> Array:
        """Return the graph's input for the source's."""
        return (values - self.offset) / self.scale

    def probes(self, count: int, rng: np.random.Generator) -> Array:
        """Draw from the usual range: both ends, then corners and interior points in turn."""
        shares = rng.random((count, self.size))
        shares[::2] = shares[::2].round()
        shares[:2] = [[0], [1]]
        return np.clip(self.usual_low + shares * self.usual_span, self.low, self.high)


def graph_inputs(domains: Sequence[Domain], samples: Sequence[Array]) -> dict[str, Array]:
    """Return what `Graph.evaluate` takes, given (count, size) samples for each input."""
    return {d.name: d.normalised(x) for d, x in zip(domains, samples, strict=True)}


def power_of_two(values: Any) -> Any:
    """Round up to a power of two, by which scaling is exact."""
    return np.exp2(np.ceil(np.log2(values)))


def describe_inputs(source: Source, shape: Any, bounds: Any, calibration: Any) -> list[Domain]:
    """Read `convert`'s arguments, for one input or for several."""
    if bounds is None and calibration is None:
        raise InputError("pass input_range, such as (0, 1), or calibration samples")
    shapes = None if shape is None else _shapes(shape)
    names = source.input_names(len(shapes) if shapes else None)
    known: Sequence[Any] = shapes or source.declared_shapes() or [None] * len(names)
    batches = [None] * len(names) if calibration is None else collect(calibration, names, known)
    given: Sequence[Any] = shapes or [
        None if batch is None else batch.shape[1:] for batch in batches
    ]
    inputs = zip(names, source.input_shapes(given), _ranges(bounds, names), batches, strict=True)
    return [_domain(*description) for description in inputs]


def _shapes(given: Any) -> list[Shape]:
    if isinstance(given, Mapping | Set):
        raise InputError(f"input_shape must be a tuple, or a list of them in order, not {given!r}")
    given = list(given) if isinstance(given, Iterable) else [given]
    several = given and all(isinstance(shape, Iterable) for shape in given)
    return [
        tuple(checks.integer(n, "each size in input_shape") for n in shape)
        for shape in (given if several else [given])
    ]


def _ranges(given: Any, names: Sequence[str]) -> list[Any]:
    if given is None:
        return [(-np.inf, np.inf)] * len(names)
    if isinstance(given, Iterator):  # it may have to be read once for each input
        given = tuple(given)
    if isinstance(given, Mapping):
        if not set(given) <= set(names):
            raise InputError(f"input_range names {list(given)}, but the inputs are {list(names)}")
        return [given.get(name, (-np.inf, np.inf)) for name in names]
    as_many = len(names) > 1 and isinstance(given, list | tuple) and len(given) == len(names)
    if as_many and all(np.iterable(bounds) for bounds in given):
        return list(given)
    return [given] * len(names)


def _domain(name: str, shape: Shape, bounds: Any, samples: Array | None) -> Domain:
    size = math.prod(shape)
    low, high = _box(bounds, shape)
    samples = np.empty((0, size)) if samples is None else samples
    samples = checks.batch(samples, shape, "calibration").reshape(-1, size)
    checks.check(samples, "calibration")
    least, most = _extremes(samples, low, high)
    # A bound far beyond the samples, like the largest float, means that there is none.
    reach = 2.0**20 * (max(np.abs(least).max(), np.abs(most).max()) or 1.0)
    has_low = low >= -reach
    has_high = high <= reach
    usual_low = np.where(has_low, low, least)
    usual_high = np.where(has_high, high, most)
    span = np.maximum(usual_high - usual_low, 0)
    widest = span.max() or np.abs(usual_low).max() or 1.0
    scale = power_of_two(widest)
    narrow = (span > 0) & (span < _NARROW * widest)
    if len(shape) == 1 and narrow.any():
        scale = power_of_two(np.where(narrow, span / _NARROW, widest))
    return Domain(
        name=name,
        shape=shape,
        low=np.where(has_low, low, usual_low - _MARGIN * scale),
        high=np.where(has_high, high, usual_high + _MARGIN * scale),
        # An offset rounds the first layer's biases, so only values far from 0 get one.
        offset=np.where(np.abs(usual_low) > 4 * scale, usual_low, 0.0),
        scale=scale,
        usual_low=usual_low,
        usual_span=span,
        samples=samples,
    )


def _extremes(samples: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Return the least and greatest sample at each position, or the range if there are none."""
    if len(samples):
        least, most = samples.min(axis=0).astype(float), samples.max(axis=0).astype(float)
        slack = 1e-6 * np.maximum(np.abs(least), np.abs(most))
        if (least + slack < low).any() or (most - slack > high).any():
            raise InputError(
                f"calibration runs from {least.min():g} to {most.max():g}, outside input_range"
            )
    elif not np.isfinite([low, high]).all():
        raise InputError("input_range is unbounded, so pass calibration samples too")
    else:
        least, most = low, high
    return least, most


def _box(bounds: Any, shape: Shape) -> tuple[Array, Array]:
    """Spread (low, high) over a sample. A bound is a number, one per channel, or one per value."""
    is_sequence = np.iterable(bounds) and not isinstance(bounds, Mapping | Set)
    if is_sequence:
        bounds = list(bounds)
    if not is_sequence or len(bounds) != 2:
        raise InputError(f"input_range must be (low, high), not {bounds!r}")
    ends = []
    for bound in bounds:
        array = checks.constant(bound, "input_range", "a number")
        if array.squeeze().shape in ((math.prod(shape),), tuple(n for n in shape if n != 1)):
            array = array.reshape(shape)
        elif array.shape == shape[:1]:
            if array.shape == shape[-1:] and (array != array[0]).any():
                raise InputError(
                    f"a bound of input_range fits both the first and the last axis of {shape}; "
                    f"for one per channel, give it the shape {shape[:1] + (1,) * (len(shape) - 1)}"
                )
            array = array.reshape((-1,) + (1,) * (len(shape) - 1))
        try:
            ends.append(np.broadcast_to(array, shape).ravel())
        except ValueError:
            raise InputError(
                f"input_range of shape {array.shape} does not fit samples of shape {shape}"
            ) from None
    if (ends[0] > ends[1]).any():
        raise InputError("input_range must be (low, high), with low ≤ high")
    return ends[0], ends[1]
