"""Predictive mean matching: a gap is drawn from the readings that were predicted most alike.

Draws are then values that really occur. A forest alone flattens straight-line relations, which
would bias every pooled slope, so the prediction is blended with a linear one as far as that helps.
"""

from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.kernels.trees.splits import Singles

_CANDIDATES = 6


class Donors(NamedTuple):
    """Readings in the order of their out-of-bag predictions: `share` · forest + `slopes` · row."""

    share: float
    slopes: Annotated[Floats, "columns"]
    predicted: Annotated[Floats, "donors"]
    actual: Annotated[Floats, "donors"]

    def resampled(self, rng: np.random.Generator) -> "Donors":
        """Donors drawn anew for each imputation carry the doubt about the model itself."""
        chosen = np.sort(rng.integers(len(self.actual), size=len(self.actual)))
        return self._replace(predicted=self.predicted[chosen], actual=self.actual[chosen])

    def draw(self, forest: Floats, X: Singles, rng: np.random.Generator) -> Floats:
        """A reading for each row of X (columns, rows), for which the forest predicts `forest`."""
        wanted, count = self.share * forest + self.slopes @ X, min(_CANDIDATES, len(self.actual))
        first, last = (self.predicted.searchsorted(wanted, side) for side in ("left", "right"))
        start = (rng.integers(first, last + 1) - count // 2).clip(0, len(self.actual) - count)
        return np.asarray(self.actual[start + rng.integers(count, size=len(wanted))])


def learn_donors(forest: Floats, X: Singles, y: Singles, slopes: Floats) -> Donors:
    """From rows X (columns, rows) with readings y, out-of-bag predictions, and linear `slopes`."""
    apart = slopes @ X - forest
    apart -= apart.mean()
    linear = float(np.clip(apart @ (y - forest) / (apart @ apart + 1e-12), 0, 1)) * slopes.any()
    predicted = (1 - linear) * forest + linear * slopes @ X
    ranked = predicted.argsort(kind="stable")
    return Donors(1 - linear, linear * slopes, predicted[ranked], y[ranked].astype(np.float64))
