"""Correlation tiers: each sensor's running sums with its neighbours, and the choice of inputs.

Sums are (columns, slots, lanes), and hold n, Σx, Σy, Σx², Σy² and Σxy for column x and neighbour y.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.anchored.anchors import READ_INPUTS, VALUE, VARIANCE
from fastimpute.kernels.anchored.regressions import KEY_SHIFT
from fastimpute.kernels.anchored.working import GAP_SIZE, PLACE, WorkingTable, settle
from fastimpute.kernels.linear.correlation import pearson
from fastimpute.kernels.policy import Floats, Ints, helper, kernel
from fastimpute.kernels.simd.lanes import DOUBLES, load, put, splat, total
from fastimpute.kernels.simd.padding import scratch

_BLOCK = 248
_HASH = 0x5851F42D4C957F2D
_SIGNIFICANT = 2.5  # standard errors of an r between unrelated series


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


@helper(inline=True)
def scrambled(key: int) -> int:
    return (key * _HASH ^ key * _HASH >> 29) * _HASH >> 24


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
def take_keyed(gaps: Ints, keys: Ints, taken: Ints, which: Ints, distinct: Ints) -> int:
    """Move the gaps that have a key to `taken`, and close up the rest.

    `which` takes the place of each one's key in `distinct`, whose length is returned.
    """
    size = 16
    while size < 2 * len(taken):
        size *= 2
    table, count, n = np.zeros(size, np.int32), 0, 0
    for g in range(len(gaps)):
        key = keys[g]
        if key < 0:
            for k in range(GAP_SIZE):
                gaps[g - n, k] = gaps[g, k]
            continue
        place = scrambled(key) & (size - 1)
        while table[place] and distinct[table[place] - 1] != key:
            place = (place + 1) & (size - 1)
        if not table[place]:
            distinct[count], table[place], count = key, count + 1, count + 1
        for k in range(GAP_SIZE):
            taken[n, k] = gaps[g, k]
        which[n], n = table[place] - 1, n + 1
    return count


@kernel()
def put_back(
    work: WorkingTable, gaps: Ints, estimates: Floats, neighbours: Ints, added: Floats
) -> None:
    """Write the fills into the table, and add the pairs that they complete to the sums."""
    # What a pair adds to the sums, as a polynomial in the neighbour's value.
    terms = np.zeros((3, DOUBLES))
    terms[0, 0] = terms[1, 2] = terms[2, 4] = 1.0
    for g in range(len(gaps)):
        row, j, x = gaps[g, 0], gaps[g, 1], estimates[g, VALUE]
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


@kernel()
def record(gaps: Ints, estimates: Floats, keys: Ints, tier: int, fills: TierFills) -> None:
    for g in range(len(gaps)):
        place = gaps[g, PLACE]
        fills.values[place], fills.variances[place] = estimates[g, VALUE], estimates[g, VARIANCE]
        fills.tier[place], fills.inputs[place] = tier, keys[g] & (2**KEY_SHIFT - 1)
        fills.read_inputs[place] = estimates[g, READ_INPUTS]
