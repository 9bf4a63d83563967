"""The second stage of `series_trees`: join a relation's value to the readings around a gap.

A fill starts as the line between the gap's ends. Slopes weigh several departures from that line, by
the distance to the ends. Boosted trees then learn the residual, in units of its usual size at that
distance. Both are trained on readings that are treated as if they lay in a gap.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastimpute.kernels.boosting import Boosting, encode, learn_edges
from fastimpute.kernels.policy import Bools, Floats, Ints, Singles
from fastimpute.kernels.series.features import same_time_means
from fastimpute.methods.auto.candidates.trees import BoostedTrees, learn_trees
from fastimpute.methods.auto.layout import Clock
from fastimpute.tables.table import StandardTable

CLOCKS = 3
# Days to look back and ahead, with their weights: those nearby, and those of the same weekday
_DAYS = ({1: 1.0, 2: 0.7, 3: 0.5, 4: 0.4, 5: 0.3}, {7: 1.0, 14: 0.7, 21: 0.5})
_TRAILING_ROWS = (8, 48)  # rows of the trailing means
_BLOCK = 101  # steps that are held out together; a prime, so as to keep in step with no cycle
_MONDAY = 3  # days that the epoch lies after one


@dataclass
class Surroundings:
    """What the trees of all sensors read: the other columns, the clock, and the days around a row.

    `fills` has the best value so far for each gap of the table, or NaN.
    """

    table: StandardTable
    clock: Clock
    fills: Floats

    @cached_property
    def t(self) -> Floats:
        return self.clock.times(self.table.axis)

    @cached_property
    def blocks(self) -> Ints:
        return np.floor((self.t + 0.5) / _BLOCK).astype(np.int64)

    @cached_property
    def filled(self) -> Singles:
        """(columns, rows)"""
        filled = self.table.values.T.astype(np.float32, order="C")
        filled[self.table.gaps[::-1]] = self.fills
        return filled

    @cached_property
    def phases(self) -> Singles:
        """(CLOCKS, rows): the place in each of the first cycles, such as the hour and weekday."""
        phases = np.zeros((CLOCKS, len(self.t)), np.float32)
        axis = self.table.axis
        term = 2
        for k, cycle in enumerate(self.clock.cycles[:CLOCKS]):
            if axis.kind == "time" and cycle.name in ("day", "week"):
                days = axis.local + 1e-6  # or midnight could round to the day before
                is_day = cycle.name == "day"
                phases[k] = (days % 1).round(4) if is_day else (days + _MONDAY) // 1 % 7
            else:
                phases[k] = np.arctan2(*self.season[term : term + 2])
            term += 2 * cycle.harmonics
        return phases

    @cached_property
    def season(self) -> Floats:
        return self.clock.season(self.t, self.table.values[:, self.table.n_labels == 0])

    @cached_property
    def other_days(self) -> list[tuple[NDArray[np.int32], Floats]]:
        """The arguments of `same_time_means`, where a day is the shortest cycle with a shape."""
        t, day, found = self.t, min(self.clock.lag_periods, default=np.inf), []
        for days in _DAYS:
            lags = [sign * day * count for count in days for sign in (-1, 1)]
            others = np.full((len(t), len(lags)), -1, np.int32)
            for k, lag in enumerate(lags):
                if abs(lag) <= t[-1] - t[0]:
                    rows = np.rint(np.interp(t + lag, t, np.arange(len(t)))).astype(np.int32)
                    others[:, k] = np.where(np.abs(t[rows] - t - lag) < 0.51, rows, -1)
            found.append((others, np.repeat(list(days.values()), 2)))
        return found

    def smoothed(self, columns: Ints) -> Singles:
        """(3 × columns, rows): the mean of the two rows beside each, then the trailing means."""
        x = np.nan_to_num(self.filled[columns])
        (p, n), longest = x.shape, max(_TRAILING_ROWS)
        padded = np.hstack([np.repeat(x[:, :1], longest, axis=1), x, x[:, -1:]])
        sums = np.cumsum(padded[:, :-1], axis=1, dtype=np.float64)
        out = np.empty((3, p, n), np.float32)
        out[0] = (padded[:, longest - 1 : -2] + padded[:, longest + 1 :]) / 2
        for k, rows in enumerate(_TRAILING_ROWS):
            out[k + 1] = (sums[:, longest:] - sums[:, longest - rows : -rows]) / rows
        return out.reshape(3 * p, n)


_FAR = 1e4  # steps, which stand for no reading on that side
_FEWEST, _MOST = 4000, 10_000
_COPIED = 0.5  # the share that copy a real gap's distances and lost inputs
_POINTS, _LONGEST, _BLACKOUTS = 0.25, 500, 0.1


class GapCells(NamedTuple):
    """`rows` is (3, cells): each cell's row, and those of the readings before and after it.

    Past an end of the record, the one reading stands for both. `lost` is (inputs, cells).
    """

    rows: Ints
    back: Floats
    ahead: Floats
    lost: Bools

    @property
    def reach(self) -> Floats:
        """The harmonic mean of the two distances."""
        return 2 * self.back * self.ahead / (self.back + self.ahead)

    def line(self, series: np.ndarray) -> Floats:
        """Between the two ends, for one series or for several (series, rows)."""
        return self.between(series.take(self.rows[1], axis=-1), series.take(self.rows[2], axis=-1))

    def between(self, start: np.ndarray, end: np.ndarray) -> Floats:
        return np.asarray(start + self.back / (self.back + self.ahead) * (end - start))


def _cells(t: Floats, read: Ints, rows: Ints, last: Ints, first: Ints, lost: Bools) -> GapCells:
    """The cells at `rows`, between `read[last]` and `read[first]` where those exist."""
    has_before, has_after = last >= 0, first < len(read)
    before, after = read.take(last, mode="clip"), read.take(first, mode="clip")
    before, after = np.where(has_before, before, after), np.where(has_after, after, before)
    back = np.where(has_before, np.minimum(t[rows] - t[before], _FAR), _FAR)
    ahead = np.where(has_after, np.minimum(t[after] - t[rows], _FAR), _FAR)
    return GapCells(np.array([rows, before, after]), back, ahead, lost)


def real_gaps(around: Surroundings, j: int, columns: Ints, rows: Ints) -> GapCells:
    """The cells at these `rows` in the gaps of column j, which must have a reading."""
    missing = around.table.missing
    read = np.flatnonzero(~missing[:, j])
    first = np.searchsorted(read, rows)
    return _cells(around.t, read, rows, first - 1, first, missing[rows].T[columns])


def made_up_gaps(around: Surroundings, j: int, columns: Ints, rng: np.random.Generator) -> GapCells:
    """Readings of column j, each inside a simulated gap in which some inputs are lost too."""
    missing = around.table.missing
    read, gaps = np.flatnonzero(~missing[:, j]), np.flatnonzero(missing[:, j])
    count = int(np.clip(len(read), _FEWEST, _MOST))
    # In order, so that the lookups that follow stay in the cache.
    places = np.arange(count) * len(read) // count
    draws = rng.random((4, count))
    length = (min(_LONGEST, len(read) / 4) ** ((draws[0] - _POINTS) / (1 - _POINTS)).clip(0)) // 1
    back = 1 + (draws[1] * length).astype(np.int64)
    ahead = length.astype(np.int64) + 1 - back
    lost = np.tile((draws[2] < _BLACKOUTS) & (length < 24), (len(columns), 1))
    lost &= ~around.table.is_driver[columns, None]
    copies = np.flatnonzero(draws[3] < _COPIED * min(len(gaps) / 100, 1))
    if len(copies):
        real = real_gaps(around, j, columns, rng.choice(gaps, len(copies)))
        spacing = np.median(np.diff(around.t[read]))
        for steps, distance in ((back, real.back), (ahead, real.ahead)):
            steps[copies] = np.clip(np.rint(distance / spacing), 1, len(read) // 4)
        lost[:, copies] = real.lost
    rows = read[places]
    lost |= missing[rows].T[columns]
    return _cells(around.t, read, rows, places - back, places + ahead, lost)


_DISTANCES = np.log([1, 4, 16, 64])
_LAGS = np.array([0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512])
_NEIGHBOURS, _WINDOWS = 4, (6, 100)
_RIDGE, _SMOOTHING, _TAILS = 10.0, 30.0, 8.0  # the first two in squared errors
_HELD_OUT = 5
_BOOSTING = Boosting(rounds=150, leaves=32, rate=0.12, clip=3.0, patience=8)


class Signs(NamedTuple):
    """The inputs of `Bridging` for some cells.

    `departures` from the `line` get slopes, which vary with the `shares` of each class of distance.
    `guesses` at the value, and the `rest`, are features for the trees.
    """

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
    """The autocorrelation at `_LAGS` rows, made monotone and not negative."""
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
    """The mean residuals in windows of rows on both sides of the gap."""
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
        usual, start, end = same_time_means(y, others, weights, cells.rows, ends)
        guesses.append(line + usual - cells.between(start, end))
        levels.append(usual)
    if around.clock.lag_periods:
        usual = same_time_means(residuals, *around.other_days[0], cells.rows[:1], ends)[0]
        guesses.append(guesses[0] + usual)
    moves = inputs[:_NEIGHBOURS] - input_lines[:_NEIGHBOURS]
    departures = np.nan_to_num(np.vstack([np.array(guesses) - line, y[near] - outer, moves]))
    reach = np.log(np.maximum(cells.reach, 1))
    place = np.interp(reach, _DISTANCES, np.arange(len(_DISTANCES)))
    shares = np.maximum(1 - np.abs(place - np.arange(len(_DISTANCES))[:, None]), 0)
    lost = cells.lost[:_NEIGHBOURS].sum(axis=0)
    means, clock = _means_outside(residuals, cells), around.phases[:2, rows]
    nearest = y[near], y[near] - outer
    rest = [reach, lost, related, *nearest, *means, clock, inputs[:_NEIGHBOURS], moves]
    return Signs(line, departures, np.array(guesses + levels), np.vstack(rest), shares)


class Bridging(NamedTuple):
    """`slopes` is (departures, distances), and `sizes` has the usual error at each distance."""

    slopes: Floats
    sizes: Floats
    edges: Singles
    trees: BoostedTrees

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
    is_label = np.zeros(len(X), bool)
    held = (blocks - blocks[0]) % _HELD_OUT == 1
    edges = learn_edges(X, is_label, _BOOSTING.bins)
    y = (truth - first) / (sizes @ signs.shares)
    rows, held_out = np.flatnonzero(~held), np.flatnonzero(held)
    trees = learn_trees(encode(X, edges), is_label, y, rows, held_out, _BOOSTING, rng)
    return Bridging(slopes, sizes, edges, trees)
