"""What the readings beside a gap say about a model: an offset to follow, and errors to cover.

The lag table assumes that residuals r = y - p behave as they did at the fit. After a drift or a
step, and inside an event, they do not. Each test here shrinks its finding by the non-negative
garrote, so that residuals of the usual size change nothing.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.anchored.lags import SPAN_TOLERANCE, UsualErrors
from fastimpute.kernels.anchored.working import (
    AFTER,
    BEFORE,
    COLUMN,
    LEAST_VARIANCE,
    WINDOW,
    WorkingTable,
)
from fastimpute.kernels.policy import Floats, Ints, helper
from fastimpute.kernels.simd.lanes import after, item

# In standard errors. A single residual has heavier tails than a mean of several.
_OFFSET_LIMIT, _JUMP_LIMIT = 2.5, 3.0
# Errors beside the gap may be this much above their usual variance by chance.
_CHANCE_EXCESS = 0.6
# Carried this many readings from where it was seen, an offset is as uncertain as it is large.
_OFFSET_LIFE = 64
# However steady, an offset seen in n readings is expected to last n times this many of their spans.
_LIFE_PER_READING = 4


class Surprise(NamedTuple):
    """The `offset` to add to a fill, and the `variance` to add to its error.

    The offset is `before` and `after` times the residuals at the gap's ends, plus `shift`.
    """

    offset: float
    before: float
    after: float
    shift: float
    variance: float


class Side(NamedTuple):
    """The residuals on one side of a gap: at its `end`, and at the `next` reading out.

    `offset` is the part of their mean that chance cannot explain, and `share` its share of that
    mean. A jump of `end` from it is real if its square passes `limit`. `scatter` is their variance,
    and `rate` the square of how fast they move along the axis. `squares` sums the squared errors
    of `pairs` readings, each filled from the one beside it, over their usual variance.
    """

    end: float
    next: float
    offset: float
    share: float
    limit: float
    scatter: float
    rate: float
    squares: float
    pairs: int


@helper(inline=True)
def _garrote(value: float, limit: float) -> float:
    """The share of `value` to keep: none until its square passes `limit`, and nearly all far on."""
    return 1.0 - limit / (value * value) if value * value > limit else 0.0


@helper()
def _read_side(
    work: WorkingTable, inputs: Ints, coef: Floats, usual: UsualErrors, j: int, end: int, step: int
) -> Side:
    """Column j's residuals in `WINDOW` rows, from its reading in row `end` (or -1) on by `step`."""
    if end < 0:
        return Side(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0)
    at, values, sd = work
    n = pairs = 0
    first = second = sum_r = sum_rr = sum_e = sum_ee = last_r = last_p = last_at = 0.0
    for i in range(end, min(max(end + step * WINDOW, -1), len(at)), step):
        if item(sd, (i, j)) != 0:
            continue
        p, k = item(coef, (0, 0)), 0
        while k < len(inputs):
            p, k = p + item(coef, (k + 1, 0)) * item(values, (i, item(inputs, k))), after(k)
        r = item(values, (i, j)) - p
        first, second = r if n == 0 else first, r if n == 1 else second
        if n and abs(item(at, i) - last_at) <= SPAN_TOLERANCE * usual.spacing:
            e = last_r - usual.mu * r - usual.nu * (last_p - p)
            sum_e, sum_ee, pairs = sum_e + e, sum_ee + e * e, pairs + 1
        n, sum_r, sum_rr = n + 1, sum_r + r, sum_rr + r * r
        last_r, last_p, last_at = r, p, item(at, i)
    blur = 0.0  # of the residuals, by inputs that are not readings
    for k in range(len(inputs)):
        blur += (item(coef, (k + 1, 0)) * item(sd, (end, item(inputs, k)))) ** 2
    mean, scatter = sum_r / n, (sum_rr - sum_r * sum_r / n) / max(n - 1, 1)
    by_chance = usual.regression * (usual.persistence + (1 - usual.persistence) / n) + blur
    share = _garrote(mean, _OFFSET_LIMIT**2 * max(by_chance, scatter / n))
    bias = (1 - usual.mu) * share * mean
    squares = (sum_ee - 2 * bias * sum_e + pairs * bias * bias) / usual.nearest
    limit = _JUMP_LIMIT**2 * (usual.regression + blur)
    # On a steady slope b, the scatter over a span s is (b s)² / 12.
    span = abs(item(at, end) - last_at) + usual.spacing
    rate = 12 * max(scatter - (1 + _CHANCE_EXCESS) * usual.nearest - blur, 0.0) / span**2
    rate += (mean / (_LIFE_PER_READING * n * span)) ** 2
    second = second if n > 1 else share * mean
    return Side(first, second, share * mean, share, limit, scatter, rate, squares, pairs)


@helper(inline=True)
def _level_at(side: Side, other_end: float, distance: float) -> tuple[float, float, float]:
    """The residual to carry `distance` into the gap, its share of `side.end`, and what is left out.

    A jump at the very end counts as far as the next reading or the gap's other end confirms it;
    otherwise it may be a lone spike. A level that the other end does not share is expected to last
    as long as it takes to build up, so a step or a slow drift goes on and a burst fades.
    """
    jump, confirmed = side.end - side.offset, 0.0
    whole = side.offset + _garrote(jump, side.limit) * jump
    if whole == 0:
        return 0.0, 0.0, 0.0
    if jump * jump > side.limit:
        confirmed = max((side.next - side.offset) / jump, (other_end - side.offset) / jump)
        confirmed = min(max(confirmed, 0.0), 1.0)
    taken = confirmed * _garrote(confirmed * jump, side.limit)
    level, share = side.offset + taken * jump, side.share + taken * (1 - side.share)
    square = level * level + LEAST_VARIANCE
    lasting = max(square / (square + side.rate * distance**2), min(other_end * level / square, 1.0))
    return lasting * level, lasting * share, whole - lasting * level


@helper()
def surprise_at(
    work: WorkingTable,
    inputs: Ints,
    coef: Floats,
    usual: UsualErrors,
    gap: Ints,
    unused: tuple[float, float],
    share: float,
    back: float,
    ahead: float,
    variance: float,
) -> Surprise:
    """The surprise beside a `gap` that lies a `share` of the way between its ends.

    They are `back` and `ahead` away. Its fill has left these shares of their residuals `unused`,
    and expects this `variance`.
    """
    a = _read_side(work, inputs, coef, usual, gap[COLUMN], gap[BEFORE], np.int64(-1))
    b = _read_side(work, inputs, coef, usual, gap[COLUMN], gap[AFTER], np.int64(1))
    level_a, taken_a, left_a = _level_at(a, b.end, back)
    level_b, taken_b, left_b = _level_at(b, a.end, ahead)
    offset = unused[0] * level_a + unused[1] * level_b
    before, after = unused[0] * taken_a, unused[1] * taken_b
    # A step between the ends may lie anywhere, and what was left out may be real.
    added = share * (1 - share) * min((level_a - level_b) ** 2, (a.end - b.end) ** 2)
    added += (((1 - share) * left_a) ** 2 + (share * left_b) ** 2) / 3
    level = (1 - share) * level_a + share * level_b
    distance = 1 / (1 / back + 1 / ahead + LEAST_VARIANCE)
    added += level**2 * min(distance / (_OFFSET_LIFE * usual.spacing), 1.0) ** 2
    # An offset is a mean over the window, and lags if it is moving.
    added += unused[0] ** 2 * a.share * a.scatter / 2 + unused[1] ** 2 * b.share * b.scatter / 2
    # More noise would add to the variance and more movement multiply it, so this lies between.
    excess = (a.squares + b.squares) / max(a.pairs + b.pairs, 1) - 1 - _CHANCE_EXCESS
    added += max(excess, 0.0) * np.sqrt(variance * min(usual.nearest, variance))
    return Surprise(offset, before, after, offset - before * a.end - after * b.end, added)
