"""Runs of equal readings. Each kernel writes first and last places (runs, 2), and counts them."""

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, helper, kernel

CHANCE = -16.0  # the log probability under which a run of repeats is no coincidence
BESIDE = 30  # readings on each side of a run that show how often the sensor repeats there


@kernel()
def find_runs(y: Floats, shortest: float, low: float, high: float, found: Ints) -> int:
    """The runs that are long, or outside low to high."""
    count = first = 0
    for k in range(len(y)):
        if k == len(y) - 1 or y[k + 1] != y[k]:
            if k + 1 - first >= shortest or y[k] < low or y[k] > high:
                found[count, 0], found[count, 1] = first, k
                count += 1
            first = k + 1
    return count


@helper()
def _share_of_repeats(y: Floats, first: int, last: int) -> float:
    first, last, repeats = max(first, 0), min(last, len(y) - 1), 0.5
    for k in range(first, last):
        repeats += y[k + 1] == y[k] and y[k] != 0
    return repeats / (last - first + 2)


@kernel()
def keep_abrupt(y: Floats, runs: Ints) -> int:
    """Keep the runs that are too long for the repeats on either side of them.

    A coarse sensor comes to rest by ever longer repeats; a frozen one just stops.
    """
    count = 0
    for i in range(len(runs)):
        first, last = runs[i, 0], runs[i, 1]
        before = _share_of_repeats(y, first - BESIDE, first)
        after = _share_of_repeats(y, last, last + BESIDE)
        # At an end of the record, the other side must do.
        share = max(before * (first > 0), after * (last < len(y) - 1))
        if share > 0 and (last - first) * np.log(share) < CHANCE:
            runs[count, 0], runs[count, 1] = first, last
            count += 1
    return count
