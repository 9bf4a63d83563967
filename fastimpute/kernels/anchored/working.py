"""The table that the regressions work on, as a batch or as the past of a stream.

Every gap of the working table starts with an interpolated stand-in, which a fill then replaces. A
list of gaps is (gaps, 5): the row, the column, the rows of the readings before and after (or -1),
and the gap's place in row-major order.

A stream appends the row `now`, so its gaps are estimated just as those at the end of a table.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.policy import Floats, Ints, helper, kernel
from fastimpute.kernels.simd import DOUBLES

ROW, COLUMN, BEFORE, AFTER, PLACE, GAP_SIZE = range(6)
LEAST_VARIANCE = 1e-30
WINDOW = DOUBLES  # the rows on each side of a gap that its fill may look at
# The last change and how long it took, then fading sums of a change times the one before, of the
# square of that one, and of their weight.
_CHANGE, _INTERVAL, _PRODUCTS, _SQUARES, _COUNT, MOTION_SIZE = range(6)
_MOST_MOMENTUM = 0.9
_STEADY_CHANGE = 2.0  # a change of more than this many usual ones is a jump, which does not go on
_FADE = 1 - 1 / 100
_PRIOR_READINGS = 8


class WorkingTable(NamedTuple):
    """A table with something in every cell. `sd` is 0 for a reading, a fill's standard error,
    and minus that of a stand-in, which is interpolated."""

    at: Floats
    values: Floats
    sd: NDArray[np.float32]

    def take(self, rows: Ints | slice) -> "WorkingTable":
        return WorkingTable(self.at[rows], self.values[rows], self.sd[rows])


@helper(inline=True)
def stand_in_sd(lags: Floats, gamma: Floats, column: int, distance: float) -> float:
    """Minus the standard error of a stand-in, from the column's variogram at `distance`.

    Interpolating across a span of 2d, or holding a value for d/2, errs by about the variogram at d.
    """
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
            values[i, j] = values[max(a, b), j]
            distance = 2 * abs(at[i] - at[max(a, b)])
        else:
            values[i, j], distance = 0.0, np.inf
        sd[i, j] = stand_in_sd(lags, gamma, j, distance)


class Past(NamedTuple):
    """`last` is the row of each column's last reading, and `motion` (columns, MOTION_SIZE) follows
    its changes. `lags` and `gamma` are the variogram, and bounds are `z` standard errors."""

    work: WorkingTable
    last: Ints
    motion: Floats
    lags: Floats
    gamma: Floats
    z: float
    anchor: bool
    ordered: bool


@kernel()
def open_row(past: Past, now: int, row: Floats, at: float) -> Ints:
    """Write `row` into the table, with the last values standing in. Returns its gaps."""
    (times, values, sd), motion = past.work, past.motion
    gaps, count = np.empty((len(row), GAP_SIZE), np.int64), 0
    times[now] = at
    for j in range(len(row)):
        last = past.last[j]
        if row[j] == row[j]:
            change, before = row[j] - values[last, j], motion[j, _CHANGE]
            motion[j, _PRODUCTS] = _FADE * motion[j, _PRODUCTS] + change * before
            motion[j, _SQUARES] = _FADE * motion[j, _SQUARES] + before * before
            motion[j, _COUNT] = _FADE * motion[j, _COUNT] + 1
            motion[j, _CHANGE], motion[j, _INTERVAL] = change, at - times[last]
            values[now, j], sd[now, j], past.last[j] = row[j], 0.0, now
        else:
            values[now, j] = values[now - 1, j] if past.ordered else 0.0
            age = at - times[last] if past.ordered else np.inf
            sd[now, j] = stand_in_sd(past.lags, past.gamma, j, 2 * age)
            gaps[count, ROW], gaps[count, COLUMN], gaps[count, PLACE] = now, j, count
            gaps[count, BEFORE], gaps[count, AFTER] = last if past.ordered else -1, -1
            count += 1
    return gaps[:count]


@kernel()
def close_row(past: Past, now: int, out: Floats) -> None:
    """Write the fills and their bounds to `out` (3, columns).

    A fill continues its sensor's last change as an AR(1) of the changes predicts, scaled by the
    share of the variance that its inputs leave unexplained.
    """
    (times, values, sd), motion = past.work, past.motion
    for j in range(out.shape[1]):
        if sd[now, j] > 0:
            value = values[now, j]
            age = times[now] - times[past.last[j]]
            count = motion[j, _COUNT]
            move = 0.0
            if past.anchor and motion[j, _PRODUCTS] > 0:
                momentum = min(motion[j, _PRODUCTS] / motion[j, _SQUARES], _MOST_MOMENTUM)
                momentum *= count / (count + _PRIOR_READINGS)
                steps = momentum * (1 - momentum ** (age / motion[j, _INTERVAL])) / (1 - momentum)
                steady = _STEADY_CHANGE * np.sqrt(motion[j, _SQUARES] / count)
                held = stand_in_sd(past.lags, past.gamma, j, 2 * age)
                move = steps * min(max(motion[j, _CHANGE], -steady), steady)
                move *= min((sd[now, j] / held) ** 2, 1.0)
            # The bounds also cover the sensor's stopping.
            value, margin = value + move, np.hypot(past.z * sd[now, j], move)
            out[0, j], out[1, j], out[2, j] = value, value - margin, value + margin
