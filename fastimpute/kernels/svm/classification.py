"""Two-class support vector machines along a path of C, by sequential minimal optimisation."""

import numpy as np
from numpy.typing import ArrayLike

from fastimpute.kernels.policy import Floats, Ints, as_array, helper, kernel

_TOLERANCE = 1e-3  # libsvm's
_MOST_STEPS = 20_000
_FLAT = 1e-12


@helper()
def _optimise(K: Floats, low: Floats, high: Floats, c: Floats, g: Floats, gain: Floats) -> float:
    """Improve `c` until no pair violates the optimality conditions, and return the bias.

    g = y - Kc. Each step moves weight from a j that can fall to the i that can rise and has the
    largest g; j gives the largest gain (g_i - g_j)² / (K_ii + K_jj - 2 K_ij), with K_ii = 1.
    """
    n = len(c)
    top = bottom = 0.0
    for _ in range(_MOST_STEPS):
        i, top, bottom = 0, -np.inf, np.inf
        for k in range(n):
            rising = g[k] if c[k] < high[k] else -np.inf
            bottom = min(bottom, g[k] if c[k] > low[k] else np.inf)
            if rising > top:
                i, top = k, rising
        if top - bottom < _TOLERANCE:
            break
        for k in range(n):
            slope = max(top - g[k], 0.0) * (c[k] > low[k])
            gain[k] = slope * slope / max(1.0 - K[i, k], _FLAT)
        j, best = 0, -1.0
        for k in range(n):
            if gain[k] > best:
                j, best = k, gain[k]
        up, down = high[i] - c[i], c[j] - low[j]
        step = min((top - g[j]) / max(2.0 - 2.0 * K[i, j], _FLAT), min(up, down))
        c[i] = high[i] if step == up else c[i] + step
        c[j] = low[j] if step == down else c[j] - step
        for k in range(n):
            g[k] -= step * (K[i, k] - K[j, k])
    return (top + bottom) / 2


@kernel()
def _path(K: Floats, y: Floats, Cs: Floats, weights: Floats, biases: Floats) -> None:
    n = len(y)
    c, g, low, high, gain = np.zeros(n), y.copy(), np.zeros(n), np.zeros(n), np.empty(n)
    for s in range(len(Cs)):
        # Weights at their bound will want the new bound too, so the last solution is stretched.
        stretch = 1.0
        for k in range(n):
            if s > 0 and abs(c[k]) == Cs[s - 1]:
                stretch = Cs[s] / Cs[s - 1]
        for k in range(n):
            low[k], high[k] = min(y[k] * Cs[s], 0.0), max(y[k] * Cs[s], 0.0)
            c[k] = min(max(c[k] * stretch, low[k]), high[k])
            g[k] = y[k] + stretch * (g[k] - y[k])
        biases[s] = _optimise(K, low, high, c, g, gain)
        for k in range(n):
            weights[s, k] = c[k]


def svm_path(K: Floats, train: Ints, y: ArrayLike, test: Ints, Cs: ArrayLike) -> Floats:
    """Decision values (Cs, test) of the SVMs trained on the rows `train`, whose classes y are ±1.

    K is a Gaussian kernel matrix over all rows, and `Cs` increase. Each machine maximises
    yᵀc - cᵀKc / 2 with Σc = 0 and 0 ≤ y c ≤ C, starting from the one before, and gives Kc + b.
    """
    rows, Cs = K.take(train, axis=0), as_array(Cs)
    weights, biases = np.empty((len(Cs), len(rows))), np.empty(len(Cs))
    _path(rows.take(train, axis=1), as_array(y), Cs, weights, biases)
    return weights @ rows.take(test, axis=1) + biases[:, None]
