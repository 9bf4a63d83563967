"""Stepwise regression by partial F tests, on cross products."""

from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import fdtrc

from fastimpute.kernels.policy import Floats

# An input enters only if this share of its variance is not explained by those already in.
_TOLERANCE = 1e-7


class StepwiseFit(NamedTuple):
    """`coef` is zero for the inputs left out.

    The part of a fill that comes from time and season may lie within `calendar_range`.
    """

    coef: Annotated[Floats, "_"]
    intercept: float
    r2: float
    calendar_range: tuple[float, float] = (-np.inf, np.inf)


def _sweep(A: Floats, k: int) -> None:
    """Gauss-Jordan on pivot k, which takes input k into the regression or out of it again."""
    pivot, row, column = A[k, k], A[k] / A[k, k], A[:, k].copy()
    A -= np.outer(column, row)
    A[k], A[:, k], A[k, k] = row, -column / pivot, 1 / pivot


def stepwise(X: Floats, y: Floats, p_enter: float = 0.05, p_remove: float = 0.10) -> StepwiseFit:
    """Regress y (rows,) on the columns of X (rows, inputs) that earn their place.

    Each step drops the weakest input if its p-value exceeds `p_remove`, or else adds the
    strongest other one if its p-value is below `p_enter`.
    """
    n, p = X.shape
    Z = np.column_stack([X, y])
    center = Z.mean(axis=0)
    scale = np.where(np.ptp(Z, axis=0) > 1e-12 * np.abs(center), Z.std(axis=0) * np.sqrt(n), np.inf)
    Z = (Z - center) / scale
    A, inside = Z.T @ Z, np.zeros(p, bool)
    for _ in range(4 * p):
        rss, df, diagonal = max(A[p, p], 1e-14), n - 1 - inside.sum(), A.diagonal()[:p]
        change = A[:p, p] ** 2 / np.maximum(diagonal, _TOLERANCE)
        k = int(np.argmin(np.where(inside, change, np.inf)))
        if not inside[k] or fdtrc(1, df, change[k] * df / rss) <= p_remove:
            gains = np.where(~inside & (diagonal > _TOLERANCE), change, 0.0)
            k = int(np.argmax(gains >= gains.max() * (1 - 1e-9)))  # the first of equals
            F = gains[k] * (df - 1) / max(rss - gains[k], 1e-14)
            if df < 3 or fdtrc(1, df - 1, F) >= p_enter:
                break
        _sweep(A, k)
        inside[k] = not inside[k]
    if not inside.any():
        return StepwiseFit(np.zeros(p), float(center[p]), 0.0)
    coef = np.where(inside, A[:p, p], 0.0) * scale[p] / scale[:p]
    return StepwiseFit(coef, float(center[p] - coef @ center[:p]), float(1 - A[p, p]))
