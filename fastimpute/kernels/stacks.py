"""One pass over many series that lie end to end."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array, kernel


class SeriesSummary(NamedTuple):
    """(series, columns) each. With no reading, the rows `first` and `last` are -1 and `mean` NaN.

    `change` is the root mean square of the changes from reading to reading, per row between them.
    """

    readings: Floats
    mean: Floats
    change: Floats
    first: Ints
    last: Ints


@kernel()
def _describe(X: Floats, starts: Ints, sums: Floats, ends: Ints) -> None:
    for k in range(len(starts) - 1):
        for j in range(X.shape[1]):
            count, total, squares, first, last = 0.0, 0.0, 0.0, -1, -1
            for i in range(starts[k], starts[k + 1]):
                x = X[i, j]
                if x == x:
                    if last < 0:
                        first = i
                    else:
                        squares += (x - X[last, j]) ** 2 / (i - last)
                    count, total, last = count + 1, total + x, i
            sums[0, k, j], sums[1, k, j], sums[2, k, j] = count, total, squares
            ends[0, k, j], ends[1, k, j] = first, last


def describe_series(X: Floats, starts: Ints) -> SeriesSummary:
    """Series k has the rows of X from `starts[k]` to `starts[k + 1]`."""
    shape = len(starts) - 1, X.shape[1]
    sums, ends = np.empty((3, *shape)), np.empty((2, *shape), np.int64)
    _describe(as_array(X), as_array(starts, np.int64), sums, ends)
    count, total, squares = sums
    mean = total / np.where(count > 0, count, np.nan)
    return SeriesSummary(
        count, mean, np.sqrt(squares / np.where(count > 1, count - 1, np.nan)), *ends
    )
