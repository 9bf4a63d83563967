"""The shared model: the autoregression blended with interpolation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.methods.shared import autoregression
from fastimpute.methods.shared.grid import departures_of, on_grid, peer_means, scales_of
from fastimpute.tables.gaps import interpolate
from fastimpute.tables.table import Table

_SURELY_CONSTANT = 4  # equal readings, from which a series is held level
LEVELS = np.linspace(0, 0.999, 334)


class SiteFills(NamedTuple):
    """For each gap in row-major order. `is_unread` where its series never read that column."""

    values: Floats
    sd: Floats
    is_unread: Bools


class Arranged(NamedTuple):
    """A table on the grid. `gaps` says which of the grid's gaps are the table's."""

    table: Table
    means: Floats
    scales: Floats
    grid: Floats
    starts: Ints
    gaps: Ints | slice


@dataclass(frozen=True)
class ShortSeriesModel:
    """`shared` lists the columns whose mean over all the series is an input as well.

    `weights` is the autoregression's share of each column's fills, `widths` what its standard
    deviation must be multiplied by, and `quantiles` the size of errors in units of the product.
    """

    step: float
    usual: Floats
    shared: Ints
    by_own_scale: bool
    precision: Floats
    weights: Floats
    widths: Floats
    quantiles: Floats
    mean_level: Floats
    level_covariance: Floats

    def check_state(self, sizes: object) -> None:
        width = len(self.usual) + len(self.shared)
        lags, left = divmod(self.precision.shape[1] - 2 * width, max(width, 1))
        if left or not 1 <= lags <= autoregression.MOST_LAGS:
            raise ValueError("the precision is not that of a window of these columns")

    def margin(self, level: float) -> float:
        """The multiple of a fill's `sd` that covers `level` of the true values."""
        return float(np.interp(level, LEVELS, self.quantiles))

    def predict(self, table: Table) -> SiteFills:
        return self._predict(self.arrange(table))

    def arrange(self, table: Table, peers: Floats | None = None) -> Arranged:
        values = self.scaled(table)
        if len(self.shared):
            peers = peer_means(values[:, self.shared], table.axis.at) if peers is None else peers
            values = np.hstack([values, peers])
        grid, starts, places = on_grid(table, values, self.step)
        gaps: Ints | slice = slice(None)
        if grid.shape != table.values.shape:
            cells = places[table.spans.rows] * grid.shape[1] + table.spans.columns
            gaps = np.isnan(grid).ravel().cumsum()[cells] - 1
        return Arranged(
            table, table.site_summary.mean, scales_of(table, self.usual), grid, starts, gaps
        )

    def scaled(self, table: Table) -> Floats:
        scales = scales_of(table, self.usual) if self.by_own_scale else 1.0
        return departures_of(table, self.usual * scales)

    def parts(self, arranged: Arranged) -> tuple[Floats, Floats, Floats]:
        """The autoregression's fills and their standard deviation, and interpolation's fills."""
        table, cells = arranged.table, arranged.table.gap_places
        found = autoregression.condition(arranged.grid, arranged.starts, self.precision)
        usual, scales = self.usual[table.spans.columns], arranged.scales[cells]
        moves = found.values[arranged.gaps] * usual * (scales if self.by_own_scale else 1)
        sd = np.sqrt(found.variances[arranged.gaps]) * usual * scales
        line = interpolate(table.values, table.axis.at, table.spans)
        return np.nan_to_num(arranged.means)[cells] + moves, sd, line

    def _predict(self, arranged: Arranged) -> SiteFills:
        table, cells = arranged.table, arranged.table.gap_places
        values, sd, line = self.parts(arranged)
        is_unread, columns = np.isnan(arranged.means)[cells], table.spans.columns
        is_constant = (table.site_summary.change == 0) & (
            table.site_summary.readings >= _SURELY_CONSTANT
        )
        weights = np.where(is_constant[cells], 0.0, self.weights[columns])
        values = np.where(is_unread, values, line + weights * (values - line))
        sd *= self.widths[columns]
        if is_unread.any():
            levels, variances = self._unread_levels(arranged.means)
            values, sd = values + levels[cells], np.sqrt(sd**2 + variances[cells])
        return SiteFills(values, sd, is_unread)

    def _unread_levels(self, means: Floats) -> tuple[Floats, Floats]:
        """The level of a column that a series never read, from those that it did; else zeros."""
        levels, variances, C = *np.zeros((2, *means.shape)), self.level_covariance
        for k in np.flatnonzero(np.isnan(means).any(axis=1)):
            lost = np.isnan(means[k])
            slopes = np.linalg.solve(C[~lost][:, ~lost], C[~lost][:, lost])
            levels[k, lost] = self.mean_level[lost] + (means[k] - self.mean_level)[~lost] @ slopes
            variances[k, lost] = np.diag(C)[lost] - (slopes * C[~lost][:, lost]).sum(axis=0)
        return levels, variances
