"""Keep fills and their bounds within the limits of their columns."""

from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints, helper, kernel


class ColumnLimits(NamedTuple):
    """Side 0 is the floor and side 1 the ceiling. What is `declared` always holds.

    An `inferred` limit holds until a reading passes it, as `seen` shows, or until one of the
    column's `inputs` (padded with -1), times its sign, leaves its range in `ranges` on that side.
    Unless it is `firm`, it cuts no bound, and yields to a fill whose bounds lie wholly beyond it.
    """

    declared: Annotated[Floats, "2 given"]
    inferred: Annotated[Floats, "2 given"]
    firm: Annotated[Bools, "2 given"]
    seen: Annotated[Floats, "2 given"]
    inputs: Annotated[Ints, "given limit_inputs", "-1 <= . < given"]
    signs: Annotated[Floats, "given limit_inputs"]
    ranges: Annotated[Floats, "2 given limit_inputs"]


@helper()
def _holds(limits: ColumnLimits, outward: float, j: int, row: Floats) -> bool:
    """Whether the inferred floor (`outward` -1) or ceiling (+1) still stands."""
    side = int(outward > 0)
    if outward * (limits.seen[side, j] - limits.inferred[side, j]) > 0:
        return False
    for k in range(limits.inputs.shape[1]):
        if limits.inputs[j, k] >= 0:
            reading = limits.signs[j, k] * row[limits.inputs[j, k]]
            if outward * (reading - limits.ranges[side, j, k]) > 0:
                return False
    return True


@helper()
def hold(
    limits: ColumnLimits, j: int, row: Floats, value: float, lower: float, upper: float
) -> tuple[float, float, float]:
    """A fill of column j in `row`, and its bounds (NaN for none), within the limits."""
    low, high = limits.declared[0, j], limits.declared[1, j]
    floor, ceiling, least = limits.inferred[0, j], limits.inferred[1, j], low
    if (value < floor or lower < floor) and floor > low and _holds(limits, -1.0, j, row):
        low = floor if limits.firm[0, j] else low
        least = floor if limits.firm[0, j] or not upper < floor else low
    if (value > ceiling or upper > ceiling) and ceiling < high and _holds(limits, 1.0, j, row):
        high = ceiling
    # A fill that was stopped at a limit is no surer for that.
    if value < least:
        value, upper = least, upper + (least - value)
    if value > high:
        value, lower = high, lower - (value - high)
    return value, low if lower < low else lower, high if upper > high else upper


@kernel(exact=True)
def hold_within(
    limits: ColumnLimits,
    X: Floats,
    rows: Ints,
    columns: Ints,
    values: Floats,
    lower: Floats,
    upper: Floats,
    furthest: Floats,
) -> None:
    """Hold fills of X in place; `lower` and `upper` may be empty. `furthest` becomes the most by
    which a fill of each column lies outside its readings."""
    for g in range(len(rows)):
        j = columns[g]
        low, high = (lower[g], upper[g]) if len(lower) else (np.nan, np.nan)
        values[g], low, high = hold(limits, j, X[rows[g]], values[g], low, high)
        if len(lower):
            lower[g], upper[g] = low, high
        beyond = max(limits.seen[0, j] - values[g], values[g] - limits.seen[1, j])
        furthest[j] = beyond if beyond > furthest[j] else furthest[j]
