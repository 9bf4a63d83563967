"""What the generators share."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def delayed(series: Floats, rows: float) -> Floats:
    """A first-order response to `series`, with a time constant of `rows`."""
    import pandas as pd

    return pd.Series(series).ewm(alpha=-np.expm1(-1 / rows), adjust=False).mean().to_numpy()


def wander(rng: np.random.Generator, size: int, rows: float) -> Floats:
    """Stationary noise of unit variance that forgets its past over `rows`."""
    kept = np.exp(-1 / rows)
    shocks = rng.standard_normal(size)
    shocks[1:] *= np.sqrt((1 + kept) / (1 - kept))
    return delayed(shocks, rows)
