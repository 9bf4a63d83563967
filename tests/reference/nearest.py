"""A slow, obvious twin of the nearest-rows kernel."""

import numpy as np


def nearest_means(X, k, by_distance):
    filled = X.copy()
    for i, j in np.argwhere(np.isnan(X)):
        squares = (X - X[i]) ** 2
        donors = ~np.isnan(X[:, j]) & ~np.isnan(squares).all(axis=1)
        if not donors.any():
            continue
        d = np.sqrt(np.nanmean(squares[donors], axis=1))
        nearer, tied = (d < d[:, None]).sum(axis=1), (d == d[:, None]).sum(axis=1)
        weights = np.clip((k - nearer) / tied, 0, 1)
        if by_distance:
            weights = weights / d if d.min() > 0 else d == 0
        filled[i, j] = np.average(X[donors, j], weights=weights)
    return filled
