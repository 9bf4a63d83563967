"""Fill gaps by linear models that meet the readings at both ends, with error variances."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.ladder import ONE_END, RUNGS, TWO_ENDS, rung_at
from fastimpute.kernels.policy import Floats, Ints, helper, kernel
from fastimpute.kernels.simd import LANES, first, lane, load, total

FOLDS = 5
# Per estimate: the weights are those of the predictions at the gap, before it and after it.
VALUE, VARIANCE, READ_INPUTS, WEIGHTS, ESTIMATE_SIZE = 0, 1, 2, 3, 6
_LEAST_DOUBT = 1e-30
_NO_BETTER_THAN_A_GUESS = 4.0


class Draft(NamedTuple):
    """A table with something in every cell. `doubt` is 0 for a reading, a fill's standard error,
    and minus that of a stand-in, which is interpolated."""

    at: Floats
    values: Floats
    doubt: NDArray[np.float32]


class Models(NamedTuple):
    """`inputs` (models, most) lists columns, then -1. `coef` (models, 1 + most, LANES) starts with
    the intercept; lane 0 is the model, and the next `FOLDS` are fitted without one fold each."""

    inputs: Ints
    coef: Floats
    ladders: Floats


def blank_models(count: int, most: int) -> Models:
    inputs = np.full((count, most), -1, np.int64)
    return Models(inputs, np.zeros((count, 1 + most, LANES)), np.zeros((count, RUNGS, 7)))


@helper(inline=True)
def stand_in_doubt(lags: Floats, gamma: Floats, column: int, distance: float) -> float:
    """Interpolating across 2d errs by about the variogram at d, and holding a value for d/2 too."""
    high = 0
    while high + 1 < len(lags) and lags[high] < distance:
        high += 1
    low = max(high - 1, 0)
    share = max((lags[high] - distance) / (lags[high] - lags[low]), 0.0) if high else 0.0
    return -np.sqrt(share * gamma[low, column] + (1 - share) * gamma[high, column] + _LEAST_DOUBT)


@kernel()
def draft_rows(
    X: Floats,
    start: int,
    stop: int,
    before: Ints,
    after: Ints,
    lags: Floats,
    gamma: Floats,
    draft: Draft,
) -> None:
    """Copy rows of X into the draft, and interpolate their gaps, whose ends are given in order."""
    at, values, doubt = draft
    g = 0
    for i in range(start, stop):
        for j in range(X.shape[1]):
            values[i, j] = X[i, j]
        for j in range(X.shape[1]):
            if X[i, j] != X[i, j]:
                a, b = before[g], after[g]
                if a >= 0 and b >= 0:
                    share = (at[i] - at[a]) / (at[b] - at[a])
                    values[i, j] = X[a, j] + share * (X[b, j] - X[a, j])
                    distance = 2 * share * (at[b] - at[i])
                elif a >= 0 or b >= 0:
                    values[i, j], distance = X[max(a, b), j], 2 * abs(at[i] - at[max(a, b)])
                else:
                    values[i, j], distance = 0.0, np.inf
                doubt[i, j] = stand_in_doubt(lags, gamma, j, distance)
                g += 1


@helper(inline=True)
def settle(draft: Draft, row: int, column: int, value: float, variance: float) -> None:
    draft.values[row, column] = value
    draft.doubt[row, column] = np.sqrt(variance + _LEAST_DOUBT)


@kernel()
def estimate_gaps(draft: Draft, models: Models, which: Ints, gaps: Ints, out: Floats) -> None:
    """Estimate each of `gaps` (row, column, rows before and after or -1) by the model `which`.

    The variance adds three parts: the error on held-out gaps as long, the spread of the models
    of the folds, which grows as inputs leave their range, and the doubt in the inputs.
    """
    at, values, doubt = draft
    inputs, coef, ladders = models
    for g in range(len(which)):
        m, row, j, before, after = which[g], gaps[g, 0], gaps[g, 1], gaps[g, 2], gaps[g, 3]
        back = at[row] - at[before] if before >= 0 else np.inf
        ahead = at[after] - at[row] if after >= 0 else np.inf
        near = min(back, ahead)
        if near == np.inf:  # no reading in these rows
            near = ladders[m, :, 0].max()
        # The line between both ends is part the nearer end, and part their mean.
        far = near / (back + ahead)
        own = 1 - 2 * far
        mu1, nu1, variance1 = rung_at(ladders, m, ONE_END, near)
        mu2, nu2, variance2 = rung_at(ladders, m, TWO_ENDS, 2 * near * (1 - far))
        y_a = far * mu2 + (own * mu1 if back <= ahead else 0.0)
        y_b = far * mu2 + (0.0 if back <= ahead else own * mu1)
        p_a = -y_a - far * nu2 - (own * nu1 if back <= ahead else 0.0)
        p_b = -y_b - far * nu2 - (0.0 if back <= ahead else own * nu1)
        p = 1 + own * nu1 + 2 * far * nu2
        a, b = before if before >= 0 else row, after if after >= 0 else row
        fills = (p + p_a + p_b) * load(coef, (m, 0, 0)) + (y_a * values[a, j] + y_b * values[b, j])
        apart = together = 0.0
        read = 0
        for k in range(inputs.shape[1]):
            c = inputs[m, k]
            if c < 0:
                break
            x = p * values[row, c] + p_a * values[a, c] + p_b * values[b, c]
            fills += x * load(coef, (m, k + 1, 0))
            here, at_ends = p * abs(doubt[row, c]), p_a * abs(doubt[a, c]) + p_b * abs(doubt[b, c])
            apart += coef[m, k + 1, 0] ** 2 * (here * here + at_ends * at_ends)
            together += coef[m, k + 1, 0] * here
            read += doubt[row, c] == 0
        value = lane(fills, 0)
        spread = first(FOLDS + 1, fills - value)
        variance = own * own * variance1 + (1 - own * own) * variance2
        variance += 0.25 * total(spread * spread) + 0.5 * (apart + together * together)
        is_usable = inputs[m, 0] >= 0 and variance < _NO_BETTER_THAN_A_GUESS
        out[g, VALUE], out[g, VARIANCE] = value if is_usable else np.nan, variance
        out[g, READ_INPUTS] = read
        out[g, WEIGHTS], out[g, WEIGHTS + 1], out[g, WEIGHTS + 2] = p, p_a, p_b
