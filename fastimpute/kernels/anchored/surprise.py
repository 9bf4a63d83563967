"""What the readings beside a gap say about a model: an offset to follow, and errors to cover.

The lag table assumes that residuals r = y - p behave as they did at the fit. After a drift or a
step, and inside an event, they do not. Each test here shrinks its finding by the non-negative
garrote, so that residuals of the usual size change nothing.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.anchored.lags import SPAN_TOLERANCE, UsualErrors
from fastimpute.kernels.anchored.working import (
    LEAST_VARIANCE,
    WINDOW,
    WorkingTable,
)
from fastimpute.kernels.policy import Floats, Ints, helper, integer
from fastimpute.kernels.simd.bits import lowest_bit, set_bits
from fastimpute.kernels.simd.lanes import (
    first,
    gather,
    item,
    lane_of,
    load,
    put,
    splat,
    total,
    where_at_most,
)

_AT, _R, _P, ROOM_ROWS = range(4)
# In standard errors. A single residual has heavier tails than a mean of several.
_OFFSET_LIMIT, _JUMP_LIMIT = 2.5, 3.0
# Errors beside the gap may be this much above their usual variance by chance.
_CHANCE_EXCESS = 0.6
# Carried this many readings from where it was seen, an offset is as uncertain as it is large.
_OFFSET_LIFE = 64
# However steady, an offset seen in n readings is expected to last n times this many of their spans.
_LIFE_PER_READING = 4


class Linear(NamedTuple):
    """Model `m` of `inputs` and `coef`, which has `size` inputs.

    `places` (WINDOW,) and `room` (ROOM_ROWS, WINDOW + 1), whose last column is zeros, are for work.
    """

    inputs: Ints
    coef: Floats
    m: int
    size: int
    places: NDArray[np.int32]
    room: Floats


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
    pairs: float


@helper(inline=True)
def _garrote(value: float, limit: float) -> float:
    """The share of `value` to keep: none until its square passes `limit`, and nearly all far on."""
    return 1.0 - limit / (value * value) if value * value > limit else 0.0


@helper(inline=True)
def _read_side(
    work: WorkingTable, model: Linear, usual: UsualErrors, j: int, end: int, step: int
) -> Side:
    """Column j's residuals in `WINDOW` rows, from its reading in row `end` (or -1) on by `step`."""
    if end < 0:
        return Side(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    (at, values, sd), (inputs, coef, m, size, places, room) = work, model
    rows, read, width = end + 1 if step < 0 else len(at) - end, 0, values.shape[1]
    for k in range(WINDOW):
        read |= ((item(sd, (end + min(k, rows - 1) * step, j)) == 0) & (k < rows)) << k
    n = set_bits(read)
    for k in range(WINDOW):  # a lane for each reading, and the end's again in the rest
        away, read = lowest_bit(read) % 64 * step, read & (read - 1)
        put(places, k, away * width)
        put(room, (_AT, k), step * item(at, end + away))
    p, blur = splat(item(coef, (m, 0, 0))), 0.0  # `blur` is by inputs that are not readings
    for k in range(size):
        cell, slope = end * width + item(inputs, (m, k)), item(coef, (m, k + 1, 0))
        p, blur = p + slope * gather(values, cell, places), blur + (slope * item(sd, cell)) ** 2
    r = gather(values, end * width + j, places) - p
    put(room, (_R, 0), r)
    put(room, (_P, 0), p)
    mean = total(first(n, r)) / n
    scatter = total(first(n, (r - mean) * (r - mean))) / max(n - 1, 1)
    by_chance = usual.regression * (usual.persistence + (1 - usual.persistence) / n) + blur
    share = _garrote(mean, _OFFSET_LIMIT**2 * max(by_chance, scatter / n))
    offset, limit = share * mean, _JUMP_LIMIT**2 * (usual.regression + blur)
    apart = load(room, (_AT, 1)) - load(room, (_AT, 0))
    paired = where_at_most(apart, SPAN_TOLERANCE * usual.spacing, first(n - 1, splat(1.0)), 0.0)
    errors = r - offset - usual.mu * (load(room, (_R, 1)) - offset)
    errors -= usual.nu * (p - load(room, (_P, 1)))
    squares = total(paired * errors * errors) / usual.nearest
    # On a steady slope b, the scatter over a span s is (b s)² / 12.
    moving = 12 * max(scatter - (1 + _CHANCE_EXCESS) * usual.nearest - blur, 0.0)
    rate = (moving + (mean / (_LIFE_PER_READING * n)) ** 2) / (n * usual.spacing) ** 2
    second = lane_of(r, 1) if n > 1 else offset
    return Side(lane_of(r, 0), second, offset, share, limit, scatter, rate, squares, total(paired))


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


@helper(inline=True)
def surprise_at(
    work: WorkingTable,
    model: Linear,
    usual: UsualErrors,
    gap: tuple[int, int, int],
    unused: tuple[float, float],
    share: float,
    back: float,
    ahead: float,
    variance: float,
) -> Surprise:
    """The surprise beside a `gap` (column, before, after), a `share` of the way between its ends.

    They are `back` and `ahead` away. Its fill has left these shares of their residuals `unused`,
    and expects this `variance`.
    """
    a = _read_side(work, model, usual, gap[0], gap[1], integer(-1))
    b = _read_side(work, model, usual, gap[0], gap[2], integer(1))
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
    excess = (a.squares + b.squares) / max(a.pairs + b.pairs, 1.0) - 1 - _CHANCE_EXCESS
    added += max(excess, 0.0) * np.sqrt(variance * min(usual.nearest, variance))
    return Surprise(offset, before, after, offset - before * a.end - after * b.end, added)
