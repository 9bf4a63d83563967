"""What is usual for each sensor; what it allows over a wait, and what its neighbours confirm."""

from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, helper

LAGS = (1, 4, 16, 64)
NEAR = 64  # rows in which to look for a neighbour's reading
LEAST_UNEXPLAINED = 0.4  # neighbours lower a threshold to no less than this share
AS_CLOSE = 1.5  # times the variance that one neighbour leaves, for another to be as close
_FAINT, _PROPORTION, _TOKEN, _CLEAR = 0.4, 0.4, 0.03, 3.0


class Thresholds(NamedTuple):
    """Per column, in its own units. A threshold is infinite where too little was read to set it.

    Sound readings lay in `range`, `spacing` apart on the axis, in steps of `resolution`. A reading
    of `top_code` is never judged. `change` bounds the difference of two readings that are `LAGS`
    apart. `spike`, `jump` and `shift` bound the contrasts of `contrasts.py`. `frozen` is the
    length of a suspect run of equal readings.
    `slopes` and `correlations` relate a column's changes to those of each of its `neighbours`,
    over one reading and over sixteen. `responses` say how far each would move if the column truly
    rose by 1, and are 0 for those too loosely related to tell.
    """

    range: Annotated[Floats, "columns 2"]
    top_code: Annotated[Floats, "columns"]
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
    responses: Annotated[Floats, "columns neighbours"]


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
def vote_of(theirs: float, own: float, due: float) -> float:
    """A neighbour's vote on whether an event is real. Sizes are in multiples of their thresholds.

    It confirms with a good part of the event or, since it may be noisier, by passing its threshold.
    It denies if it was `due` to move clearly. Two denials cancel a confirmation, as two sensors
    may fail at once.
    """
    if theirs > max(_FAINT, min(_PROPORTION * own, 1.0), _TOKEN * own):
        return 1.0
    return -0.5 if due > _CLEAR and theirs == theirs else 0.0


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
