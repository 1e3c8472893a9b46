"""A barrier for threads inside kernels. Meeting in Python would cost more than a window's work."""

import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from srm._engine.jit import Array, helper
from srm._engine.simd import emitter

_SPINS = 2000  # before the core is offered to other threads
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


@emitter
def _count_in(_: Any, counter: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", data, ir.IntType(64)(1), "seq_cst")

    return types.int64(counter), emit


@emitter
def _read(_: Any, counter: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(counter)(context, builder, args[0]).data
        return builder.load_atomic(data, "acquire", 8)

    return types.int64(counter), emit


@emitter
def _give_way(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _YIELD), [])

    return types.void(), emit


def new_barrier() -> Array:
    """Return a counter of arrivals, with a cache line to itself."""
    return np.zeros(16, np.int64)[8:]


@helper
def meet(counter: Array, threads: int) -> None:
    """Wait until all the threads have come here."""
    if threads == 1:
        return
    everyone = (_count_in(counter) // threads + 1) * threads
    spins = 0
    while _read(counter) < everyone:
        spins += 1
        if spins > _SPINS:
            _give_way()
