"""How far fills are from the hidden readings."""

import math

import numpy as np

from fastimpute.experiments.subject import Subject
from fastimpute.kernels.policy import Bools, Floats

ERRORS = ("nrmse", "rmse", "mae", "mde", "nmape", "mre", "r2")
SCORES = ("hidden", "unfilled", *ERRORS, "coverage", "width")


def sign_of(metric: str) -> int:
    """1 if less of `metric` is better, and -1 if more is."""
    if metric not in ERRORS:
        raise ValueError(f"Unknown metric {metric!r}. Choose from: {', '.join(ERRORS)}.")
    return -1 if metric == "r2" else 1


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else math.nan


class Scorer:
    """Scores fills of the `hidden` cells, which are given in the order of `values[hidden]`.

    A cell left unfilled gets the error of the worst guess within its sensor's range, so giving
    up never pays. `nrmse`, `r2` and `width` measure each sensor in its own standard deviations.
    """

    def __init__(self, subject: Subject, hidden: Bools) -> None:
        self._subject = subject
        self.cells = np.nonzero(hidden)
        columns = self.cells[1]
        self._truth = truth = subject.values[self.cells]
        self._per_spread = 1 / subject.spread[columns]
        size = np.abs(truth)
        self._total_size = size.sum()
        self._nonzero = int(np.count_nonzero(size))
        self._per_size = np.divide(1, size, out=np.zeros_like(size), where=size > 0)
        above = (truth - subject.low[columns]) * self._per_spread
        means = np.bincount(columns, above) / np.maximum(np.bincount(columns), 1)
        deviations = above - means[columns]
        variation = float(deviations @ deviations)
        self._variation = variation if variation > 1e-20 * len(truth) else 0.0

    def __call__(
        self, fills: Floats, lower: Floats | None = None, upper: Floats | None = None
    ) -> list[float]:
        """The values of `SCORES`."""
        truth, count = self._truth, len(self._truth)
        errors = np.abs(fills - truth)
        filled = np.isfinite(errors)
        if unfilled := count - int(np.count_nonzero(filled)):
            low, high = self._subject.low[self.cells[1]], self._subject.high[self.cells[1]]
            errors = np.where(filled, errors, np.maximum(truth - low, high - truth))
        scaled = errors * self._per_spread
        squares, total = float(scaled @ scaled), errors.sum()
        coverage = width = math.nan
        if lower is not None and upper is not None:
            coverage = np.count_nonzero(filled & (lower <= truth) & (truth <= upper)) / count
            widths = (upper - lower) * self._per_spread
            widths = widths[~np.isnan(widths)]
            width = _ratio(widths.sum(), len(widths))
        return [
            count,
            unfilled,
            math.sqrt(squares / count),
            math.sqrt(errors @ errors / count),
            total / count,
            errors.max(),
            _ratio(total, self._total_size),
            _ratio(float(errors @ self._per_size), self._nonzero),
            1 - _ratio(squares, self._variation),
            coverage,
            width,
        ]
