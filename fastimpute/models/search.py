"""The published search for an LS-SVM's width: walk from a start until the error stops falling."""

from collections.abc import Callable

import numpy as np

START_SIGMA2 = 0.1
GAMMAS = 10.0 ** np.arange(-1, 7.1, 2 / 3)  # includes the published start of 10
_REACH = 16


def walk(error_at: Callable[[int], float], start: int = 0) -> int:
    """The number of doublings of σ² with the lowest error, by long and then short steps.

    `error_at` is asked for a place more than once, so it should remember.
    """
    place = start
    for step in (2, 1):
        for direction in (-step, step):
            # A gain under a thousandth is a plateau, and would make ties depend on rounding.
            while abs(place + direction) <= _REACH and (
                error_at(place + direction) < 0.999 * error_at(place)
            ):
                place += direction
            if place != start:
                break
        start = place
    return place
