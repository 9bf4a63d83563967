"""A vector autoregression over each group of densely read sensors, with all gaps solved at once.

It fills sensors that are down together from those that are not.
"""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.series import tuning
from fastimpute.kernels.series.autoregression import solve_gaps
from fastimpute.kernels.series.tuning import LAGS
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.methods.auto.candidates.base import Prediction, SeriesCandidate, Workspace
from fastimpute.methods.auto.candidates.regressions import OWN_HISTORY
from fastimpute.methods.auto.panel import Panel, group_sensors


class Group(NamedTuple):
    """The gaps minimise the squares of [x(t), x(t-1), x(t-2), season(t)] @ `filter`.

    Half its columns are errors of the autoregression. The others are departures from the usual
    relation of the levels, which count by the share of their row that was read.
    """

    sensors: Ints
    filter: Floats


def _lags(x: Floats) -> list[Floats]:
    """From row LAGS on, x itself and each of its lags."""
    return [x[..., LAGS - lag : x.shape[-1] - lag] for lag in range(LAGS + 1)]


def _closeness(dt: Floats) -> Floats:
    """The weight of each row's error: 1 / the steps since the rows before, as for a random walk."""
    return np.asarray(1 / reduce(np.maximum, _lags(dt)[:LAGS], np.ones(1)))


def _estimate(Z: Floats, weight: Floats, p: int) -> Floats:
    """A `Group.filter`, by weighted ridge regression on the columns of Z (terms, rows).

    The ridge shrinks toward a separate autoregression for each of the p sensors. Z is overwritten.
    """
    Z *= np.sqrt(weight)
    G, rows, j = Z @ Z.T, weight.sum(), np.arange(p)
    pasts = j[:, None] + p * np.arange(1, LAGS + 1)
    among = G[pasts[:, :, None], pasts[:, None, :]] + 1e-9 * rows * np.eye(LAGS)
    B = np.zeros((len(G) - p, p))
    B[pasts - p, j[:, None]] = np.linalg.solve(among, G[pasts, j[:, None], None])[..., 0]
    change = (G[j, j] - 2 * G[j, j + p] + G[j + p, j + p]) / rows + 1e-9
    ridge = np.full(len(B), tuning.SEASON_RIDGE)
    ridge[: LAGS * p] = tuning.LAG_RIDGE * np.outer(np.arange(1, LAGS + 1) ** 2, change).ravel()
    B += np.linalg.solve(G[p:, p:] + np.diag(ridge), G[p:, :p] - G[p:, p:] @ B)
    A = np.vstack([np.eye(p), -B])
    C = A.T @ G @ A / max(rows - LAGS - len(B) / 2, rows / 2)
    C[j, j] = np.maximum(C[j, j], 0) * (1 + tuning.COVARIANCE_RIDGE * p / rows) + 1e-9
    # An autoregression forgets in a long gap how the sensors' levels relate, so that counts too.
    seasons = slice((LAGS + 1) * p, None)
    among = G[seasons, seasons] + tuning.LEVEL_FLOOR * rows * np.eye(len(G) - seasons.start)
    levels = np.eye(len(G), p)
    levels[seasons] = -np.linalg.solve(among, G[seasons, :p])
    spread = (levels.T @ G @ levels / rows + tuning.LEVEL_FLOOR * np.eye(p)) / tuning.LEVEL_WEIGHT
    whitening = np.linalg.inv(np.linalg.cholesky(np.array([C, spread])))
    return np.concatenate([A @ whitening[0].T, levels @ whitening[1].T], axis=1)


def _solve(F: Floats, first: Floats, missing: Bools, season: Floats, dt: Floats) -> Floats:
    """How far each gap moves from its `first` fill, and each cell's departure from the others.

    The departure is that from the levels' relation once the gaps have moved, in SDs. The first
    lags stay put.
    """
    p, n = first.shape
    weight, terms = np.zeros(n + LAGS), (LAGS + 1) * p
    weight[LAGS:n] = _closeness(dt)
    A, L, read = F[:terms, :p], F[:p, p:], 1 - missing.mean(axis=0)
    N, (moves, departure) = L @ L.T, (out := np.zeros((2, p, n)))
    departure += N @ first + (L @ F[terms:, p:].T) @ season
    errors = F[terms:, :p].T @ season[:, LAGS:]
    taps = [(A[lag * p : (lag + 1) * p], slice(LAGS - lag, n - lag)) for lag in range(LAGS + 1)]
    for tap, rows in taps:
        errors += tap.T @ first[:, rows]
    errors *= weight[LAGS:n]
    gradient = departure * read
    for tap, rows in taps:
        gradient[:, rows] += tap @ errors
    at, sensors = np.divmod(np.flatnonzero(missing.T[LAGS:]) + LAGS * p, p)
    energy = A @ A.T, weight, N, read
    flat = sensors * n + at
    moves.ravel()[flat] = solve_gaps(at, sensors, *energy, tuning.TETHER, -gradient.take(flat))
    departure += N @ moves
    departure /= np.sqrt(tuning.LEVEL_WEIGHT * N.diagonal())[:, None]
    return out


def _moves(group: Group, panel: Panel) -> Floats:
    """`_solve` for all rows, a block at a time and in view of the rows around it.

    A sensor that departs from the others throughout has a new zero, which would pull at every gap
    of theirs. It is shifted back, and the gaps are solved again.
    """
    first = panel.inputs[group.sensors]
    missing = np.isnan(panel.readings[group.sensors])
    n, season = len(panel.t), panel.signals.season
    out = np.zeros((2, *first.shape))

    def solve(block: slice) -> None:
        start = max(block.start - tuning.SOLVED_MARGIN, 0)
        rows = slice(start, block.stop + tuning.SOLVED_MARGIN)
        parts = first[:, rows], missing[:, rows], season[:, rows], panel.dt[rows]
        found = _solve(group.filter, *parts)
        out[..., block] = found[..., block.start - start : block.stop - start]

    for _ in range(tuning.NEW_ZEROS if n > LAGS else 0):
        panel.each(solve, chunks(n, -(-n // -(-n // tuning.SOLVED_ROWS))))
        offsets = np.where(missing, 0, out[1]).mean(axis=1)
        if not np.abs(offsets[j := np.abs(offsets).argmax()]) > tuning.NEW_ZERO:
            break
        precision = np.square(group.filter[j, len(first) :]).sum() / tuning.LEVEL_WEIGHT
        first[j] -= offsets[j] / np.sqrt(precision) / (1 - missing[j].mean())
    return out


def learn_group(panel: Panel, sensors: Ints) -> Group:
    """Fit to the panel's inputs. A row counts by how much of it, and of its lags, was read."""
    first, season = panel.inputs[sensors], panel.signals.season
    read = 1 - np.isnan(panel.readings[sensors]).mean(axis=0)
    weight = (reduce(np.minimum, _lags(read)) ** 2 + 1e-3) * _closeness(panel.dt) ** 2
    terms = np.concatenate([*_lags(first), season[:, LAGS:]])
    return Group(sensors, _estimate(terms, weight, len(sensors)))


def group_fills(groups: list[Group], panel: Panel) -> Floats:
    """A fill for each of the panel's gaps, and NaN for the sensors in no group.

    Where a sensor departs from the others at both ends of a gap, as in an event or after a drift
    of its own, the gap stays at its first fill.
    """
    moves, departure = found = np.full((2, *panel.inputs.shape), np.nan)
    parts = run_tasks(lambda group: _moves(group, panel), groups, panel.n_jobs)
    for group, part in zip(groups, parts, strict=True):
        found[:, group.sensors] = part
    start, end = panel.bridges.at_ends(departure)
    against = np.maximum(start * end, 0) / tuning.CONTRADICTION**2
    return np.asarray(panel.inputs.take(panel.flat) + moves.take(panel.flat) / (1 + against**2))


def _held_back(fills: Floats, history: Floats, variance: Floats, panel: Panel) -> None:
    """Where nearly all sensors are lost, undo a gap's move if it is large for the own `history`.

    No reading calls for such a move. It comes of a jump at the gap's end, such as that across
    rows that are absent, which the autoregression takes for a speed.
    """
    rows, sensors, before, _ = panel.bridges.spans
    lost = np.bincount(rows)[rows] >= tuning.ALL_LOST * len(panel.origin)
    if len(cells := np.flatnonzero(lost & (variance > 0))):
        moves = fills[cells] - history[cells]
        gap = np.unique(before[cells] * len(panel.origin) + sensors[cells], return_inverse=True)[1]
        size = np.bincount(gap, moves**2 / variance[cells]) / np.bincount(gap)
        fills[cells] = history[cells] + moves / (1 + (size[gap] / tuning.UNCALLED_FOR**2) ** 2)


@dataclass
class Autoregression(SeriesCandidate):
    """Its fills replace those in the panel's inputs. Those of older files are not `cautious`."""

    prior = 0.07

    groups: list[Group]
    cautious: bool = False

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        panel, fewest = work.panel, (LAGS + 2) * tuning.FEWEST_READINGS
        dense = np.flatnonzero(panel.counts >= max(tuning.DENSE * panel.counts.max(), fewest))
        groups = group_sensors(panel, dense, tuning.LARGEST_GROUP)
        fitted = run_tasks(lambda sensors: learn_group(panel, sensors), groups, panel.n_jobs)
        return cls(fitted, cautious=True)

    def predict(self, work: Workspace) -> Prediction:
        fills = group_fills(self.groups, work.panel)
        history = work.predictions.get(OWN_HISTORY)
        if self.cautious and history is not None and history.variance is not None:
            mean, variance = map(work.panel.from_table, (history.mean, history.variance))
            _held_back(fills, mean, variance, work.panel)
        work.panel.adopt(fills)
        return Prediction(work.panel.in_table(fills))
