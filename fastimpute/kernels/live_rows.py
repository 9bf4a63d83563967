"""A pushed row on its way to a method and back. In NumPy this would cost more than the fill."""

import numpy as np

from fastimpute.kernels.cell_rules import (
    ColumnLimits,
    DeclaredRules,
    History,
    hold,
    is_too_long,
    settle,
)
from fastimpute.kernels.policy import Floats, Ints, kernel


@kernel()
def is_suspect(row: Floats, seen: Floats, declared: Floats, codes: Floats) -> bool:
    """Whether a value outside the range `seen` (2, columns) of earlier readings is infinite, past
    a `declared` limit, or among the `codes`."""
    for j in range(len(row)):
        x = row[j]
        if abs(x) == np.inf or x < declared[0, j] or x > declared[1, j]:
            return True
        if x < seen[0, j] or x > seen[1, j]:
            for code in codes:
                if x == code:
                    return True
    return False


@kernel()
def standardise_row(
    row: Floats, origin: Ints, units: Floats, standard: Floats, answers: Floats
) -> None:
    """Standardise by `units` (centres, scales), and blank the method's answers `answers`."""
    for k in range(len(origin)):
        standard[k] = (row[origin[k]] - units[0, k]) / units[1, k]
        answers[0, k] = answers[1, k] = answers[2, k] = np.nan


@kernel(exact=True)
def restore_row(row: Floats, origin: Ints, units: Floats, answers: Floats, out: Floats) -> int:
    """Write readings, or `answers` in the user's units, to out (3, columns). Count those left."""
    left = 0
    for j in range(len(row)):
        out[0, j] = out[1, j] = out[2, j] = row[j]
        left += row[j] != row[j]
    for k in range(len(origin)):
        j = origin[k]
        if out[0, j] != out[0, j] and answers[0, k] == answers[0, k]:
            left -= 1
            for part in range(3):
                x = answers[part, k] * units[1, k] + units[0, k]
                # Rounding must not turn a dry day into -1e-17.
                out[part, j] = 0.0 if abs(x) < 1e-14 * abs(units[0, k]) else x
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
