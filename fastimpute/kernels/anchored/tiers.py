"""Correlation tiers: choose each gap's inputs, and regress on them by least squares.

Neighbours are ranked from running sums (columns, slots, lanes), which hold n, Σx, Σy, Σx², Σy² and
Σxy for column x and neighbour y. A model is trained on the rows where all its inputs were read.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.anchored.anchors import (
    ESTIMATE_SIZE,
    FOLDS,
    READ_INPUTS,
    VALUE,
    VARIANCE,
    Models,
    calibrate,
    estimate_gaps,
)
from fastimpute.kernels.anchored.working import (
    COLUMN,
    PLACE,
    ROW,
    Past,
    WorkingTable,
    close_row,
    open_row,
    settle,
)
from fastimpute.kernels.correlation import pearson
from fastimpute.kernels.policy import Bools, Floats, Ints, helper, kernel
from fastimpute.kernels.simd import (
    DOUBLES,
    MANY_REGISTERS,
    aligned_zeros,
    first,
    item,
    load,
    lowest_bit,
    put,
    scratch,
    splat,
    total,
)

KEY_SHIFT = 32
# Rows of the workspace, `room`. Each neighbour then has two: its values, and which were read.
_AT, _ONES, _Y, _WEIGHT, _PREDICTIONS = range(5)
_NEIGHBOURS = _PREDICTIONS + FOLDS
_ROWS_PER_TERM = 6
_RIDGE = 1e-9
_BLOCK = 248
_HASH = 0x5851F42D4C957F2D
_SIGNIFICANT = 2.5  # standard errors of an r between unrelated series
_TILE_ROWS = 2 if MANY_REGISTERS else 1


class TrainingRows(NamedTuple):
    """The rows kept from `fit`, by column: (columns, rows), with gaps interpolated."""

    at: Floats
    values: Floats
    read: Bools


class TrainingSet(NamedTuple):
    """`neighbours` (columns, slots) are each column's possible inputs, the closest first."""

    history: TrainingRows
    neighbours: Ints
    min_shared: int
    anchor: bool


def workspace_for(training: TrainingSet) -> Floats:
    """Working space for `train`, aligned with the cache lines."""
    rows = _NEIGHBOURS + 2 * training.neighbours.shape[1]
    # Rows of an odd number of cache lines share no cache set.
    width = (len(training.history.at) // (2 * DOUBLES) * 2 + 3) * DOUBLES
    return aligned_zeros(rows, width)


@helper()
def _fold_grams(room: Floats, terms: Ints, q: int, edges: Ints, grams: Floats) -> None:
    """grams[a, b, 1 + f] = Σ weight × term a × term b over fold f, for a ≤ b."""
    for f in range(FOLDS):
        stop = edges[f + 1]
        for a in range(0, q, _TILE_ROWS):
            for b in range(a // 4 * 4, q, 4):
                t0, t1, t2, t3 = terms[b], terms[b + 1], terms[b + 2], terms[b + 3]
                u_row, v_row = terms[a], terms[a + _TILE_ROWS - 1]
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
                for i in range(edges[f], stop, DOUBLES):
                    w = first(stop - i, load(room, (_WEIGHT, i)))
                    u, v = w * load(room, (u_row, i)), w * load(room, (v_row, i))
                    x0, x1 = load(room, (t0, i)), load(room, (t1, i))
                    x2, x3 = load(room, (t2, i)), load(room, (t3, i))
                    s0, s1, s2, s3 = s0 + u * x0, s1 + u * x1, s2 + u * x2, s3 + u * x3
                    s4, s5, s6, s7 = s4 + v * x0, s5 + v * x1, s6 + v * x2, s7 + v * x3
                tile = (s0, s1, s2, s3, s4, s5, s6, s7)
                for k in range(4 * _TILE_ROWS):  # LLVM drops the sums that are not used
                    grams[a + k // 4, b + k % 4, 1 + f] = total(tile[k])


@helper()
def _solve_folds(grams: Floats, q: int, coef: Floats) -> None:
    """Regress the last term on the others: on all folds in lane 0, and without one in the next."""
    for a in range(q):
        for b in range(a, q):
            grams[a, b, 0] = 0.0
            folds = first(FOLDS + 1, load(grams, (a, b, 0)))
            put(grams, (a, b, 0), total(folds) - folds)
    ridge = _RIDGE * load(grams, (0, 0, 0))
    for a in range(q - 1):
        inverse = 1.0 / (load(grams, (a, a, 0)) + ridge * (1.0 if a else 0.0))
        put(grams, (a, a, 0), inverse)
        for b in range(a + 1, q - 1):
            factor = load(grams, (a, b, 0)) * inverse
            for c in range(b, q):
                put(grams, (b, c, 0), load(grams, (b, c, 0)) - factor * load(grams, (a, c, 0)))
    for a in range(q - 2, -1, -1):
        left = load(grams, (a, q - 1, 0))
        for b in range(a + 1, q - 1):
            left -= load(grams, (a, b, 0)) * load(coef, (b, 0))
        put(coef, (a, 0), left * load(grams, (a, a, 0)))


@helper()
def _predict_folds(room: Floats, terms: Ints, q: int, m: int, coef: Floats) -> None:
    for i in range(0, m, DOUBLES):
        p0 = p1 = p2 = p3 = p4 = splat(0.0)
        for a in range(q - 1):
            x = load(room, (terms[a], i))
            p0, p1 = p0 + x * item(coef, (a, 1)), p1 + x * item(coef, (a, 2))
            p2, p3 = p2 + x * item(coef, (a, 3)), p3 + x * item(coef, (a, 4))
            p4 += x * item(coef, (a, 5))
        for f, predictions in enumerate((p0, p1, p2, p3, p4)):
            put(room, (_PREDICTIONS + f, i), predictions)


@helper()
def _narrow(room: Floats, read: int, m: int, least: int) -> int:
    """Keep only the rows where an input was read, if `least` are left. Returns how many are."""
    count = splat(0.0)
    for i in range(0, m, DOUBLES):
        count += load(room, (_WEIGHT, i)) * load(room, (read, i))
    if total(count) < least:
        return 0
    for i in range(0, m, DOUBLES):
        put(room, (_WEIGHT, i), load(room, (_WEIGHT, i)) * load(room, (read, i)))
    return int(total(count))


@helper()
def _cut_folds(weight: Floats, m: int, count: int, edges: Ints) -> None:
    """Consecutive folds with equally many rows of weight 1."""
    i, seen = 0, 0.0
    for f in range(1, FOLDS):
        wanted = f * count // FOLDS
        while seen + DOUBLES <= wanted:
            i, seen = i + DOUBLES, seen + total(load(weight, i))
        while seen < wanted:
            i, seen = i + 1, seen + weight[i]
        edges[f] = i
    edges[0], edges[FOLDS] = 0, m


@kernel()
def train(training: TrainingSet, keys: Ints, models: Models, start: int, room: Floats) -> None:
    """Fit the models from `start` on. A key is a column above `KEY_SHIFT` and a bit per slot below.

    An input that would leave too few complete rows is dropped, from the key too. Sorted keys
    are the fastest.
    """
    (at, values, read), neighbours, min_shared, anchor = training
    most = models.inputs.shape[1]
    rows, terms = np.empty(len(at) + 1, np.int64), np.empty(most + 6, np.int64)
    grams = np.zeros((most + 6, most + 6, DOUBLES))
    edges = np.empty(FOLDS + 1, np.int64)
    target, m, loaded = -1, 0, 0
    for n in range(len(keys)):
        if keys[n] >> KEY_SHIFT != target:
            target, m, loaded = keys[n] >> KEY_SHIFT, 0, 0
            for i in range(len(at)):
                rows[m], room[_AT, m], room[_Y, m] = i, at[i], values[target, i]
                room[_ONES, i] = 1.0
                m += read[target, i]
        for i in range(0, m + 1, DOUBLES):
            put(room, (_WEIGHT, i), first(m - i, splat(1.0)))
        inputs, coef = models.inputs[start + n], models.coef[start + n]
        inputs.fill(-1)
        terms.fill(_ONES)
        slots, k, count = keys[n] & (2**KEY_SHIFT - 1), 0, 0
        while slots:
            slot, slots = lowest_bit(slots), slots & (slots - 1)
            column, place = neighbours[target, slot], _NEIGHBOURS + 2 * slot
            if not loaded >> slot & 1:
                loaded |= 1 << slot
                for i in range(m):
                    row = np.uint64(rows[i])
                    room[place, i], room[place + 1, i] = values[column, row], read[column, row]
            least = max(min_shared, _ROWS_PER_TERM * (k + 2) if k else 0)
            left = _narrow(room, place + 1, m, least)
            if left:
                inputs[k], terms[k + 1], k, count = column, place, k + 1, left
            else:
                keys[n] ^= 1 << slot
        if k:
            terms[k + 1] = _Y
            _cut_folds(room[_WEIGHT], m, count, edges)
            _fold_grams(room, terms, k + 2, edges, grams)
            _solve_folds(grams, k + 2, coef)
            _predict_folds(room, terms, k + 2, m, coef)
            P, lag_table = room[_PREDICTIONS:_NEIGHBOURS], models.lag_tables[start + n]
            calibrate(room[_AT], room[_Y], P, room[_WEIGHT], edges, anchor, lag_table)


class RankedNeighbours(NamedTuple):
    """Each column's neighbours by falling |r|, as slots and as columns. An untrusted r is -1."""

    strength: Floats
    slots: Ints
    columns: Ints


class TierFills(NamedTuple):
    """Per gap. `inputs` has a bit for each slot of the neighbours, and `tier` indexes the steps."""

    values: Floats
    variances: Floats
    tier: np.ndarray
    inputs: np.ndarray
    read_inputs: np.ndarray


class Batch(NamedTuple):
    """The gaps of one piece that a sweep fills, the keys of their models, and their estimates."""

    gaps: Ints
    keys: Ints
    estimates: Floats


@kernel()
def add_neighbour_sums(X: Floats, neighbours: Ints, sums: Floats) -> None:
    n, p = X.shape
    Z, M = scratch(p, _BLOCK), scratch(p, _BLOCK)
    for start in range(0, n, _BLOCK):
        rows = min(_BLOCK, n - start)
        for j in range(p):
            for i in range(_BLOCK):
                value = X[start + i, j] if i < rows else np.nan
                Z[j, i], M[j, i] = value if value == value else 0.0, value == value
        for j in range(p):
            for slot in range(neighbours.shape[1]):
                c = neighbours[j, slot]
                count = sx = sy = xx = yy = xy = splat(0.0)
                for i in range(0, rows, DOUBLES):
                    has_x, has_y = load(M, (j, i)), load(M, (c, i))
                    x, y = load(Z, (j, i)) * has_y, load(Z, (c, i)) * has_x
                    count, sx, sy = count + has_x * has_y, sx + x, sy + y
                    xx, yy, xy = xx + x * x, yy + y * y, xy + x * y
                parts = (count, sx, sy, xx, yy, xy)
                for k in range(len(parts)):
                    sums[j, slot, k] += total(parts[k])


@kernel()
def rank_neighbours(
    read: Floats,
    added: Floats,
    neighbours: Ints,
    mirror: Ints,
    min_shared: int,
    ranking: RankedNeighbours,
) -> None:
    """Rank by the sums over readings plus those `added` by fills, on either side of each pair.

    `mirror` is a column's slot among its neighbour's neighbours, or -1.
    """
    strength, slots, columns = ranking
    s = np.empty(DOUBLES)
    for j in range(len(neighbours)):
        for slot in range(neighbours.shape[1]):
            c, back, shared = neighbours[j, slot], mirror[j, slot], read[j, slot, 0]
            put(s, 0, load(read, (j, slot, 0)) + load(added, (j, slot, 0)))
            if back >= 0:
                for k, swapped in enumerate((0, 2, 1, 4, 3, 5)):
                    s[k] += added[c, back, swapped]
            r = abs(pearson(s[0], s[1], s[2], s[3], s[4], s[5]))
            if not (shared >= min_shared and r * r * (shared - 2) >= _SIGNIFICANT**2 * (1 - r * r)):
                r = -1.0
            k = slot
            while k and strength[j, k - 1] < r:
                strength[j, k], slots[j, k] = strength[j, k - 1], slots[j, k - 1]
                columns[j, k], k = columns[j, k - 1], k - 1
            strength[j, k], slots[j, k], columns[j, k] = r, slot, c


@kernel()
def choose_inputs(
    work: WorkingTable,
    ranking: RankedNeighbours,
    gaps: Ints,
    tier: float,
    need: int,
    most: int,
    keys: Ints,
) -> None:
    """Key each gap by the neighbours that reach the tier and were read in its row, or write -1.

    If there are some but fewer than `need`, neighbours already filled there make up the number.
    """
    (strength, slots, columns), sd = ranking, work.sd
    for g in range(len(keys)):
        row, j = gaps[g, 0], gaps[g, 1]
        keys[g] = -1
        if strength[j, need - 1] < tier:
            continue
        bits = count = k = 0
        while k < strength.shape[1] and count < most and strength[j, k] >= tier:
            is_read = 1 if sd[row, columns[j, k]] == 0 else 0
            bits, count, k = bits | is_read << slots[j, k], count + is_read, k + 1
        for spare in range(k if count else 0):
            if count >= need:
                break
            if sd[row, columns[j, spare]] > 0:
                bits, count = bits | 1 << slots[j, spare], count + 1
        if count >= need:
            keys[g] = j << KEY_SHIFT | bits


@kernel()
def put_back(
    work: WorkingTable, batch: Batch, neighbours: Ints, tier: int, added: Floats, fills: TierFills
) -> None:
    """Write the fills to the table and to `fills`, and add the pairs they complete to the sums."""
    gaps, keys, estimates = batch
    # What a pair adds to the sums, as a polynomial in the neighbour's value.
    terms = np.zeros((3, DOUBLES))
    terms[0, 0] = terms[1, 2] = terms[2, 4] = 1.0
    for g in range(len(gaps)):
        row, j, place, x = gaps[g, ROW], gaps[g, COLUMN], gaps[g, PLACE], estimates[g, VALUE]
        fills.values[place], fills.variances[place] = x, estimates[g, VARIANCE]
        fills.tier[place], fills.inputs[place] = tier, keys[g] & (2**KEY_SHIFT - 1)
        fills.read_inputs[place] = estimates[g, READ_INPUTS]
        if x == x:
            settle(work, row, j, x, estimates[g, VARIANCE])
            terms[0, 1], terms[0, 3], terms[1, 5] = x, x * x, x
            constant, linear = load(terms, (0, 0)), load(terms, (1, 0))
            square = load(terms, (2, 0))
            for slot in range(neighbours.shape[1]):
                c = np.uint64(neighbours[j, slot])
                y, exists = work.values[row, c], np.float64(work.sd[row, c] >= 0)
                pair = constant + y * (linear + y * square)
                put(added, (j, slot, 0), load(added, (j, slot, 0)) + exists * pair)


class TierStream(NamedTuple):
    """`tiers` is (tiers, 2): a threshold and the inputs needed. `keys` says which model each place
    of `cache` holds."""

    training: TrainingSet
    ranking: RankedNeighbours
    tiers: Floats
    keys: Ints
    cache: Models
    room: Floats


@helper()
def _cached_model(stream: TierStream, key: Ints) -> int:
    """Find or train a model. It depends on the key alone, so the cache never changes a fill."""
    hashed = (key[0] * _HASH ^ key[0] * _HASH >> 29) * _HASH >> 24
    place = hashed & (len(stream.keys) - 1)
    if stream.keys[place] != key[0]:
        stream.keys[place] = key[0]
        train(stream.training, key, stream.cache, place, stream.room)
    return place


@kernel()
def step_tiers(
    stream: TierStream, past: Past, now: int, row: Floats, at: float, out: Floats
) -> None:
    work, most = past.work, stream.cache.inputs.shape[1]
    gaps = open_row(past, now, row, at)
    keys, which = np.empty(len(gaps), np.int64), np.empty(1, np.int64)
    estimate, left, tier = np.empty((1, ESTIMATE_SIZE)), len(gaps), 0
    while left and tier < len(stream.tiers):
        threshold, need = stream.tiers[tier, 0], int(stream.tiers[tier, 1])
        choose_inputs(work, stream.ranking, gaps, threshold, need, most, keys)
        before = left
        for g in range(len(gaps)):
            j = gaps[g, COLUMN]
            if keys[g] >= 0 and work.sd[now, j] < 0:
                which[0] = _cached_model(stream, keys[g : g + 1])
                estimate_gaps(work, stream.cache, which, gaps[g : g + 1], estimate)
                if estimate[0, VALUE] == estimate[0, VALUE]:
                    settle(work, now, j, estimate[0, VALUE], estimate[0, VARIANCE])
                    left -= 1
        tier += left == before
    close_row(past, now, out)
