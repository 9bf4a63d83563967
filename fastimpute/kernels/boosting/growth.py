"""One tree, grown best leaf first from histograms of a gradient.

A tree is a list of splits (leaf, input, low, high). Split s moves the rows of `leaf` whose code
lies outside low..high to the new leaf s + 1. Code 0 is a gap, so `low` is 0 or 1 for a number,
according to the side that gaps take. A label is split off alone, with low = high.

Gradients are whole numbers, and a row is held as `ROW` plus its gradient. One exact addition then
keeps both the count n and the sum G of a bin. A split gains Σ G² / (n + ridge) over its two sides,
less that of the leaf.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.boosting.bins import Codes
from fastimpute.kernels.normal.conditional import aligned_zeros
from fastimpute.kernels.policy import Bools, Floats, Ints, helper
from fastimpute.kernels.simd.lanes import (
    DOUBLES,
    first_at_least,
    item,
    lane_of,
    largest,
    load,
    put,
    splat,
    total,
    where_at_most,
)

Splits = NDArray[np.int32]

ROW = 2.0**32
LARGEST_GRADIENT = 2.0**10
MOST_ROWS = 2**20  # whose sums stay exact
_ROUNDER = 1.5 * 2**52 * ROW  # adding it rounds to a whole number of rows


class Workspace(NamedTuple):
    """Room for one tree. A leaf has the rows `rows[spans[leaf, 0]:spans[leaf, 1]]`.

    `histograms` is (leaves, groups × bins × lanes), with one of the `chosen` inputs in each lane.
    `sums` has each leaf's packed rows; `gains` and `offers` have its best split. `merit` has each
    input's recent gains, and all its gains. The last four fields serve the rounds of boosting.
    """

    packed: Floats
    rows: NDArray[np.int32]
    spare: NDArray[np.int32]
    spans: Ints
    chosen: Ints
    is_number: Floats
    histograms: Floats
    sums: Floats
    gains: Floats
    offers: Splits
    merit: Floats
    keys: Floats
    leaves: Codes
    factors: Floats
    class_sums: Floats


def workspace(shape: tuple[int, ...], leaves: int, width: int, bins: int, K: int) -> Workspace:
    """For codes of this `shape` and K classes. `width` and K are multiples of `DOUBLES`."""
    inputs, rows = shape
    return Workspace(
        np.empty(rows),
        np.empty(rows, np.int32),
        np.empty(rows, np.int32),
        np.empty((leaves, 2), np.int64),
        np.empty(width, np.int64),
        np.empty(width),
        aligned_zeros(leaves, width * bins),
        np.empty(leaves),
        np.empty(leaves),
        np.empty((leaves, 3), np.int32),
        np.zeros((2, inputs)),
        np.empty(inputs),
        np.empty(rows, np.uint8),
        np.ones((leaves, K)),
        np.empty((2, K)),
    )


@helper(exact=True, inline=True)
def unpack(packed: Any) -> tuple[Any, Any]:
    """The count and the sum of gradients, of a number or of lanes."""
    rows = (packed + _ROUNDER) - _ROUNDER
    return rows * (1 / ROW), packed - rows


@helper(exact=True, inline=True)
def _score(left: Any, whole: float, fewest: float, ridge: float) -> Any:
    (n, G), (m, H) = unpack(left), unpack(whole - left)
    score = (G * G * (m + ridge) + H * H * (n + ridge)) / ((n + ridge) * (m + ridge))
    return where_at_most((n - fewest) * (m - fewest), -0.5, 0.0, score)


@helper(exact=True)
def _count(codes: Codes, work: Workspace, leaf: int) -> None:
    histogram, packed, rows, chosen = work.histograms[leaf], work.packed, work.rows, work.chosen
    for place in range(len(histogram)):
        histogram[place] = 0.0
    n = codes.shape[1]
    for g in range(0, len(chosen), DOUBLES):
        c, origin = chosen[g:], g * (len(histogram) // len(chosen))
        # As a tuple, the starts of the columns stay in registers.
        starts = c[0] * n, c[1] * n, c[2] * n, c[3] * n, c[4] * n, c[5] * n, c[6] * n, c[7] * n
        for i in range(work.spans[leaf, 0], work.spans[leaf, 1]):
            r = item(rows, i)
            value = item(packed, r)
            for lane in range(DOUBLES):
                place = origin + lane + DOUBLES * item(codes, starts[lane] + r)
                put(histogram, place, item(histogram, place) + value)


@helper(exact=True)
def _find_split(work: Workspace, leaf: int, fewest: float, ridge: float) -> None:
    histogram, whole = work.histograms[leaf], work.sums[leaf]
    bins, (n, G) = len(histogram) // len(work.chosen), unpack(whole)
    work.gains[leaf] = 0.0
    if n < 2 * fewest:
        return
    for g in range(0, len(work.chosen), DOUBLES):
        is_number, left, best, where = load(work.is_number, g), splat(0.0), splat(0.0), splat(0.0)
        gaps = load(histogram, g * bins) * is_number
        has_gaps = total(gaps) > 0
        for b in range(bins):
            left = left * is_number + load(histogram, g * bins + b * DOUBLES)
            score = _score(left, whole, fewest, ridge)
            where = where_at_most(score, best, where, 2.0 * b)
            best = where_at_most(score, best, best, score)
            if has_gaps:
                score = _score(left - gaps, whole, fewest, ridge)
                where = where_at_most(score, best, where, 2.0 * b + 1)
                best = where_at_most(score, best, best, score)
        top = largest(best)
        gain = top - G * G / (n + ridge)
        if gain > work.gains[leaf]:
            lane = first_at_least(best, top)
            high, low = int(lane_of(where, lane)) >> 1, int(lane_of(where, lane)) & 1
            if not work.is_number[g + lane]:
                low = high
            elif lane_of(gaps, lane) == 0:  # gaps that come later go with most rows
                inside = 0.0
                for b in range(high + 1):
                    inside += histogram[g * bins + b * DOUBLES + lane]
                low = int(2 * unpack(inside)[0] < n)
            offer, work.gains[leaf] = work.offers[leaf], gain
            offer[0], offer[1], offer[2] = work.chosen[g + lane], low, high


@helper(exact=True, inline=True)
def _partition(column: Codes, low: int, high: int, work: Workspace, leaf: int, new: int) -> None:
    rows, spare, spans = work.rows, work.spare, work.spans
    kept, moved, stop = spans[leaf, 0], 0, spans[leaf, 1]
    for i in range(kept, stop):
        r = item(rows, i)
        outside = int(np.uint8(item(column, r) - low) > np.uint8(high - low))
        put(rows, kept, r)
        put(spare, moved, r)
        kept, moved = kept + 1 - outside, moved + outside
    for i in range(moved):
        put(rows, kept + i, item(spare, i))
    spans[leaf, 1], spans[new, 0], spans[new, 1] = kept, kept, stop


@helper(exact=True)
def grow(
    codes: Codes,
    is_label: Bools,
    work: Workspace,
    count: int,
    fewest: float,
    ridge: float,
    splits: Splits,
) -> None:
    """Fit a tree to the first `count` of `work.rows`, and add each input's gains to its merit.

    Splits that gain nothing are left as they were, and their leaves have no rows.
    """
    spans, sums, histograms, merit = work.spans, work.sums, work.histograms, work.merit
    for lane in range(len(work.chosen)):
        work.is_number[lane] = 1.0 - is_label[work.chosen[lane]]
    for k in range(len(sums)):
        spans[k, 0], spans[k, 1], sums[k] = 0, 0, 0.0
    spans[0, 1] = count
    bins = histograms.shape[1] // len(work.chosen)
    leaf: Any = np.int64(0)  # a plain 0 would compile the helpers twice
    for new in range(len(sums)):
        small = new
        if new:
            for other in range(new):
                leaf = other if work.gains[other] > work.gains[leaf] else leaf
            if work.gains[leaf] <= 0:
                return
            f, low, high = work.offers[leaf, 0], work.offers[leaf, 1], work.offers[leaf, 2]
            split = splits[new - 1]
            merit[0, f] += work.gains[leaf]
            merit[1, f] += work.gains[leaf]
            split[0], split[1], split[2], split[3] = leaf, f, low, high
            _partition(codes[f], low, high, work, leaf, new)
            if spans[leaf, 1] - spans[leaf, 0] < spans[new, 1] - spans[new, 0]:
                small = leaf
        # Only the smaller side is counted; the other is what is left of their parent.
        large, parent, part = leaf + new - small, sums[leaf], 0.0
        if new and small == leaf:
            for place in range(0, histograms.shape[1], DOUBLES):
                put(histograms, (new, place), load(histograms, (leaf, place)))
        _count(codes, work, small)
        for b in range(bins):
            part += histograms[small, b * DOUBLES]
        sums[large], sums[small] = parent - part, part
        _find_split(work, small, fewest, ridge)
        if new:
            for place in range(0, histograms.shape[1], DOUBLES):
                rest = load(histograms, (large, place)) - load(histograms, (small, place))
                put(histograms, (large, place), rest)
            _find_split(work, large, fewest, ridge)


@helper()
def route(codes: Codes, splits: Splits, start: int | np.int64, leaves: Codes) -> None:
    """The leaf of each row from `start` on. A split is one pass over bytes, which vectorises."""
    for r in range(len(leaves)):
        leaves[r] = 0
    for s in range(len(splits)):
        leaf, low, new = np.uint8(splits[s, 0]), np.uint8(splits[s, 2]), np.uint8(s + 1)
        width, column = np.uint8(splits[s, 3] - splits[s, 2]), codes[splits[s, 1], start:]
        if width == 255:
            return
        for r in range(len(leaves)):
            moves = (leaves[r] == leaf) & (np.uint8(column[r] - low) > width)
            leaves[r] = new if moves else leaves[r]
