"""A vector of `LANES` float64 values for Numba kernels, with + − * / and a few functions.

It is a plain LLVM vector, so it compiles on any processor. LLVM's own vectoriser does not keep
a tile of neurons in registers across a loop over spikes, which is what the kernels need.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from srm.support.jit import Array, emitter


def _has_avx512() -> bool:
    features = config.CPU_FEATURES  # type: ignore[attr-defined]
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


# Two registers on x86, four on Arm. Six vectors then fill most of the register file.
LANES = 16 if _has_avx512() else 8

RUN = 8  # values that `add_run` adds
ORDERS = 8  # of `pair_polynomial`
_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
Vector = Any


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float64x{LANES}")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


def aligned_zeros(*shape: int) -> Array:
    """Return zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape))
    buffer = np.zeros(size + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + size].reshape(shape)


def _address(context: Any, builder: Any, signature: Any, args: Any, width: int) -> Any:
    """Point at element args[1] of the flattened array args[0]."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    if config.BOUNDSCHECK:  # type: ignore[attr-defined]
        for end in (index, builder.add(index, index.type(width - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.gep(array.data, [index])


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_LLVM_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@emitter
def load(_: Any, array: Any, index: Any) -> Any:
    """Read `LANES` values from a flat index of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, LANES)
        return builder.load(builder.bitcast(address, _LLVM_VECTOR.as_pointer()), align=8)

    return _vector(array, index), emit


@emitter
def store(_: Any, array: Any, index: Any, values: Any) -> Any:
    """Write a vector at a flat index of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, LANES)
        builder.store(args[2], builder.bitcast(address, _LLVM_VECTOR.as_pointer()), align=8)

    return types.void(array, index, _vector), emit


@emitter
def splat(_: Any, value: Any) -> Any:
    """Repeat a number in every lane."""
    return _vector(types.float64), lambda _, builder, __, args: _spread(builder, args[0])


@emitter
def splat_at(_: Any, array: Any, index: Any) -> Any:
    """Repeat the value at a flat index of a contiguous array in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(builder, builder.load(_address(context, builder, signature, args, 1)))

    return _vector(array, index), emit


@emitter
def value_at(_: Any, array: Any, index: Any) -> Any:
    """Read the value at a flat index of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, 1))

    return types.float64(array, index), emit


@emitter
def lane(_: Any, values: Any, index: Any) -> Any:
    """Return one lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float64(_vector, index), emit


@emitter
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c, in one instruction where the processor has it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_LLVM_VECTOR, [_LLVM_VECTOR] * 3)
        name = f"llvm.fmuladd.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return _vector(_vector, _vector, _vector), emit


@emitter
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes where a < b, and `otherwise` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return _vector(*[_vector] * 4), emit


@emitter
def where_negative(_: Any, a: Any, then: Any, otherwise: Any) -> Any:
    """Select by the sign bit of `a`, which on AVX2 needs no comparison."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.VectorType(ir.IntType(64), LANES))
        return builder.select(builder.icmp_signed("<", bits, bits.type(None)), args[1], args[2])

    return _vector(*[_vector] * 3), emit


@emitter
def bits_less(_: Any, a: Any, b: Any) -> Any:
    """Return a whole number with a bit for each lane in which a < b."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_vector, _vector), emit


@emitter
def bit_count(_: Any, bits: Any) -> Any:
    """Count the bits that are set."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@emitter
def trailing_zeros(_: Any, bits: Any) -> Any:
    """Return the place of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.uint64(types.uint64), emit


@emitter
def add_pair(_: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    """Add two numbers to neighbours at a flat index, with one load and one store."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)(ir.Undefined)
        for place in range(2):
            pair = builder.insert_element(pair, args[2 + place], ir.IntType(32)(place))
        address = _address(context, builder, signature, args, 2)
        address = builder.bitcast(address, pair.type.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=8), pair), address, align=8)

    return types.void(array, index, types.float64, types.float64), emit


@emitter
def add_run(_: Any, array: Any, index: Any, source: Any, start: Any, factor: Any) -> Any:
    """Add `factor` times `RUN` values of `source` to those of `array`, from these flat indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = _address(context, builder, signature, args, RUN)
        read = _address(context, builder, types.void(source, start), args[2:], RUN)
        run = ir.VectorType(ir.DoubleType(), RUN)
        place, read = (builder.bitcast(own, run.as_pointer()) for own in (place, read))
        factors = run(ir.Undefined)
        for k in range(RUN):
            factors = builder.insert_element(factors, args[4], ir.IntType(32)(k))
        added = builder.fmul(factors, builder.load(read, align=8))
        builder.store(builder.fadd(builder.load(place, align=8), added), place, align=8)

    return types.void(array, index, source, start, types.float64), emit


@emitter
def pair_polynomial(_: Any, array: Any, index: Any, x: Any) -> Any:
    """Evaluate two polynomials, whose `ORDERS` coefficients alternate, the highest first."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair, lanes = ir.VectorType(ir.DoubleType(), 2), [ir.IntType(32)(k) for k in range(2)]
        address = _address(context, builder, signature, args, 2 * ORDERS)
        address = builder.bitcast(address, pair.as_pointer())
        kind = ir.FunctionType(pair, [pair] * 3)
        step = cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v2f64")
        both, total = pair(ir.Undefined), builder.load(address, align=8)
        for place in lanes:
            both = builder.insert_element(both, args[2], place)
        for order in range(1, ORDERS):
            term = builder.load(builder.gep(address, [ir.IntType(64)(order)]), align=8)
            total = builder.call(step, [total, both, term])
        values = [builder.extract_element(total, place) for place in lanes]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(types.float64, 2)(array, index, types.float64), emit


@emitter
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Begin to load an element into the cache. The index may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[ir.IntType(32)] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *(ir.IntType(32)(k) for k in (0, 3, 1))])

    return types.void(array, types.intp), emit


def _define_operator(operation: Callable[..., Any], instruction: str) -> None:
    @emitter
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _vector(a, b), lambda _, builder, __, args: getattr(builder, instruction)(*args)

    @overload(operation)
    def _(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        return (lambda a, b: apply(a, b)) if a == b == _vector else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
