"""The limits of one fill, rule by rule."""

import numpy as np


def held(limits, j, row, value, lower, upper):
    used = limits.inputs[j] >= 0
    inputs = (limits.signs[j] * row[limits.inputs[j]])[used]
    (low, high), (floor, ceiling) = limits.declared[:, j], limits.inferred[:, j]
    least = low
    if limits.seen[0, j] >= floor and not (inputs < limits.ranges[0, j][used]).any():
        if limits.firm[0, j]:
            low = least = max(low, floor)
        elif not upper < floor:
            least = max(low, floor)
    if limits.seen[1, j] <= ceiling and not (inputs > limits.ranges[1, j][used]).any():
        high = min(high, ceiling)
    kept = min(max(value, least), high)
    upper, lower = upper + max(least - value, 0), lower - max(max(value, least) - high, 0)
    return kept, np.maximum(lower, low), np.minimum(upper, high)
