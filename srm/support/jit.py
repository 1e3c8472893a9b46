"""The Numba decorators that every kernel uses."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Row = Any  # one record of an array
Function = TypeVar("Function", bound=Callable[..., Any])

# Index casts. An unsigned index is not tested for wrapping around, but mixes badly with signed.
signed = cast(Callable[[Any], int], np.int64)
unsigned = cast(Callable[[Any], int], np.uint64)

# No fastmath: inf means "no spike", and reassociation would change ties.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
HELPER_OPTIONS: Any = _OPTIONS | {"forceinline": True, "_nrt": False}


def record(align: int = 8, **fields: Any) -> np.dtype:
    """Return the type of a record with these fields, whose size is a multiple of `align` bytes."""
    packed = np.dtype(list(fields.items()), align=True)
    layout: Any = {
        "names": list(fields),
        "formats": list(fields.values()),
        "itemsize": -(-packed.itemsize // align) * align,
    }
    return np.dtype(layout, align=True)


def emitter(function: Callable[..., Any]) -> Callable[..., Any]:
    """Declare a function that writes LLVM code."""
    return intrinsic(function)


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache on disk where that is writable."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Numba found no writable cache folder
        return cast(Function, numba.njit(**_OPTIONS)(function))


def helper(function: Function) -> Function:
    """Compile a part of a kernel, for other kernels only. It must not make or return arrays.

    That lets Numba drop reference counting, which is an atomic operation per array and call.
    """
    return _part(function, forceinline=True)


def fused(function: Function) -> Function:
    """As `helper`, but a·b + c may be rounded once, in one instruction."""
    return _part(function, forceinline=True, fastmath={"contract"})


def summing(function: Function) -> Function:
    """As `fused`, and a sum may be added up in any order, so that it vectorises."""
    return _part(function, forceinline=True, fastmath={"contract", "reassoc", "nsz"})


def subroutine(function: Function) -> Function:
    """As `helper`, for a part that is too large to repeat at each call."""
    return _part(function, forceinline=False)  # it would inherit its caller's


def view(function: Function) -> Function:
    """Compile a part that returns a slice of an array, which a `helper` may not."""
    return cast(Function, register_jitable(**_OPTIONS, inline="always", _nrt=True)(function))


def _part(function: Function, **options: Any) -> Function:
    return cast(Function, register_jitable(**(_OPTIONS | options), _nrt=False)(function))
