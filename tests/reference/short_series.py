"""Slow twin of the short-series kernel: one dense precision matrix a series."""

from itertools import pairwise

import numpy as np


def posterior(Z, starts, Q):
    p = Z.shape[1]
    D, values, variances, levels = Q.shape[1] - p, [], [], []
    for top, end in pairwise(starts):
        z = np.append(Z[top:end], np.full(p, np.nan))
        precision = np.zeros((len(z), len(z)))
        for t in range(end - top - D // p + 1):
            places = np.r_[t * p : t * p + D, len(z) - p : len(z)]
            precision[np.ix_(places, places)] += Q[min(t, 1)]
        unknown = np.isnan(z)
        covariance = np.linalg.inv(precision[np.ix_(unknown, unknown)])
        mean = -covariance @ precision[np.ix_(unknown, ~unknown)] @ z[~unknown]
        values += mean[:-p].tolist()
        variances += np.diag(covariance)[:-p].tolist()
        levels.append(mean[-p:])
    return np.array(values), np.array(variances), np.array(levels)


def describe(y):
    """The count, mean, size of change, and first and last row of one column of one series."""
    rows = np.flatnonzero(~np.isnan(y))
    if not len(rows):
        return 0, np.nan, np.nan, -1, -1
    change = np.sqrt(np.mean(np.diff(y[rows]) ** 2 / np.diff(rows))) if len(rows) > 1 else np.nan
    return len(rows), y[rows].mean(), change, rows[0], rows[-1]
