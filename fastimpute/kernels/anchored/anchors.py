"""Fill gaps by linear models that meet the readings at both ends, with error variances."""

from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.anchored.lags import (
    ENTRY_SIZE,
    LAGS,
    ONE_END,
    TWO_ENDS,
    UNANCHORED,
    entry_at,
    usual_errors,
)
from fastimpute.kernels.anchored.surprise import ROOM_ROWS, Linear, surprise_at
from fastimpute.kernels.anchored.working import LEAST_VARIANCE, WINDOW, WorkingTable
from fastimpute.kernels.policy import Floats, Ints, helper, kernel
from fastimpute.kernels.simd.lanes import DOUBLES, first, lane_of, load, total

FOLDS = 5
# Per estimate: the weights are those of the predictions at the gap, before it and after it.
VALUE, VARIANCE, READ_INPUTS, WEIGHTS, ESTIMATE_SIZE = 0, 1, 2, 3, 6
_NO_BETTER_THAN_A_GUESS = 4.0
# A move from the line is an event at this many standard errors of its inputs, and of its folds.
_EVENT_OVER_INPUTS, _EVENT_OVER_FOLDS = 5.0, 3.0


class Models(NamedTuple):
    """`inputs` (models, most) lists columns, then -1. `coef` (models, 1 + most, lanes) starts with
    the intercept; lane 0 is the model, and the next `FOLDS` are fitted without one fold each.

    `precision` is empty, or (models, most, 1 + most): for each input that the others can stand in
    for, its row of the inverse covariance Λ, after -Λ × the means.
    """

    inputs: Annotated[Ints, "columns most", "-1 <= . < width"]
    coef: Annotated[Floats, "columns most+1 8"]
    lag_tables: Annotated[Floats, "columns 10 9"]
    precision: Annotated[Floats, "columns most most+1"]


def blank_models(count: int, most: int, with_precision: bool = False) -> Models:
    return Models(
        np.full((count, most), -1, np.int64),
        np.zeros((count, 1 + most, DOUBLES)),
        np.zeros((count, LAGS, ENTRY_SIZE)),
        np.zeros((count if with_precision else 0, most, 1 + most)),
    )


@helper()
def _condition(precision: Floats, coef: Floats, x: Floats, D: Floats, least: float) -> float:
    """Move uncertain inputs toward what the others imply, by (Λ + D⁻¹)⁻¹ Λ x on their rows.

    Returns the variance that they still cause, and clears their own variances D.
    """
    chosen, n, sure = np.empty(len(D), np.int64), 0, 0
    for k in range(len(D)):
        if precision[k, k + 1] > 0:
            chosen[n], matters = k, coef[k + 1, 0] ** 2 * D[k] > least
            n, sure = n + matters, sure + (D[k] == 0)
    if n == 0 or sure == 0:
        return 0.0
    A = np.zeros((n, n + 2))
    for a in range(n):
        k = chosen[a]
        for b in range(n):
            A[a, b] = precision[k, chosen[b] + 1]
        for term in range(len(x)):
            A[a, n] += precision[k, term] * x[term]
        A[a, a], A[a, n + 1], D[k] = A[a, a] + 1 / D[k], coef[k + 1, 0], 0.0
    variance = 0.0
    for a in range(n):
        variance += A[a, n + 1] ** 2 / A[a, a]
        for b in range(n):
            factor = A[b, a] / A[a, a] if b != a else 0.0
            for c in range(a, n + 2):
                A[b, c] -= factor * A[a, c]
    for a in range(n):
        x[chosen[a] + 1] -= A[a, n] / A[a, a]
    return variance


@kernel()
def estimate_gaps(work: WorkingTable, models: Models, which: Ints, gaps: Ints, out: Floats) -> None:
    """Estimate each of `gaps` by the model `which`.

    The variance adds four parts: the error on held-out gaps as long, the spread of the models of
    the folds, which grows as inputs leave their range, the error of inputs that are not readings,
    and the surprise in the readings beside the gap. As the second and third outgrow the model's
    gain over plain interpolation, the fill moves toward that.
    """
    at, values, sd = work
    inputs, coef, lag_tables, precision = models
    x, D = np.zeros(1 + inputs.shape[1]), np.zeros(inputs.shape[1])
    places, room = np.empty(WINDOW, np.int32), np.zeros((ROOM_ROWS, WINDOW + 1))
    for g in range(len(which)):
        m, row, j, before, after = which[g], gaps[g, 0], gaps[g, 1], gaps[g, 2], gaps[g, 3]
        count = 0
        while count < len(D) and inputs[m, count] >= 0:
            count += 1
        back = at[row] - at[before] if before >= 0 else np.inf
        ahead = at[after] - at[row] if after >= 0 else np.inf
        near = min(back, ahead)
        if near == np.inf:  # no reading in these rows
            near = lag_tables[m, :, 0].max()
        # The line between both ends is part the nearer end, and part their mean.
        far = near / (back + ahead)
        own = 1 - 2 * far
        one = entry_at(lag_tables, m, ONE_END, near)
        two = entry_at(lag_tables, m, TWO_ENDS, 2 * near * (1 - far))
        mu1, nu1, mu2, nu2 = lane_of(one, 0), lane_of(one, 1), lane_of(two, 0), lane_of(two, 1)
        y_a = far * mu2 + (own * mu1 if back <= ahead else 0.0)
        y_b = far * mu2 + (0.0 if back <= ahead else own * mu1)
        variances, share = two + own * own * (one - two), far if back <= ahead else 1 - far
        # An offset in the residuals is carried into the gap in full, not only by μ.
        model, usual = Linear(inputs, coef, m, count, places, room), usual_errors(lag_tables, m)
        gap, unused, expected = (
            (j, before, after),
            (1 - share - y_a, share - y_b),
            lane_of(variances, 2),
        )
        surprise = surprise_at(work, model, usual, gap, unused, share, back, ahead, expected)
        shift, unexpected = surprise.shift, surprise.variance
        if lane_of(variances, 3) < UNANCHORED / 2:
            y_a, y_b = y_a + surprise.before, y_b + surprise.after
        else:
            shift, unexpected = 0.0, unexpected + surprise.offset**2
        p_a = -y_a - far * nu2 - (own * nu1 if back <= ahead else 0.0)
        p_b = -y_b - far * nu2 - (0.0 if back <= ahead else own * nu1)
        p = 1 + own * nu1 + 2 * far * nu2
        a, b = before if before >= 0 else row, after if after >= 0 else row
        x[0], read = p + p_a + p_b, 0
        for k in range(count):
            c = np.uint64(inputs[m, k])
            x[k + 1] = p * values[row, c] + p_a * values[a, c] + p_b * values[b, c]
            D[k] = (p * sd[row, c]) ** 2 + (p_a * abs(sd[a, c]) + p_b * abs(sd[b, c])) ** 2
            read += sd[row, c] == 0
        noise = together = 0.0
        if len(precision):
            least = 0.1 * expected
            noise = _condition(precision[m], coef[m], x[: count + 1], D[:count], least)
        fills = x[0] * load(coef, (m, 0, 0)) + (y_a * values[a, j] + y_b * values[b, j] + shift)
        for k in range(count):
            fills += x[k + 1] * load(coef, (m, k + 1, 0))
            noise += 0.5 * coef[m, k + 1, 0] ** 2 * D[k]
            together += coef[m, k + 1, 0] * np.sqrt(D[k])
        value = lane_of(fills, 0)
        spread = first(FOLDS + 1, fills - value)
        unsteady, noise = 0.25 * total(spread * spread), noise + 0.5 * together**2
        line = values[a, j] + share * (values[b, j] - values[a, j])
        gain = max(lane_of(variances, 3) - expected, 0.0) + LEAST_VARIANCE
        # A move that stands far above its own uncertainty is an event, and is followed.
        by_chance = _EVENT_OVER_INPUTS**2 * noise + _EVENT_OVER_FOLDS**2 * unsteady
        gain = max(gain, (value - line) ** 2 - by_chance)
        trust = gain / (gain + noise + unsteady) if a != b else 1.0
        value = line + trust * (value - line)
        variance = expected + trust * (noise + unsteady)
        is_usable = inputs[m, 0] >= 0 and variance < _NO_BETTER_THAN_A_GUESS
        out[g, VALUE], out[g, VARIANCE] = value if is_usable else np.nan, variance + unexpected
        out[g, READ_INPUTS] = read
        out[g, WEIGHTS], out[g, WEIGHTS + 1], out[g, WEIGHTS + 2] = (
            trust * p,
            trust * p_a,
            trust * p_b,
        )
