"""A series at the same time of other days, leaving out the readings inside a gap."""

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.policy import Floats, Ints, as_array, kernel
from fastimpute.kernels.simd.lanes import item


@kernel()
def _means(
    y: Floats, others: NDArray[np.int32], weights: Floats, rows: Ints, ends: Ints, out: Floats
) -> None:
    for i in range(rows.shape[1]):
        before, after = ends[0, i], ends[1, i]
        for part in range(len(rows)):
            start, total, weight = rows[part, i] * len(weights), 0.0, 0.0
            for k in range(len(weights)):
                other = item(others, start + k)
                value = item(y, max(other, 0))
                counts = (other >= 0) & (value == value) & ((other <= before) | (other >= after))
                total += item(weights, k) * value if counts else 0.0
                weight += item(weights, k) * counts
            out[part, i] = total / weight


def same_time_means(
    y: Floats, others: NDArray[np.int32], weights: Floats, rows: Ints, ends: Ints
) -> Floats:
    """For `rows` (any, gaps), weighted means of y over the rows `others[row]`.

    They leave out any that is -1, is missing, or lies between the gap's `ends` (2, gaps), and are
    NaN if none is left.
    """
    out = np.empty(rows.shape)
    _means(
        as_array(y),
        as_array(others, np.int32),
        as_array(weights),
        as_array(rows, np.int64),
        as_array(ends, np.int64),
        out,
    )
    return out
