"""Explicit SIMD for kernels: 64 bytes of floats as one value, and arrays laid out to suit it.

`Lanes` holds 8 doubles or 16 singles, and a `Quad` 4 doubles. LLVM maps them onto the registers
that the processor has. The loop vectoriser cannot do this work, because it would first unroll the
short loops into scalars. The intrinsics work only inside kernels, and are not bounds-checked. An
index is flat, or a tuple with an entry for each axis. The operators + - * / take a float on either
side, and are never reassociated.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

from fastimpute.kernels.numba_internals import address_of, processor
from fastimpute.kernels.policy import Floats, helper

SINGLES, DOUBLES = 16, 8
# AVX-512's registers hold 32 `Lanes`. Those of AVX2 and NEON hold 8, so a loop that carries more
# than 5 or 6 spills them to memory.
MANY_REGISTERS = "+avx512f" in processor()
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


def _index(kind: Any) -> Any:
    return (
        types.UniTuple(types.intp, len(kind)) if isinstance(kind, types.BaseTuple) else types.intp
    )


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(order))(order))


def _spread(builder: Any, value: Any, count: int) -> Any:
    blank = ir.VectorType(value.type, count)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(blank, value, _INT(0)), [0] * count)


def _as_lanes(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """The arguments in the result's type, with each number spread over the lanes."""
    lanes = signature.return_type
    return [
        value
        if kind == lanes
        else _spread(builder, context.cast(builder, value, kind, lanes.dtype), lanes.count)
        for value, kind in zip(args, signature.args, strict=True)
    ]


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
        return builder.load(address_of(context, builder, array, *args))

    return array.dtype(array, _index(index)), emit


@intrinsic
def put(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a number, or lanes, at `array.flat[index]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = address_of(context, builder, array, *args[:2])
        pointer = builder.bitcast(address, args[2].type.as_pointer())
        builder.store(args[2], pointer, align=array.dtype.bitwidth // 8)

    stored = value if isinstance(value, Lanes) else array.dtype
    return types.void(array, _index(index), stored), emit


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
        address = builder.bitcast(address_of(context, builder, array, *args), pointer)
        return builder.load(address, align=array.dtype.bitwidth // 8)

    return Lanes(array.dtype)(array, _index(index)), emit


@intrinsic
def gather(typing: Any, array: Any, start: Any, places: Any) -> Any:
    """`array.flat[start + places[lane]]` for each lane; `places` is int32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        origin = address_of(context, builder, array, *args[:2])
        vector = context.get_value_type(signature.return_type)(ir.Undefined)
        for lane in map(_INT, range(signature.return_type.count)):
            place = builder.load(address_of(context, builder, places, args[2], lane))
            vector = builder.insert_element(
                vector, builder.load(builder.gep(origin, [place])), lane
            )
        return vector

    return Lanes(array.dtype)(array, types.intp, places), emit


@intrinsic
def where_at_most(typing: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where a ≤ b, and `no` in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        args = _as_lanes(context, builder, signature, args)
        return builder.select(builder.fcmp_ordered("<=", *args[:2]), *args[2:])

    return a(a, b, yes, no), emit


@intrinsic
def first(typing: Any, count: Any, lanes: Any) -> Any:
    """`lanes` with zeros from lane `count` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count, values = _as_lanes(context, builder, signature, args)
        places = values.type([float(k) for k in range(lanes.count)])
        return builder.select(builder.fcmp_ordered("<", places, count), values, values.type(None))

    return lanes(types.intp, lanes), emit


@intrinsic
def low_bits_as_exponent(typing: Any, doubles: Any) -> Any:
    """2^(k - 1023), where k is held in the lowest bits of each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = ir.VectorType(ir.IntType(64), DOUBLES)
        shifted = builder.shl(builder.bitcast(args[0], bits), bits([52] * DOUBLES))
        return builder.bitcast(shifted, args[0].type)

    return doubles(doubles), emit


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


def _result_type(a, b):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    lanes, other = (a, b) if isinstance(a, Lanes) else (b, a)
    fits = isinstance(lanes, Lanes) and (other == lanes or isinstance(other, types.Float))
    return lanes if fits else None


def _define(operation: Any, instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _as_lanes(context, builder, signature, args)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    type_callable(operation)(lambda context: _result_type)
    for pair in ((Lanes, Lanes), (Lanes, types.Float), (types.Float, Lanes)):
        lower_builtin(operation, *pair)(emit)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, "i" + _name), _instruction)


QUAD = 4


class Quad(Lanes):
    def __init__(self) -> None:
        self.dtype, self.count = types.float64, QUAD
        types.Type.__init__(self, "Quad")


register_model(Quad)(_LanesModel)


@intrinsic
def quad(typing: Any, array: Any, index: Any) -> Any:
    """The four doubles from `array.flat[QUAD * index]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.mul(args[1], args[1].type(QUAD))
        pointer = context.get_value_type(signature.return_type).as_pointer()
        address = builder.bitcast(address_of(context, builder, array, args[0], place), pointer)
        return builder.load(address, align=8)

    return Quad()(array, types.intp), emit


@intrinsic
def root(typing: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.sqrt.v{values.count}f64"
        return builder.call(builder.module.declare_intrinsic(name, fnty=kind), args)

    return values(values), emit


@intrinsic
def totals(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sums of four sets of eight lanes, in a third of the steps that four `total` take."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def add(x: Any, y: Any, places: list[int], apart: int) -> Any:
            orders = ([place + step for place in places] for step in (0, apart))
            kind = ir.VectorType(_INT, len(places))
            return builder.fadd(*(builder.shuffle_vector(x, y, kind(order)) for order in orders))

        ab, cd = (add(args[k], args[k + 1], [0, 8, 2, 10, 4, 12, 6, 14], 1) for k in (0, 2))
        halves = add(ab, cd, [0, 1, 8, 9, 4, 5, 12, 13], 2)
        return add(halves, halves, [0, 1, 2, 3], 4)

    return Quad()(a, b, c, d), emit


@intrinsic
def set_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda c, b, s, a: b.ctpop(a[0])


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The place of the lowest bit that is set."""
    return types.int64(types.int64), lambda c, b, s, a: b.cttz(a[0], ir.IntType(1)(0))


# (2^r - 1) / r on |r| ≤ ½: its Chebyshev series to degree 9, as powers of r.
_SERIES = (
    0.6931471805599461,
    0.24022650695910094,
    0.05550410866465165,
    0.009618129107606887,
    0.0013333558200798775,
    0.00015403530441738842,
    1.5252672922171316e-05,
    1.3215442586429442e-06,
    1.0205905949661048e-07,
    7.072586214560616e-09,
)
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a biased exponent in the lowest bits
_UNDERFLOW = -1023.0


@helper(exact=True, inline=True)
def exp2(x: Any) -> Any:
    """2^x = 2^k 2^r for x ≤ 0, with k = round(x). The exponent 2^-1023 has the bits of zero."""
    x = where_at_most(x, _UNDERFLOW, _UNDERFLOW, x)
    rounded = x + _ROUNDER
    r, c = x - (rounded - _ROUNDER), _SERIES
    high = (((c[9] * r + c[8]) * r + c[7]) * r + c[6]) * r + c[5]
    series = ((((high * r + c[4]) * r + c[3]) * r + c[2]) * r + c[1]) * r + c[0]
    return (series * r + 1.0) * low_bits_as_exponent(rounded)


def whole_lanes(size: int) -> int:
    """`size`, rounded up to a multiple of `DOUBLES`."""
    return (size + DOUBLES - 1) // DOUBLES * DOUBLES


padded = helper(inline=True)(whole_lanes)  # the same, inside kernels


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no load or store of lanes straddles two."""
    room = np.zeros(math.prod(shape) + DOUBLES)
    start = -(room.ctypes.data // room.itemsize) % DOUBLES
    return room[start : start + len(room) - DOUBLES].reshape(shape)


@helper()
def scratch(rows: int, columns: int) -> Floats:
    """`aligned_zeros(rows, padded(columns))`, inside kernels."""
    width = padded(columns)
    raw = np.zeros(rows * width + DOUBLES)
    skip = -np.int64(raw.ctypes.data // 8) % DOUBLES
    return raw[skip : skip + rows * width].reshape((rows, width))
