"""Turning what callers pass into checked numbers and arrays."""

import math
import operator
import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srm.errors import InputError, LimitError

Array = NDArray[Any]
Values = float | Array  # one number for all, or one each

RULES: dict[str, Callable[[Any], Any]] = {
    "finite": np.isfinite,
    "finite and > 0": lambda x: np.isfinite(x) & (x > 0),
    "finite and ≥ 0": lambda x: np.isfinite(x) & (x >= 0),
    "from 0 to 1": lambda x: (x >= 0) & (x <= 1),
    "> 0": lambda x: x > 0,
    "≥ 0": lambda x: x >= 0,
    "finite or inf": lambda x: x > -np.inf,
    "a number": lambda x: ~np.isnan(x),
}
_UNIT_LIBRARIES = {"astropy", "brian2", "neo", "pint", "quantities", "unyt"}


def array_or_cuda_tensor(values: Any, name: str, on_gpu: bool) -> Any:
    """As `real_array`, but leave a CUDA tensor where it is if the work is done `on_gpu`."""
    return values if on_gpu and getattr(values, "is_cuda", False) else real_array(values, name)


def real_array(values: Any, name: str) -> Array:
    """Return an array, list or tensor of real numbers as an array, without copying it."""
    _refuse_annotated(values, name)
    if hasattr(values, "detach"):  # a torch tensor
        values = values.detach().cpu()
        values = values.float() if values.element_size() < 4 else values
    try:
        array = np.asarray(values)
        array = array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _refuse_annotated(values: Any, name: str) -> None:
    """Refuse units and masks, which NumPy would drop without a word."""
    if isinstance(values, np.ndarray) and values.dtype == object:
        _refuse_annotated(values.ravel().tolist(), name)
    if isinstance(values, list | tuple | deque):
        if not set(map(type, values)) <= {int, float}:
            for value in values:
                _refuse_annotated(value, name)
    elif type(values).__module__.partition(".")[0] in _UNIT_LIBRARIES:
        if unit := _unit_of(values):
            raise InputError(
                f"{name} has a unit ({unit}), but srm takes plain numbers; express it in the "
                "network's units, as in float(tau / ms) or times.rescale('ms').magnitude"
            )
    elif isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries; fill them in or leave them out")


def _unit_of(quantity: Any) -> str:
    """Name a quantity's unit, or return "" if it is a pure number."""
    for attribute in ("dim", "dimensionality", "unit", "units"):
        if hasattr(quantity, attribute):
            unit = str(getattr(quantity, attribute))
            return "" if unit in ("1", "dimensionless") else unit
    return ""


def times(values: Any, name: str) -> Array:
    """As `real_array`, but refuse True and False, which are a raster and not times."""
    array = real_array(values, name)
    if array.dtype == bool:
        raise InputError(f"{name} must be times, with inf for no spike, not True and False")
    return array


def check(array: Array, name: str, rule: str = "finite") -> None:
    """Refuse an array with a value that breaks one of the `RULES`."""
    allowed = RULES[rule](array)
    if not allowed.all():
        index = np.unravel_index(np.argmin(allowed), array.shape)
        place = f" at index {', '.join(map(str, index))}" if index else ""
        raise InputError(f"{name} must be {rule}; found {array[index]}{place}")


def memory(size: float, what: str) -> None:
    """Refuse work that needs more bytes than the machine has."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else size
    if size > total:
        raise LimitError(
            f"{what} would take {size / 1e9:,.0f} GB, but there are {total / 1e9:,.0f} GB"
        )


def for_kernels(array: Array) -> Array:
    """Return contiguous, writable float64, the one array type that kernels are compiled for."""
    return np.require(array, np.float64, ["C", "W", "A"])


def freeze(array: Array) -> Array:
    """Make an array that nothing else refers to read-only."""
    array.flags.writeable = False
    return array


def constant(values: Any, name: str, rule: str = "finite") -> Array:
    """Return a checked, read-only float64 copy."""
    array = np.array(real_array(values, name), np.float64, order="C")
    check(array, name, rule)
    return freeze(array)


def number(value: Any, name: str, rule: str = "finite") -> float:
    """Return one checked number."""
    if isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be a number, not {value}")
    array = constant(value, name, rule)
    if array.ndim:
        raise InputError(f"{name} must be one number, not an array of shape {array.shape}")
    return float(array)


def one_or_each(values: Any, count: int, name: str, rule: str = "finite") -> Values:
    """Return one checked number, or `count` of them."""
    array = constant(values, name, rule)
    if array.shape not in ((), (count,)):
        raise InputError(f"{name} must be one number or {count} of them, not shape {array.shape}")
    return array if array.ndim else float(array)


def integer(value: Any, name: str, least: int = 1) -> int:
    """Return a whole number that is at least `least`."""
    whole = hasattr(value, "__index__") and not isinstance(value, bool | np.bool_)
    if not whole or np.ndim(value) or np.asarray(value).dtype.kind == "f" or value < least:
        raise InputError(f"{name} must be a whole number ≥ {least}, not {value!r}")
    return operator.index(value)


def indices(values: Any, name: str, least: int, stop: int) -> Array:
    """Return a flat, read-only copy of whole numbers from `least` up to but not `stop`."""
    array = real_array(values, name).ravel()
    if array.dtype == bool:
        raise InputError(f"{name} must be whole numbers, not a mask; use np.flatnonzero(mask)")
    allowed = (array >= least) & (array < stop) & (array == np.floor(array))
    if not allowed.all():
        raise InputError(
            f"{name} must be whole numbers from {least} to {stop - 1}; "
            f"found {array[np.argmin(allowed)]}"
        )
    return freeze(array.astype(np.int64))


def selection(values: Any, name: str, size: int) -> Array:
    """Return the indices that a list, a slice or a mask chooses among `size` things."""
    if isinstance(values, slice):
        return freeze(np.arange(size)[values])
    array = real_array(sorted(values) if isinstance(values, set) else values, name)
    if array.ndim > 1 or (array.dtype == bool and array.shape != (size,)):
        raise InputError(
            f"{name} must be a flat list of indices or a mask of {size}, not shape {array.shape}"
        )
    return indices(np.flatnonzero(array) if array.dtype == bool else array, name, 0, size)


def batch(values: Any, shape: tuple[int, ...], name: str, on_gpu: bool = False) -> Array:
    """Accept samples in `shape`, with or without axes of length 1, or flattened."""
    array = array_or_cuda_tensor(values, name, on_gpu)
    size = math.prod(shape)
    same = [n for n in array.shape[1:] if n != 1] == [n for n in shape if n != 1]
    flat = 1 in (array.ndim - 1, len(shape)) and math.prod(array.shape[1:]) == size
    if not array.ndim or not (same or flat):
        wanted = ", ".join(map(str, ("batch", *shape)))
        hint = "; for one sample, pass x[None]" if math.prod(array.shape) == size else ""
        raise InputError(f"{name} must have shape ({wanted}), not {tuple(array.shape)}{hint}")
    return array


def set_fields(instance: Any, **fields: Any) -> None:
    """Store checked values in a frozen dataclass."""
    for name, value in fields.items():
        object.__setattr__(instance, name, value)


def summary(value: Any) -> str:
    """Describe a value in a few characters, for a repr."""
    if isinstance(value, np.ndarray):
        if value.size <= 4:
            return str(value.tolist())
        return f"<{value.size} values, {value.min():g} to {value.max():g}>"
    return repr(value)


def names(given: Iterable[str], name: str = "record") -> list[str]:
    """Return one name, or several, as a list."""
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(f"{name} must be a name or a list of names, not {type(given).__name__}")
    return [given] if isinstance(given, str) else list(given)


def batch_size(batches: Mapping[str, Array]) -> int:
    """Return the number of samples, which all inputs must agree on."""
    sizes = {name: len(batch) for name, batch in batches.items()}
    if len(set(sizes.values())) > 1:
        raise InputError(f"the inputs differ in their number of samples: {sizes}")
    return next(iter(sizes.values()), 1)
