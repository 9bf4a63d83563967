"""Blend the candidates' fills, and find weights that are not negative and sum to one."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, as_array, kernel
from fastimpute.kernels.series.tuning import (
    CALM,
    DISTANCE_RATIO,
    DISTANCES,
    FULL_DEPTH,
    PRIOR_IN_VARIANCE,
    USUAL_DEPTH,
)
from fastimpute.kernels.simd import after, item, load, put, total

CLASSES = 2 * DISTANCES  # of gap: by distance from a reading, with the inputs read or lost too
_PLAIN = 7
SIGNS = 2 * _PLAIN + 1


class Blended(NamedTuple):
    """A row for each gap. `depth` goes from 0 beside a reading to 1 far from any.

    A gap belongs to the `classes` by shares that change smoothly, so a fill has no jump inside a
    gap. `signs` are what may foretell an error larger than `variance`.
    """

    mean: Floats
    variance: Floats
    depth: Floats
    weights: Floats
    classes: Floats
    signs: Floats


@kernel()
def blend_into(
    columns: Ints,
    means: Floats,
    variances: Floats,
    around: Floats,
    W: Floats,
    prior: Floats,
    out: Blended,
) -> None:
    blended, pooled_variance, depths, weights, classes, X = out
    for i in range(len(columns)):
        j, isolation, far = columns[i], around[2, i], np.log(max(around[3, i], 1.0))
        place = min(far / np.log(DISTANCE_RATIO), DISTANCES - 1.0)
        for a in range(DISTANCES):
            share = max(1 - abs(place - a), 0.0)
            classes[i, a] = share * (1 - isolation * isolation)
            classes[i, DISTANCES + a] = share * isolation * isolation
        whole = mean = offered = priors = 0.0
        k = 0
        while k < len(prior):
            w, fill = 0.0, item(means, (k, i))
            if fill == fill:  # the prior is for when no candidate with weight has a fill
                w = total(load(classes, (i, 0)) * load(W, (j, k, 0))) + 1e-9 * item(prior, k)
                whole, mean = whole + w, mean + w * fill
                offered, priors = offered + 1, priors + item(prior, k)
            put(weights, (i, k), w)
            k = after(k)
        mean /= whole
        pooled = log = plain = apart = weighted = 0.0
        k = 0
        while k < len(prior):
            square, v = (item(means, (k, i)) - mean) ** 2, item(variances, (k, i))
            if square == square:
                w = item(weights, (i, k)) / whole
                put(weights, (i, k), w)
                apart, weighted = apart + square / offered, weighted + w * square
                if v > 0:
                    w += PRIOR_IN_VARIANCE * item(prior, k) / priors
                    pooled, log, plain = pooled + w, log + w * np.log(v), plain + w * v
            k = after(k)
        variance = np.exp(log / pooled) if pooled else 1.0
        depth = min(far / np.log(FULL_DEPTH), 1.0)
        blended[i], pooled_variance[i], depths[i] = mean, variance, depth
        X[i, 0], X[i, 1], X[i, 2] = 1.0, np.log(around[0, i] + CALM), np.log(1 + around[1, i])
        X[i, 3] = np.log(plain / pooled / variance) if pooled else 0.0
        X[i, 4], X[i, 5] = np.log(1 + apart / variance), np.log(1 + 8 * weighted / variance)
        X[i, 6], X[i, 2 * _PLAIN] = isolation, depth * (1 - depth)
        for a in range(_PLAIN):
            X[i, _PLAIN + a] = X[i, a] * (depth - USUAL_DEPTH)


def blend(
    columns: Ints, means: Floats, variances: Floats, around: Floats, W: Floats, prior: Floats
) -> Blended:
    """Blend `means` and `variances` (candidates, gaps) by W (columns, candidates, CLASSES).

    `around` has rows of volatility, surprise, isolation and distance. Candidates with a NaN mean
    are left out. The variance is the weighted geometric mean of those that are given, or 1. The
    signs are 1, the logarithms of the volatility, the surprise, the variances' disagreement and the
    means' (plain and weighted), and the isolation; the same times the depth; and a curve in depth.
    """
    n = len(columns)
    widths = len(prior), CLASSES, SIGNS
    out = Blended._make([*np.empty((3, n)), *(np.empty((n, width)) for width in widths)])
    blend_into(columns, means, variances, around, W, prior, out)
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
