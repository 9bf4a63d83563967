"""A pushed row on its way to a method and back. In NumPy this would cost more than the fill."""

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, kernel

# Rows of `columns`, which has an entry for each of the user's columns.
CENTER, SCALE, LOW, HIGH, LAST, LAST_AT = range(6)


@kernel()
def open_push(values: Floats, columns: Floats, used: Ints, standard: Floats, own: Floats) -> int:
    """Standardise the used columns, blank `own`, and count the values outside the known range."""
    for k in range(len(used)):
        j = used[k]
        standard[k] = (values[j] - columns[CENTER, j]) / columns[SCALE, j]
        own[0, k] = own[1, k] = own[2, k] = np.nan
    outside = 0
    for j in range(len(values)):
        x = values[j]
        outside += x < columns[LOW, j] or x > columns[HIGH, j] or abs(x) == np.inf
    return outside


@kernel(exact=True)
def close_push(
    values: Floats, at: float, columns: Floats, used: Ints, own: Floats, out: Floats
) -> int:
    """Write readings, or `own` in the user's units, to out (3, columns). Count the cells left."""
    left = 0
    for j in range(len(values)):
        out[0, j] = out[1, j] = out[2, j] = values[j]
        if values[j] == values[j]:
            columns[LAST, j], columns[LAST_AT, j] = values[j], at
        else:
            left += 1
    for k in range(len(used)):
        j = used[k]
        if values[j] != values[j] and own[0, k] == own[0, k]:
            left -= 1
            for part in range(3):
                x = own[part, k] * columns[SCALE, j] + columns[CENTER, j]
                # Rounding must not turn a dry day into -1e-17.
                out[part, j] = 0.0 if abs(x) < 1e-14 * abs(columns[CENTER, j]) else x
    return left
