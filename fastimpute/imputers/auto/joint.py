"""A vector autoregression over a group of sensors, which fills all their gaps at once.

It is what lets sensors that are down together be filled from those that are not.
"""

from dataclasses import dataclass

import numpy as np

from fastimpute.imputers.auto.panel import Panel
from fastimpute.kernels.autoregression import solve_gaps
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.threads import chunks
from fastimpute.imputers.auto.regression import O

LAGS = 2
LARGEST_GROUP = 40
_BLOCK, _MARGIN = 2048, 128  # rows solved at a time, and rows of context on each side
_ANCHOR = 0.01  # the precision that ties a gap to its first fill


@dataclass
class Joint:
    """The errors [x(t), x(t-1), x(t-2), season(t)] @ `filter` are independent and standard."""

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
    F = A @ np.linalg.inv(np.linalg.cholesky(C)).T
    if O.get("kappa", 0.05):
        s = (LAGS + 1) * p
        ix = np.r_[own, s : len(G)]
        Bs = np.linalg.solve(G[s:, s:] + 1e-3 * rows * np.eye(len(G) - s), G[s:, :p])
        As = np.zeros((len(G), p))
        As[:p] = np.eye(p)
        As[s:] = -Bs
        Cs = As.T @ G @ As / rows + O.get("sl", 1e-3) * np.eye(p)
        F = np.hstack(
            [F, np.sqrt(O.get("kappa", 0.05)) * As @ np.linalg.inv(np.linalg.cholesky(Cs)).T]
        )
    return F


def _solve(F: Floats, first: Floats, missing: Bools, season: Floats, dt: Floats) -> Floats:
    """How far each gap of these rows moves from its `first` fill. The first lags stay put."""
    n, p = first.shape
    weight = np.zeros(n + LAGS)
    weight[LAGS:n] = _closeness(dt)
    A = F[: (LAGS + 1) * p]
    push = (_lagged(first, season) @ F * weight[LAGS:n, None]) @ A.T
    gradient = np.zeros((n, p))
    for lag in range(LAGS + 1):
        gradient[LAGS - lag : n - lag] += push[:, lag * p : (lag + 1) * p]
    rows, columns = np.nonzero(missing[LAGS:])
    rows += LAGS
    moves = np.zeros((n, p))
    b = -gradient[rows, columns]
    moves[rows, columns] = solve_gaps(rows, columns, A @ A.T, weight, p, _ANCHOR, b)
    return moves


def blocks(rows: int) -> list[slice]:
    return chunks(rows, _BLOCK) if rows > LAGS else []


def _block_moves(
    F: Floats, first: Floats, missing: Bools, season: Floats, dt: Floats, block: slice
) -> Floats:
    start = max(block.start - _MARGIN, 0)
    wider = slice(start, block.stop + _MARGIN)
    moves = _solve(F, first[wider], missing[wider], season[wider], dt[wider])
    return moves[block.start - start : block.stop - start]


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
    for _ in range(O.get("em", 1)):
        distance = np.square(Z @ F).sum(axis=1)
        robust = weight * 3 / (2 + distance / (np.average(distance, weights=weight) + 1e-300))
        arguments = (F, first, missing, timeline.season, timeline.dt)
        moves = np.vstack([_block_moves(*arguments, block) for block in blocks(len(rows))])
        Z = _lagged(first + moves, timeline.season)
        F = _estimate(Z, robust, len(sensors))
    return Joint(sensors, F)


def joint_fills(joint: Joint, panel: Panel, filled: Floats, block: slice) -> Floats:
    """The gaps of the group's sensors in a block of rows, sensor by sensor."""
    start = max(block.start - _MARGIN, 0)
    wider, timeline = slice(start, block.stop + _MARGIN), panel.timeline
    first, missing = filled[joint.sensors, wider].T, panel.missing[joint.sensors, wider].T
    moves = _solve(joint.filter, first, missing, timeline.season[wider], timeline.dt[wider])
    inner = slice(block.start - start, block.stop - start)
    return (first + moves)[inner].T[missing[inner].T]
