"""Four doubles as one value, with the arithmetic and `put` of `lanes`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import register_model

from fastimpute.kernels.simd.lanes import _INT, Lanes, _address, _LanesModel, intrinsic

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
        address = builder.bitcast(_address(context, builder, array, args[0], place), pointer)
        return builder.load(address, align=8)

    return Quad()(array, types.intp), emit


@intrinsic
def root(typing: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.sqrt.v{values.count}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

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
