"""numba compiles a helper once more for each literal that it is called with."""

from typing import Any

from numba import types

from fastimpute.kernels.simd.lanes import intrinsic


@intrinsic
def any_int(typing: Any, value: Any) -> Any:
    """`value`, typed as an ordinary integer."""
    return types.intp(types.intp), lambda context, builder, signature, args: args[0]
