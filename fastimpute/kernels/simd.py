"""Explicit SIMD for kernels: 64 bytes of floats as one value, and arrays laid out to suit it.

`Lanes` holds 8 doubles or 16 singles, or as a quad 4 doubles. LLVM maps them onto the registers
that the processor has. The loop vectoriser cannot do this work, because it would first unroll the
short loops into scalars. The intrinsics work only inside kernels, and are not bounds-checked. An
index is flat, or a tuple with an entry for each axis. The operators + - * / take a float on either
side, and are never reassociated.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

from fastimpute.kernels.numba_internals import address_of, processor
from fastimpute.kernels.policy import Floats, helper

SINGLES, DOUBLES, QUAD = 16, 8, 4
# AVX-512's registers hold 32 `Lanes`. Those of AVX2 and NEON hold 8, so a loop that carries more
# than 5 or 6 spills them to memory.
MANY_REGISTERS = "+avx512f" in processor()
_INT = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype, self.count = dtype, count or 512 // dtype.bitwidth
        super().__init__(f"Lanes({self.count} x {dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


_QUAD = Lanes(types.float64, QUAD)


def _intrinsic(signature_of: Callable[..., Any]) -> Callable[..., Callable[..., Any]]:
    """Let kernels call a function that emits LLVM code, with arguments cast to `signature_of`
    their types. Callers leave out the builder, and an array arrives as a map of index to address.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = list(values)
            for k, kind in enumerate(signature.args):
                if isinstance(kind, types.Array):
                    arguments[k] = functools.partial(address_of, context, builder, kind, values[k])
            return emit(builder, *arguments)

        typed = functools.wraps(emit)(lambda typing, *kinds: (signature_of(*kinds), generate))
        return extending.intrinsic(typed)

    return define


def _index(kind: Any) -> Any:
    is_tuple = isinstance(kind, types.BaseTuple)
    return types.UniTuple(types.intp, len(kind)) if is_tuple else types.intp


def _lanes_or(dtype: Any, kind: Any) -> Any:
    return kind if isinstance(kind, Lanes) else dtype


def _shuffle(builder: Any, x: Any, y: Any, order: Iterable[int]) -> Any:
    places = list(order)
    return builder.shuffle_vector(x, y, ir.VectorType(_INT, len(places))(places))


def _spread(builder: Any, value: Any, count: int) -> Any:
    """A number in each of `count` lanes. Lanes stay as they are."""
    if isinstance(value.type, ir.VectorType):
        return value
    one = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INT(0))
    return _shuffle(builder, one, one, [0] * count)


def _fold(builder: Any, x: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while half := x.type.count // 2:
        x = combine(*(_shuffle(builder, x, x, range(k, k + half)) for k in (0, half)))
    return builder.extract_element(x, _INT(0))


def _filling(element: Any) -> int:
    """How many of these numbers fill 64 bytes."""
    return DOUBLES if element == ir.DoubleType() else SINGLES


def _load(builder: Any, address: Any, count: int) -> Any:
    pointer = ir.VectorType(address.type.pointee, count).as_pointer()
    return builder.load(builder.bitcast(address, pointer), align=1)


@_intrinsic(lambda value: Lanes(value)(value))
def splat(builder: Any, value: Any) -> Any:
    """`value` in every lane."""
    return _spread(builder, value, _filling(value.type))


@_intrinsic(lambda array, index: array.dtype(array, _index(index)))
def item(builder: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]`, without the test for a negative index."""
    return builder.load(array(index))


@_intrinsic(lambda array, index, x: types.void(array, _index(index), _lanes_or(array.dtype, x)))
def put(builder: Any, array: Any, index: Any, value: Any) -> None:
    """Write a number, or lanes, at `array.flat[index]`."""
    builder.store(value, builder.bitcast(array(index), value.type.as_pointer()), align=1)


@_intrinsic(lambda index: types.intp(types.intp))
def after(builder: Any, index: Any) -> Any:
    """`index + 1`, hidden from LLVM so that it does not unroll the loop that counts with it.

    An unrolled loop has several exits, and on a few rounds mispredicting them costs the most.
    """
    following = builder.add(index, index.type(1))
    return builder.asm(ir.FunctionType(index.type, [index.type]), "", "=r,0", [following], False)


@_intrinsic(lambda array, index: Lanes(array.dtype)(array, _index(index)))
def load(builder: Any, array: Any, index: Any) -> Any:
    """The lanes that start at `array.flat[index]`."""
    address = array(index)
    return _load(builder, address, _filling(address.type.pointee))


@_intrinsic(lambda array, index: _QUAD(array, types.intp))
def quad(builder: Any, array: Any, index: Any) -> Any:
    """The four doubles from `array.flat[QUAD * index]` on."""
    return _load(builder, array(builder.mul(index, index.type(QUAD))), QUAD)


@_intrinsic(lambda array, start, places: Lanes(array.dtype)(array, types.intp, places))
def gather(builder: Any, array: Any, start: Any, places: Any) -> Any:
    """`array.flat[start + places[lane]]` for each lane; `places` is int32."""
    origin = array(start)
    lanes = ir.VectorType(origin.type.pointee, _filling(origin.type.pointee))(ir.Undefined)
    for lane in map(_INT, range(lanes.type.count)):
        value = builder.load(builder.gep(origin, [builder.load(places(lane))]))
        lanes = builder.insert_element(lanes, value, lane)
    return lanes


@_intrinsic(lambda a, *others: a(a, *(_lanes_or(a.dtype, other) for other in others)))
def where_at_most(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where a ≤ b, and `no` in the others."""
    b, yes, no = (_spread(builder, value, a.type.count) for value in (b, yes, no))
    return builder.select(builder.fcmp_ordered("<=", a, b), yes, no)


@_intrinsic(lambda count, lanes: lanes(lanes.dtype, lanes))
def first(builder: Any, count: Any, lanes: Any) -> Any:
    """`lanes` with zeros from lane `count` on."""
    places = lanes.type([float(k) for k in range(lanes.type.count)])
    is_kept = builder.fcmp_ordered("<", places, _spread(builder, count, lanes.type.count))
    return builder.select(is_kept, lanes, lanes.type(None))


@_intrinsic(lambda doubles: doubles(doubles))
def low_bits_as_exponent(builder: Any, doubles: Any) -> Any:
    """2^(k - 1023), where k is held in the lowest bits of each lane."""
    bits = ir.VectorType(ir.IntType(64), DOUBLES)
    shifted = builder.shl(builder.bitcast(doubles, bits), bits([52] * DOUBLES))
    return builder.bitcast(shifted, doubles.type)


@_intrinsic(lambda doubles: doubles(doubles))
def root(builder: Any, doubles: Any) -> Any:
    kind = ir.FunctionType(doubles.type, [doubles.type])
    name = f"llvm.sqrt.v{doubles.type.count}f64"
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), [doubles])


@_intrinsic(lambda lanes, lane: lanes.dtype(lanes, types.intp))
def lane_of(builder: Any, lanes: Any, lane: Any) -> Any:
    return builder.extract_element(lanes, lane)


@_intrinsic(lambda lanes: lanes.dtype(lanes))
def total(builder: Any, lanes: Any) -> Any:
    return _fold(builder, lanes, builder.fadd)


@_intrinsic(_QUAD)
def totals(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sums of four sets of eight lanes, in a third of the steps that four `total` take."""

    def add(x: Any, y: Any, places: list[int], apart: int) -> Any:
        others = [place + apart for place in places]
        return builder.fadd(_shuffle(builder, x, y, places), _shuffle(builder, x, y, others))

    pairs = [0, 8, 2, 10, 4, 12, 6, 14]
    halves = add(add(a, b, pairs, 1), add(c, d, pairs, 1), [0, 1, 8, 9, 4, 5, 12, 13], 2)
    return add(halves, halves, [0, 1, 2, 3], 4)


@_intrinsic(lambda lanes: lanes.dtype(lanes))
def largest(builder: Any, lanes: Any) -> Any:
    return _fold(builder, lanes, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@_intrinsic(lambda lanes, least: types.int64(lanes, lanes.dtype))
def first_at_least(builder: Any, lanes: Any, least: Any) -> Any:
    """The first lane that reaches `least`, or their number if none does."""
    reached = builder.fcmp_ordered(">=", lanes, _spread(builder, least, lanes.type.count))
    bits = builder.bitcast(reached, ir.IntType(lanes.type.count))
    return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), ir.IntType(64))


@_intrinsic(lambda word: types.int64(types.int64))
def set_bits(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@_intrinsic(lambda word: types.int64(types.int64))
def lowest_bit(builder: Any, word: Any) -> Any:
    """The place of the lowest bit that is set."""
    return builder.cttz(word, ir.IntType(1)(0))


def _result_type(a, b):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    lanes, other = (a, b) if isinstance(a, Lanes) else (b, a)
    fits = isinstance(lanes, Lanes) and (other == lanes or isinstance(other, types.Float))
    return lanes(_lanes_or(lanes.dtype, a), _lanes_or(lanes.dtype, b)) if fits else None


def _define(operation: Any, instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_spread(builder, value, signature.return_type.count) for value in values]
        return getattr(builder, instruction)(*operands, flags=["contract"])

    type_callable(operation)(lambda context: _result_type)
    for pair in ((Lanes, Lanes), (Lanes, types.Float), (types.Float, Lanes)):
        lower_builtin(operation, *pair)(emit)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, "i" + _name), _instruction)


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
