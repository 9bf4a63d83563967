"""Runs of equal readings."""

from fastimpute.kernels.policy import Floats, Ints, kernel


@kernel()
def find_runs(y: Floats, shortest: float, low: float, high: float, found: Ints) -> int:
    """Write the first and last place of the runs that are long, or outside low to high.

    `found` is (runs, 2). Returns their number.
    """
    count = first = 0
    for k in range(len(y)):
        if k == len(y) - 1 or y[k + 1] != y[k]:
            if k + 1 - first >= shortest or y[k] < low or y[k] > high:
                found[count, 0], found[count, 1] = first, k
                count += 1
            first = k + 1
    return count
