"""Dense, slow twins of the kernels behind the default method. The constants are written out."""

import numpy as np


def covariance(t, tau, c, shifts=0):
    """With `shifts`, the level moves at each time with that variance."""
    lag, rows = np.abs(t[:, None] - t), np.arange(len(t))
    K = sum(w * np.exp(-lag / scale) for w, scale in zip(c, tau, strict=False)) + c[6] * (lag == 0)
    return K + np.cumsum(shifts + np.zeros(len(t)))[np.minimum(rows[:, None], rows)]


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


def bend(x):
    return (np.hypot(1, x) - 1.35) / 2


def features(x, fade):
    leading = trailing_mean(x[::-1], np.roll(fade[0], -1)[::-1])[::-1]
    means = [trailing_mean(x, keep) - x for keep in fade]
    return np.column_stack([x, bend(x), *means, leading - x])


def seasonal_lag(y, period, keep):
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


def mixture(errors, tau, C):
    """The covariance whose bridge errors match rows of (lag, error, weight)."""
    lags, found, weight = errors.T
    q = np.column_stack([np.exp(-lags[:, None] / tau), 0 * found])
    A = np.where(np.isinf(lags)[:, None], 1, 1.5 - 2 * q + q**2 / 2) @ C[:, :7].T
    w = (found[:, None] / (3 * A)).min(axis=0)
    for _ in range(100):
        w *= (weight * found / (A @ w) ** 2) @ A / ((weight / (A @ w)) @ A)
    return w @ C + np.r_[np.zeros(5), 0.03 * found[0], 1e-10 * w.sum() + 1e-3 * found[0], 0]


def bayesian_ridge(X, y, noise, prior, groups, updates):
    for _ in range(updates + 1):
        S = np.linalg.inv(X.T @ X / (3 * noise) + np.diag(1 / prior))
        beta = S @ X.T @ y / (3 * noise)
        determined = 1 - np.diag(S) / prior
        noise = np.sum((y - X @ beta) ** 2) / (len(y) - determined.sum())
        for group in groups:
            same = group[:, None] == group
            prior = prior * (same @ (beta**2 / prior) + 0.5) / (same @ determined + 0.5)
    return beta, S


def series_precision(rows, M, w, N, v):
    p, Q = len(N), np.kron(np.diag(v), N)
    lags = len(M) // p - 1
    for row in range(lags, rows):
        cells = np.concatenate([(row - lag) * p + np.arange(p) for lag in range(lags + 1)])
        Q[np.ix_(cells, cells)] += w[row] * M
    return Q


def blend(means, variances, volatility, surprise, isolation, distance, W, prior, limit):
    """One gap's mean, variance, disagreement, weights and signs. W is (candidates, 8)."""
    place = np.interp(np.log(max(distance, 1)), np.log([1, 4, 16, 64]), range(4))
    near = np.maximum(1 - np.abs(place - np.arange(4)), 0)
    offered, known = ~np.isnan(means), ~np.isnan(means + variances)
    w = offered * (W @ np.append(near * (1 - isolation**2), near * isolation**2) + 1e-9 * prior)
    w /= w.sum()
    pool = (w + 0.1 * prior / (prior @ offered))[known]
    variance = np.exp(np.average(np.log(variances[known]), weights=pool)) if known.any() else 1.0
    spread = np.average(variances[known], weights=pool) / variance if known.any() else 1.0
    for _ in range(2 * known.any()):
        centre = np.average(means[known], weights=w[known])
        sd = np.sqrt(variance + np.average((means[known] - centre) ** 2, weights=w[known]))
        w[offered] /= 1 + ((means[offered] - centre) / (limit * sd)) ** 4
        w /= w.sum()
    mean = w[offered] @ means[offered]
    apart, depth = (means[offered] - mean) ** 2 / variance, np.log(max(distance, 1)) / np.log(40)
    growth = [np.e, volatility + 0.02, 1 + surprise, spread, 1 + apart.mean()]
    plain, depth = (
        np.append(np.log([*growth, 1 + 8 * w[offered] @ apart]), isolation),
        min(depth, 1),
    )
    signs = np.concatenate([plain, plain * (depth - 0.3), [depth * (1 - depth)]])
    return mean, variance, w[offered] @ apart * variance, w, signs


class ResidualForecast:
    """One sensor's residual in a stream, forecast each time from all its past by a dense solve."""

    def __init__(self, tau, c):
        self.tau, self.c, self.t, self.y, self.shifts = tau, c, [], [], []
        self.volatility, self.surprise, self.unfollowed, self.moved, self.elapsed = 1, 0, 0, 0, 50

    def step(self, t, residual, borrowed, age):
        K = covariance(np.array([*self.t, t]), self.tau, self.c, np.array([*self.shifts, 0]))
        (mean,), (variance,) = conditional(K, np.array([*self.y, np.nan]))
        if np.isnan(residual):
            far, drift = min(age / 20, 1), 2 * self.moved / self.elapsed * age
            variance *= (1 - far) * (0.3 + 0.7 * self.volatility) + far * (1 + self.volatility)
            return mean, variance + drift**2 + self.unfollowed**2 / 3 + borrowed, drift
        error = residual - mean
        square = error**2 / (variance + borrowed)
        shift = max(error * self.surprise, 0) * (square > 9)
        self.volatility += 0.03 * (min(square, 50 * self.volatility) - self.volatility)
        self.moved = 0.98 * self.moved + error * (shift > 0)
        self.elapsed = 0.98 * self.elapsed + min(age, 50)
        self.surprise = error * (square > 9 and shift == 0)
        self.unfollowed = self.surprise * self.c[6] / variance
        self.t, self.y, self.shifts = [*self.t, t], [*self.y, residual], [*self.shifts, shift]
        return mean, variance, 0


def stream(rows, t, season, tau, memory, models, start, last_at, low, high):
    """The value and SD (rows, sensors) of each gap.

    `models` are the own history and the wide regression, each a list of (season coefficients,
    inputs, response, process) with one entry per sensor.
    """
    stages, found = [models[0], models[1], models[1]], np.full((2, *rows.shape), np.nan)
    filters = [[ResidualForecast(tau, sensor[3]) for sensor in model] for model in stages]
    last, last_at, means = start.copy(), last_at + 0 * start, np.tile(start[:, None], (3, 1, 3))
    for i, (row, dt) in enumerate(zip(rows, np.diff(t, prepend=t[0] - 1), strict=True)):
        lost, age, own = np.isnan(row), t[i] - last_at, {}
        value, variance = np.where(lost, last, row), np.zeros(len(row))
        for stage, model in enumerate(stages):
            means[stage] = value[:, None] + np.exp(-dt / memory) * (means[stage] - value[:, None])
            F = np.column_stack([value, bend(value), means[stage] - value[:, None]])
            sd = np.sqrt(variance)
            for j, (coefficients, inputs, B, _) in enumerate(model):
                fitted = coefficients @ season[:, i] + np.sum(B[:, :5] * F[inputs])
                borrowed = (np.abs(B[:, 0]) @ sd[inputs]) ** 2
                step = filters[stage][j].step
                mean, spread, drift = step(t[i], row[j] - fitted, borrowed, age[j])
                if lost[j] and stage == 0:
                    pull = 0.3 / (1 + age[j] / 40) * (last[j] - fitted - mean)
                    pull = np.clip(pull, -np.sqrt(spread), np.sqrt(spread))
                    own[j] = np.array([fitted + mean + pull, spread])
                    value[j], variance[j] = own[j]
                elif lost[j]:
                    trust = 1 / (1 + (spread / own[j][1]) ** 2)
                    alone = own[j] + [0, drift**2]
                    value[j], variance[j] = alone + trust * ([fitted + mean, spread] - alone)
        sd = np.sqrt(variance + ((value - value.clip(low, high)) / 4) ** 2)
        found[:, i, lost] = value[lost], sd[lost]
        last, last_at = np.where(lost, last, row), np.where(lost, last_at, t[i])
        low, high = np.fmin(low, row), np.fmax(high, row)
    return found
