"""The default method's fill of one unordered row of numbers, in one call.

It gives what the four candidates for such rows and their blend give for a batch, whose NumPy glue
costs twenty times the arithmetic of one row. A candidate that was not fitted has empty arrays.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.boosting import Splits
from fastimpute.kernels.forest import Trees, walk_trees
from fastimpute.kernels.normal.conditional import factorise, solve_row
from fastimpute.kernels.normal.mixtures import (
    Components,
    ComponentSums,
    RowBuffers,
    expect_mixtures,
)
from fastimpute.kernels.policy import Floats, Ints, Singles, helper, integer, kernel
from fastimpute.kernels.series.blend import CLASSES, SIGNS, Blended, Weighting, blend_into
from fastimpute.kernels.series.tuning import BEYOND
from fastimpute.kernels.simd import DOUBLES

NORMAL, MIXTURE, BOOSTED, FOREST = range(4)
ROUGH_TREES = 16  # of a forest, which are enough for the sweep that only finds a start
TREE_SWEEPS = 2
FOREST_VARIANCE = 1e-3  # added to the trees' disagreement, which can be zero


class BoostedColumns(NamedTuple):
    """Column j has the trees from `starts[j]` to `starts[j + 1]`, which add to `base[j]`.

    They say nothing where an input lies outside `low[j]` to `high[j]`.
    """

    edges: Singles
    starts: Ints
    splits: Splits
    values: Singles
    base: Floats
    low: Floats
    high: Floats


class ColumnForests(NamedTuple):
    """The forests of all columns, one after another. Sweeps start from the normal model H."""

    trees: Trees
    order: Ints
    H: Floats


class RowBlend(NamedTuple):
    """H is the normal model. The blend and the calibration follow, and each column's range."""

    H: Floats
    components: Components
    mixtures: int
    boosted: BoostedColumns
    forests: ColumnForests
    weighting: Weighting
    disagreement: float
    slopes: Floats
    offsets: Floats
    factors: Floats
    seen: Floats


@helper()
def _by_normal(H: Floats, x: Floats, gaps: Ints, mean: Floats, variance: Floats) -> None:
    (p, q), k = H.shape, len(gaps)
    z, L = np.zeros((1, q)), np.zeros((p + 1, q))
    for j in range(p):
        z[0, j] = x[j] if x[j] == x[j] else 0.0
    z[0, p] = 1.0
    for a in range(k):
        mean[a] = 0.0
    factorise(H, gaps, integer(0), k, L)
    solve_row(H, z, integer(0), gaps, integer(0), k, L, mean)
    y = L[p]
    for a in range(k):  # the variance is the squared norm of column a of L⁻¹
        variance[a] = 0.0
        for b in range(a, k):
            rest = 1.0 if b == a else 0.0
            for c in range(a, b):
                rest -= L[b, c] * y[c]
            y[b] = rest * L[b, b]
            variance[a] += y[b] * y[b]


@helper()
def _by_mixtures(model: RowBlend, x: Floats, gaps: Ints, mean: Floats, variance: Floats) -> None:
    p, blocks = len(x), len(model.components.mean) // model.mixtures
    d, A = np.zeros((blocks, p, DOUBLES)), np.zeros((blocks, p + 2, p + 1, DOUBLES))
    share, root = np.zeros((blocks, DOUBLES)), np.zeros((blocks, DOUBLES))
    room, unused = (
        RowBuffers(np.zeros(p, np.int64), d, A, share, root),
        ComponentSums(share, d, A, d),
    )
    no_labels, near = np.zeros((1, 0), np.int64), np.ones((1, blocks), np.bool_)
    moments = np.zeros((1, 2 * p))
    expect_mixtures(model.components, x.reshape(1, p), no_labels, near, room, unused, moments)
    for a in range(len(gaps)):
        mean[a] = moments[0, gaps[a]] / model.mixtures
        variance[a] = max(moments[0, p + gaps[a]] / model.mixtures - mean[a] ** 2, 1e-12)


@helper(exact=True)
def _by_boosted_trees(boosted: BoostedColumns, x: Floats, gaps: Ints, mean: Floats) -> None:
    edges, starts, splits, values, base, low, high = boosted
    codes = np.zeros(len(x), np.int64)
    for f in range(len(x)):
        code = np.int64(x[f] == x[f])
        for e in range(edges.shape[1]):
            code += np.float32(x[f]) > edges[f, e]
        codes[f] = code
    for a in range(len(gaps)):
        j, whole = gaps[a], 0.0
        for t in range(starts[j], starts[j + 1]):
            leaf = 0
            for s in range(splits.shape[1]):
                code = codes[splits[t, s, 1]]
                moves = (splits[t, s, 0] == leaf) & (
                    (code < splits[t, s, 2]) | (code > splits[t, s, 3])
                )
                leaf = s + 1 if moves else leaf
            whole += values[t, leaf, 0]
        mean[a] = whole + base[j]
        for f in range(len(x)):
            mean[a] = np.nan if x[f] < low[j, f] or x[f] > high[j, f] else mean[a]


@helper(exact=True)
def _by_forests(
    forests: ColumnForests, x: Floats, gaps: Ints, mean: Floats, variance: Floats
) -> None:
    """The sweeps of `forest_fills`. Every tree has a copy of the row: a column of X."""
    (starts, links, values), p = forests.trees, len(x)
    count = (len(starts) - 1) // p
    _by_normal(forests.H, x, gaps, mean, variance)
    X, answers = np.zeros((p, count), np.float32), np.zeros((count, 1), np.float32)
    places, first, walks = np.full(p, -1), np.zeros(1, np.int32), np.zeros(4 * count, np.int64)
    for a in range(len(gaps)):
        places[gaps[a]] = a
    for j in range(p):
        for t in range(count):
            X[j, t] = min(max(x[j] if places[j] < 0 else mean[places[j]], -1e30), 1e30)
    sweeps = 2 + TREE_SWEEPS if len(gaps) > 1 else 1
    for sweep in range(sweeps):
        used = min(ROUGH_TREES, count) if sweep == 0 and len(gaps) > 1 else count
        for j in forests.order:
            if places[j] < 0:
                continue
            forest = Trees(starts[j * count : j * count + used + 1], links, values)
            walk_trees(forest, X, first, integer(1), answers[:used], walks)
            whole = squares = 0.0
            for t in range(used):
                whole += answers[t, 0]
            agreed = np.float32(whole / used)
            for t in range(count):
                squares += (answers[t, 0] - agreed) * (answers[t, 0] - agreed)
                X[j, t] = answers[t, 0]
                if sweep < 2:
                    X[j, t] = agreed
            mean[places[j]] = agreed
            variance[places[j]] = squares / count + FOREST_VARIANCE


@kernel()
def fill_row(model: RowBlend, x: Floats, out: Floats) -> None:
    """Write the value, lower bound, upper bound and SD of each gap of x to `out` (4, columns)."""
    gaps = np.flatnonzero(np.isnan(x))
    p, k = len(x), len(gaps)
    if not k:
        return
    means, variances = np.full((4, k), np.nan), np.full((4, k), np.nan)
    _by_normal(model.H, x, gaps, means[NORMAL], variances[NORMAL])
    if model.mixtures:
        _by_mixtures(model, x, gaps, means[MIXTURE], variances[MIXTURE])
    if len(model.boosted.edges):
        _by_boosted_trees(model.boosted, x, gaps, means[BOOSTED])
    if len(model.forests.order):
        _by_forests(model.forests, x, gaps, means[FOREST], variances[FOREST])

    around = np.ones((4, k))
    for a in range(k):
        around[1, a], around[2, a] = 0.0, (k - (1 - 1e-9)) / (p - (1 - 1e-9))
    sizes = np.zeros((k, 4)), np.zeros((k, CLASSES)), np.zeros((k, SIGNS))
    blended = Blended(np.zeros(k), np.zeros(k), np.zeros(k), np.zeros(k), *sizes)
    blend_into(gaps, means, variances, around, model.weighting, blended)
    for a in range(k):
        j, value, log, factor = gaps[a], blended.mean[a], 0.0, 0.0
        for s in range(SIGNS):
            log += blended.signs[a, s] * model.slopes[s]
        for c in range(CLASSES):
            factor += blended.classes[a, c] * model.factors[c]
        beyond = max(model.seen[0, j] - value, value - model.seen[1, j], 0.0)
        variance = blended.variance[a] * np.exp(log + model.offsets[0, j])
        variance += model.disagreement * blended.disagreement[a] + (BEYOND * beyond) ** 2
        out[0, j], out[3, j] = value, np.sqrt(variance)
        out[1, j], out[2, j] = value - factor * out[3, j], value + factor * out[3, j]
