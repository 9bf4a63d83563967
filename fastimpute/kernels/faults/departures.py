"""Spikes and jumps that a sensor shows and its neighbours do not.

A contrast e of the sensor's readings is suspect if it passes both the sensor's threshold and the
local noise. The same contrast of each neighbour, times its slope, predicts e with the weight
r² / (1 - r²); only what is left counts, against a threshold smaller by √(1 - r²).
"""

import numpy as np

from fastimpute.kernels.faults.contrasts import SIDE, bend, jump, local_noise, shift
from fastimpute.kernels.faults.thresholds import (
    LEAST_UNEXPLAINED,
    Thresholds,
    allowance,
    read_near,
    vote_of,
)
from fastimpute.kernels.policy import Floats, Ints, helper, kernel

_NEAR, _ABOVE_NEAR = 12, 2.0  # readings on each side, and how far to pass their noise
_WIDE, _ABOVE_WIDE = 100, 1.5  # the same for a jump, since a sensor may have spells of jumping
_GROSS = 10.0  # thresholds, past which local noise is taken to be more faults
_SUDDEN = 0.45  # the largest share of a jump that the change before or after it may be
_TRAIL = 0.2  # the largest share of a spike that may be left at the next reading
_ONE_SIDED = 2.0  # times the threshold, for the first and last reading
_LONG_WAIT = 4.0  # readings, from which the relations over sixteen apply


@helper()
def _unexplained(
    X: Floats, at: Floats, usual: Thresholds, j: int, a: int, i: int, b: int, e: float, limit: float
) -> float:
    """What the neighbours leave of e, in thresholds; 0 if they confirm it.

    e is the change from row a to row i if b == i, else the bend at i between a and b.
    """
    scale = 1 if abs(at[i] - at[a]) > _LONG_WAIT * usual.spacing[j] and b == i else 0
    way = 1 if i > a else -1
    expected = weights = best = votes = 0.0
    for n in range(usual.neighbours.shape[1]):
        k, r = usual.neighbours[j, n], usual.correlations[j, n, scale]
        before, after = read_near(X, k, a, -way), read_near(X, k, b, way)
        if before < 0 or after < 0:
            continue
        theirs, wait = X[after, k] - X[before, k], abs(at[after] - at[before]) / usual.spacing[k]
        their_limit = allowance(usual.change, k, wait)
        if b != i:
            share = (at[i] - at[before]) / (at[after] - at[before])
            theirs = X[i, k] - X[before, k] - share * theirs
            their_limit = usual.spike[k] + allowance(usual.change, k, wait / 2) - usual.change[k, 0]
        own, due = abs(e) / limit, abs(e * usual.responses[j, n]) / their_limit
        vote = vote_of(abs(theirs) / their_limit, own, due)
        votes += vote
        if vote <= 0 and theirs == theirs and abs(after - before) <= 1.5 * abs(b - a):
            weight = r * r / (1.01 - r * r)
            expected += weight * usual.slopes[j, n, scale] * theirs
            weights, best = weights + weight, max(best, r * r)
    left = e - expected / weights if weights > 0 else e
    if votes > 0 or left / e < 0.5:
        return 0.0
    return min(abs(left), abs(e)) / (limit * max(np.sqrt(1 - best), LEAST_UNEXPLAINED))


@helper()
def _stands_alone(y: Floats, k: int, e: float) -> bool:
    """Whether y[k] passes both readings beside it, and most of the next, by a good part of e."""
    passed = compared = 0
    for i in range(max(k - 3, 0), min(k + 4, len(y))):
        beyond = (y[k] - y[i]) / e > 0.5
        if abs(i - k) == 1 and not beyond:
            return False
        if abs(i - k) > 1:
            passed, compared = passed + ((y[k] - y[i]) / e > 0.25), compared + 1
    return 2 * passed >= compared


@kernel()
def find_spikes(
    X: Floats, at: Floats, usual: Thresholds, j: int, rows: Ints, y: Floats, t: Floats, found: Ints
) -> int:
    """Write the places in y of column j's lone spikes, and count them."""
    n, count, spacing = len(y), 0, usual.spacing[j]
    least = 0.25 * LEAST_UNEXPLAINED * min(usual.spike[j], usual.change[j, 0])
    for k in range(n):
        a, b = (k - 1, k + 1) if 0 < k < n - 1 else (1 if k == 0 else k - 1, k)
        if abs(y[k] - y[a]) <= least:
            continue
        if b == k:
            e = y[k] - y[a]
            limit = _ONE_SIDED * allowance(usual.change, j, abs(t[k] - t[a]) / spacing)
        else:
            e = bend(y, t, k)
            if not abs(e) > LEAST_UNEXPLAINED * usual.spike[j]:
                continue
            wait = 2 * (t[k] - t[a]) * (t[b] - t[k]) / (t[b] - t[a]) / spacing
            limit = usual.spike[j] + allowance(usual.change, j, wait) - usual.change[j, 0]
        if not (abs(e) > LEAST_UNEXPLAINED * limit and _stands_alone(y, k, e)):
            continue
        noise = local_noise(y, k - 1, k + 1, _NEAR)
        if abs(e) <= min(_ABOVE_NEAR * noise, _GROSS * limit):
            continue
        # An event dies away. After a spike the sensor is back at once.
        left = (y[b] - y[a]) * np.sign(e) if b != k else 0.0
        if left > max(_TRAIL * abs(e), noise * (t[b] - t[a]) / spacing):
            continue
        if _unexplained(X, at, usual, j, rows[a], rows[k], rows[b], e, limit) > 1:
            found[count] = k
            count += 1
    return count


@kernel()
def find_jumps(
    X: Floats, at: Floats, usual: Thresholds, j: int, rows: Ints, y: Floats, t: Floats, found: Ints
) -> int:
    """Write each k for which column j jumps from y[k - 1] to y[k], and count them."""
    n, count = len(y), 0
    least = 0.7 * LEAST_UNEXPLAINED * min(usual.jump[j], usual.change[j, 0], usual.shift[j])
    for k in range(1, n):
        e = y[k] - y[k - 1]
        if abs(e) <= least:
            continue
        limit = allowance(usual.change, j, (t[k] - t[k - 1]) / usual.spacing[j])
        if SIDE <= k <= n - SIDE:
            # A trend or noise may hide a jump that another contrast shows.
            grown = 2 * (limit - usual.change[j, 0])
            sharp, wide = jump(y, t, k) / e, shift(y, k) / e
            if min(sharp, wide) > 0.6:
                limit = min(limit, (usual.jump[j] + grown) / min(sharp, 1.2))
                limit = min(limit, (usual.shift[j] + grown) / min(wide, 1.2))
        if not abs(e) > LEAST_UNEXPLAINED * limit:
            continue
        beside = max(abs(y[k - 1] - y[max(k - 2, 0)]), abs(y[min(k + 1, n - 1)] - y[k]))
        noise = max(_ABOVE_NEAR * local_noise(y, k - 1, k, _NEAR), beside / _SUDDEN)
        if abs(e) > noise:
            noise = _ABOVE_WIDE * local_noise(y, k - 1, k, _WIDE)
        if abs(e) <= min(noise, _GROSS * limit):
            continue
        if _unexplained(X, at, usual, j, rows[k - 1], rows[k], rows[k], e, limit) > 1:
            found[count] = k
            count += 1
    return count
