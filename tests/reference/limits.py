"""The limits of one fill, rule by rule."""

import numpy as np


def held(limits, j, row, value, lower, upper):
    used = limits.inputs[j] >= 0
    inputs = (limits.signs[j] * row[limits.inputs[j]])[used]
    (low, high), (floor, ceiling) = limits.declared[:, j], limits.inferred[:, j]
    # An input out of its range frees a limit, unless that is firm and the fill lies within it.
    is_freed = (inputs < limits.ranges[0, j][used]).any()
    is_freed &= not (limits.firm[0, j] and value > floor)
    if limits.seen[0, j] >= floor and not is_freed and (limits.firm[0, j] or not upper < floor):
        low = max(low, floor)
    is_freed = (inputs > limits.ranges[1, j][used]).any()
    is_freed &= not (limits.firm[1, j] and value < ceiling)
    if limits.seen[1, j] <= ceiling and not is_freed:
        high = min(high, ceiling)
    kept = min(max(value, low), high)
    upper, lower = upper + max(low - value, 0), lower - max(max(value, low) - high, 0)
    return kept, np.maximum(lower, low), np.minimum(upper, high)


def settled(rules, j, value, lower, upper):
    low, high = rules.limits[:, j]
    if rules.is_whole[j]:
        value = min(range(int(np.ceil(low)), int(np.floor(high)) + 1), key=lambda k: abs(k - value))
    value = np.clip(value, low, high)
    return value, min(max(lower, low), value), max(min(upper, high), value)


def gap_measures(rules, X, at, starts, history, i, j):
    """Whether the gap of cell (i, j) is too long, and how many rows it lies outside the record."""
    k = np.searchsorted(starts, i, "right") - 1
    top, bottom, step = starts[k], starts[k + 1], history.step[k]
    read = [row for row in range(top, bottom) if not np.isnan(X[row, j])]
    before, after = [row for row in read if row < i], [row for row in read if row > i]
    first, stop = before[-1] + 1 if before else top, after[0] if after else bottom
    was_read = not np.isnan(history.last_at[k, j])
    start = at[first - 1] if before else history.last_at[k, j] if was_read else at[top] - step
    days = (at[stop] if after else at[bottom - 1] + step) - start - step
    rows = stop - first + (0 if before else history.rows_since[k, j])
    reach = i - first + 1 if not after else 0 if before or was_read else stop - i
    return rows > rules.most_rows or days > rules.most_days + 0.01 * step, reach
