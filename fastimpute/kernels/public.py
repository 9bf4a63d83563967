"""What the public kernels share: argument checks, and a compiled form for use in numba code."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.extending import typeof_impl
from numpy.typing import ArrayLike

from fastimpute.kernels.policy import Floats, Function, as_array, helper


class _PublicKernel:
    """A Python function that stands for another, compiled one inside numba code."""

    compiled: Any

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self._function.__name__

    def __repr__(self) -> str:
        return repr(self._function)


# `overload` would come too late for a name that numba itself imports while it compiles.
typeof_impl.register(_PublicKernel, lambda public, context: numba.typeof(public.compiled))


def public_kernel(function: Function) -> Function:
    """Mark a function that users may also call in `@njit` code. It needs a `compiled_as`."""
    return cast(Function, _PublicKernel(function))


def compiled_as(public: Any) -> Callable[[Function], Function]:
    """Make the decorated function what a call of `public` means in a user's `@njit` code."""

    def register(function: Function) -> Function:
        public.compiled = numba.njit(nogil=True)(function)
        return cast(Function, public.compiled)

    return register


@helper()
def contiguous(values: Any) -> Floats:
    """`as_array` for numba code."""
    return np.ascontiguousarray(np.asarray(values, np.float64))


def as_numbers(values: ArrayLike, name: str, ndim: int) -> Floats:
    """Check an argument's dimensions. Masked and null entries become NaN."""
    if type(values) is not np.ndarray:
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        elif hasattr(values, "isna"):
            values = values.to_numpy(np.float64, na_value=np.nan)  # type: ignore[union-attr]
    array = as_array(values)
    if array.ndim != ndim:
        expected = "(rows, columns)" if ndim == 2 else "one dimension"
        raise ValueError(f"{name} has the shape {array.shape}. Give it {expected}.")
    return array


def as_samples(X: ArrayLike, y: ArrayLike, least: int) -> tuple[Floats, Floats]:
    """Check that inputs (rows, columns) and a response (rows,) belong together."""
    X, y = as_numbers(X, "X", 2), as_numbers(y, "y", 1)
    if len(X) != len(y):
        raise ValueError(f"X has {len(X)} rows and y has {len(y)}. They must be equal.")
    if len(X) < least or X.shape[1] == 0:
        raise ValueError(
            f"X has the shape {X.shape}. At least {least} rows and a column are needed."
        )
    return X, y
