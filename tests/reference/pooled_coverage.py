"""A simulation in which the truth is known, for judging a multiple imputation."""

import numpy as np

ROWS, MEAN, SLOPE = 200, 2.0, 0.6


def missing_at_random(seed):
    """Columns x, y and z. Where z is high, y is often lost; where it is low, x is."""
    rng = np.random.default_rng([seed, 1])
    x = rng.standard_normal(ROWS)
    y = MEAN + SLOPE * x + 0.8 * rng.standard_normal(ROWS)
    z = 0.7 * (y - MEAN) + 0.7 * rng.standard_normal(ROWS)
    y[rng.random(ROWS) < 1 / (1 + np.exp(1 - 1.5 * z))] = np.nan
    x[rng.random(ROWS) < 1 / (1 + np.exp(1.5 + z))] = np.nan
    return np.column_stack([x, y, z])


def analyse(table):
    """The mean of y and its slope on x, and their squared standard errors."""
    x, y, _ = table.T
    line, covariance = np.polyfit(x, y, 1, cov=True)
    return (y.mean(), line[0]), (y.var(ddof=1) / len(y), covariance[0, 0])


def coverage(complete, pool, runs):
    """The shares of runs whose pooled interval holds the true mean, and the true slope."""
    hits = []
    for seed in range(runs):
        estimates, variances = zip(
            *map(analyse, complete(missing_at_random(seed), seed)), strict=True
        )
        pooled = pool(estimates, variances, ROWS - 2)
        hits.append((pooled.lower <= [MEAN, SLOPE]) & (pooled.upper >= [MEAN, SLOPE]))
    return np.mean(hits, axis=0)
