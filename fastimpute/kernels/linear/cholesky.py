"""Cholesky solves of a few hundred unknowns, too few to repay a call to LAPACK."""

import numpy as np

from fastimpute.kernels.linear.products import subtract_rows
from fastimpute.kernels.policy import Floats, helper
from fastimpute.kernels.simd.lanes import DOUBLES, load, put


@helper()
def forward(U: Floats, n: int, B: Floats, width: int, factoring: bool | np.bool_) -> bool:
    """B ← U⁻ᵀB on the first n rows and `width` columns.

    With `factoring`, B is U itself and holds A: it becomes the upper factor of A = UᵀU. False
    means that A is not positive definite.
    """
    column = np.empty(n)
    for j in range(n):
        for i in range(j):
            column[i] = U[i, j]
        start = j // DOUBLES * DOUBLES if factoring else 0
        subtract_rows(B, j, column, B[j], start, width)
        if not U[j, j] > 0:
            return False
        inverse = 1.0 / (np.sqrt(U[j, j]) if factoring else U[j, j])
        for k in range(start, width, DOUBLES):
            put(B, (j, k), load(B, (j, k)) * inverse)
    return True
