"""Bit counts, as single instructions inside kernels."""

from typing import Any

from llvmlite import ir
from numba import types

from fastimpute.kernels.simd.lanes import intrinsic


@intrinsic
def set_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda c, b, s, a: b.ctpop(a[0])


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The place of the lowest bit that is set."""
    return types.int64(types.int64), lambda c, b, s, a: b.cttz(a[0], ir.IntType(1)(0))
