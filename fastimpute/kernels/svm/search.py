"""The published search for an LS-SVM's width: walk from a start until the error stops falling."""

import numpy as np

from fastimpute.kernels.policy import Floats, kernel

START_SIGMA2 = 0.1
GAMMAS = 10.0 ** np.arange(-1, 7.1, 2 / 3)  # includes the published start of 10
REACH = 16  # place k stands for k - REACH doublings of the starting σ²
PLACES = 2 * REACH + 1
_PLATEAU = 0.999  # a smaller gain would make ties depend on rounding


@kernel()
def walk(errors: Floats, start: int) -> int:
    """Walk down `errors` (places,) by long and then short steps, to a place that is lowest.

    The walk ends early at a place whose error is still NaN. Score it, and call again.
    """
    place = start
    for step in range(2, 0, -1):
        for direction in range(-step, 2 * step, 2 * step):
            while 0 <= place + direction < PLACES and not np.isnan(errors[place]):
                if np.isnan(errors[place + direction]):
                    return place + direction
                if not errors[place + direction] < _PLATEAU * errors[place]:
                    break
                place += direction
            if place != start:
                break
        start = place
    return place
