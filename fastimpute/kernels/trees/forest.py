"""Grow random trees for regression or classification.

Features are standardised float32, laid out (features, rows). Each tree has a seed of its own, so
trees can be grown in any batches, on any threads.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Ints, helper, kernel
from fastimpute.kernels.simd.lanes import SINGLES, after, item, load, put
from fastimpute.kernels.trees.splits import Indices, Node, Singles, class_cut, regression_cut
from fastimpute.kernels.trees.walks import Trees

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
def _grow(
    task: Task,
    seeds: Ints,
    out: Trees,
    probes: Indices,
    in_bag: Bools,
    w: Singles,
    wy: Singles,
    room: Indices,
) -> None:
    X, y, training, features, classify, tries, min_leaf = task
    starts, links, values = out
    draws, p = min(len(training), MAX_DRAWS), len(features)
    picks, order, rows = room[:SINGLES], room[SINGLES : SINGLES + p], room[SINGLES + p :]
    queue = rows[2 * draws :]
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
            here, start, stop = (
                root + item(queue, head),
                item(queue, head + 1),
                item(queue, head + 2),
            )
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
            nudge, tried = load(_NUDGES, SINGLES * (2 if size > SINGLES else chance & 1)), 0
            while True:
                span = tried, min(tried + tries, p)
                for k in range(span[0], span[1]):
                    state, swap = _random_below(state, p - k)
                    chosen = item(order, k + swap)
                    put(order, k + swap, item(order, k))
                    put(order, k, chosen)
                if classify:
                    cut, whole = class_cut(X, w, y, rows, node, order, span, picks, nudge), _ONE
                else:
                    cut, whole = regression_cut(X, w, wy, rows, node, order, span, picks, nudge)
                tried = span[1]
                # Features that are constant here, such as used-up labels, must not end a branch.
                if cut.gain > 0 or weight < 4 * min_leaf or tried >= min(p, _ATTEMPTS * tries):
                    break
            if cut.gain <= 0:
                continue
            feature, left_weight, child = np.int64(cut.feature), np.int64(cut.weight), root + nodes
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
    in_bag, weights = (
        np.empty((len(seeds), len(probes)), bool),
        np.empty((2, len(task.y)), np.float32),
    )
    room = np.empty(SINGLES + len(task.features) + 2 * draws + 4 * nodes + 4, np.int32)
    _grow(task, seeds, out, probes, in_bag, weights[0], weights[1], room)
    used = out.starts[-1]
    return Trees(out.starts, links[:used].copy(), out.values[:used].copy()), in_bag
