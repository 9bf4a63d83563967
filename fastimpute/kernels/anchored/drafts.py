"""A table with a stand-in in every gap, which fills then replace.

A list of gaps is (gaps, 5): the row, the column, the rows of the readings before and after (or -1),
and the gap's place in the row-major order of all.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.policy import Floats, Ints, helper, kernel

PLACE, GAP_SIZE = 4, 5
LEAST_DOUBT = 1e-30


class Draft(NamedTuple):
    """A table with something in every cell. `doubt` is 0 for a reading, a fill's standard error,
    and minus that of a stand-in, which is interpolated."""

    at: Floats
    values: Floats
    doubt: NDArray[np.float32]

    def take(self, rows: Ints) -> "Draft":
        return Draft(self.at[rows], self.values[rows], self.doubt[rows])


@helper(inline=True)
def stand_in_doubt(lags: Floats, gamma: Floats, column: int, distance: float) -> float:
    """Interpolating across 2d errs by about the variogram at d, and holding a value for d/2 too."""
    high = 0
    while high + 1 < len(lags) and lags[high] < distance:
        high += 1
    low = max(high - 1, 0)
    share = max((lags[high] - distance) / (lags[high] - lags[low]), 0.0) if high else 0.0
    return -np.sqrt(share * gamma[low, column] + (1 - share) * gamma[high, column] + LEAST_DOUBT)


@helper(inline=True)
def settle(draft: Draft, row: int, column: int, value: float, variance: float) -> None:
    draft.values[row, column] = value
    draft.doubt[row, column] = np.sqrt(variance + LEAST_DOUBT)


@kernel()
def outer_readings(X: Floats, start: int, stop: int, first: Ints, last: Ints) -> None:
    """Each column's first and last read row between `start` and `stop`, if it has one."""
    for j in range(X.shape[1]):
        low, high = start, stop - 1
        while low < stop and X[low, j] != X[low, j]:
            low += 1
        if low < stop:
            while X[high, j] != X[high, j]:
                high -= 1
            first[j], last[j] = low, high


@kernel()
def draft_rows(
    X: Floats, rows: Ints, outside: Ints, lags: Floats, gamma: Floats, draft: Draft, gaps: Ints
) -> None:
    """Copy some rows of X into the draft, and list and interpolate their gaps.

    `rows` is their start, their stop and their first gap's place. `outside` (2, columns) has the
    nearest read rows before and after them.
    """
    (at, values, doubt), start, stop = draft, rows[0], rows[1]
    before, after = outside[0].copy(), np.full(X.shape[1], start - 1)
    g, columns = 0, np.empty(X.shape[1] + 1, np.int64)
    for i in range(start, stop):
        count = 0
        for j in range(X.shape[1]):
            values[i, j], columns[count] = X[i, j], j
            count += X[i, j] != X[i, j]
        for j in columns[:count]:
            if after[j] < i:  # a new run of gaps
                before[j], after[j] = i - 1 if i > start else before[j], i + 1
                while after[j] < stop and X[after[j], j] != X[after[j], j]:
                    after[j] += 1
            a, b = before[j], after[j] if after[j] < stop else outside[1, j]
            if a >= 0 and b >= 0:
                share = (at[i] - at[a]) / (at[b] - at[a])
                values[i, j] = X[a, j] + share * (X[b, j] - X[a, j])
                distance = 2 * share * (at[b] - at[i])
            elif a >= 0 or b >= 0:
                values[i, j], distance = X[max(a, b), j], 2 * abs(at[i] - at[max(a, b)])
            else:
                values[i, j], distance = 0.0, np.inf
            doubt[i, j] = stand_in_doubt(lags, gamma, j, distance)
            gaps[g, 0], gaps[g, 1], gaps[g, 2], gaps[g, 3], gaps[g, PLACE] = i, j, a, b, rows[2] + g
            g += 1
