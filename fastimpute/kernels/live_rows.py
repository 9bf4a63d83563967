"""Streamed and served rows on their way to a method and back.

In NumPy this would cost more than the fill. A method's `answers` are (4, plain columns): the value,
the lower and upper bound, and the SD.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.box_cox import from_scale, to_scale, toward_the_mean
from fastimpute.kernels.cell_rules import (
    ColumnLimits,
    DeclaredRules,
    History,
    hold,
    is_too_long,
    settle,
)
from fastimpute.kernels.policy import Floats, Ints, kernel

_ORDINARY = 0.1  # of a column's range: a reading no further outside it is no far value


class RowUnits(NamedTuple):
    """Plain column k is the user's column `origin[k]`. The rows of `scales` have its centre and
    scale and, if it is skewed, its power, unit, top and lift; else those are NaN."""

    origin: Ints
    scales: Floats


@kernel()
def is_suspect(row: Floats, seen: Floats, declared: Floats, codes: Floats) -> bool:
    """Whether a value is infinite, past a `declared` limit, or among the `codes` and outside the
    range `seen` (2, columns) of earlier readings."""
    for j in range(len(row)):
        x = row[j]
        if abs(x) == np.inf or x < declared[0, j] or x > declared[1, j]:
            return True
        if x < seen[0, j] or x > seen[1, j]:
            for code in codes:
                if x == code:
                    return True
    return False


@kernel(exact=True)
def standardise_row(units: RowUnits, row: Floats, standard: Floats, answers: Floats) -> None:
    """Also blanks the `answers`."""
    origin, S = units
    for k in range(len(origin)):
        x = row[origin[k]]
        if S[2, k] == S[2, k]:
            x = to_scale(x, S[2, k], S[3, k], S[4, k])
        standard[k] = (x - S[0, k]) / S[1, k]
        answers[0, k] = answers[1, k] = answers[2, k] = answers[3, k] = np.nan


@kernel(exact=True)
def restore_row(units: RowUnits, row: Floats, answers: Floats, z: float, out: Floats) -> int:
    """Write the readings, or the answers in the user's units, to `out` (3, columns).

    Where no SD is given, the bounds are z of them. Returns the number of gaps left.
    """
    (origin, S), left = units, 0
    for j in range(len(row)):
        out[0, j] = out[1, j] = out[2, j] = row[j]
        left += row[j] != row[j]
    for k in range(len(origin)):
        j = origin[k]
        if out[0, j] == out[0, j] or answers[0, k] != answers[0, k]:
            continue
        left -= 1
        for part in range(3):
            x = answers[part, k] * S[1, k] + S[0, k]
            # Rounding must not turn a dry day into -1e-17.
            out[part, j] = 0.0 if abs(x) < 1e-14 * abs(S[0, k]) else x
        if S[2, k] == S[2, k]:
            sd = answers[3, k] * S[1, k]
            sd = sd if sd == sd else (out[2, j] - out[1, j]) / (2 * z)
            out[0, j] = toward_the_mean(out[0, j], sd, S[2, k], S[5, k])
            for part in range(3):
                out[part, j] = from_scale(out[part, j], S[2, k], S[3, k], S[4, k])
            out[2, j] = out[0, j] if out[0, j] > out[2, j] else out[2, j]
    for k in range(len(origin)):  # an angle needs both of its plain columns
        j = origin[k]
        if row[j] != row[j] and out[0, j] == out[0, j] and answers[0, k] != answers[0, k]:
            out[0, j] = out[1, j] = out[2, j] = np.nan
            left += 1
    return left


@kernel(exact=True)
def hold_row(limits: ColumnLimits, row: Floats, out: Floats) -> None:
    """Take the readings of `row` into the range seen, and hold its fills within the limits."""
    for j in range(len(row)):
        x = row[j]
        if x == x:
            out[0, j] = out[1, j] = out[2, j] = x
            limits.seen[0, j] = limits.seen[0, j] if limits.seen[0, j] < x else x
            limits.seen[1, j] = limits.seen[1, j] if limits.seen[1, j] > x else x
        else:
            out[0, j], out[1, j], out[2, j] = hold(limits, j, row, out[0, j], out[1, j], out[2, j])


@kernel(exact=True)
def close_row(
    rules: DeclaredRules, history: History, row: Floats, levelled: Floats, at: float, out: Floats
) -> None:
    """Apply the declared rules to the fills of `row`, and move the history on past it.

    Every gap of a live row lies after its sensor's last reading, so it is at an edge.
    """
    history.end[0] = at
    for j in range(len(row)):
        if row[j] == row[j]:
            rules.is_whole[j] &= row[j] == np.rint(row[j])
            history.last[0, j], history.last_at[0, j] = levelled[j], at
            history.rows_since[0, j] = 0
            continue
        history.rows_since[0, j] += 1
        days = at - history.last_at[0, j]
        if rules.leaves_edges or is_too_long(
            rules, history.rows_since[0, j], days, history.step[0]
        ):
            out[0, j] = out[1, j] = out[2, j] = np.nan
        else:
            out[0, j], out[1, j], out[2, j] = settle(rules, j, out[0, j], out[1, j], out[2, j])


@kernel(exact=True)
def open_served_rows(
    units: RowUnits, rules: DeclaredRules, seen: Floats, codes: Floats, X: Floats, work: Floats
) -> bool:
    """Standardise each row i of X to `work[i, 4]`. False if a reading is suspect, is far outside
    the range `seen` at `fit`, or is its column's first fraction or first below zero."""
    for i in range(len(X)):
        for j in range(X.shape[1]):
            x, low, high = X[i, j], seen[0, j], seen[1, j]
            margin = _ORDINARY * (high - low)
            if x < low - margin or x > high + margin or x < 0 <= low:
                return False
            if rules.is_whole[j] and x % 1 > 0:
                return False
        if is_suspect(X[i], seen, rules.limits, codes):
            return False
        standardise_row(units, X[i], work[i, 4], work[i, :4])
    return True


@kernel(exact=True)
def close_served_rows(
    units: RowUnits, rules: DeclaredRules, seen: Floats, work: Floats, X: Floats
) -> bool:
    """Fill each row i of X from the answers `work[i, :4]`. False if a gap is left, or if a fill
    lies outside the range `seen`: within it, no inferred limit can move a fill."""
    out = np.zeros((3, X.shape[1]))
    for i in range(len(X)):
        restore_row(units, X[i], work[i, :4], 1.0, out)
        for j in range(X.shape[1]):
            if X[i, j] != X[i, j]:
                if not seen[0, j] <= out[0, j] <= seen[1, j]:
                    return False
                X[i, j] = settle(rules, j, out[0, j], out[1, j], out[2, j])[0]
    return True
