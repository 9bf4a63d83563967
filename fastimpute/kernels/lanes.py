"""Explicit SIMD for kernels: 64 bytes of floats as one value, with + - * / and a few helpers.

LLVM maps it onto the registers that the processor has. The loop vectoriser cannot do this work,
because its short loops would be unrolled into scalars first. Names here work only inside kernels,
and nothing is bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

SINGLES, DOUBLES = 16, 8
_INT = ir.IntType(32)
# Callers leave out the first parameter, which numba's own annotations do not show.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 512 // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(order))(order))


def _spread(builder: Any, value: Any, count: int) -> Any:
    blank = ir.VectorType(value.type, count)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(blank, value, _INT(0)), [0] * count)


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while half := vector.type.count // 2:
        low, high = (_shuffle(builder, vector, [*range(k, k + half)]) for k in (0, half))
        vector = combine(low, high)
    return builder.extract_element(vector, _INT(0))


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """`value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(builder, args[0], signature.return_type.count)

    return Lanes(value)(value), emit


@intrinsic
def item(typing: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]`, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args))

    return array.dtype(array, types.intp), emit


@intrinsic
def put(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a number, or lanes, at `array.flat[index]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, *args[:2])
        pointer = builder.bitcast(address, args[2].type.as_pointer())
        builder.store(args[2], pointer, align=array.dtype.bitwidth // 8)

    return types.void(array, types.intp, value if isinstance(value, Lanes) else array.dtype), emit


@intrinsic
def after(typing: Any, index: Any) -> Any:
    """`index + 1`, hidden from LLVM so that it does not unroll the loop that counts with it.

    An unrolled loop has several exits, and on a few rounds mispredicting them costs the most.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = args[0].type
        following = builder.add(args[0], whole(1))
        return builder.asm(ir.FunctionType(whole, [whole]), "", "=r,0", [following], False)

    return types.intp(types.intp), emit


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The lanes that start at `array.flat[index]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        address = builder.bitcast(_address(context, builder, array, *args), pointer)
        return builder.load(address, align=array.dtype.bitwidth // 8)

    return Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def gather(typing: Any, array: Any, start: Any, places: Any) -> Any:
    """`array.flat[start + places[lane]]` for each lane; `places` is int32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _address(context, builder, array, *args[:2])
        vector = context.get_value_type(signature.return_type)(ir.Undefined)
        for lane in map(_INT, range(signature.return_type.count)):
            place = builder.load(_address(context, builder, places, args[2], lane))
            vector = builder.insert_element(vector, builder.load(builder.gep(first, [place])), lane)
        return vector

    return Lanes(array.dtype)(array, types.intp, places), emit


@intrinsic
def where_at_most(typing: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where a ≤ b, and `no` in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", *args[:2]), *args[2:])

    return a(a, a, a, a), emit


@intrinsic
def lane_of(typing: Any, lanes: Any, lane: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return lanes.dtype(lanes, types.intp), emit


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fold(builder, args[0], builder.fadd)

    return lanes.dtype(lanes), emit


@intrinsic
def largest(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fold(
            builder, args[0], lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
        )

    return lanes.dtype(lanes), emit


@intrinsic
def first_at_least(typing: Any, lanes: Any, least: Any) -> Any:
    """The first lane that reaches `least`, or their number if none does."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        reached = builder.fcmp_ordered(">=", args[0], _spread(builder, args[1], lanes.count))
        bits = builder.bitcast(reached, ir.IntType(lanes.count))
        lane = builder.cttz(bits, ir.IntType(1)(0))
        return builder.zext(lane, context.get_value_type(types.intp))

    return types.intp(lanes, lanes.dtype), emit


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return a(a, a), emit

    @overload(operation)
    def on_lanes(a, b):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        return (lambda a, b: apply(a, b)) if isinstance(a, Lanes) and a == b else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
