"""The range that a sensor's fills stay in."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.columns import ColumnSummary
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.series.streaming import BEYOND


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

    def hold(self, j: int, values: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Keep values within the limits, and outside all readings only as far as they are sure.

        Also returns their variance, which grows with the distance outside.
        """
        values = values.clip(self.floor[j], self.ceiling[j])
        beyond = values - values.clip(self.low[j], self.high[j])
        withdrawn = beyond * variance / (variance + beyond**2 + 1e-300)
        return values - withdrawn, variance + withdrawn**2 + (BEYOND * beyond) ** 2


def learn_limits(sample: Floats, summary: ColumnSummary, zero: Floats) -> Limits:
    """Zero holds for a column never read below it, and so does an end where readings pile up."""
    piled = np.maximum(0.05 * np.count_nonzero(~np.isnan(sample), axis=0), 10)
    floor = np.where(summary.low >= zero - 1e-9, zero, -np.inf)
    floor = np.where(np.count_nonzero(sample == summary.low, axis=0) >= piled, summary.low, floor)
    on_top = np.count_nonzero(sample == summary.high, axis=0) >= piled
    return Limits(floor, np.where(on_top, summary.high, np.inf), summary.low, summary.high)
