"""Fill gaps by linear models that meet the readings at both ends, with error variances."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.anchored.drafts import LEAST_DOUBT, Draft
from fastimpute.kernels.anchored.ladder import ONE_END, RUNG_SIZE, RUNGS, TWO_ENDS, rung_at
from fastimpute.kernels.policy import Floats, Ints, helper, kernel
from fastimpute.kernels.simd.lanes import DOUBLES, first, lane_of, load, total

FOLDS = 5
# Per estimate: the weights are those of the predictions at the gap, before it and after it.
VALUE, VARIANCE, READ_INPUTS, WEIGHTS, ESTIMATE_SIZE = 0, 1, 2, 3, 6
_NO_BETTER_THAN_A_GUESS = 4.0


class Models(NamedTuple):
    """`inputs` (models, most) lists columns, then -1. `coef` (models, 1 + most, lanes) starts with
    the intercept; lane 0 is the model, and the next `FOLDS` are fitted without one fold each.

    `precision` is empty, or (models, most, 1 + most): for each input that the others can stand in
    for, its row of the inverse covariance Λ, after -Λ × the means.
    """

    inputs: Ints
    coef: Floats
    ladders: Floats
    precision: Floats


def blank_models(count: int, most: int, with_precision: bool = False) -> Models:
    return Models(
        np.full((count, most), -1, np.int64),
        np.zeros((count, 1 + most, DOUBLES)),
        np.zeros((count, RUNGS, RUNG_SIZE)),
        np.zeros((count if with_precision else 0, most, 1 + most)),
    )


@helper()
def _condition(precision: Floats, coef: Floats, x: Floats, doubts: Floats, least: float) -> float:
    """Move doubted inputs toward what the others imply, by (Λ + D⁻¹)⁻¹ Λ x on their rows.

    Returns the variance that they still cause, and clears their `doubts` (variances, D).
    """
    chosen, n, sure = np.empty(len(doubts), np.int64), 0, 0
    for k in range(len(doubts)):
        if precision[k, k + 1] > 0:
            chosen[n], is_doubted = k, coef[k + 1, 0] ** 2 * doubts[k] > least
            n, sure = n + is_doubted, sure + (doubts[k] == 0)
    if n == 0 or sure == 0:
        return 0.0
    A = np.zeros((n, n + 2))
    for a in range(n):
        k = chosen[a]
        for b in range(n):
            A[a, b] = precision[k, chosen[b] + 1]
        for term in range(len(x)):
            A[a, n] += precision[k, term] * x[term]
        A[a, a], A[a, n + 1], doubts[k] = A[a, a] + 1 / doubts[k], coef[k + 1, 0], 0.0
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
def estimate_gaps(draft: Draft, models: Models, which: Ints, gaps: Ints, out: Floats) -> None:
    """Estimate each of `gaps` by the model `which`.

    The variance adds three parts: the error on held-out gaps as long, the spread of the models
    of the folds, which grows as inputs leave their range, and the doubt in the inputs. As the
    last two outgrow the model's gain over plain interpolation, the fill moves toward that.
    """
    at, values, doubt = draft
    inputs, coef, ladders, precision = models
    x, doubts = np.zeros(1 + inputs.shape[1]), np.zeros(inputs.shape[1])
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
        one = rung_at(ladders, m, ONE_END, near)
        two = rung_at(ladders, m, TWO_ENDS, 2 * near * (1 - far))
        mu1, nu1, mu2, nu2 = lane_of(one, 0), lane_of(one, 1), lane_of(two, 0), lane_of(two, 1)
        y_a = far * mu2 + (own * mu1 if back <= ahead else 0.0)
        y_b = far * mu2 + (0.0 if back <= ahead else own * mu1)
        p_a = -y_a - far * nu2 - (own * nu1 if back <= ahead else 0.0)
        p_b = -y_b - far * nu2 - (0.0 if back <= ahead else own * nu1)
        p = 1 + own * nu1 + 2 * far * nu2
        a, b = before if before >= 0 else row, after if after >= 0 else row
        variances = two + own * own * (one - two)
        x[0], count, read = p + p_a + p_b, 0, 0
        while count < len(doubts) and inputs[m, count] >= 0:
            c = np.uint64(inputs[m, count])
            x[count + 1] = p * values[row, c] + p_a * values[a, c] + p_b * values[b, c]
            at_ends = p_a * abs(doubt[a, c]) + p_b * abs(doubt[b, c])
            doubts[count] = (p * doubt[row, c]) ** 2 + at_ends**2
            count, read = count + 1, read + (doubt[row, c] == 0)
        noise = together = 0.0
        if len(precision):
            least = 0.1 * lane_of(variances, 2)
            noise = _condition(precision[m], coef[m], x[: count + 1], doubts[:count], least)
        fills = x[0] * load(coef, (m, 0, 0)) + (y_a * values[a, j] + y_b * values[b, j])
        for k in range(count):
            fills += x[k + 1] * load(coef, (m, k + 1, 0))
            noise += 0.5 * coef[m, k + 1, 0] ** 2 * doubts[k]
            together += coef[m, k + 1, 0] * np.sqrt(doubts[k])
        value = lane_of(fills, 0)
        spread = first(FOLDS + 1, fills - value)
        unsteady, noise = 0.25 * total(spread * spread), noise + 0.5 * together**2
        share = far if back <= ahead else 1 - far
        line = values[a, j] + share * (values[b, j] - values[a, j])
        gain = max(lane_of(variances, 3) - lane_of(variances, 2), 0.0) + LEAST_DOUBT
        # A move that stands far above its own uncertainty is an event, and is followed.
        gain = max(gain, (value - line) ** 2 - 25 * noise - 9 * unsteady)
        trust = gain / (gain + noise + unsteady) if a != b else 1.0
        value = line + trust * (value - line)
        variance = lane_of(variances, 2) + trust * (noise + unsteady)
        is_usable = inputs[m, 0] >= 0 and variance < _NO_BETTER_THAN_A_GUESS
        out[g, VALUE], out[g, VARIANCE] = value if is_usable else np.nan, variance
        out[g, READ_INPUTS] = read
        out[g, WEIGHTS], out[g, WEIGHTS + 1], out[g, WEIGHTS + 2] = (
            trust * p,
            trust * p_a,
            trust * p_b,
        )
