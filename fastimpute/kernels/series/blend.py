"""Blend the candidates' fills, and find weights that are not negative and sum to one."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array, helper, kernel
from fastimpute.kernels.series.tuning import (
    CALM,
    DISTANCE_RATIO,
    DISTANCES,
    FULL_DEPTH,
    PRIOR_IN_VARIANCE,
    USUAL_DEPTH,
)
from fastimpute.kernels.simd import load, total

CLASSES = 2 * DISTANCES  # of gap: by distance from a reading, with the inputs read or lost too
_PLAIN = 7
SIGNS = 2 * _PLAIN + 1


class Blended(NamedTuple):
    """A row for each gap. `depth` goes from 0 beside a reading to 1 far from any.

    A gap belongs to the `classes` by shares that change smoothly, so a fill has no jump inside a
    gap. `signs` are what may foretell an error larger than `variance`. `disagreement` is the
    weighted variance of the candidates' fills.
    """

    mean: Floats
    variance: Floats
    disagreement: Floats
    depth: Floats
    weights: Floats
    classes: Floats
    signs: Floats


class Weighting(NamedTuple):
    """W is (columns, candidates, CLASSES), and `prior` has the weights before validation.

    A fill that lies `implausible` SDs from those of the models with a variance loses most of
    its weight. That SD takes in their disagreement.
    """

    W: Floats
    prior: Floats
    implausible: float


@helper(inline=True)
def _pooled(
    means: Floats, variances: Floats, i: int, w: Floats, prior: Floats, priors: float
) -> tuple[float, float]:
    """The geometric and the plain mean of gap i's variances, or 1."""
    pooled = log = plain = 0.0
    for k in range(len(prior)):
        v = variances[k, i]
        if means[k, i] == means[k, i] and v > 0:
            share = w[i, k] + PRIOR_IN_VARIANCE * prior[k] / priors
            pooled, log, plain = pooled + share, log + share * np.log(v), plain + share * v
    return (np.exp(log / pooled), plain / pooled) if pooled else (1.0, 1.0)


@helper(inline=True)
def _damp(
    means: Floats, variances: Floats, i: int, w: Floats, variance: float, implausible: float
) -> None:
    """Take weight from gap i's fills that lie far from those of the models with a variance."""
    whole = first = second = 0.0
    for k in range(len(means)):
        if w[i, k] > 0 and variances[k, i] > 0:
            whole += w[i, k]
            first += w[i, k] * means[k, i]
            second += w[i, k] * means[k, i] ** 2
    centre = first / whole
    unit = implausible**2 * (variance + max(second / whole - centre**2, 0.0))
    for k in range(len(means)):
        excess = (means[k, i] - centre) ** 2 / unit
        w[i, k] /= 1 + excess * excess if excess < np.inf else 1.0


@kernel()
def blend_into(
    columns: Ints, means: Floats, variances: Floats, around: Floats, by: Weighting, out: Blended
) -> None:
    W, prior, implausible = by
    blended, pooled_variance, disagreement, depths, weights, classes, X = out
    for i in range(len(columns)):
        j, isolation, far = columns[i], around[2, i], np.log(max(around[3, i], 1.0))
        place = min(far / np.log(DISTANCE_RATIO), DISTANCES - 1.0)
        for a in range(DISTANCES):
            share = max(1 - abs(place - a), 0.0)
            classes[i, a] = share * (1 - isolation * isolation)
            classes[i, DISTANCES + a] = share * isolation * isolation
        whole = offered = priors = 0.0
        for k in range(len(prior)):
            weights[i, k] = 0.0
            if means[k, i] == means[k, i]:  # the prior is for when none with weight has a fill
                w = total(load(classes, (i, 0)) * load(W, (j, k, 0))) + 1e-9 * prior[k]
                weights[i, k], whole = w, whole + w
                offered, priors = offered + 1, priors + prior[k]
        for k in range(len(prior)):
            weights[i, k] /= whole if offered else 1.0
        variance, plain = _pooled(means, variances, i, weights, prior, priors)
        for _ in range(2):  # a far model widens the SD, until the first round takes its weight
            _damp(means, variances, i, weights, variance, implausible)
        whole = mean = 0.0
        for k in range(len(prior)):
            if weights[i, k] > 0:
                whole, mean = whole + weights[i, k], mean + weights[i, k] * means[k, i]
        mean /= whole
        apart = weighted = 0.0
        for k in range(len(prior)):
            square = (means[k, i] - mean) ** 2
            if square == square:
                weights[i, k] /= whole
                apart, weighted = apart + square / offered, weighted + weights[i, k] * square
        depth = min(far / np.log(FULL_DEPTH), 1.0)
        blended[i], pooled_variance[i], disagreement[i], depths[i] = mean, variance, weighted, depth
        X[i, 0], X[i, 1], X[i, 2] = 1.0, np.log(around[0, i] + CALM), np.log(1 + around[1, i])
        X[i, 3] = np.log(plain / variance)
        X[i, 4], X[i, 5] = np.log(1 + apart / variance), np.log(1 + 8 * weighted / variance)
        X[i, 6], X[i, 2 * _PLAIN] = isolation, depth * (1 - depth)
        for a in range(_PLAIN):
            X[i, _PLAIN + a] = X[i, a] * (depth - USUAL_DEPTH)


def blend(
    columns: Ints, means: Floats, variances: Floats, around: Floats, by: Weighting
) -> Blended:
    """Blend `means` and `variances` (candidates, gaps).

    `around` has rows of volatility, surprise, isolation and distance. Candidates with a NaN mean
    are left out. The variance is the weighted geometric mean of those that are given, or 1. The
    signs are 1, the logarithms of the volatility, the surprise, the variances' disagreement and the
    means' (plain and weighted), and the isolation; the same times the depth; and a curve in depth.
    """
    n = len(columns)
    widths = len(by.prior), CLASSES, SIGNS
    out = Blended._make([*np.empty((4, n)), *(np.empty((n, width)) for width in widths)])
    blend_into(columns, means, variances, around, by, out)
    return out


@kernel()
def _descend(C: Floats, prior: Floats, stiffness: float, w: Floats) -> None:
    K = w.shape[1]
    for n in range(len(w)):
        for _ in range(200):
            moved = 0.0
            for a in range(K):
                for b in range(a):
                    slope = stiffness * (w[n, a] - prior[n, a] - w[n, b] + prior[n, b])
                    for k in range(K):
                        slope += (C[n, a, k] - C[n, b, k]) * w[n, k]
                    step = slope / (C[n, a, a] - 2 * C[n, a, b] + C[n, b, b] + 2 * stiffness)
                    step = w[n, a] if step > w[n, a] else -w[n, b] if step < -w[n, b] else step
                    w[n, a] -= step
                    w[n, b] += step
                    moved += step * step
            if moved < 1e-12:
                break


def simplex_weights(C: Floats, prior: Floats, stiffness: float) -> Floats:
    """Minimise wᵀ C w + stiffness |w - prior|² over the simplex, for each C in a stack.

    Weight moves between two candidates at a time, by the step that is exactly best.
    """
    K = C.shape[-1]
    start = np.broadcast_to(prior, C.shape[:-1]).reshape(-1, K).copy()
    w = start.copy()
    _descend(as_array(C.reshape(-1, K, K)), start, float(stiffness), w)
    return w.reshape(C.shape[:-1])
