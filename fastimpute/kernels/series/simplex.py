"""Weights that are not negative and sum to one."""

import numpy as np

from fastimpute.kernels.policy import Floats, as_array, kernel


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
