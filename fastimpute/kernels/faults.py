"""The passes over readings that the tests for faults make: contrasts, runs and ramps.

A contrast e says how far a reading y[k], at time t[k], stands from those around it. It is suspect
if it passes both the sensor's threshold and the local noise. The same contrast of each neighbour,
times its slope, predicts e with the weight r² / (1 - r²). Only what is left counts, against a
threshold that is smaller by √(1 - r²).
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, helper, kernel

LAGS = (1, 4, 16, 64)
NEAR = 64  # rows in which to look for a neighbour's reading
LEAST_UNEXPLAINED = 0.4  # neighbours lower a threshold to no less than this share
AS_CLOSE = 1.5  # times the variance that one neighbour leaves, for another to be as close
_FAINT, _PROPORTION, _TOKEN, _CLEAR = 0.4, 0.4, 0.03, 3.0


class Thresholds(NamedTuple):
    """Per column, in its own units. A threshold is infinite where too little was read to set it.

    Sound readings lay in `range`, `spacing` apart on the axis, in steps of `resolution`. A reading
    of `top_code` is never judged. `change` bounds the difference of two readings that are `LAGS`
    apart. `spike`, `jump` and `shift` bound the contrasts of those names. `frozen` is the
    length of a suspect run of equal readings.
    `slopes` and `correlations` relate a column's changes to those of each of its `neighbours`,
    over one reading and over sixteen. `responses` say how far each would move if the column truly
    rose by 1, and are 0 for those too loosely related to tell.
    """

    range: Floats
    top_code: Floats
    spacing: Floats
    resolution: Floats
    change: Floats
    spike: Floats
    jump: Floats
    shift: Floats
    frozen: Floats
    neighbours: Ints
    slopes: Floats
    correlations: Floats
    responses: Floats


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
def vote_of(theirs: float, size: float, due: float) -> float:
    """A neighbour's vote on whether an event is real. Sizes are in multiples of their thresholds.

    It confirms with a good part of the event or, since it may be noisier, by passing its threshold.
    It denies if it was `due` to move clearly. Two denials cancel a confirmation, as two sensors
    may fail at once.
    """
    if theirs > max(_FAINT, min(_PROPORTION * size, 1.0), _TOKEN * size):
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


SIDE = 4  # readings on each side of a jump that give its two levels
CHANGE, BEND, JUMP, SHIFT, WAIT = range(5)
_FEWEST_PAIRS = 20


@kernel()
def gather(X: Floats, at: Floats, j: int, skip: float, rows: Ints, y: Floats, t: Floats) -> int:
    """Write the rows, values and times of column j's readings other than `skip`; count them."""
    m = 0
    for i in range(len(X)):
        rows[m], y[m], t[m] = i, X[i, j], at[i]
        m += (X[i, j] == X[i, j]) & (X[i, j] != skip)
    return m


@helper(inline=True)
def bend(y: Floats, t: Floats, k: int) -> float:
    """y[k] less the line through the readings on either side."""
    return y[k] - y[k - 1] - (y[k + 1] - y[k - 1]) * (t[k] - t[k - 1]) / (t[k + 1] - t[k - 1])


@helper(inline=True)
def jump(y: Floats, t: Floats, k: int) -> float:
    """y[k] - y[k - 1], less what the slopes before and after it would add in that time."""
    slope = (y[k - 1] - y[k - 2] + y[k + 1] - y[k]) / (t[k - 1] - t[k - 2] + t[k + 1] - t[k])
    return y[k] - y[k - 1] - slope * (t[k] - t[k - 1])


@helper(inline=True)
def shift(y: Floats, k: int) -> float:
    """The mean of `SIDE` readings from k on, less that of those before."""
    total = 0.0
    for i in range(SIDE):
        total += y[k + i] - y[k - 1 - i]
    return total / SIDE


@helper()
def local_noise(y: Floats, first: int, last: int, reach: int) -> float:
    """The third largest of `reach` changes before reading `first` and as many after `last`.

    The two largest may be another spike's.
    """
    a = b = c = 0.0
    for k in range(max(first - reach, 0), min(last + reach, len(y) - 1)):
        if not first <= k < last:
            d = abs(y[k + 1] - y[k])
            a, b, c = max(a, d), max(b, min(a, d)), max(c, min(b, d))
    return c


@kernel()
def sample_contrasts(y: Floats, t: Floats, unit: float, near: np.ndarray, far: np.ndarray) -> None:
    """Sizes at evenly spread readings, in multiples of `unit`; untouched where there is none.

    `near` (5, samples) takes each contrast, and the wait for a reading in the axis's unit. `far`
    (3, samples) takes the changes over the other `LAGS`.
    """
    n, stride = len(y), max((len(y) - 1) / near.shape[1], 1.0)
    for i in range(min(near.shape[1], n - 1)):
        k = 1 + int(i * stride)
        near[CHANGE, i] = abs(y[k] - y[k - 1]) / unit
        near[WAIT, i] = t[k] - t[k - 1]
        if SIDE <= k <= n - SIDE:
            near[BEND, i], near[JUMP, i] = abs(bend(y, t, k)) / unit, abs(jump(y, t, k)) / unit
            near[SHIFT, i] = abs(shift(y, k)) / unit
    for a in range(len(far)):
        lag = LAGS[a + 1]
        stride = max((n - lag) / far.shape[1], 1.0)
        for i in range(min(far.shape[1], n - lag)):
            k = int(i * stride)
            far[a, i] = abs(y[k + lag] - y[k]) / unit


@kernel()
def sample_changes(y: Floats, rows: Ints, table_rows: int, out: Floats) -> None:
    """The changes (2, samples) over one reading and over sixteen, at rows that all columns share.

    Each ends at the next reading, unless a gap lies there. A short column has a shorter lag.
    """
    k, lag = 0, min(LAGS[2], len(y) // 8 + 1)
    for i in range(out.shape[1]):
        row = i * table_rows // out.shape[1]
        while k < len(y) and rows[k] < row:
            k += 1
        if k < len(y) and (rows[k] - row) * len(y) < 2 * table_rows:
            out[0, i], out[1, i] = y[k] - y[max(k - 1, 0)], y[k] - y[max(k - lag, 0)]


@kernel()
def relate(z: Floats, neighbours: Ints, r: Floats, ratios: Floats) -> None:
    """Correlations and ratios of SDs (columns, neighbours, 2), where both z are within ±1.

    Changes over one reading are centred, since a shared trend explains no spike.
    """
    for j in range(len(z)):
        for n in range(neighbours.shape[1]):
            for lag in range(2):
                count = sx = sy = xx = yy = xy = 0.0
                for i in range(z.shape[2]):
                    x, y = z[neighbours[j, n], lag, i], z[j, lag, i]
                    usual = (abs(x) <= 1) & (abs(y) <= 1)
                    x, y = x if usual else 0.0, y if usual else 0.0
                    count, sx, sy = count + usual, sx + x, sy + y
                    xx, yy, xy = xx + x * x, yy + y * y, xy + x * y
                if lag == 0:
                    xx, yy, xy = xx - sx * sx / count, yy - sy * sy / count, xy - sx * sy / count
                known = count >= _FEWEST_PAIRS and min(xx, yy) > 1e-12
                r[j, n, lag] = max(min(xy / np.sqrt(xx * yy), 1.0), -1.0) if known else 0.0
                ratios[j, n, lag] = np.sqrt(yy / xx) if known else 1.0


@kernel()
def block_means(y: Floats, rows: Ints, length: float, out: Floats) -> None:
    """The mean in each block of `length` rows; NaN if its readings lie to one side of it."""
    k = 0
    for block in range(len(out)):
        total = place = count = 0.0
        while k < len(y) and rows[k] < (block + 1) * length:
            total, place, count = total + y[k], place + rows[k], count + 1
            k += 1
        centred = abs(place / count + 0.5 - (block + 0.5) * length) <= length / 4
        out[block] = total / count if centred else np.nan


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
        theirs = X[after, k] - X[before, k]
        wait = abs(at[after] - at[before]) / usual.spacing[k]
        their_limit = allowance(usual.change, k, wait)
        if b != i:
            share = (at[i] - at[before]) / (at[after] - at[before])
            theirs = X[i, k] - X[before, k] - share * theirs
            their_limit = usual.spike[k] + allowance(usual.change, k, wait / 2) - usual.change[k, 0]
        size, due = abs(e) / limit, abs(e * usual.responses[j, n]) / their_limit
        vote = vote_of(abs(theirs) / their_limit, size, due)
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


CHANCE = -16.0  # the log probability under which a run of repeats is no coincidence
BESIDE = 30  # readings on each side of a run that show how often the sensor repeats there


@kernel()
def find_runs(y: Floats, shortest: float, low: float, high: float, found: Ints) -> int:
    """Find the runs of equal readings that are long, or lie outside `low` to `high`.

    Writes their first and last places to `found` (runs, 2), and returns their number.
    """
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


_READ = 0.6  # the share of blocks in which y and every x must be known


@helper(inline=True)
def _dot(A: Floats, a: int, B: Floats, b: int) -> float:
    total = 0.0
    for i in range(A.shape[1]):
        total += A[a, i] * B[b, i]
    return total


@kernel()
def fit_ramps(
    means: Floats, sensors: Ints, inputs: Ints, ramps: Floats, Q: Floats, out: Floats
) -> None:
    """Least squares of y = c + b·x + g·ramp for each sensor, with the best of the `ramps`.

    y is the sensor's row of `means`, and x the rows `inputs` (-1 for none), where all are known.
    Gram-Schmidt makes the rows of Q (inputs + 2, blocks) an orthonormal basis of 1 and x, and then
    the residual r of y. With u the part of a ramp outside that basis, g = r·u / u·u. `out` takes
    the best ramp, g, the ratio of the squared residuals without and with it, and the residual SD.
    """
    blocks, r = means.shape[1], len(Q) - 1
    for s in range(len(sensors)):
        count = 0
        for i in range(blocks):
            Q[0, i], Q[r, i] = 1.0, means[sensors[s], i]
            known = Q[r, i] == Q[r, i]
            for a in range(1, r):
                Q[a, i] = means[inputs[s, a - 1], i] if inputs[s, a - 1] >= 0 else 0.0
                known &= Q[a, i] == Q[a, i]
            count += known
            for a in range(0 if known else len(Q)):
                Q[a, i] = 0.0
        if count < _READ * blocks:
            continue
        for a in range(r):
            norm = np.sqrt(_dot(Q, a, Q, a))
            for i in range(blocks):
                Q[a, i] = Q[a, i] / norm if norm > 0 else 0.0
            for b in range(a + 1, len(Q)):
                along, before = _dot(Q, a, Q, b), _dot(Q, b, Q, b)
                for i in range(blocks):
                    Q[b, i] -= along * Q[a, i]
                for i in range(blocks if _dot(Q, b, Q, b) < 1e-24 * before else 0):
                    Q[b, i] = 0.0  # only rounding is left of it
        total, best = _dot(Q, r, Q, r), 0.0
        for k in range(len(ramps)):
            free = 0.0
            for i in range(blocks):
                free += ramps[k, i] ** 2 * (Q[0, i] != 0)
            for a in range(r):
                free -= _dot(Q, a, ramps, k) ** 2
            along = _dot(Q, r, ramps, k)
            if free > 1e-6 and along**2 / free > best:
                best, out[0, s], out[1, s] = along**2 / free, k, along / free
        left = max(total - best, 1e-12 * total)
        out[2, s] = total / left if best else 0.0
        out[3, s] = np.sqrt(left / (count - len(Q)))
