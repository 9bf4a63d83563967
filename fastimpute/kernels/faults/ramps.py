"""Least squares of y = c + b·x + g·ramp, for the best of several ramps."""

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, helper, kernel

_READ = 0.6  # the share of blocks in which y and every x must be known


@helper(inline=True)
def _dot(A: Floats, a: int, B: Floats, b: int) -> float:
    total = 0.0
    for i in range(A.shape[1]):
        total += A[a, i] * B[b, i]
    return total


@kernel()
def fit_ramps(
    means: Floats, sensors: Ints, inputs: Ints, ramps: Floats, Q: Floats, out: Floats
) -> None:
    """Fit each sensor's row of `means` on the rows `inputs` (-1 for none), where all are known.

    Gram-Schmidt makes the rows of Q (inputs + 2, blocks) an orthonormal basis of 1 and x, and then
    the residual r of y. With u the part of a ramp outside that basis, g = r·u / u·u. `out` takes
    the best ramp, g, the ratio of the squared residuals without and with it, and the SD left.
    """
    blocks, r = means.shape[1], len(Q) - 1
    for s in range(len(sensors)):
        count = 0
        for i in range(blocks):
            Q[0, i], Q[r, i] = 1.0, means[sensors[s], i]
            known = Q[r, i] == Q[r, i]
            for a in range(1, r):
                Q[a, i] = means[inputs[s, a - 1], i] if inputs[s, a - 1] >= 0 else 0.0
                known &= Q[a, i] == Q[a, i]
            count += known
            for a in range(0 if known else len(Q)):
                Q[a, i] = 0.0
        if count < _READ * blocks:
            continue
        for a in range(r):
            norm = np.sqrt(_dot(Q, a, Q, a))
            for i in range(blocks):
                Q[a, i] = Q[a, i] / norm if norm > 0 else 0.0
            for b in range(a + 1, len(Q)):
                along, before = _dot(Q, a, Q, b), _dot(Q, b, Q, b)
                for i in range(blocks):
                    Q[b, i] -= along * Q[a, i]
                for i in range(blocks if _dot(Q, b, Q, b) < 1e-24 * before else 0):
                    Q[b, i] = 0.0  # only rounding is left of it
        total, best = _dot(Q, r, Q, r), 0.0
        for k in range(len(ramps)):
            free = 0.0
            for i in range(blocks):
                free += ramps[k, i] ** 2 * (Q[0, i] != 0)
            for a in range(r):
                free -= _dot(Q, a, ramps, k) ** 2
            along = _dot(Q, r, ramps, k)
            if free > 1e-6 and along**2 / free > best:
                best, out[0, s], out[1, s] = along**2 / free, k, along / free
        left = max(total - best, 1e-12 * total)
        out[2, s], out[3, s] = total / left if best else 0.0, np.sqrt(left / (count - len(Q)))
