"""The working table: a stand-in in every gap, which fills then replace.

A list of gaps is (gaps, 5): the row, the column, the rows of the readings before and after (or -1),
and the gap's place in the row-major order of all.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.policy import Floats, Ints, helper, kernel
from fastimpute.kernels.simd.lanes import DOUBLES

ROW, COLUMN, BEFORE, AFTER, PLACE, GAP_SIZE = range(6)
LEAST_VARIANCE = 1e-30
WINDOW = DOUBLES  # the rows on each side of a gap that its fill may look at


class WorkingTable(NamedTuple):
    """A table with something in every cell. `sd` is 0 for a reading, a fill's standard error,
    and minus that of a stand-in, which is interpolated."""

    at: Annotated[Floats, "kept"]
    values: Annotated[Floats, "kept width"]
    sd: Annotated[NDArray[np.float32], "kept width"]

    def take(self, rows: Ints | slice) -> "WorkingTable":
        return WorkingTable(self.at[rows], self.values[rows], self.sd[rows])


@helper(inline=True)
def stand_in_sd(lags: Floats, gamma: Floats, column: int, distance: float) -> float:
    """Interpolating across 2d errs by about the variogram at d, and holding a value for d/2 too."""
    high = 0
    while high + 1 < len(lags) and lags[high] < distance:
        high += 1
    low = max(high - 1, 0)
    share = max((lags[high] - distance) / (lags[high] - lags[low]), 0.0) if high else 0.0
    return -np.sqrt(share * gamma[low, column] + (1 - share) * gamma[high, column] + LEAST_VARIANCE)


@helper(inline=True)
def settle(work: WorkingTable, row: int, column: int, value: float, variance: float) -> None:
    work.values[row, column] = value
    work.sd[row, column] = np.sqrt(variance + LEAST_VARIANCE)


@kernel()
def put_stand_ins(gaps: Ints, lags: Floats, gamma: Floats, work: WorkingTable) -> None:
    """Interpolate the gaps between their readings. A column with none stands at its mean."""
    at, values, sd = work
    for g in range(len(gaps)):
        i, j, a, b = gaps[g, ROW], gaps[g, COLUMN], gaps[g, BEFORE], gaps[g, AFTER]
        if a >= 0 and b >= 0:
            share = (at[i] - at[a]) / (at[b] - at[a])
            values[i, j] = values[a, j] + share * (values[b, j] - values[a, j])
            distance = 2 * share * (at[b] - at[i])
        elif a >= 0 or b >= 0:
            values[i, j], distance = values[max(a, b), j], 2 * abs(at[i] - at[max(a, b)])
        else:
            values[i, j], distance = 0.0, np.inf
        sd[i, j] = stand_in_sd(lags, gamma, j, distance)
