"""Dense, slow twins of the kernels behind the default method."""

import numpy as np


def covariance(t, tau, c):
    lag = np.abs(t[:, None] - t)
    return sum(w * np.exp(-lag / scale) for w, scale in zip(c, tau, strict=False)) + c[6] * (
        lag == 0
    )


def conditional(K, y):
    """The mean and variance of the NaNs of y."""
    gap = np.isnan(y)
    weights = np.linalg.solve(K[~gap][:, ~gap], K[~gap][:, gap]).T
    return weights @ y[~gap], np.diag(K[gap][:, gap] - weights @ K[~gap][:, gap])


def innovations(K, Y):
    """The error of forecasting each row of Y from those before it, and its variance."""
    L = np.linalg.cholesky(K)
    return (np.linalg.solve(L, Y).T * np.diag(L)).T, np.diag(L) ** 2


def student_weights(z, variance):
    squares = z**2 / variance
    squares = squares / np.minimum(squares, 25 * squares.mean()).mean()
    return 5 / (4 + np.convolve(squares, [0.25, 0.5, 0.25], "same"))


def trailing_mean(x, keep):
    means = [x[0]]
    for value, weight in zip(x[1:], keep[1:], strict=True):
        means.append(weight * means[-1] + (1 - weight) * value)
    return np.array(means)


def features(x, fade):
    leading = trailing_mean(x[::-1], np.roll(fade[0], -1)[::-1])[::-1]
    means = [trailing_mean(x, keep) - x for keep in fade]
    return np.column_stack([x, (np.hypot(1, x) - 1.35) / 2, *means, leading - x])


def echo(y, period, keep):
    apart = np.abs(np.arange(len(y))[:, None] - np.arange(len(y)))
    read = ~np.isnan(y)
    weights = keep**apart * (1 + (apart == 0)) * read
    swings = np.nan_to_num(y - weights @ np.nan_to_num(y) / weights.sum(axis=1))
    cycles = np.where((apart % period == 0) & (apart > 0), 0.7 ** (apart // period), 0) * read
    return cycles @ swings / (0.3 + cycles.sum(axis=1))


def bridge_error(y, lag):
    """For evenly spaced readings, at every `1 + (lag - 1) // 2`-th place."""
    errors = y[lag:-lag] - (y[: -2 * lag] + y[2 * lag :]) / 2
    return np.mean(errors[:: 1 + (lag - 1) // 2] ** 2)


def series_precision(rows, M, w, N, v):
    p, Q = len(N), np.kron(np.diag(v), N)
    lags = len(M) // p - 1
    for row in range(lags, rows):
        cells = np.concatenate([(row - lag) * p + np.arange(p) for lag in range(lags + 1)])
        Q[np.ix_(cells, cells)] += w[row] * M
    return Q
