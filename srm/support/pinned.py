"""Tables that kernels pass by address, and functions that depend on the tables' class.

Numba passes a named tuple by value, and each array in it is seven or more arguments of every call.
LLVM then inlines even large parts everywhere, and compiling takes several times as long. An address
also lets the event scheduler call neuron models that were compiled apart from it.

This is the only module that passes raw addresses around.
"""

import functools
import struct
import sys
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    overload,
    register_model,
    unbox,
)

from srm.support.jit import HELPER_OPTIONS, Function, emitter

Tables = TypeVar("Tables", bound=tuple)
_WORD = ir.IntType(64)


class _PinnedType(types.Type):
    """Holds only names and Numba's own types, so that any process can read the cache's index."""

    def __init__(self, lineage: tuple[str, ...], fields: dict[str, Any], version: str) -> None:
        self.lineage = lineage  # the tables' class, then its bases
        self.fields = fields
        self.cacheable = bool(version)
        description = f"{lineage}{fields}{version or uuid.uuid4()}"
        super().__init__(f"{lineage[0]}_{zlib.crc32(description.encode()):08x}")

    def place(self, name: str) -> int:
        """Return a field's first word. An array has its address, then its shape."""
        before = list(self.fields.values())[: list(self.fields).index(name)]
        return sum(1 + getattr(kind, "ndim", 0) for kind in before)


@register_model(_PinnedType)
class _PinnedModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _PinnedType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


class Pinned:
    """A named tuple of arrays, numbers and other `Pinned`, at a fixed address.

    Kernels and Python both read its fields by name. The arrays are shared, and not copied.
    """

    def __init__(self, tables: Any) -> None:
        self.tables = tables
        self._words = np.array([word for field in tables for word in _words(field)], np.int64)
        self.address = self._words.ctypes.data
        kind: Any = type(tables)
        self._numba_type_ = _type_of(kind, tuple(map(_signature, tables)))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "tables"), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pinned, (self.tables,)  # a copy has other addresses


def pin(tables: Tables) -> Tables:
    """Return `Pinned` tables, which type checkers may take for the tables themselves."""
    return Pinned(tables)  # type: ignore[return-value]


def _words(field: Any) -> tuple[int, ...]:
    if isinstance(field, np.ndarray):
        if not field.flags.c_contiguous:
            raise TypeError("only contiguous arrays can be pinned")
        return field.ctypes.data, *field.shape
    if isinstance(field, Pinned):
        return (field.address,)
    return struct.unpack("q", struct.pack("d", field)) if isinstance(field, float) else (field,)


def _signature(field: Any) -> Any:
    if isinstance(field, np.ndarray):
        return field.dtype, field.ndim
    if isinstance(field, Pinned):
        return field._numba_type_
    return types.float64 if isinstance(field, float) else types.int64


@functools.cache
def _type_of(kind: Any, signatures: tuple[Any, ...]) -> _PinnedType:
    fields = [
        types.Array(numba.from_dtype(own[0]), own[1], "C") if isinstance(own, tuple) else own
        for own in signatures
    ]
    # Numba notices edits only in a kernel's own file. This adds the file of the tables' class.
    source = getattr(sys.modules.get(kind.__module__), "__file__", None)
    known = source and Path(source).is_file()
    version = str(zlib.crc32(Path(str(source)).read_bytes())) if known else ""
    lineage = tuple(map(_full_name, kind.__mro__))
    return _PinnedType(lineage, dict(zip(kind._fields, fields, strict=True)), version)


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


@unbox(_PinnedType)
def _unbox(kind: _PinnedType, pinned: Any, call: Any) -> Any:
    number = call.pyapi.object_getattr_string(pinned, "address")
    address = call.pyapi.long_as_voidptr(number)
    call.pyapi.decref(number)
    return NativeValue(call.builder.bitcast(address, _WORD.as_pointer()))


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _PinnedType

    def generic_resolve(self, kind: _PinnedType, name: str) -> Any:  # type: ignore[override]
        return kind.fields.get(name)


@lower_getattr_generic(_PinnedType)
def _read_field(context: Any, builder: Any, kind: _PinnedType, pointer: Any, name: str) -> Any:
    def read(offset: int, as_type: Any = _WORD) -> Any:
        address = builder.gep(pointer, [_WORD(kind.place(name) + offset)])
        value = builder.load(builder.bitcast(address, as_type.as_pointer()))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    field = kind.fields[name]
    if not isinstance(field, types.Array):
        return read(0, context.get_value_type(field))
    array = context.make_array(field)(context, builder)
    item_size = _WORD(context.get_abi_sizeof(context.get_data_type(field.dtype)))
    shape = [read(1 + axis) for axis in range(field.ndim)]
    strides = [item_size]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = read(0, array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=item_size, meminfo=None
    )
    return array._getvalue()


def generic(function: Function) -> Function:
    """Declare a helper whose code depends on the class of its first argument, a `Pinned`.

    The function's own body serves for the classes that no `implements` covers.
    """
    versions: dict[str, Any] = {}

    def choose(tables: Any, *_: Any) -> Any:
        return next((versions[name] for name in tables.lineage if name in versions), function)

    overload(function, jit_options=HELPER_OPTIONS, strict=False)(functools.wraps(function)(choose))
    function.versions = versions  # type: ignore[attr-defined]
    return function


def implements(declared: Any, kind: type) -> Callable[[Function], Function]:
    """Make a function the version of a `generic` for one class of tables and its subclasses."""

    def register(function: Function) -> Function:
        declared.versions[_full_name(kind)] = function
        return function

    return register


@functools.cache
def _compiled(function: Any, arguments: tuple[Any, ...]) -> Any:
    signature = types.float64(*arguments)
    cacheable = all(getattr(kind, "cacheable", True) for kind in arguments)
    try:
        return numba.cfunc(signature, cache=cacheable, error_model="numpy")(function)
    except RuntimeError:  # Numba found no writable cache folder
        return numba.cfunc(signature, error_model="numpy")(function)


def address_of(function: Callable[..., float], *examples: Any) -> int:
    """Compile a function for arguments like these, and return its address for `call`."""
    return _compiled(function, tuple(map(_signature, examples))).address


@emitter
def call(_: Any, address: Any, *arguments: Any) -> Any:
    """Call the function at an address. A `Pinned` may be given by its own address.

    If the function raises an error, that is printed, and the result is 0.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in values])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.float64(address, types.StarArgTuple.from_types(arguments)), emit
