"""The range that a sensor's fills stay in."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.columns import ColumnSummary
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.tracking import BEYOND


class Limits(NamedTuple):
    """Per column. Nothing passes `floor` or `ceiling`; `low` and `high` are the readings' range."""

    floor: Floats
    ceiling: Floats
    low: Floats
    high: Floats

    def given(self, summary: ColumnSummary) -> "Limits":
        """Take in the range of more readings. One past a limit shows that it was none."""
        low, high = np.fmin(self.low, summary.low), np.fmax(self.high, summary.high)
        floor = np.where(low < self.floor - 1e-9, -np.inf, self.floor)
        return Limits(floor, np.where(high > self.ceiling + 1e-9, np.inf, self.ceiling), low, high)

    def hold(self, j: int, values: Floats) -> tuple[Floats, Floats]:
        """The values within the limits, and the variance of straying outside all readings."""
        values = values.clip(self.floor[j], self.ceiling[j])
        return values, np.square(BEYOND * (values - values.clip(self.low[j], self.high[j])))


def learn_limits(sample: Floats, summary: ColumnSummary, zero: Floats) -> Limits:
    """Zero holds for a column never read below it, and so does an end where readings pile up."""
    piled = np.maximum(0.05 * np.count_nonzero(~np.isnan(sample), axis=0), 10)
    floor = np.where(summary.low >= zero - 1e-9, zero, -np.inf)
    floor = np.where(np.count_nonzero(sample == summary.low, axis=0) >= piled, summary.low, floor)
    on_top = np.count_nonzero(sample == summary.high, axis=0) >= piled
    return Limits(floor, np.where(on_top, summary.high, np.inf), summary.low, summary.high)
