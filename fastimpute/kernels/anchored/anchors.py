"""Fill gaps by linear models that meet the readings at both ends, with error variances.

With prediction p and residual r = y - p, a hidden residual is estimated as

    μ r̄ + ν (p - p̄),

where the bar is the value at one end of the gap, or the line between both. So μ = 1, ν = -1 is
plain interpolation and μ = ν = 0 the plain regression. Each entry of a lag table holds a distance;
then μ, ν, the error variance and that of plain interpolation for one end; then the same for two.

The lag table assumes that residuals r = y - p behave as they did at the fit. After a drift or a
step, and inside an event, they do not. So the residuals beside each gap are tested for an offset to
follow and for extra variance. Each finding is shrunk by the non-negative garrote, so that residuals
of the usual size change nothing.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.anchored.working import LEAST_VARIANCE, WINDOW, WorkingTable
from fastimpute.kernels.policy import Floats, Ints, helper, integer, kernel
from fastimpute.kernels.simd import (
    DOUBLES,
    first,
    gather,
    item,
    lane_of,
    load,
    lowest_bit,
    put,
    set_bits,
    splat,
    total,
    where_at_most,
)

FOLDS = 5
# Per estimate: the weights are those of the predictions at the gap, before it and after it.
VALUE, VARIANCE, READ_INPUTS, WEIGHTS, ESTIMATE_SIZE = 0, 1, 2, 3, 6
_NO_BETTER_THAN_A_GUESS = 4.0
# A move from the line is an event at this many standard errors of its inputs, and of its folds.
_EVENT_OVER_INPUTS, _EVENT_OVER_FOLDS = 5.0, 3.0
LAGS = 10  # the last stays empty, to end a search and to pad a load
ONE_END, TWO_ENDS, ENTRY_SIZE = 1, 5, 9
_UNANCHORED = 1e9  # as the variance of interpolation, it keeps fills from leaning on it
_GROWTH = 3
_LEAST_TRIALS = 6
_SPAN_TOLERANCE = 2.51
_AT, _R, _P, ROOM_ROWS = range(4)
# In standard errors. A single residual has heavier tails than a mean of several.
_OFFSET_LIMIT, _JUMP_LIMIT = 2.5, 3.0
# Errors beside the gap may be this much above their usual variance by chance.
_CHANCE_EXCESS = 0.6
# Carried this many readings from where it was seen, an offset is as uncertain as it is large.
_OFFSET_LIFE = 64
# However steady, an offset seen in n readings is expected to last n times this many of their spans.
_LIFE_PER_READING = 4
Pair = tuple[float, float]


class Models(NamedTuple):
    """`inputs` (models, most) lists columns, then -1. `coef` (models, 1 + most, lanes) starts with
    the intercept; lane 0 is the model, and the next `FOLDS` are fitted without one fold each.

    `precision` is empty, or (models, most, 1 + most): for each input that the others can stand in
    for, its row of the inverse covariance Λ, after -Λ × the means.
    """

    inputs: Ints
    coef: Floats
    lag_tables: Floats
    precision: Floats


def blank_models(count: int, most: int, with_precision: bool = False) -> Models:
    return Models(
        np.full((count, most), -1, np.int64),
        np.zeros((count, 1 + most, DOUBLES)),
        np.zeros((count, LAGS, ENTRY_SIZE)),
        np.zeros((count if with_precision else 0, most, 1 + most)),
    )


class UsualErrors(NamedTuple):
    """How a model erred at the fit: the variance of the plain `regression`, and that of a fill
    from the `nearest` reading, `spacing` away, by `mu` and `nu`.

    `persistence` is the share of a residual that the next keeps, or 1 if that is unknown.
    """

    regression: float
    nearest: float
    spacing: float
    mu: float
    nu: float
    persistence: float


@helper()
def _typical_span(at: Floats, m: int, lag: int) -> float:
    """The median, over nine places, of the distance across twice `lag` readings."""
    stride, best = (m - 2 * lag - 1) / 9, 0.0
    for a in range(9):
        i, below = int((a + 0.5) * stride), 0
        span = at[i + 2 * lag] - at[i]
        for b in range(9):
            k = int((b + 0.5) * stride)
            below += at[k + 2 * lag] - at[k] < span
        best = max(best, span if below <= 4 else 0.0)
    return best


@helper(inline=True)
def _add(sums: Any, r: Any, carried: Any, change: Any) -> Any:
    rc, rq, cc, cq, qq = sums
    rc, rq = rc + r * carried, rq + r * change
    return rc, rq, cc + carried * carried, cq + carried * change, qq + change * change


@helper()
def _fit_entry(sums: Any, rr: float, scale: float, entry: Floats, side: int) -> None:
    """Least squares for μ in [0, 1] and ν in [-1, 0]."""
    rc, rq, cq = total(sums[0]), total(sums[1]), total(sums[3])
    cc, qq = total(sums[2]) + 1e-200, total(sums[4]) + 1e-200
    nu = (rq * cc - rc * cq) / max(cc * qq - cq * cq, 1e-12 * cc * qq + 1e-300)
    mu = min(max((rc - min(max(nu, -1.0), 0.0) * cq) / cc, 0.0), 1.0)
    nu = min(max((rq - mu * cq) / qq, -1.0), 0.0)
    left = rr - 2 * (mu * rc + nu * rq) + mu * mu * cc + 2 * mu * nu * cq + nu * nu * qq
    entry[side] = mu
    entry[side + 1] = nu
    entry[side + 2] = max(left, 1e-14 * rr) * scale
    entry[side + 3] = max((rr - 2 * (rc - rq) + cc - 2 * cq + qq) * scale, entry[side + 2])


@kernel()
def calibrate(
    at: Floats, y: Floats, P: Floats, weight: Floats, edges: Ints, anchor: bool, lag_table: Floats
) -> None:
    """Fill `lag_table` from readings y at `at`, each tried as a gap if its `weight` is 1.

    Readings `edges[f]` to `edges[f + 1]` are predicted by `P[f]`, a model fitted without them.
    The arrays run on for `DOUBLES` finite entries. The last entry used has the plain regression.
    """
    m, zero = edges[-1], splat(0.0)
    squares = count = zero
    for f in range(len(edges) - 1):
        for i in range(edges[f], edges[f + 1], DOUBLES):
            w = first(edges[f + 1] - i, load(weight, i))
            r = load(y, i) - load(P, (f, i))
            squares, count = squares + w * r * r, count + w
    variance = total(squares) / total(count) * (1 + 3 / total(count))
    lag_table.fill(0.0)
    entry, lag, reach = 0, integer(1), 0.0
    while anchor and 3 * lag < m and entry < LAGS - 2:
        typical = _typical_span(at, m, lag)
        longest, shortest = typical * _SPAN_TOLERANCE, typical / _SPAN_TOLERANCE
        # Neighbouring trials of a long gap are much alike, so some are skipped.
        stride = DOUBLES * max(min(1 + lag // 8, 4, m // 256), 1)
        one = two = (zero, zero, zero, zero, zero)
        squares = count = distance = zero
        for f in range(len(edges) - 1):
            stop = min(edges[f + 1], m - lag)
            for i in range(max(edges[f], lag), stop, stride):
                start = load(at, i - lag)
                back, span = load(at, i) - start, load(at, i + lag) - start
                w = first(stop - i, load(weight, i))
                w = where_at_most(span, longest, where_at_most(span, shortest, 0.0, w), 0.0)
                share = where_at_most(w, 0.0, 0.0, back / span)
                p = load(P, (f, i))
                p_back = load(P, (f, i - lag))
                p_ahead = load(P, (f, i + lag))
                r, r_back = w * (load(y, i) - p), w * (load(y, i - lag) - p_back)
                r_ahead, change = load(y, i + lag) - p_ahead, w * (p - p_back)
                one = _add(one, r, r_back, change)
                line = r_back + share * (r_ahead - r_back)
                two = _add(two, r, line, change - share * (p_ahead - p_back))
                squares, count, distance = squares + r * r, count + w, distance + w * back
        trials = total(count)
        if trials >= _LEAST_TRIALS and total(distance) / trials > 1.2 * reach:
            lag_table[entry, 0] = reach = total(distance) / trials
            # Long trials overlap, so they count as few, and fitting μ and ν biases their error low.
            scale = (1 + 3 / trials + 2 * lag / m) / trials
            _fit_entry(one, total(squares), scale, lag_table[entry], integer(ONE_END))
            _fit_entry(two, total(squares), scale, lag_table[entry], integer(TWO_ENDS))
            entry += 1
        lag *= _GROWTH
    lag_table[entry, 0] = _GROWTH * reach if entry else max(at[m - 1] - at[0], 1e-300)
    for side in (ONE_END, TWO_ENDS):
        last = lag_table[max(entry - 1, 0)]
        lag_table[entry, side + 2] = max(variance, last[side + 2])
        lag_table[entry, side + 3] = max(last[side + 3], 2.0) if anchor else _UNANCHORED


@helper(inline=True)
def _usual_errors(lag_tables: Floats, m: int) -> UsualErrors:
    last = 0
    while last < LAGS - 2 and lag_tables[m, last + 1, 0] > 0:
        last += 1
    entry = load(lag_tables, (m, 0, ONE_END))
    mu, nu, nearest = lane_of(entry, 0), lane_of(entry, 1), lane_of(entry, 2)
    regression, spacing = lag_tables[m, last, ONE_END + 2], lag_tables[m, 0, 0]
    return UsualErrors(regression, nearest + LEAST_VARIANCE, spacing, mu, nu, mu if last else 1.0)


@helper(inline=True)
def _entry_at(lag_tables: Floats, m: int, side: int, distance: float) -> Any:
    """Model m's four entries at a distance, as lanes. Past the last, variances still grow."""
    high = 0
    while high < LAGS - 2 and lag_tables[m, high, 0] < distance and lag_tables[m, high + 1, 0] > 0:
        high += 1
    reach, low = lag_tables[m, high, 0], max(high - 1, 0)
    entries = load(lag_tables, (m, high, side))
    if distance >= reach:
        return entries * np.sqrt(np.sqrt(distance / reach))
    share = (reach - distance) / (reach - lag_tables[m, low, 0]) if high else 0.0
    return entries + share * (load(lag_tables, (m, low, side)) - entries)


class LinearModel(NamedTuple):
    """Model `m` of `inputs` and `coef`, which has `size` inputs.

    `places` (WINDOW,) and `room` (ROOM_ROWS, WINDOW + 1), whose last column is zeros, are for work.
    """

    inputs: Ints
    coef: Floats
    m: int
    size: int
    places: NDArray[np.int32]
    room: Floats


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
    """The non-negative garrote: the share of `value` to keep, max(1 - limit / value², 0)."""
    return 1.0 - limit / (value * value) if value * value > limit else 0.0


@helper(inline=True)
def _read_side(
    work: WorkingTable, model: LinearModel, usual: UsualErrors, j: int, end: int, step: int
) -> Side:
    """Column j's residuals in `WINDOW` rows, from its reading in row `end` (or -1) on by `step`."""
    if end < 0:
        return Side(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    (at, values, sd), (inputs, coef, m, size, places, room) = work, model
    rows = end + 1 if step < 0 else len(at) - end
    read, is_inside, previous = 0, True, -np.inf
    width = values.shape[1]
    for k in range(WINDOW):
        row = end + min(k, rows - 1) * step
        is_inside &= step * item(at, row) > previous  # the axis starts again with each site
        previous = step * item(at, row)
        read |= ((item(sd, (row, j)) == 0) & is_inside) << k
    n = set_bits(read)
    for k in range(WINDOW):  # a lane for each reading; spare lanes repeat the end
        away, read = lowest_bit(read) % 64 * step, read & (read - 1)
        put(places, k, away * width)
        put(room, (_AT, k), step * item(at, end + away))
    p, blur = splat(item(coef, (m, 0, 0))), 0.0  # the variance from inputs that are fills
    for k in range(size):
        cell, slope = end * width + item(inputs, (m, k)), item(coef, (m, k + 1, 0))
        p = p + slope * gather(values, cell, places)
        blur = blur + (slope * item(sd, cell)) ** 2
    r = gather(values, end * width + j, places) - p
    put(room, (_R, 0), r)
    put(room, (_P, 0), p)
    mean = total(first(n, r)) / n
    scatter = total(first(n, (r - mean) * (r - mean))) / max(n - 1, 1)
    by_chance = usual.regression * (usual.persistence + (1 - usual.persistence) / n) + blur
    share = _garrote(mean, _OFFSET_LIMIT**2 * max(by_chance, scatter / n))
    offset, limit = share * mean, _JUMP_LIMIT**2 * (usual.regression + blur)
    apart = load(room, (_AT, 1)) - load(room, (_AT, 0))
    paired = where_at_most(apart, _SPAN_TOLERANCE * usual.spacing, first(n - 1, splat(1.0)), 0.0)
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
    level = side.offset + taken * jump
    share = side.share + taken * (1 - side.share)
    square = level * level + LEAST_VARIANCE
    lasting = max(square / (square + side.rate * distance**2), min(other_end * level / square, 1.0))
    return lasting * level, lasting * share, whole - lasting * level


@helper(inline=True)
def _surprise(
    a: Side, b: Side, usual: UsualErrors, away: Pair, unused: Pair, share: float, variance: float
) -> tuple[float, float, float, float]:
    """What the sides of a gap add to a fill: an offset, the shares of the residuals at the two
    ends that it contains, and a variance.

    The cell lies a `share` of the way between the gap's ends, which are `away` back and ahead.
    The lag table's fill leaves the shares `unused` of their residuals, and has this `variance`.
    """
    back, ahead = away
    level_a, taken_a, left_a = _level_at(a, b.end, back)
    level_b, taken_b, left_b = _level_at(b, a.end, ahead)
    offset = unused[0] * level_a + unused[1] * level_b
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
    return offset, unused[0] * taken_a, unused[1] * taken_b, added


@helper()
def _condition(precision: Floats, coef: Floats, x: Floats, D: Floats, least: float) -> float:
    """Move uncertain inputs toward what the others imply, by (Λ + D⁻¹)⁻¹ Λ x on their rows.

    Returns the variance that they still add to the fill, and sets their variances D to zero.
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
    places = np.empty(WINDOW, np.int32)
    room = np.zeros((ROOM_ROWS, WINDOW + 1))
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
        near_share = 1 - 2 * far
        one = _entry_at(lag_tables, m, ONE_END, near)
        two = _entry_at(lag_tables, m, TWO_ENDS, 2 * near * (1 - far))
        mu1, nu1, mu2, nu2 = lane_of(one, 0), lane_of(one, 1), lane_of(two, 0), lane_of(two, 1)
        y_a = far * mu2 + (near_share * mu1 if back <= ahead else 0.0)
        y_b = far * mu2 + (0.0 if back <= ahead else near_share * mu1)
        variances = two + near_share * near_share * (one - two)
        share = far if back <= ahead else 1 - far
        model = LinearModel(inputs, coef, m, count, places, room)
        usual, expected = _usual_errors(lag_tables, m), lane_of(variances, 2)
        side_a = _read_side(work, model, usual, j, before, integer(-1))
        side_b = _read_side(work, model, usual, j, after, integer(1))
        # An offset in the residuals is carried into the gap in full, not only by μ.
        offset, more_a, more_b, unexpected = _surprise(
            side_a, side_b, usual, (back, ahead), (1 - share - y_a, share - y_b), share, expected
        )
        if lane_of(variances, 3) < _UNANCHORED / 2:
            y_a, y_b = y_a + more_a, y_b + more_b
            shift = offset - more_a * side_a.end - more_b * side_b.end
        else:
            shift, unexpected = 0.0, unexpected + offset**2
        p_a = -y_a - far * nu2 - (near_share * nu1 if back <= ahead else 0.0)
        p_b = -y_b - far * nu2 - (0.0 if back <= ahead else near_share * nu1)
        p = 1 + near_share * nu1 + 2 * far * nu2
        a, b = before if before >= 0 else row, after if after >= 0 else row
        x[0], read = p + p_a + p_b, 0
        for k in range(count):
            c = np.uint64(inputs[m, k])
            x[k + 1] = p * values[row, c] + p_a * values[a, c] + p_b * values[b, c]
            D[k] = (p * sd[row, c]) ** 2 + (p_a * abs(sd[a, c]) + p_b * abs(sd[b, c])) ** 2
            read += sd[row, c] == 0
        noise = together = 0.0
        if len(precision):
            noise = _condition(precision[m], coef[m], x[: count + 1], D[:count], 0.1 * expected)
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
        out[g, VALUE] = value if is_usable else np.nan
        out[g, VARIANCE] = variance + unexpected
        out[g, READ_INPUTS] = read
        out[g, WEIGHTS] = trust * p
        out[g, WEIGHTS + 1] = trust * p_a
        out[g, WEIGHTS + 2] = trust * p_b
