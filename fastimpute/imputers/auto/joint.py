"""A vector autoregression over a group of sensors, which fills all their gaps at once.

It is what lets sensors that are down together be filled from those that are not.
"""

from dataclasses import dataclass

import numpy as np

from fastimpute.imputers.auto.clock import Timeline
from fastimpute.imputers.auto.panel import Panel
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.series.autoregression import solve_gaps
from fastimpute.kernels.threads import chunks

LAGS = 2
LARGEST_GROUP = 40
_BLOCK, _MARGIN = 2048, 128  # rows solved at a time, and rows of context on each side
_ANCHOR = 0.01  # the precision that ties a gap to its first fill
_LEVEL_WEIGHT = 0.05  # of a row's levels, beside its changes


@dataclass
class Joint:
    """The gaps minimise the squares of [x(t), x(t-1), x(t-2), season(t)] @ `filter`.

    Half its columns are errors of the autoregression. The others are departures from the usual
    relation of the levels, which count by the share of their row that was read.
    """

    sensors: Ints
    filter: Floats


def _lagged(x: Floats, season: Floats) -> Floats:
    lags = [x[LAGS - lag : len(x) - lag] for lag in range(LAGS + 1)]
    return np.hstack([*lags, season[LAGS:]])


def _closeness(dt: Floats) -> Floats:
    """The weight of each row's error: a random walk's, across rows that lie far apart."""
    steps = [dt[LAGS - lag : len(dt) - lag] for lag in range(LAGS)]
    return 1 / np.maximum(np.max(steps, axis=0), 1)


def _estimate(Z: Floats, weight: Floats, p: int) -> Floats:
    """Ridge toward each sensor's own autoregression, on the weighted rows of Z."""
    scaled = Z * np.sqrt(weight)[:, None]
    G, rows, own = scaled.T @ scaled, weight.sum(), np.arange(p)
    pasts = own[:, None] + p * np.arange(1, LAGS + 1)
    among = G[pasts[:, :, None], pasts[:, None, :]] + 1e-9 * rows * np.eye(LAGS)
    B = np.zeros((len(G) - p, p))
    B[pasts - p, own[:, None]] = np.linalg.solve(among, G[pasts, own[:, None], None])[..., 0]
    change = (G[own, own] - 2 * G[own, own + p] + G[own + p, own + p]) / rows + 1e-9
    ridge = np.full(len(B), 0.1)
    ridge[: LAGS * p] = 10 * np.outer(np.arange(1, LAGS + 1) ** 2, change).ravel()
    B += np.linalg.solve(G[p:, p:] + np.diag(ridge), G[p:, :p] - G[p:, p:] @ B)
    A = np.vstack([np.eye(p), -B])
    C = A.T @ G @ A / max(rows - LAGS - len(B) / 2, rows / 2)
    C[own, own] = np.maximum(C[own, own], 0) * (1 + 0.3 * p / rows) + 1e-9
    # An autoregression forgets in a long gap how the sensors' levels relate, so that counts too.
    seasons = slice((LAGS + 1) * p, None)
    among = G[seasons, seasons] + 1e-3 * rows * np.eye(len(G) - seasons.start)
    levels = np.eye(len(G), p)
    levels[seasons] = -np.linalg.solve(among, G[seasons, :p])
    spread = (levels.T @ G @ levels / rows + 1e-3 * np.eye(p)) / _LEVEL_WEIGHT
    pairs = ((A, C), (levels, spread))
    return np.hstack([taps @ np.linalg.inv(np.linalg.cholesky(V)).T for taps, V in pairs])


def _solve(F: Floats, first: Floats, missing: Bools, season: Floats, dt: Floats) -> Floats:
    """How far each gap of these rows moves from its `first` fill. The first lags stay put."""
    n, p = first.shape
    weight = np.zeros(n + LAGS)
    weight[LAGS:n] = _closeness(dt)
    A, levels, read = F[: (LAGS + 1) * p, :p], F[:p, p:], 1 - missing.mean(axis=1)
    errors = _lagged(first, season) @ F
    push = (errors[:, :p] * weight[LAGS:n, None]) @ A.T
    gradient = np.zeros((n, p))
    gradient[LAGS:] = (errors[:, p:] * read[LAGS:, None]) @ levels.T
    for lag in range(LAGS + 1):
        gradient[LAGS - lag : n - lag] += push[:, lag * p : (lag + 1) * p]
    rows, columns = np.nonzero(missing[LAGS:])
    rows += LAGS
    moves, b = np.zeros((n, p)), -gradient[rows, columns]
    energy = A @ A.T, weight, levels @ levels.T, read
    moves[rows, columns] = solve_gaps(rows, columns, *energy, _ANCHOR, b)
    return moves


def blocks(rows: int) -> list[slice]:
    return chunks(rows, _BLOCK) if rows > LAGS else []


def _moved(F: Floats, first: Floats, missing: Bools, timeline: Timeline, block: slice) -> Floats:
    """A block of `first` (rows, sensors) with its gaps solved, in view of the rows around it."""
    start = max(block.start - _MARGIN, 0)
    wider = slice(start, block.stop + _MARGIN)
    moves = _solve(F, first[wider], missing[wider], timeline.season[wider], timeline.dt[wider])
    return first[block] + moves[block.start - start : block.stop - start]


def learn_joint(panel: Panel, filled: Floats, sensors: Ints) -> Joint:
    """Fit to the first fills, fill again, and fit once more with Student weights on the rows."""
    rows = panel.training_rows
    timeline, cells = panel.timeline.at_rows(rows), np.ix_(sensors, rows)
    first, missing = filled[cells].T.copy(), panel.missing[cells].T.copy()
    read = 1 - missing.mean(axis=1)
    least = np.min([read[LAGS - lag : len(read) - lag] for lag in range(LAGS + 1)], axis=0)
    weight = (least**2 + 1e-3) * _closeness(timeline.dt) ** 2
    Z = _lagged(first, timeline.season)
    F = _estimate(Z, weight, len(sensors))
    distance = np.square(Z @ F).sum(axis=1)
    weight *= 3 / (2 + distance / (np.average(distance, weights=weight) + 1e-300))
    second = np.vstack([_moved(F, first, missing, timeline, block) for block in blocks(len(rows))])
    return Joint(sensors, _estimate(_lagged(second, timeline.season), weight, len(sensors)))


def joint_fills(joint: Joint, panel: Panel, filled: Floats, block: slice) -> Floats:
    """The gaps of the group's sensors in a block of rows, sensor by sensor."""
    start = max(block.start - _MARGIN, 0)
    wider, timeline = slice(start, block.stop + _MARGIN), panel.timeline
    first, missing = filled[joint.sensors, wider].T, panel.missing[joint.sensors, wider].T
    moves = _solve(joint.filter, first, missing, timeline.season[wider], timeline.dt[wider])
    inner = slice(block.start - start, block.stop - start)
    return (first + moves)[inner].T[missing[inner].T]
