"""Collecting calibration samples from arrays, lists, datasets and loaders."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from srm import InputError
from srm.support import checks
from srm.support.checks import Array
from srm_converters.symbolic.tracing import Shape

_MAX_VALUES = 1 << 24  # of input that are kept


def collect(given: Any, names: Sequence[str], shapes: Sequence[Shape | None]) -> list[Array]:
    """Return one batch per input. `shapes` has each input's sample shape, where it is known."""
    batches, size = [], 0
    for item, is_sample in _items(given, len(names)):
        parts = [checks.real_array(x, "calibration") for x in _inputs_of(item, names)]
        if shapes[0] is not None and parts[0].shape[:1] != (1,):
            is_sample = parts[0].size == math.prod(shapes[0])
        batches.append([x[None] for x in parts] if is_sample else parts)
        if (size := size + sum(x.size for x in parts)) > _MAX_VALUES:
            break
    if not size or any(x.ndim < 1 for batch in batches for x in batch):
        raise InputError("calibration holds no samples; it needs a leading batch axis")
    if any(len({x.shape[1:] for x in column}) > 1 for column in zip(*batches, strict=True)):
        raise InputError("the calibration samples differ in shape")
    columns = [np.concatenate(c) if len(c) > 1 else c[0] for c in zip(*batches, strict=True)]
    if len({len(column) for column in columns}) > 1:
        raise InputError("calibration must hold as many samples for one input as for another")
    return [column[:: -(-size // (2 * _MAX_VALUES))] for column in columns]


def _items(given: Any, inputs: int) -> Iterator[tuple[Any, bool]]:
    """Yield batches or samples, each with whether it is a sample if its shape does not tell."""
    if hasattr(given, "shape") or isinstance(given, Mapping):
        yield given, False
    elif isinstance(given, list | tuple):
        if _is_one_batch(given, inputs):
            yield given, False
            return
        ragged = len({getattr(item, "shape", None) for item in given}) > 1
        for item in given:
            if isinstance(item, Mapping) or _is_record(item):
                parts = item.values() if isinstance(item, Mapping) else item
                yield item, min(map(np.ndim, parts)) == 0  # a label of one sample
            else:
                yield item, not ragged
    elif isinstance(given, Iterable) and not isinstance(given, str):  # a loader
        yield from ((item, False) for item in given)
    elif hasattr(given, "__getitem__") and not isinstance(given, str):  # a dataset
        yield from ((given[k], True) for k in range(len(given)))
    else:
        raise InputError("calibration must be an array, a tensor, a Dataset or a DataLoader")


def _is_record(item: Any) -> bool:
    """Whether this is a tuple such as (images, labels), and not a nested list of numbers."""
    return isinstance(item, list | tuple) and len(item) > 0 and getattr(item[0], "ndim", 0) > 0


def _is_one_batch(given: Sequence[Any], inputs: int) -> bool:
    if inputs > 1:
        return len(given) == inputs and not _is_record(given[0])
    return _is_record(given) and any(np.shape(x)[1:] != given[0].shape[1:] for x in given)


def _inputs_of(item: Any, names: Sequence[str]) -> Sequence[Any]:
    if isinstance(item, Mapping):
        if set(names) <= set(item):
            return [item[name] for name in names]
        if len(names) == 1:  # the images, not their labels
            return [max(item.values(), key=lambda part: math.prod(np.shape(part)), default=[])]
        raise InputError(f"calibration names {list(item)}, but the inputs are {list(names)}")
    if len(names) == 1 and not _is_record(item):
        item = [item]
    if len(item) < len(names):
        raise InputError(f"calibration needs samples for each of the inputs {list(names)}")
    return item[: len(names)]
