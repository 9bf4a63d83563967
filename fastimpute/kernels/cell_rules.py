"""The rules about one cell: limits, whole numbers and the gaps to leave.

Each is one helper, which a kernel for a whole table and a kernel for a live row both call.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints, helper, kernel


class ColumnLimits(NamedTuple):
    """Side 0 is the floor and side 1 the ceiling. What is `declared` always holds.

    An `inferred` limit holds until a reading passes it, as `seen` shows. It yields to a fill beyond
    it when one of the column's `inputs` (padded with -1), times its sign, leaves its range in
    `ranges` on that side; unless it is `firm`, also when the fill's bounds lie wholly beyond it.
    """

    declared: Floats
    inferred: Floats
    firm: Bools
    seen: Floats
    inputs: Ints
    signs: Floats
    ranges: Floats


@helper()
def _holds(limits: ColumnLimits, outward: float, j: int, row: Floats, value: float) -> bool:
    """Whether the inferred floor (`outward` -1) or ceiling (+1) stands for a fill's `value`."""
    side = int(outward > 0)
    if outward * (limits.seen[side, j] - limits.inferred[side, j]) > 0:
        return False
    if limits.firm[side, j] and outward * (value - limits.inferred[side, j]) < 0:
        return True
    for k in range(limits.inputs.shape[1]):
        if limits.inputs[j, k] >= 0:
            reading = limits.signs[j, k] * row[limits.inputs[j, k]]
            if outward * (reading - limits.ranges[side, j, k]) > 0:
                return False
    return True


@helper()
def hold(
    limits: ColumnLimits, j: int, row: Floats, value: float, lower: float, upper: float
) -> tuple[float, float, float]:
    """A fill of column j in `row`, and its bounds (NaN for none), within the limits."""
    low, high = limits.declared[0, j], limits.declared[1, j]
    floor, ceiling = limits.inferred[0, j], limits.inferred[1, j]
    if (value < floor or lower < floor) and floor > low and _holds(limits, -1.0, j, row, value):
        low = floor if limits.firm[0, j] or not upper < floor else low
    if (
        (value > ceiling or upper > ceiling)
        and ceiling < high
        and _holds(limits, 1.0, j, row, value)
    ):
        high = ceiling
    # A fill that was stopped at a limit is no surer for that.
    if value < low:
        value, upper = low, upper + (low - value)
    if value > high:
        value, lower = high, lower - (value - high)
    return value, low if lower < low else lower, high if upper > high else upper


@kernel(exact=True)
def hold_within(
    limits: ColumnLimits,
    X: Floats,
    rows: Ints,
    columns: Ints,
    values: Floats,
    lower: Floats,
    upper: Floats,
    furthest: Floats,
) -> None:
    """Hold fills of X in place; `lower` and `upper` may be empty. `furthest` becomes the most by
    which a fill of each column lies outside its readings."""
    declared, inferred, _, seen, _, _, _ = limits
    for g in range(len(rows)):
        j, value = columns[g], values[g]
        low, high = (lower[g], upper[g]) if len(lower) else (np.nan, np.nan)
        floor = max(declared[0, j], inferred[0, j])
        ceiling = min(declared[1, j], inferred[1, j])
        # The call costs ten times the rest, and most fills are far from their limits.
        if value < floor or low < floor or value > ceiling or high > ceiling:
            values[g], low, high = hold(limits, j, X[rows[g]], value, low, high)
            if len(lower):
                lower[g], upper[g] = low, high
        beyond = max(seen[0, j] - values[g], values[g] - seen[1, j])
        furthest[j] = beyond if beyond > furthest[j] else furthest[j]


class DeclaredRules(NamedTuple):
    """What the user's options and dtypes demand of every fill. `limits` is (2, columns)."""

    limits: Floats
    is_whole: Bools
    most_rows: float
    most_days: float
    leaves_edges: bool


@helper(inline=True)
def settle(
    rules: DeclaredRules, j: int, value: float, lower: float, upper: float
) -> tuple[float, float, float]:
    """A fill of column j within its declared limits, and whole if it must be. NaN stays NaN."""
    low, high = rules.limits[0, j], rules.limits[1, j]
    lower = low if lower < low else lower
    upper = high if upper > high else upper
    if rules.is_whole[j]:
        value = np.rint(value) + 0.0  # not -0.0
        low, high = np.ceil(low), np.floor(high)
    value = low if value < low else high if value > high else value
    return value, value if value < lower else lower, value if value > upper else upper


@helper(inline=True)
def is_too_long(rules: DeclaredRules, rows: int, days: float, step: float) -> bool:
    """Whether a gap passes `max_gap`. Stamps are often a little off their grid of `step`."""
    return rows > rules.most_rows or days > rules.most_days + 0.01 * step


@kernel(exact=True)
def settle_fills(
    rules: DeclaredRules, columns: Ints, values: Floats, lower: Floats, upper: Floats
) -> None:
    """Settle fills in place; `lower` and `upper` may be empty."""
    for g in range(len(columns)):
        low, high = (lower[g], upper[g]) if len(lower) else (np.nan, np.nan)
        values[g], low, high = settle(rules, columns[g], values[g], low, high)
        if len(lower):
            lower[g], upper[g] = low, high


class History(NamedTuple):
    """Each site's state after some rows: where they `end`, and their usual `step`.

    The rest is (sites, columns): the `last` sound reading, its place, and the rows since. Both of
    the first are NaN if there was none. Later rows and streams continue from here.
    """

    end: Floats
    step: Floats
    last: Floats
    last_at: Floats
    rows_since: Ints


@kernel(exact=True)
def measure_gaps(
    rules: DeclaredRules,
    X: Floats,
    at: Floats,
    starts: Ints,
    earlier: History,
    rows: Ints,
    columns: Ints,
    too_long: Bools,
    reach: Ints,
) -> None:
    """For gaps of X in row-major order: whether each is too long, and how many rows it lies before
    its site's first reading or after the last. A gap may have begun in the `earlier` rows."""
    firsts = np.zeros(X.shape[1], np.int64)
    stops = np.zeros(X.shape[1], np.int64)
    k = 0
    for g in range(len(rows)):
        i, j = rows[g], columns[g]
        while i >= starts[k + 1]:
            k += 1
        if i >= stops[j]:  # a gap that has not been measured yet
            firsts[j], stops[j] = i, i + 1
            while firsts[j] > starts[k] and np.isnan(X[firsts[j] - 1, j]):
                firsts[j] -= 1
            while stops[j] < starts[k + 1] and np.isnan(X[stops[j], j]):
                stops[j] += 1
        first, stop, step = firsts[j], stops[j], earlier.step[k]
        length = stop - first
        start = at[first - 1] if first > starts[k] else earlier.last_at[k, j]
        end = at[stop] if stop < starts[k + 1] else at[stop - 1] + step
        reach[g] = i + 1 - first if stop == starts[k + 1] else stop - i if np.isnan(start) else 0
        if first == starts[k]:
            length += earlier.rows_since[k, j]
            start = at[first] - step if np.isnan(start) else start
        too_long[g] = is_too_long(rules, length, end - start - step, step)
