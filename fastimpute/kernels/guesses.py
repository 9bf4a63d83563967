"""The evidence for guesses about the columns of a table, gathered for all of them at once."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array, kernel


class Traits(NamedTuple):
    """For each column: its `rises`, `falls` and largest `jump` between successive readings of a
    site, and its `zeros`."""

    rises: Floats
    falls: Floats
    jump: Floats
    zeros: Floats


@kernel()
def _count_traits(X: Floats, starts: Ints, last: Floats, out: Floats) -> None:
    rises, falls, jump, zeros = out[0], out[1], out[2], out[3]
    for k in range(len(starts) - 1):
        for i in range(starts[k], starts[k + 1]):
            for j in range(X.shape[1]):
                x = X[i, j]
                change = x - last[k, j]
                rises[j] += 1.0 if change > 0 else 0.0
                falls[j] += 1.0 if change < 0 else 0.0
                jump[j] = abs(change) if abs(change) > jump[j] else jump[j]
                zeros[j] += 1.0 if x == 0 else 0.0
                last[k, j] = x if x == x else last[k, j]


def traits_of(X: Floats, starts: Ints) -> Traits:
    """Site k has the rows of X from `starts[k]` to `starts[k + 1]`."""
    out = np.zeros((len(Traits._fields), X.shape[1]))
    last = np.full((len(starts) - 1, X.shape[1]), np.nan)
    _count_traits(as_array(X), as_array(starts, np.int64), last, out)
    return Traits(*out)
