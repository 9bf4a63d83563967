"""A pushed row on its way to a method and back. In NumPy this would cost more than the fill."""

import numpy as np

from fastimpute.kernels.limits import ColumnLimits, hold
from fastimpute.kernels.policy import Floats, Ints, kernel

# Rows of a stream's `recent`, which has an entry for each of the user's columns: the last reading,
# its place, the rows since, and the largest squared change from one reading to the next.
LAST, LAST_AT, ROWS_SINCE, LARGEST_CHANGE = range(4)


@kernel()
def count_unseen(row: Floats, seen: Floats) -> int:
    """The values outside the range `seen` (2, columns) of earlier readings."""
    unseen = 0
    for j in range(len(row)):
        unseen += row[j] < seen[0, j] or row[j] > seen[1, j] or abs(row[j]) == np.inf
    return unseen


@kernel()
def standardise_row(
    row: Floats, origin: Ints, units: Floats, standard: Floats, own: Floats
) -> None:
    """Standardise by `units` (centres, scales), and blank the method's answers `own`."""
    for k in range(len(origin)):
        standard[k] = (row[origin[k]] - units[0, k]) / units[1, k]
        own[0, k] = own[1, k] = own[2, k] = np.nan


@kernel(exact=True)
def restore_row(row: Floats, origin: Ints, units: Floats, own: Floats, out: Floats) -> int:
    """Write readings, or `own` in the user's units, to out (3, columns). Count the cells left."""
    left = 0
    for j in range(len(row)):
        out[0, j] = out[1, j] = out[2, j] = row[j]
        left += row[j] != row[j]
    for k in range(len(origin)):
        j = origin[k]
        if out[0, j] != out[0, j] and own[0, k] == own[0, k]:
            left -= 1
            for part in range(3):
                x = own[part, k] * units[1, k] + units[0, k]
                # Rounding must not turn a dry day into -1e-17.
                out[part, j] = 0.0 if abs(x) < 1e-14 * abs(units[0, k]) else x
    return left


@kernel(exact=True)
def close_row(
    limits: ColumnLimits, row: Floats, levelled: Floats, at: float, recent: Floats, out: Floats
) -> None:
    """Take in the readings of `row`, and hold the fills of its gaps within the limits."""
    for j in range(len(row)):
        x = row[j]
        if x == x:
            out[0, j] = out[1, j] = out[2, j] = x
            limits.seen[0, j] = limits.seen[0, j] if limits.seen[0, j] < x else x
            limits.seen[1, j] = limits.seen[1, j] if limits.seen[1, j] > x else x
            change = (levelled[j] - recent[LAST, j]) ** 2
            if change > recent[LARGEST_CHANGE, j]:
                recent[LARGEST_CHANGE, j] = change
            recent[LAST, j], recent[LAST_AT, j], recent[ROWS_SINCE, j] = levelled[j], at, 0.0
        else:
            recent[ROWS_SINCE, j] += 1
            out[0, j], out[1, j], out[2, j] = hold(limits, j, row, out[0, j], out[1, j], out[2, j])
