"""The table that the regressions work on, and the lag tables that anchor them to a gap's ends.

Every gap of the working table starts with an interpolated stand-in, which a fill then replaces. A
list of gaps is (gaps, 5): the row, the column, the rows of the readings before and after (or -1),
and the gap's place in row-major order.

With prediction p and residual r = y - p, a hidden residual is estimated as

    μ r̄ + ν (p - p̄),

where the bar is the value at one end of the gap, or the line between both. So μ = 1, ν = -1 is
plain interpolation and μ = ν = 0 the plain regression. Each entry of a lag table holds a distance;
then μ, ν, the error variance and that of plain interpolation for one end; then the same for two.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.policy import Floats, Ints, helper, integer, kernel
from fastimpute.kernels.simd import DOUBLES, first, lane_of, load, splat, total, where_at_most

ROW, COLUMN, BEFORE, AFTER, PLACE, GAP_SIZE = range(6)
LEAST_VARIANCE = 1e-30
WINDOW = DOUBLES  # the rows on each side of a gap that its fill may look at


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


LAGS = 10  # the last stays empty, to end a search and to pad a load
ONE_END, TWO_ENDS, ENTRY_SIZE = 1, 5, 9
UNANCHORED = 1e9  # as the variance of interpolation, it keeps fills from leaning on it
_GROWTH = 3
_LEAST_TRIALS = 6
SPAN_TOLERANCE = 2.51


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
        longest, shortest = typical * SPAN_TOLERANCE, typical / SPAN_TOLERANCE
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
        lag_table[entry, side + 3] = max(last[side + 3], 2.0) if anchor else UNANCHORED


@helper(inline=True)
def usual_errors(lag_tables: Floats, m: int) -> UsualErrors:
    last = 0
    while last < LAGS - 2 and lag_tables[m, last + 1, 0] > 0:
        last += 1
    entry = load(lag_tables, (m, 0, ONE_END))
    mu, nu, nearest = lane_of(entry, 0), lane_of(entry, 1), lane_of(entry, 2)
    regression, spacing = lag_tables[m, last, ONE_END + 2], lag_tables[m, 0, 0]
    return UsualErrors(regression, nearest + LEAST_VARIANCE, spacing, mu, nu, mu if last else 1.0)


@helper(inline=True)
def entry_at(lag_tables: Floats, m: int, side: int, distance: float) -> Any:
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
