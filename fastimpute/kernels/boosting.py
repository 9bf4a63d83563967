"""Gradient-boosted trees on binned inputs, for a number or a label.

Each input is coded as one byte: 0 for a gap, and otherwise 1 plus the number of edges below it.

A tree is a list of splits (leaf, input, low, high), grown best leaf first from histograms. Split s
moves the rows of `leaf` whose code lies outside low..high to the new leaf s + 1. For a number,
`low` is 0 or 1 according to the side that gaps take. A label is split off alone, with low = high.

Gradients are whole numbers, and a row is held as `ROW` plus its gradient. One exact addition then
keeps both the count n and the sum G of a bin. A split gains Σ G² / (n + ridge) over its two sides,
less that of the leaf.

A number has Huber's loss: a round fits the residuals clipped at δ, a multiple of their mean size. A
label has the log loss, and one tree a round serves all its classes: the tree is grown on the
gradient of one class, and each leaf takes a Newton step for every class.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.policy import Bools, Floats, Ints, Singles, as_array, helper, kernel
from fastimpute.kernels.simd import (
    DOUBLES,
    aligned_zeros,
    first_at_least,
    item,
    lane_of,
    largest,
    load,
    put,
    splat,
    total,
    where_at_most,
    whole_lanes,
)

Codes = NDArray[np.uint8]

_SAMPLE = 2048
_BINNED_ROWS, _EDGES = 1024, 4  # in one pass


def learn_edges(X: np.ndarray, is_label: Bools, bins: int) -> Singles:
    """(inputs, bins - 2) for X (inputs, rows): quantiles of numbers, and a bin for each label."""
    ordered = np.sort(X[:, :: -(-X.shape[1] // _SAMPLE)].astype(np.float32), axis=1)
    counts = np.count_nonzero(ordered == ordered, axis=1)
    places = np.outer(counts, np.arange(1, bins - 1)) // (bins - 1)
    edges = np.nan_to_num(np.take_along_axis(ordered, places, axis=1))
    edges[is_label] = np.arange(bins - 2)
    return edges


@kernel()
def _encode(X: Singles, edges: Singles, below: Singles, codes: Codes) -> None:
    for f in range(len(X)):
        for start in range(0, X.shape[1], _BINNED_ROWS):
            x, out = X[f, start : start + _BINNED_ROWS], codes[f, start : start + _BINNED_ROWS]
            for r in range(len(x)):
                below[r] = np.float32(x[r] == x[r])
            for e in range(0, edges.shape[1], _EDGES):
                a, b, c, d = edges[f, e], edges[f, e + 1], edges[f, e + 2], edges[f, e + 3]
                for r in range(len(x)):
                    pair = np.float32(x[r] > a) + np.float32(x[r] > b)
                    below[r] += pair + np.float32(x[r] > c) + np.float32(x[r] > d)
            for r in range(len(x)):
                out[r] = np.int32(below[r])


def encode(X: np.ndarray, edges: Singles) -> Codes:
    """The codes (inputs, rows) of X."""
    if len(X) != len(edges):
        raise ValueError(f"There are edges for {len(edges)} inputs, not {len(X)}.")
    codes = np.empty(X.shape, np.uint8)
    padded = np.full((len(X), -(-edges.shape[1] // _EDGES) * _EDGES), np.inf, np.float32)
    padded[:, : edges.shape[1]] = edges
    _encode(as_array(X, np.float32), padded, np.empty(_BINNED_ROWS, np.float32), codes)
    return codes


Splits = NDArray[np.int32]

ROW = 2.0**32
LARGEST_GRADIENT = 2.0**10
MOST_ROWS = 2**20  # whose sums stay exact
_ROUNDER = 1.5 * 2**52 * ROW  # adding it rounds to a whole number of rows


class TreeBuffers(NamedTuple):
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


def tree_buffers(shape: tuple[int, ...], leaves: int, width: int, bins: int, K: int) -> TreeBuffers:
    """For codes of this `shape` and K classes. `width` and K are multiples of `DOUBLES`."""
    inputs, rows = shape
    return TreeBuffers(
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
def _count(codes: Codes, work: TreeBuffers, leaf: int) -> None:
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
def _find_split(work: TreeBuffers, leaf: int, fewest: float, ridge: float) -> None:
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
def _partition(column: Codes, low: int, high: int, work: TreeBuffers, leaf: int, new: int) -> None:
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
    work: TreeBuffers,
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
        leaf = np.uint8(splits[s, 0])
        low = np.uint8(splits[s, 2])
        new = np.uint8(s + 1)
        width = np.uint8(splits[s, 3] - splits[s, 2])
        column = codes[splits[s, 1], start:]
        if width == 255:
            return
        for r in range(len(leaves)):
            moves = (leaves[r] == leaf) & (np.uint8(column[r] - low) > width)
            leaves[r] = new if moves else leaves[r]


_NO_SPLIT = (0, 0, 0, 255)
_PREDICTED_ROWS = 2048
_MEMORY = 0.9  # of an input's merit, from one round to the next
_LARGEST_STEP = 1.0  # in log odds; Newton's step overshoots for a rare class
_LEAST_GAIN = 1e-3  # of the held-out loss, for rounds to be kept


class Boosting(NamedTuple):
    """Up to `rounds` trees, each on a `share` of the rows and on `width` inputs of `bins` codes.

    Inputs are drawn by their recent gains. A leaf has at least `fewest` rows, and its step is
    shrunk by `rate` and by `ridge` rows. δ is `clip` mean residuals. The fit ends when the
    held-out loss has not fallen for `patience` rounds.
    """

    rounds: int = 200
    leaves: int = 16
    rate: float = 0.1
    share: float = 0.5
    width: int = 16
    bins: int = 64
    fewest: float = 8.0
    ridge: float = 5.0
    clip: float = 4.0
    patience: int = 10


@helper(inline=True)
def _choose_inputs(draws: Floats, work: TreeBuffers) -> None:
    merit, keys, floor = work.merit[0], work.keys, 1e-300
    for f in range(len(merit)):
        floor += merit[f] / len(merit)
    for f in range(len(merit)):
        keys[f], merit[f] = (merit[f] + floor) * draws[f], merit[f] * _MEMORY
    for lane in range(len(work.chosen)):
        best = 0
        for f in range(len(keys)):
            best = f if keys[f] > keys[best] else best
        work.chosen[lane], keys[best] = best, -1.0


@helper(inline=True)
def _mean_size(residuals: Floats) -> float:
    size = 0.0
    for r in range(len(residuals)):
        size += abs(residuals[r])
    return size / len(residuals)


@helper()
def _huber(residuals: Floats, delta: float) -> float:
    loss = 0.0
    for r in range(len(residuals)):
        clipped = min(abs(residuals[r]), delta)
        loss += clipped * (2 * abs(residuals[r]) - clipped)
    return loss


@helper()
def _log_loss(chances: Floats, y: Floats, start: int) -> float:
    loss = 0.0
    for r in range(start, len(y)):
        loss -= np.log(chances[r, int(y[r])] + 1e-6)
    return loss


@helper(inline=True)
def _step_labels(
    y: Floats, chances: Floats, work: TreeBuffers, how: Boosting, values: Singles
) -> None:
    K, leaves, factors, sums = chances.shape[1], work.leaves, work.factors, work.class_sums
    for leaf in range(len(values)):
        for k in range(K):
            sums[0, k] = sums[1, k] = 0.0
        for i in range(work.spans[leaf, 0], work.spans[leaf, 1]):
            r = item(work.rows, i)
            for k in range(0, K, DOUBLES):
                p = load(chances, r * K + k)
                put(sums, k, load(sums, k) + p)
                put(sums, K + k, load(sums, K + k) + p * (1.0 - p))
            sums[0, int(y[r])] -= 1
        for k in range(values.shape[1]):
            step = -how.rate * sums[0, k] / (sums[1, k] + how.ridge / 4)
            values[leaf, k] = min(max(step, -_LARGEST_STEP), _LARGEST_STEP)
            factors[leaf, k] = np.exp(values[leaf, k])
    for r in range(len(y)):
        leaf_start, whole = K * np.int64(item(leaves, r)), splat(0.0)
        for k in range(0, K, DOUBLES):
            whole += load(chances, r * K + k) * load(factors, leaf_start + k)
        scale = 1 / total(whole)
        for k in range(0, K, DOUBLES):
            put(
                chances, r * K + k, load(chances, r * K + k) * load(factors, leaf_start + k) * scale
            )


@kernel()
def _boost(
    codes: Codes,
    is_label: Bools,
    y: Floats,
    chances: Floats,
    trained: int,
    how: Boosting,
    draws: Floats,
    work: TreeBuffers,
    splits: Splits,
    values: Singles,
) -> int:
    F, n = codes.shape
    count = max(min(int(how.share * trained), MOST_ROWS), 1)
    packed = work.packed
    rows = work.rows
    leaves = work.leaves
    labelled = values.shape[2] > 1
    kept, gained, delta = 0, 0.0, 0.0
    loss = _log_loss(chances, y, trained) if labelled else 0.0
    for t in range(how.rounds):
        first = int(draws[t, F] * trained)
        for i in range(count):
            rows[i] = first + i - (trained if first + i >= trained else 0)
        if labelled:
            k = int(y[int(draws[t, F + 1] * trained)])
            for r in range(trained):
                packed[r] = ROW + np.rint(LARGEST_GRADIENT * ((y[r] == k) - chances[r, k]))
        else:
            delta = how.clip * _mean_size(y[:trained]) + 1e-100
            for r in range(trained):
                packed[r] = ROW + np.rint(LARGEST_GRADIENT * min(max(y[r] / delta, -1.0), 1.0))
        _choose_inputs(draws[t], work)
        grow(codes, is_label, work, count, how.fewest, how.ridge, splits[t])
        route(codes, splits[t], np.int64(0), leaves)  # a plain 0 would compile it again
        if labelled:
            _step_labels(y, chances, work, how, values[t])
            before, loss = loss, _log_loss(chances, y, trained)
        else:
            steps, before = values[t], _huber(y[trained:], delta)
            for leaf in range(how.leaves):
                size, G = unpack(work.sums[leaf])
                steps[leaf, 0] = how.rate * delta / LARGEST_GRADIENT * G / (size + how.ridge)
            for r in range(n):
                y[r] -= item(steps, item(leaves, r))
            loss = _huber(y[trained:], delta)
        gained += before - loss
        if trained == n or gained > _LEAST_GAIN * loss:
            kept, gained = t + 1, 0.0
        elif t + 1 - kept >= how.patience:
            break
    return kept


def boost(
    codes: Codes,
    is_label: Bools,
    y: Floats,
    chances: Floats | None,
    trained: int,
    how: Boosting,
    rng: np.random.Generator,
) -> tuple[Splits, Singles, Floats]:
    """Splits (trees, leaves - 1, 4) and values (trees, leaves, outputs), and each input's gains.

    `codes` is (inputs, rows). y holds numbers, or classes whose `chances` (rows, classes) the trees
    are to correct. The first `trained` rows, which must be shuffled, are fitted; any others
    decide when to stop.
    """
    inputs, rows = codes.shape
    outputs = 1 if chances is None else chances.shape[1]
    wide = np.zeros((0 if chances is None else rows, whole_lanes(outputs)))
    if chances is not None:
        wide[:, :outputs] = chances
    splits = np.tile(np.array(_NO_SPLIT, np.int32), (how.rounds, how.leaves - 1, 1))
    values = np.zeros((how.rounds, how.leaves, outputs), np.float32)
    width = whole_lanes(min(how.width, inputs))
    work = tree_buffers(codes.shape, how.leaves, width, how.bins, wide.shape[1])
    draws = rng.random((how.rounds, inputs + 2))
    data = as_array(codes, np.uint8), as_array(is_label, bool), np.array(y, np.float64), wide
    kept = _boost(*data, int(trained), how, draws, work, splits, values)
    return splits[:kept].copy(), values[:kept].copy(), work.merit[1]


@kernel()
def _add_trees(codes: Codes, splits: Splits, values: Singles, room: Codes, out: Floats) -> None:
    K = out.shape[1]
    for start in range(0, len(out), len(room)):
        leaves, part = room[: len(out) - start], out[start:]
        for t in range(len(splits)):
            route(codes, splits[t], start, leaves)
            steps = values[t]
            if K == 1:
                for r in range(len(leaves)):
                    put(part, r, item(part, r) + item(steps, item(leaves, r)))
            else:
                for r in range(len(leaves)):
                    for k in range(K):
                        part[r, k] += steps[leaves[r], k]


def sum_of_trees(codes: Codes, splits: Splits, values: Singles) -> Floats:
    """(rows, outputs). For a label, these are added to the logarithms of the chances."""
    out = np.zeros((codes.shape[1], values.shape[2]))
    trees = as_array(splits, np.int32), as_array(values, np.float32)
    _add_trees(as_array(codes, np.uint8), *trees, np.empty(_PREDICTED_ROWS, np.uint8), out)
    return out
