"""A vector autoregression that many series share, learnt from their gaps by stochastic EM.

xₜ - μ = A₁(xₜ₋₁ - μ) + … + A_L(xₜ₋L - μ) + eₜ,    eₜ ~ N(0, Σ),    with a level μ for each series.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.short_series import Posterior, posterior
from fastimpute.kernels.threads import run_tasks

MOST_LAGS = 3
_ROWS_A_COEFFICIENT = 20
_MOST_COEFFICIENTS = 80  # of one column, past which further lags cost much and gain little
_PENALTIES = np.logspace(-5, 1, 13)  # of the ridge, for each row and unit of variance
_JITTER = 1e-9  # keeps the covariance of twin or constant columns invertible
_TASK_CELLS = 100_000


def _coefficients(M: Floats, p: int, rows: int) -> Floats:
    """A (lags × p, p) from the moments M of [past, present].

    Each column's regression on its own past is free. A ridge, chosen by generalised
    cross-validation, shrinks what the other columns' past adds to that.
    """
    past, cross = M[:-p, :-p], M[:-p, -p:]
    lagged = np.arange(len(past)).reshape(-1, p).T
    each = np.arange(p)[:, None]
    A = np.zeros_like(cross)
    among = past[lagged[..., None], lagged[:, None]]
    A[lagged, each] = np.linalg.solve(among, cross[lagged, each, None])[..., 0]
    left = np.diag(M)[-p:] - (A * cross).sum(axis=0)
    sd = np.sqrt(np.diag(past))[:, None]
    spectrum, basis = np.linalg.eigh(past / sd / sd.T)
    projected = basis.T @ ((cross - past @ A) / sd)
    shrunk = 1 / (spectrum + _PENALTIES[:, None])
    gains = (2 * shrunk - spectrum * shrunk**2) @ projected**2
    spare = np.maximum(1 - 2 * (shrunk @ spectrum) / rows, 1e-6)  # half the rows may be draws
    best = np.argmin((left - gains) / spare[:, None] ** 2, axis=0)
    return A + basis @ (shrunk[best].T * projected) / sd


def _precision(M: Floats, p: int, rows: int) -> Floats:
    """The kernel's Q: of a window and the level, for the first window and for the others."""
    D = len(M)
    M = M + _JITTER * np.diag(np.diag(M) + _JITTER)
    residual = np.vstack([-_coefficients(M, p, rows), np.eye(p)])
    forms = np.zeros((2, D, D))
    forms[:] = residual @ np.linalg.solve(_steadied(residual.T @ M @ residual, rows), residual.T)
    forms[0, :-p, :-p] += np.linalg.inv(_steadied(M[:-p, :-p], rows))
    about_level = np.hstack([np.eye(D), -np.tile(np.eye(p), (D // p, 1))])
    Q = about_level.T @ forms @ about_level
    Q[0, D:, D:] += np.diag(1 / np.diag(M)[-p:])  # the level is near the mean of the readings
    return Q


def _steadied(covariance: Floats, rows: int) -> Floats:
    """Drawn toward its diagonal, by a share that vanishes as the rows outnumber its size."""
    share = min((len(covariance) / rows) ** 2, 0.5)
    return covariance + share * (np.diag(np.diag(covariance)) - covariance)


def _moments(X: Floats, starts: Ints, lags: int) -> tuple[Floats, int]:
    inside = np.ones(len(X), bool)
    inside[(starts[1:, None] - np.arange(1, lags + 1)).ravel()] = False
    p = X.shape[1]
    windows = sliding_window_view(X.ravel(), (lags + 1) * p)[::p][inside[:-lags]]
    return windows.T @ windows / len(windows), len(windows)


def first_guess(X: Floats, starts: Ints) -> Floats:
    """Q from series whose gaps are roughly filled, with as many lags as their rows support."""
    lags = min(len(X) // _ROWS_A_COEFFICIENT, _MOST_COEFFICIENTS) // X.shape[1]
    M, rows = _moments(X, starts, min(max(lags, 1), MOST_LAGS))
    return _precision(M, X.shape[1], rows)


def improve(Z: Floats, starts: Ints, Q: Floats, rounds: int, rng: np.random.Generator) -> Floats:
    """Draw the gaps and fit again, in turn. The last half of the rounds are averaged."""
    p, X, missing = Z.shape[1], Z.copy(), np.isnan(Z)
    kept: list[Floats] = []
    for k in range(rounds):
        draw = posterior(Z, starts, Q, rng)
        X[missing] = draw.values
        about_levels = X - np.repeat(draw.levels, np.diff(starts), axis=0)
        M, rows = _moments(about_levels, starts, Q.shape[1] // p - 2)
        kept = [*kept, M] if k > rounds // 2 else [M]
        Q = _precision(np.mean(kept, axis=0), p, rows)
    return Q


def condition(Z: Floats, starts: Ints, Q: Floats) -> Posterior:
    """The posterior of every series, on threads."""
    every = max(int(_TASK_CELLS * (len(starts) - 1) / Z.size), 1)

    def task(first: int) -> Posterior:
        some = starts[first : first + every + 1]
        return posterior(Z[some[0] : some[-1]], some - some[0], Q, None)

    parts = run_tasks(task, range(0, len(starts) - 1, every))
    return Posterior(*map(np.concatenate, zip(*parts, strict=True)))
