"""Passing a named tuple by its address.

By value, each array in it is seven or more arguments of every call. That makes LLVM inline even
large parts everywhere, and compiling takes many times as long.
"""

from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, overload, register_model

from srm.support.jit import emitter

Fields = TypeVar("Fields")


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(name=f"&{target}")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return "reference", (self.target,)


@register_model(_Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager[kind.target].get_value_type().as_pointer())


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:  # type: ignore[override]
        field = kind.target[kind.target.fields.index(name)]
        return _Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(_Reference)
def _read_field(context: Any, builder: Any, kind: _Reference, pointer: Any, name: str) -> Any:
    index = kind.target.fields.index(name)
    address = cgutils.gep_inbounds(builder, pointer, 0, index)
    if isinstance(kind.target[index], types.BaseNamedTuple):
        return address
    value = builder.load(address)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@emitter
def _address_of(_: Any, fields: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = cgutils.alloca_once_value(builder, args[0])
        # An opaque copy of the pointer, so that no load moves before the store.
        kind = ir.FunctionType(pointer.type, [pointer.type])
        return builder.asm(kind, "", "=r,0,~{memory}", [pointer], side_effect=True)

    return _Reference(fields)(fields), emit


def by_reference(fields: Fields) -> Fields:
    """Return a stand-in for a kernel's argument, whose fields only helpers may read."""
    return fields


overload(by_reference, inline="always")(lambda fields: lambda fields: _address_of(fields))
