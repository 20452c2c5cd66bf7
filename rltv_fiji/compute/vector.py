"""Sixteen floats, or eight complex numbers, as one value in a Numba kernel.

Numba vectorises simple inner loops by itself, but not sums kept in registers, nor transposes. LLVM maps these
operations onto whatever registers the CPU has. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from rltv_fiji.compute.jit import inlined

WIDTH = 16  # floats; one cache line

Vector = Any

intrinsic: Callable[[Any], Any] = extending.intrinsic  # its callers leave out the first argument

_LLVM_TYPE, _INT = ir.VectorType(ir.FloatType(), WIDTH), ir.IntType(32)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_TYPE)


_VECTOR = _VectorType("Vector")


def whole_vectors(count: int) -> int:
    """`count` floats, rounded up."""
    return -(-count // WIDTH) * WIDTH


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    floats = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(floats, [arguments[1]]), _LLVM_TYPE.as_pointer())


@intrinsic
def load(typing: Any, floats: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _VECTOR(floats, types.intp), build


@intrinsic
def store(typing: Any, floats: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return types.none(floats, types.intp, _VECTOR), build


@intrinsic
def prefetch(typing: Any, floats: Any, index: Any) -> Any:
    """Ask for a cache line that will be needed soon. It may lie past the array's end."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(2), _INT(1)])  # to read, second level, data
        return context.get_dummy_value()

    return types.none(floats, types.intp), build


@intrinsic
def pairs_of(typing: Any, even: Any, odd: Any) -> Any:
    """The two numbers, eight times over."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _LLVM_TYPE(None)
        for lane in range(WIDTH):
            vector = builder.insert_element(vector, arguments[lane % 2], _INT(lane))
        return vector

    return _VECTOR(types.float32, types.float32), build


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def operation(typing: Any, left: Any, right: Any) -> Any:
        return _VECTOR(_VECTOR, _VECTOR), lambda context, builder, _, arguments: emit(builder, *arguments)

    return operation


def shuffle(lanes: Iterable[int]) -> Any:
    """A function of two vectors that picks these of their 32 floats."""
    mask = ir.VectorType(_INT, WIDTH)([_INT(lane) for lane in lanes])
    return _binary(lambda builder, left, right: builder.shuffle_vector(left, right, mask))


def _define(symbol: Any, instruction: str) -> None:
    operation = _binary(lambda builder, *sides: getattr(builder, instruction)(*sides, flags=["contract"]))

    @overload(symbol, jit_options={"forceinline": True})
    def on_vectors(left, right):  # type: ignore[no-untyped-def]  # Numba wants both signatures alike
        return (lambda left, right: operation(left, right)) if left == right == _VECTOR else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")

_swap_parts = shuffle(lane ^ 1 for lane in range(WIDTH))


@inlined
def times_i(values: Vector) -> Vector:
    return _swap_parts(values, values) * pairs_of(-1, 1)
