"""Step functions of features, fitted one after another to what the others left."""

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, as_array, kernel
from fastimpute.kernels.simd import item, put


def bins_of(X: Floats, count: int) -> np.ndarray:
    """For each row of X, the bin of each entry among `count` that are equally full."""
    edges = np.sort(X)[:, np.arange(1, count) * X.shape[1] // count]
    return np.asarray((X[:, None] > edges[..., None]).sum(axis=1, dtype=np.uint8))


@kernel()
def _subtract(
    bins: np.ndarray, factors: Floats, fitted: Floats, limit: float, sums: Floats, errors: Floats
) -> None:
    for turn in range(len(sums)):
        places, factor = bins[turn // len(factors)], factors[turn % len(factors)]
        pull, mass = sums[turn, 0], sums[turn, 1]
        for i in range(len(errors)):
            b, weight = item(places, i), item(factor, i) * item(fitted, i)
            put(pull, b, item(pull, b) + weight * min(max(item(errors, i), -limit), limit))
            put(mass, b, item(mass, b) + weight * item(factor, i))
        for b in range(len(pull)):
            put(pull, b, item(pull, b) / item(mass, b))
        for i in range(len(errors)):
            put(errors, i, item(errors, i) - item(pull, item(places, i)) * item(factor, i))


def less_steps(
    errors: Floats,
    features: Floats,
    factors: Floats,
    fitted: Bools,
    count: int,
    shrinkage: float,
    limit: float,
) -> Floats:
    """Take from the errors, in turn, each factor times a function of each feature.

    The function has `count` steps, each shrunk as if by `shrinkage` more rows. It is fitted to the
    errors in the rows that are `fitted`, clipped at `limit`.
    """
    sums, left = np.zeros((len(features), len(factors), 2, count)), errors.copy()
    sums[:, :, 1] = shrinkage * (factors**2 @ fitted)[:, None] / len(errors) + 1e-300
    given = bins_of(features, count), as_array(factors), as_array(fitted), float(limit)
    _subtract(*given, sums.reshape(-1, 2, count), left)
    return left
