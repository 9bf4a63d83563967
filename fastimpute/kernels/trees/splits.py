"""The best cut of a tree's node: 16 cuts on a feature are scored at once, with no sorting.

A node is `rows[start:stop]`, and row i has the bootstrap weight w[i]. With W and S the sums of w
and of w·y in the node, and L and R its two sides, a cut lowers the squared error by

    (S_L - W_L·S/W)² · W / (W_L·W_R)

and the Gini impurity by the sum of this over the classes, with y as each class's indicator.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.policy import helper
from fastimpute.kernels.simd.lanes import (
    after,
    first_at_least,
    gather,
    item,
    lane_of,
    largest,
    splat,
    where_at_most,
)

Singles = NDArray[np.float32]
Indices = NDArray[np.int32]
_ZERO = np.float32(0)
# A later cut must win by more than rounding, or a change of unit would change the tree.
_CLEARLY = np.float32(1.0001)


class Node(NamedTuple):
    start: Any
    stop: Any
    weight: np.float32
    min_leaf: np.float32


class Cuts(NamedTuple):
    """Lanes of cuts, or one cut: the gain, where it is, and W_L and S_L."""

    gain: Any
    feature: Any
    threshold: Any
    weight: Any
    sum: Any


@helper(exact=True, inline=True)
def _keep_better(best: Cuts, new: Cuts, node: Node) -> Cuts:
    """`new.gain` still lacks its divisor."""
    zero, least, right = splat(_ZERO), splat(node.min_leaf), splat(node.weight) - new.weight
    gain = where_at_most(least, new.weight, new.gain / (new.weight * right), zero)
    gain, bar = where_at_most(least, right, gain, zero), best.gain * splat(_CLEARLY)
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
    X: Singles,
    w: Singles,
    wy: Singles,
    rows: Indices,
    node: Node,
    features: Indices,
    span: tuple[int, int],
    picks: Indices,
    nudge: Any,
) -> tuple[Cuts, np.float32]:
    """The best cut on the `span` of `features`, at the rows `picks` plus `nudge`; and S."""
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
    X: Singles,
    w: Singles,
    y: Singles,
    rows: Indices,
    node: Node,
    features: Indices,
    span: tuple[int, int],
    picks: Indices,
    nudge: Any,
) -> Cuts:
    """As `regression_cut`. The rows are grouped by class, so more classes cost no more."""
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
