"""Arrays whose rows are whole lanes."""

import numpy as np

from fastimpute.kernels.policy import Floats, helper
from fastimpute.kernels.simd.lanes import DOUBLES


@helper(inline=True)
def padded(size: int) -> int:
    """The next multiple of `DOUBLES`."""
    return (size + DOUBLES - 1) // DOUBLES * DOUBLES


@helper()
def scratch(rows: int, columns: int) -> Floats:
    """Zeros (rows, padded(columns)) that start on a cache line, where loads are twice as fast."""
    width = padded(columns)
    raw = np.zeros(rows * width + DOUBLES)
    skip = -np.int64(raw.ctypes.data // 8) % DOUBLES
    return raw[skip : skip + rows * width].reshape((rows, width))
