"""Slow twins of the kernels for the multivariate normal, written with the covariance matrix."""

import numpy as np


def conditional(mean, covariance, row):
    """The mean and covariance of a row's NaNs, given its other entries."""
    m, o = np.isnan(row), ~np.isnan(row)
    slopes = np.linalg.solve(covariance[np.ix_(o, o)], covariance[np.ix_(o, m)]).T
    rest = covariance[np.ix_(m, m)] - slopes @ covariance[np.ix_(o, m)]
    return mean[m] + slopes @ (row[o] - mean[o]), rest


def em(values, rounds):
    n, p = values.shape
    mean, covariance = np.nanmean(values, axis=0), np.eye(p)
    for _ in range(rounds):
        filled, extra = values.copy(), np.zeros((p, p))
        for row in filled:
            m = np.isnan(row)
            row[m], rest = conditional(mean, covariance, row)
            extra[np.ix_(m, m)] += rest
        mean = filled.mean(axis=0)
        covariance = np.cov(filled.T, bias=True) + extra / n
    return mean, covariance
