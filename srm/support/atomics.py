"""Atomic operations on int64 arrays, with which threads agree inside kernels."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from srm.support.jit import emitter

_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


@emitter
def read(_: Any, array: Any) -> Any:
    """Return an array's first value, and see all that its writer wrote before."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.load_atomic(data, "acquire", 8)

    return types.int64(array), emit


@emitter
def change(_: Any, array: Any, old: Any, new: Any) -> Any:
    """Set an array's first value to `new` if it is `old`, and return whether it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.extract_value(builder.cmpxchg(data, args[1], args[2], "seq_cst"), 1)

    return types.boolean(array, types.int64, types.int64), emit


@emitter
def give_way(_: Any) -> Any:
    """Offer this core to other threads."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _YIELD), [])

    return types.void(), emit
