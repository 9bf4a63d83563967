"""From the relation and the readings around a gap to a fill: a line, slopes, and trees on the rest.

The slopes weigh several departures from the line between the gap's ends, by the distance to them.
The trees then learn what is left, in units of its usual size at that distance.
"""

from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.boosting.bins import Singles, encode, learn_edges
from fastimpute.kernels.boosting.rounds import Boosting
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.series.same_time import same_time_means
from fastimpute.methods.auto.boosted import BoostedTrees, learn_trees
from fastimpute.methods.auto.curves.examples import GapCells
from fastimpute.methods.auto.curves.surroundings import Surroundings

_DISTANCES = np.log([1, 4, 16, 64])
_LAGS = np.array([0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512])
_NEIGHBOURS, _WINDOWS = 4, (6, 100)
_RIDGE, _SMOOTHING, _TAILS = 10.0, 30.0, 8.0  # the first two in squared errors
_HELD_OUT = 5
_BOOSTING = Boosting(rounds=150, leaves=32, rate=0.12, clip=3.0, patience=8)


class Signs(NamedTuple):
    """For some cells: the `line`, `departures` from it, other `guesses`, and the `rest`."""

    line: Floats
    departures: Floats
    guesses: Floats
    rest: Floats
    shares: Floats

    def first_fill(self, slopes: Floats) -> Floats:
        return np.asarray(self.line + (slopes.T @ self.departures * self.shares).sum(axis=0))

    def features(self, first: Floats) -> Singles:
        return np.vstack([first, self.guesses - first, self.rest], dtype=np.float32)


def autocorrelation(residuals: Floats) -> Floats:
    """At `_LAGS` rows, made to fall."""
    read = (residuals == residuals).astype(float)
    r, n = np.nan_to_num(residuals), len(residuals)
    pairs = [(r[: n - k] @ r[k:], read[: n - k] @ read[k:]) for k in np.minimum(_LAGS, n)]
    covariance = np.array([total / max(count, 1) for total, count in pairs])
    return np.minimum.accumulate(covariance / (covariance[0] + 1e-300)).clip(0)


def _carried(residuals: Floats, correlation: Floats, cells: GapCells) -> Floats:
    """The residual in the gap, kriged from those at its ends."""
    back, ahead = cells.back, cells.ahead
    p, q, w = (np.interp(d, _LAGS, correlation, right=0) for d in (back, ahead, back + ahead))
    w, (start, end) = np.minimum(w, 0.99), residuals[cells.rows[1:]]
    return np.asarray(((p - w * q) * start + (q - w * p) * end) / (1 - w * w))


def _means_outside(residuals: Floats, cells: GapCells) -> list[Floats]:
    """Of the residuals in windows of rows on both sides of the gap."""
    sums, (_, before, after) = np.zeros((2, len(residuals) + 1)), cells.rows
    np.cumsum([np.nan_to_num(residuals), residuals == residuals], axis=1, out=sums[:, 1:])
    found = []
    for rows in _WINDOWS:
        ends = ((before + 1, before + 1 - rows), (after + rows, after))
        sides = [sums.take(b, 1, mode="clip") - sums.take(a, 1, mode="clip") for b, a in ends]
        # Past an end of the record, the window on that side would lie inside the gap.
        total, count = sides[0] * (before < cells.rows[0]) + sides[1] * (after > cells.rows[0])
        found.append(total / count)
    return found


def signs_of(
    around: Surroundings,
    y: Floats,
    residuals: Floats,
    correlation: Floats,
    cells: GapCells,
    related: Floats,
    inputs: Singles,
    input_lines: Floats,
) -> Signs:
    """`related` is the relation's value in the cells, and `inputs` are its first few there."""
    (rows, before, after), line = cells.rows, cells.line(y)
    nearer = cells.back <= cells.ahead
    near, far = np.where(nearer, before, after), np.where(nearer, after, before)
    outer = y.take(np.where(nearer, before - 1, after + 1), mode="clip")
    guesses = [related + _carried(residuals, correlation, cells), related + cells.line(residuals)]
    ends = np.array([np.where(before < rows, before, -1), np.where(after > rows, after, len(y))])
    levels = [related, y[near], y[far], line]
    for others, weights in around.other_days if around.clock.lag_periods else ():
        own, start, end = same_time_means(y, others, weights, cells.rows, ends)
        guesses.append(line + own - cells.between(start, end))
        levels.append(own)
    if around.clock.lag_periods:
        own = same_time_means(residuals, *around.other_days[0], cells.rows[:1], ends)[0]
        guesses.append(guesses[0] + own)
    moves = inputs[:_NEIGHBOURS] - input_lines[:_NEIGHBOURS]
    departures = np.nan_to_num(np.vstack([np.array(guesses) - line, y[near] - outer, moves]))
    reach = np.log(np.maximum(cells.reach, 1))
    place = np.interp(reach, _DISTANCES, np.arange(len(_DISTANCES)))
    shares = np.maximum(1 - np.abs(place - np.arange(len(_DISTANCES))[:, None]), 0)
    lost = cells.lost[:_NEIGHBOURS].sum(axis=0)
    means, clock = _means_outside(residuals, cells), around.phases[:2, rows]
    rest = [
        reach,
        lost,
        related,
        y[near],
        y[near] - outer,
        *means,
        clock,
        inputs[:_NEIGHBOURS],
        moves,
    ]
    return Signs(line, departures, np.array(guesses + levels), np.vstack(rest), shares)


class Bridging(NamedTuple):
    """`slopes` is (departures, distances), and `sizes` has the usual error at each distance."""

    slopes: Annotated[Floats, "departures 4"]
    sizes: Annotated[Floats, "4"]
    edges: Annotated[Singles, "inputs _"]
    trees: Annotated[BoostedTrees, "outputs = 1"]

    def predict(self, signs: Signs) -> Floats:
        first = signs.first_fill(self.slopes)
        rest = self.trees.numbers(encode(signs.features(first), self.edges))
        return np.asarray(first + self.sizes @ signs.shares * rest)


def _sizes(errors: Floats, shares: Floats) -> Floats:
    size = np.abs(errors)
    return np.asarray((shares @ size + size.mean() + 1e-9) / (shares.sum(axis=1) + 1))


def _slopes(signs: Signs, truth: Floats) -> Floats:
    """Ridge, with neighbouring distances tied, and a Student weight on each error."""
    count, knots = len(signs.departures), len(_DISTANCES)
    X = np.multiply(signs.departures[:, None], signs.shares, dtype=np.float32)
    X = X.reshape(count * knots, -1)
    steps, target = np.diff(np.eye(knots), axis=0), truth - signs.line
    penalty = np.kron(np.eye(count), _RIDGE * np.eye(knots) + _SMOOTHING * steps.T @ steps)
    errors = target
    for _ in range(2):
        variance = 2 * np.square(_sizes(errors, signs.shares) @ signs.shares)
        root = ((variance + errors**2 / _TAILS) ** -0.5).astype(np.float32)
        weighted = X * root
        G = weighted @ weighted.T
        # The share of the diagonal outweighs the rounding of single precision.
        G = G + penalty + np.diag(1e-4 * G.diagonal())
        slopes = np.linalg.solve(G, weighted @ (target * root).astype(np.float32))
        errors = target - slopes.astype(np.float32) @ X
    return slopes.reshape(count, knots)


def learn_bridging(signs: Signs, truth: Floats, blocks: Ints, rng: np.random.Generator) -> Bridging:
    slopes = _slopes(signs, truth)
    first = signs.first_fill(slopes)
    sizes, X = _sizes(truth - first, signs.shares), signs.features(first)
    is_label, held = np.zeros(len(X), bool), (blocks - blocks[0]) % _HELD_OUT == 1
    edges, y = learn_edges(X, is_label, _BOOSTING.bins), (truth - first) / (sizes @ signs.shares)
    rows, held_out = np.flatnonzero(~held), np.flatnonzero(held)
    trees = learn_trees(encode(X, edges), is_label, y, rows, held_out, _BOOSTING, rng)
    return Bridging(slopes, sizes, edges, trees)
