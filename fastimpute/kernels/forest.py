"""Random trees for regression or classification: choosing cuts, growing, and predicting.

Features are standardised float32, laid out (features, rows). Each tree has its own seed, so trees
can be grown in any batches, on any threads. 16 cuts on a feature are scored at once, with no
sorting.

A node is `rows[start:stop]`, and row i has the bootstrap weight w[i]. With W and S the sums of w
and of w·y in the node, and L and R its two sides, a cut lowers the squared error by

    (S_L - W_L·S/W)² · W / (W_L·W_R)

and the Gini impurity by the sum of this over the classes, with y as each class's indicator.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.policy import Bools, Ints, Singles, helper, kernel
from fastimpute.kernels.simd import (
    SINGLES,
    after,
    first_at_least,
    gather,
    item,
    lane_of,
    largest,
    load,
    put,
    splat,
    where_at_most,
)

Indices = NDArray[np.int32]
_ZERO = np.float32(0)
# A later cut must win by more than rounding, or a change of unit would change the tree.
_CLEARLY = np.float32(1.0001)


class Node(NamedTuple):
    start: Any
    stop: Any
    weight: np.float32
    min_leaf: np.float32


class CutsToTry(NamedTuple):
    """Cuts on a `span` of `features`, at the rows `picks` plus `nudge`."""

    features: Indices
    span: tuple[int, int]
    picks: Indices
    nudge: Any


class Cuts(NamedTuple):
    """Lanes of cuts, or one cut: the gain, where it is, and W_L and S_L."""

    gain: Any
    feature: Any
    threshold: Any
    weight: Any
    sum: Any


@helper(exact=True, inline=True)
def _keep_better(best: Cuts, new: Cuts, node: Node) -> Cuts:
    """The better cut in each lane. `new.gain` is a numerator, and is divided by W_L·W_R here."""
    zero = splat(_ZERO)
    least = splat(node.min_leaf)
    right = splat(node.weight) - new.weight
    gain = where_at_most(least, new.weight, new.gain / (new.weight * right), zero)
    gain = where_at_most(least, right, gain, zero)
    bar = best.gain * splat(_CLEARLY)
    return Cuts(
        where_at_most(gain, bar, best.gain, gain),
        where_at_most(gain, bar, best.feature, new.feature),
        where_at_most(gain, bar, best.threshold, new.threshold),
        where_at_most(gain, bar, best.weight, new.weight),
        where_at_most(gain, bar, best.sum, new.sum),
    )


@helper(exact=True, inline=True)
def _winner(best: Cuts) -> Cuts:
    gain = largest(best.gain)
    lane = first_at_least(best.gain, gain / _CLEARLY) & 15
    return Cuts(
        gain,
        lane_of(best.feature, lane),
        lane_of(best.threshold, lane),
        lane_of(best.weight, lane),
        lane_of(best.sum, lane),
    )


@helper(exact=True, inline=True)
def regression_cut(
    X: Singles, w: Singles, wy: Singles, rows: Indices, node: Node, tried: CutsToTry
) -> tuple[Cuts, np.float32]:
    """The best cut of those `tried`; and S."""
    features, span, picks, nudge = tried
    zero, n, whole = splat(_ZERO), X.shape[1], _ZERO
    best = Cuts(zero, zero, zero, zero, zero)
    for pair in range(span[0], span[1], 2):  # two features at a time keep the adders busy
        a, b = item(features, pair), item(features, min(pair + 1, span[1] - 1))
        at_a, at_b = gather(X, a * n, picks) + nudge, gather(X, b * n, picks) + nudge
        left_a = left_b = sum_a = sum_b = zero
        k, whole = node.start, _ZERO
        while k < node.stop:
            i, k = item(rows, k), after(k)
            x_a, x_b = splat(item(X, a * n + i)), splat(item(X, b * n + i))
            w_i, wy_i = splat(item(w, i)), splat(item(wy, i))
            left_a = where_at_most(x_a, at_a, left_a + w_i, left_a)
            sum_a = where_at_most(x_a, at_a, sum_a + wy_i, sum_a)
            left_b = where_at_most(x_b, at_b, left_b + w_i, left_b)
            sum_b = where_at_most(x_b, at_b, sum_b + wy_i, sum_b)
            whole += item(wy, i)
        mean = splat(whole / node.weight)
        e_a, e_b = sum_a - left_a * mean, sum_b - left_b * mean
        best = _keep_better(best, Cuts(e_a * e_a, splat(np.float32(a)), at_a, left_a, sum_a), node)
        best = _keep_better(best, Cuts(e_b * e_b, splat(np.float32(b)), at_b, left_b, sum_b), node)
    return _winner(best), whole


@helper(exact=True, inline=True)
def class_cut(
    X: Singles, w: Singles, y: Singles, rows: Indices, node: Node, tried: CutsToTry
) -> Cuts:
    """As `regression_cut`. The rows are grouped by class, so more classes cost no more."""
    features, span, picks, nudge = tried
    zero, n = splat(_ZERO), X.shape[1]
    best = Cuts(zero, zero, zero, zero, zero)
    for place in range(span[0], span[1]):
        feature = item(features, place)
        at = gather(X, feature * n, picks) + nudge
        left = squares = cross = zero
        k, share_squares = node.start, _ZERO
        while k < node.stop:
            label, class_left, share = item(y, item(rows, k)), zero, _ZERO
            while k < node.stop and item(y, item(rows, k)) == label:
                i = item(rows, k)
                more = class_left + splat(item(w, i))
                class_left = where_at_most(splat(item(X, feature * n + i)), at, more, class_left)
                share += item(w, i)
                k = after(k)
            share /= node.weight
            left, squares = left + class_left, squares + class_left * class_left
            cross = cross + class_left * splat(share + share)
            share_squares += share * share
        squares = squares + left * (left * splat(share_squares) - cross)
        best = _keep_better(best, Cuts(squares, splat(np.float32(feature)), at, left, zero), node)
    return _winner(best)


_WALKS = 512


class Trees(NamedTuple):
    """Tree t is the nodes `starts[t]:starts[t + 1]`, its root first.

    `links` is (nodes, 2): a node's feature, and its first child counted from the root, or 0 in a
    leaf. `values` is the threshold above which a row takes the second child, or the leaf's answer.
    """

    starts: Ints
    links: NDArray[np.uint16]
    values: Singles

    def check_state(self, sizes: Mapping[str, int]) -> None:
        counts, (feature, child) = np.diff(self.starts), self.links.T.astype(np.int64)
        if not len(counts) or counts.min() < 1 or counts.sum() != len(self.values):
            raise ValueError("the trees do not share out the nodes")
        node = np.arange(len(child)) - np.repeat(self.starts[:-1], counts)
        leads_on = (node < child) & (child + 1 < np.repeat(counts, counts))
        if feature.max() >= sizes["columns"] or not (leads_on | (child == 0)).all():
            raise ValueError("a node leads outside its tree")


def join_trees(parts: Sequence[Trees]) -> Trees:
    if len(parts) == 1:
        return parts[0]
    starts, links, values = zip(*parts, strict=True)
    sizes = np.concatenate([[0], *map(np.diff, starts)])
    return Trees(np.cumsum(sizes), np.concatenate(links), np.concatenate(values))


@kernel()
def walk_trees(
    trees: Trees, X: Singles, rows: Indices, stride: int, out: Singles, walks: Ints
) -> None:
    # Many walks advance a level at a time, so that their loads overlap and no branch is guessed.
    starts, links, values = trees
    n, t, r = X.shape[1], 0, 0
    for block in range(0, out.size, _WALKS):
        active = min(_WALKS, out.size - block)
        for k in range(active):
            put(walks, 4 * k, item(starts, t))
            put(walks, 4 * k + 1, item(starts, t))
            put(walks, 4 * k + 2, item(rows, r) + t * stride)
            put(walks, 4 * k + 3, block + k)
            t, r = (t + 1, 0) if r + 1 == len(rows) else (t, r + 1)
        while active:
            kept = 0
            for k in range(0, 4 * active, 4):
                node, root = item(walks, k), item(walks, k + 1)
                row, slot = item(walks, k + 2), item(walks, k + 3)
                child, value = item(links, 2 * node + 1), item(values, node)
                put(out, slot, value)
                put(walks, kept, root + child + (item(X, item(links, 2 * node) * n + row) > value))
                put(walks, kept + 1, root)
                put(walks, kept + 2, row)
                put(walks, kept + 3, slot)
                kept += 4 * (child != 0)
            active = kept // 4


def leaf_values(trees: Trees, X: Singles, rows: Indices, stride: int = 0) -> Singles:
    """Each tree's answer (trees, rows) for the `rows` of X (features, all rows).

    With a `stride`, tree t reads the rows `rows + t * stride`: a copy of its own.
    """
    out = np.empty((len(trees.starts) - 1, len(rows)), np.float32)
    walk_trees(trees, X, rows, stride, out, np.empty(4 * _WALKS, np.int64))
    return out


# Node numbers and features are 16-bit, and a tree has under twice as many nodes as rows drawn.
MAX_DRAWS, MAX_FEATURES = 32_768, 65_535
# A cut lies just above or just below a row's value, at random, so neither side is favoured. In a
# large node the two alternate, or a rare value at one end would never be cut off.
_NUDGES = 1e-6 * np.array([1] * SINGLES + [-1] * SINGLES + [1, -1] * SINGLES, np.float32)
_ONE = np.float32(1)
_ATTEMPTS = 4


class Task(NamedTuple):
    """Predict y (rows,) from the `features` of X, learning from the rows `training`.

    To `classify`, `training` must be sorted by y. A node tries `tries` random features, and a
    leaf holds at least `min_leaf` draws.
    """

    X: Singles
    y: Singles
    training: Indices
    features: Indices
    classify: bool
    tries: int
    min_leaf: int


@helper(inline=True)
def _random_below(state: int, limit: int) -> tuple[int, int]:
    """The next state of a 64-bit linear congruential generator, and a draw from its top bits."""
    state = state * 6364136223846793005 + 1442695040888963407
    return state, (((state >> 32) & 0xFFFFFFFF) * limit) >> 32


@helper(exact=True, inline=True)
def _bootstrap(
    training: Indices, y: Singles, state: int, w: Singles, wy: Singles, rows: Indices
) -> tuple[int, int, float]:
    """Draw weights, and list the rows drawn. Returns the state, their number and their mean."""
    draws, count, whole = min(len(training), MAX_DRAWS), 0, 0.0
    for i in training:
        put(w, i, 0.0)
    for _ in range(draws):
        state, k = _random_below(state, len(training))
        put(w, item(training, k), item(w, item(training, k)) + _ONE)
    for i in training:
        put(rows, count, i)
        put(wy, i, item(w, i) * item(y, i))
        count += item(w, i) > 0
        whole += item(wy, i)
    return state, count, whole / draws


@helper(exact=True, inline=True)
def _majority(w: Singles, y: Singles, rows: Indices, node: Node, last_wins: int) -> np.float32:
    best = most = run = np.float32(0)
    k = node.start
    while k < node.stop:
        i, k = item(rows, k), after(k)
        run += item(w, i)
        if k == node.stop or item(y, item(rows, k)) != item(y, i):
            if run > most or (run == most and last_wins):
                best, most = item(y, i), run
            run = np.float32(0)
    return best


@helper(exact=True, inline=True)
def _partition(
    X: Singles, column: int, threshold: float, rows: Indices, node: Node, to: int
) -> int:
    """Copy the node's rows to `to`, the left side forwards and the right backwards from the end."""
    k, left, right = node.start, to, to + node.stop - node.start - 1
    while k < node.stop:
        i, k = item(rows, k), after(k)
        goes_left = item(X, column + i) <= threshold
        put(rows, left, i)
        put(rows, right, i)
        left += goes_left
        right += goes_left - 1
    return left


@kernel(exact=True)
def _grow(task: Task, seeds: Ints, out: Trees, probes: Indices, in_bag: Bools) -> None:
    X, y, training, features, classify, tries, min_leaf = task
    starts, links, values = out
    draws, p = min(len(training), MAX_DRAWS), len(features)
    w, wy = np.empty(len(y), np.float32), np.empty(len(y), np.float32)
    picks, order = np.empty(SINGLES, np.int32), np.empty(p, np.int32)
    rows = np.empty(2 * draws + 1, np.int32)
    queue = np.empty(4 * (len(values) // len(seeds) + 1), np.int32)
    for t in range(len(seeds)):
        for k in range(p):
            put(order, k, item(features, k))
        state, count, mean = _bootstrap(training, y, seeds[t], w, wy, rows)
        for k in range(len(probes)):
            in_bag[t, k] = item(w, item(probes, k)) > 0
        root, nodes, head, tail = starts[t], 1, 0, 4
        put(values, root, mean)
        put(links, 2 * root, 0)
        put(links, 2 * root + 1, 0)
        queue[0], queue[1], queue[2], queue[3] = 0, 0, count, draws
        while head < tail:
            here = root + item(queue, head)
            start = item(queue, head + 1)
            stop = item(queue, head + 2)
            weight, size = item(queue, head + 3), stop - start
            node = Node(np.int64(start), np.int64(stop), np.float32(weight), np.float32(min_leaf))
            head += 4
            state, chance = _random_below(state, 2 * size)
            other, first = stop - 1, item(y, item(rows, start))
            while other > start and item(y, item(rows, other)) == first:
                other = start if classify else other - 1
            if classify:
                put(values, here, _majority(w, y, rows, node, chance & 1))
            if other == start or weight < 2 * min_leaf:
                continue
            for lane in range(SINGLES):
                put(picks, lane, item(rows, start + ((lane * size + (chance >> 1)) >> 4)))
            nudge = load(_NUDGES, SINGLES * (2 if size > SINGLES else chance & 1))
            tried = 0
            while True:
                span = tried, min(tried + tries, p)
                for k in range(span[0], span[1]):
                    state, swap = _random_below(state, p - k)
                    chosen = item(order, k + swap)
                    put(order, k + swap, item(order, k))
                    put(order, k, chosen)
                cuts = CutsToTry(order, span, picks, nudge)
                if classify:
                    cut = class_cut(X, w, y, rows, node, cuts)
                    whole = _ONE
                else:
                    cut, whole = regression_cut(X, w, wy, rows, node, cuts)
                tried = span[1]
                # Features that are constant here, such as used-up labels, must not end a branch.
                if cut.gain > 0 or weight < 4 * min_leaf or tried >= min(p, _ATTEMPTS * tries):
                    break
            if cut.gain <= 0:
                continue
            feature = np.int64(cut.feature)
            left_weight = np.int64(cut.weight)
            child = root + nodes
            put(links, 2 * here, feature)
            put(links, 2 * here + 1, nodes)
            put(values, here, cut.threshold)
            for k in range(4):
                put(links, 2 * child + k, 0)
            put(values, child, cut.sum / cut.weight)
            put(values, child + 1, (whole - cut.sum) / (node.weight - cut.weight))
            # Both children are leaves until split. Only those that can be are queued, branch-free.
            least = 0 if classify else 2 * min_leaf
            if max(left_weight, weight - left_weight) >= least:
                to = start + draws if start < draws else start - draws
                middle = _partition(X, feature * X.shape[1], cut.threshold, rows, node, to)
                for side in range(2):
                    side_weight = weight - left_weight if side else left_weight
                    put(queue, tail, nodes + side)
                    put(queue, tail + 1, middle if side else to)
                    put(queue, tail + 2, to + size if side else middle)
                    put(queue, tail + 3, side_weight)
                    tail += 4 * int(side_weight >= least)
            nodes += 2
        starts[t + 1] = root + nodes


def grow_trees(task: Task, seeds: Ints, probes: Indices) -> tuple[Trees, Bools]:
    """Grow a tree per seed. Also says (trees, probes) which drew the training rows `probes`.

    The cuts tried on a feature are its values in 16 rows spread over the node, which in a node
    of up to 16 rows are all the cuts there are.
    """
    draws = min(len(task.training), MAX_DRAWS)
    nodes = 2 * (draws // task.min_leaf) + 1
    links = np.empty((len(seeds) * nodes, 2), np.uint16)
    out = Trees(np.zeros(len(seeds) + 1, np.int64), links, np.empty(len(links), np.float32))
    in_bag = np.empty((len(seeds), len(probes)), bool)
    _grow(task, seeds, out, probes, in_bag)
    used = out.starts[-1]
    return Trees(out.starts, links[:used].copy(), out.values[:used].copy()), in_bag
