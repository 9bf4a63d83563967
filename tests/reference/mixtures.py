"""A mixture of normals on incomplete rows, a row and a component at a time, by covariances."""

import numpy as np
from scipy.stats import multivariate_normal


def posterior(x, classes, weight, mean, covariance, chances):
    """Each component's share of the row, and the row's mean and covariance under it."""
    o, shares, means, spreads = ~np.isnan(x), [], [], []
    for w, mu, S, p in zip(weight, mean, covariance, chances, strict=True):
        gain = S[:, o] @ np.linalg.inv(S[np.ix_(o, o)])
        density = multivariate_normal(mu[o], S[np.ix_(o, o)]).pdf(x[o]) if o.any() else 1.0
        shares.append(w * density * p[classes[classes >= 0]].prod())
        means.append(mu + gain @ (x - mu)[o])
        spreads.append(S - gain @ S[o])
    return np.array(shares) / sum(shares), np.array(means), np.array(spreads)


def expected_sums(X, classes, weight, mean, covariance, chances):
    """Each component's rows, Σd, Σddᵀ and counts of classes, where d is x less its mean."""
    sums = [np.zeros(part.shape) for part in (weight, mean, covariance, chances)]
    for x, own in zip(X, classes, strict=True):
        share, means, spreads = posterior(x, own, weight, mean, covariance, chances)
        d = means - mean
        sums[0] += share
        sums[1] += share[:, None] * d
        sums[2] += share[:, None, None] * (d[:, :, None] * d[:, None] + spreads)
        sums[3][:, own[own >= 0]] += share[:, None]
    return sums


def conditionals(X, classes, weight, mean, covariance, chances):
    """E[x], E[x²] and the chances of the classes, for each row."""
    rows = []
    for x, own in zip(X, classes, strict=True):
        share, means, spreads = posterior(x, own, weight, mean, covariance, chances)
        squares = means**2 + spreads.diagonal(axis1=1, axis2=2)
        rows.append(share @ np.hstack([means, squares, chances]))
    return np.array(rows)
