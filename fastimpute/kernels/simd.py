"""Eight doubles as one value, for loops that must keep a tile of sums in registers.

LLVM maps `Lanes` to the widest registers the processor has. Arithmetic takes a float or `Lanes`
on either side, and is never reassociated. Nothing checks bounds: pad arrays with `padded`.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastimpute.kernels.policy import Floats, helper

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)


class Lanes(types.Type):
    pass


_LANES = Lanes("fastimpute.Lanes")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(order))(order))


def _widen(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    return _shuffle(builder, builder.insert_element(_VECTOR(None), value, _INDEX(0)), [0] * LANES)


def _define(operation: Any, instruction: str) -> None:
    pairs = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(
            *(_widen(builder, a) for a in args), flags=["contract"]
        )

    type_callable(operation)(lambda context: lambda a, b: _LANES if (a, b) in pairs else None)
    for pair in pairs:
        lower_builtin(operation, *map(type, pair))(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, "i" + _name), _instruction)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, index_kind = signature.args[:2]
    index = zip(cgutils.unpack_tuple(builder, args[1]), index_kind, strict=True)
    places = [context.cast(builder, value, of, types.intp) for value, of in index]
    array = context.make_array(kind)(context, builder, args[0])
    return cgutils.get_item_pointer(context, builder, kind, array, places)


def _vector_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(_address(context, builder, signature, args), _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The eight entries of a C-ordered array from a tuple index on."""
    return _LANES(array, index), lambda c, b, s, a: b.load(_vector_address(c, b, s, a), align=8)


@intrinsic
def entry(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` in all lanes, without the test for a negative index."""
    return _LANES(array, index), lambda c, b, s, a: _widen(b, b.load(_address(c, b, s, a)))


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector_address(context, builder, signature, args), align=8)

    return types.void(array, index, _LANES), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    return _LANES(types.float64), lambda c, b, s, a: _widen(b, a[0])


@intrinsic
def lane(typing: Any, value: Any, index: Any) -> Any:
    return types.float64(_LANES, types.intp), lambda c, b, s, a: b.extract_element(*a)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        for half in (4, 2, 1):
            halves = (_shuffle(builder, vector, [*range(k, k + half)]) for k in (0, half))
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, _INDEX(0))

    return types.float64(_LANES), emit


@intrinsic
def if_below(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then if a < b else otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, then, otherwise = (_widen(builder, value) for value in args)
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _LANES(*(k if k == _LANES else types.float64 for k in (a, b, then, otherwise))), emit


@intrinsic
def first(typing: Any, count: Any, value: Any) -> Any:
    """`value` with zeros from lane `count` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = _widen(builder, builder.sitofp(args[0], ir.DoubleType()))
        inside = builder.fcmp_ordered("<", _VECTOR([float(k) for k in range(LANES)]), count)
        return builder.select(inside, args[1], _VECTOR(None))

    return _LANES(types.intp, _LANES), emit


@intrinsic
def low_bits_as_exponent(typing: Any, value: Any) -> Any:
    """2^(k - 1023), where k is held in the lowest bits of each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shifted = builder.shl(builder.bitcast(args[0], _BITS), _BITS([52] * LANES))
        return builder.bitcast(shifted, _VECTOR)

    return _LANES(_LANES), emit


@intrinsic
def set_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda c, b, s, a: b.ctpop(a[0])


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The place of the lowest bit that is set."""
    return types.int64(types.int64), lambda c, b, s, a: b.cttz(a[0], ir.IntType(1)(0))


@helper(inline=True)
def padded(size: int) -> int:
    """The next multiple of `LANES`."""
    return (size + LANES - 1) // LANES * LANES


@helper()
def scratch(rows: int, columns: int) -> Floats:
    """Zeros (rows, padded(columns)) that start on a cache line, where loads are twice as fast."""
    width = padded(columns)
    raw = np.zeros(rows * width + LANES)
    skip = -np.int64(raw.ctypes.data // 8) % LANES
    return raw[skip : skip + rows * width].reshape((rows, width))
