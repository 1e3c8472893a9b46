"""The Numba decorators that every kernel uses."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: inf means "no spike", and reassociation would change ties.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": False, "error_model": "numpy"}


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
    return cast(Function, register_jitable(**_OPTIONS, forceinline=True, _nrt=False)(function))
