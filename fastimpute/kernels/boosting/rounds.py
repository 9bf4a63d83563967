"""The rounds of boosting, for a number and for a label, and the sum of the trees.

A number has Huber's loss: a round fits the residuals clipped at δ, a multiple of their mean size.
A label has the log loss, and one tree a round serves all its classes: the tree is grown on the
gradient of one class, and each leaf takes a Newton step for every class.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.boosting.bins import Codes, Singles
from fastimpute.kernels.boosting.growth import (
    LARGEST_GRADIENT,
    MOST_ROWS,
    ROW,
    Splits,
    Workspace,
    grow,
    route,
    unpack,
    workspace,
)
from fastimpute.kernels.policy import Bools, Floats, as_array, helper, kernel
from fastimpute.kernels.simd.lanes import DOUBLES, item, load, put, splat, total

_NO_SPLIT = (0, 0, 0, 255)
_BLOCK = 2048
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
def _choose_inputs(draws: Floats, work: Workspace) -> None:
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
    y: Floats, chances: Floats, work: Workspace, how: Boosting, values: Singles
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
        own, whole = K * np.int64(item(leaves, r)), splat(0.0)
        for k in range(0, K, DOUBLES):
            whole += load(chances, r * K + k) * load(factors, own + k)
        scale = 1 / total(whole)
        for k in range(0, K, DOUBLES):
            put(chances, r * K + k, load(chances, r * K + k) * load(factors, own + k) * scale)


@kernel()
def _boost(
    codes: Codes,
    is_label: Bools,
    y: Floats,
    chances: Floats,
    trained: int,
    how: Boosting,
    draws: Floats,
    work: Workspace,
    splits: Splits,
    values: Singles,
) -> int:
    (F, n), count = codes.shape, max(min(int(how.share * trained), MOST_ROWS), 1)
    packed, rows, leaves, labelled = work.packed, work.rows, work.leaves, values.shape[2] > 1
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
    (inputs, rows), outputs = codes.shape, 1 if chances is None else chances.shape[1]
    wide = np.zeros((0 if chances is None else rows, -(-outputs // DOUBLES) * DOUBLES))
    if chances is not None:
        wide[:, :outputs] = chances
    splits = np.tile(np.array(_NO_SPLIT, np.int32), (how.rounds, how.leaves - 1, 1))
    values = np.zeros((how.rounds, how.leaves, outputs), np.float32)
    width = -(-min(how.width, inputs) // DOUBLES) * DOUBLES
    work = workspace(codes.shape, how.leaves, width, how.bins, wide.shape[1])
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
    _add_trees(as_array(codes, np.uint8), *trees, np.empty(_BLOCK, np.uint8), out)
    return out
