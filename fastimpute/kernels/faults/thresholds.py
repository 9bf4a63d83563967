"""What is usual for each sensor, and the two questions that every test asks of it."""

from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, helper

LAGS = (1, 4, 16, 64)
NEAR = 64  # rows in which to look for a neighbour's reading
LEAST_UNEXPLAINED = 0.4  # neighbours lower a threshold to no less than this share
_FAINT, _PROPORTION, _TOKEN = 0.4, 0.4, 0.03


class Thresholds(NamedTuple):
    """Per column, in its own units. A threshold is infinite where too little was read to set it.

    Sound readings lay in `range`, `spacing` apart on the axis, in steps of `resolution`. `change`
    bounds the difference of two readings that are `LAGS` apart. `spike`, `jump` and `shift` bound
    the contrasts of `contrasts.py`. `frozen` is the length of a suspect run of equal readings.
    `slopes` and `correlations` relate a column's changes to those of each of its `neighbours`,
    over one reading and over sixteen.
    """

    range: Annotated[Floats, "columns 2"]
    spacing: Annotated[Floats, "columns"]
    resolution: Annotated[Floats, "columns"]
    change: Annotated[Floats, "columns 4"]
    spike: Annotated[Floats, "columns"]
    jump: Annotated[Floats, "columns"]
    shift: Annotated[Floats, "columns"]
    frozen: Annotated[Floats, "columns"]
    neighbours: Annotated[Ints, "columns neighbours", "0 <= . < columns"]
    slopes: Annotated[Floats, "columns neighbours 2"]
    correlations: Annotated[Floats, "columns neighbours 2"]


@helper()
def allowance(change: Floats, j: int, wait: float) -> float:
    """The largest usual change of column j over `wait` readings; past the last lag, a walk's."""
    if not wait > 1:
        return change[j, 0]
    for k in range(1, len(LAGS)):
        if wait <= LAGS[k]:
            share = (np.sqrt(wait / LAGS[k - 1]) - 1) / (np.sqrt(LAGS[k] / LAGS[k - 1]) - 1)
            return share * change[j, k] + (1 - share + 1e-300) * change[j, k - 1]
    return change[j, -1] * np.sqrt(wait / LAGS[-1])


@helper()
def confirms(theirs: float, own: float) -> bool:
    """Whether a neighbour shares an event. Both sizes are in multiples of their thresholds.

    It does with a good part of the event or, since it may be noisier, by passing its threshold.
    """
    return theirs > max(_FAINT, min(_PROPORTION * own, 1.0), _TOKEN * own)


@helper()
def read_near(X: Floats, j: int, row: int, way: int) -> int:
    """The first row from `row` on, going `way` (1 or -1), in which column j was read; or -1."""
    for _ in range(NEAR):
        if row < 0 or row >= len(X):
            break
        if X[row, j] == X[row, j]:
            return row
        row += way
    return -1
