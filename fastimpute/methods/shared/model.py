"""The shared model: the autoregression blended with interpolation.

The autoregression takes the series about their own means, to scale, on even steps.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.methods.shared import autoregression
from fastimpute.tables.gaps import interpolate
from fastimpute.tables.table import Table

_FEWEST_PEERS = 10  # series read at a stamp, for their mean to owe little to any one
_LONGEST_HOLE = 24  # absent rows that are put back; the model has forgotten much by then
_FLATTEST = 1e-6
_CHANCE = 4.0  # over the number of changes, the squared log ratio of scales that chance explains
_SURELY_CONSTANT = 4  # equal readings, from which a series is held level
LEVELS = np.linspace(0, 0.999, 334)


def usual_changes(table: Table) -> Floats:
    """For each column, the root mean squared change from row to row in the median series."""
    sizes = [column[column > 0] for column in table.site_summary.change.T]
    return np.array([np.median(moving) if len(moving) else 1.0 for moving in sizes])


def scales_of(table: Table, usual: Floats) -> Floats:
    """The size of each series' changes over the `usual`, and 1 where the difference is chance."""
    sizes, changes = table.site_summary.change, table.site_summary.readings - 1
    ratio = np.log(np.where(sizes > 0, np.maximum(sizes / usual, _FLATTEST), 1.0))
    return np.exp(ratio * (1 - _CHANCE / np.maximum(changes * ratio**2, _CHANCE)))


def departures_of(table: Table, units: Floats) -> Floats:
    """The values about their series' means, in `units` for each column or each series too."""
    departures = table.values - table.by_row(table.site_summary.mean)
    departures /= units if units.ndim == 1 else table.by_row(units)
    return departures


def peer_means(values: Floats, at: Floats) -> Floats:
    """For each cell, the mean of all the series at its stamp; NaN where they are few.

    Its own reading is left in: a regression could work that out from a mean that lacks just it.
    """
    moments, is_read = pd.factorize(at)[0], ~np.isnan(values)
    sums, counts = (
        np.column_stack([np.bincount(moments, column) for column in part.T])
        for part in (np.where(is_read, values, 0.0), is_read)
    )
    return (sums / np.where(counts >= _FEWEST_PEERS, counts, np.nan))[moments]


def _on_grid(table: Table, values: Floats, step: float) -> tuple[Floats, Ints, Ints]:
    """`values` with blank rows for skipped steps; each series' start, and each row's place."""
    steps = np.rint(np.diff(table.axis.at, append=0) / step).clip(1, _LONGEST_HOLE).astype(np.int64)
    window = autoregression.MOST_LAGS + 2  # a series needs so many rows
    steps[table.starts[1:] - 1] = np.maximum(window - np.diff(table.starts), 1)
    places = np.append(0, steps.cumsum())
    if places[-1] == len(values):
        return values, table.starts, places[:-1]
    grid = np.full((places[-1], values.shape[1]), np.nan)
    grid[places[:-1]] = values
    return grid, places[table.starts], places[:-1]


class Arranged(NamedTuple):
    """A table on the grid. `gaps` says which of the grid's gaps are the table's."""

    table: Table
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

    def arrange(self, table: Table, peers: Floats | None = None) -> Arranged:
        values = self.scaled(table)
        if len(self.shared):
            peers = peer_means(values[:, self.shared], table.axis.at) if peers is None else peers
            values = np.hstack([values, peers])
        grid, starts, places = _on_grid(table, values, self.step)
        gaps: Ints | slice = slice(None)
        if grid.shape != table.values.shape:
            cells = places[table.spans.rows] * grid.shape[1] + table.spans.columns
            gaps = np.isnan(grid).ravel().cumsum()[cells] - 1
        return Arranged(table, grid, starts, gaps)

    def scaled(self, table: Table) -> Floats:
        scales = scales_of(table, self.usual) if self.by_own_scale else 1.0
        return departures_of(table, self.usual * scales)

    def parts(self, arranged: Arranged) -> tuple[Floats, Floats, Floats]:
        """The autoregression's fills and their standard deviation, and interpolation's fills."""
        table, cells = arranged.table, arranged.table.gap_places
        found = autoregression.condition(arranged.grid, arranged.starts, self.precision)
        usual, scales = self.usual[table.spans.columns], scales_of(table, self.usual)[cells]
        moves = found.values[arranged.gaps] * usual * (scales if self.by_own_scale else 1)
        sd = np.sqrt(found.variances[arranged.gaps]) * usual * scales
        line = interpolate(table.values, table.axis.at, table.spans)
        return np.nan_to_num(table.site_summary.mean)[cells] + moves, sd, line

    def predict(self, table: Table) -> tuple[Floats, Floats, Bools]:
        """Each gap's fill and its SD, and whether its series never read that column."""
        summary, cells, columns = table.site_summary, table.gap_places, table.spans.columns
        values, sd, line = self.parts(self.arrange(table))
        is_unread = np.isnan(summary.mean)[cells]
        is_constant = (summary.change == 0) & (summary.readings >= _SURELY_CONSTANT)
        weights = np.where(is_constant[cells], 0.0, self.weights[columns])
        values = np.where(is_unread, values, line + weights * (values - line))
        sd *= self.widths[columns]
        if is_unread.any():
            levels, variances = self._unread_levels(summary.mean)
            values, sd = values + levels[cells], np.sqrt(sd**2 + variances[cells])
        return values, sd, is_unread

    def _unread_levels(self, means: Floats) -> tuple[Floats, Floats]:
        """The level of a column that a series never read, from those that it did; else zeros."""
        levels, variances, C = *np.zeros((2, *means.shape)), self.level_covariance
        for k in np.flatnonzero(np.isnan(means).any(axis=1)):
            lost = np.isnan(means[k])
            slopes = np.linalg.solve(C[~lost][:, ~lost], C[~lost][:, lost])
            levels[k, lost] = self.mean_level[lost] + (means[k] - self.mean_level)[~lost] @ slopes
            variances[k, lost] = np.diag(C)[lost] - (slopes * C[~lost][:, lost]).sum(axis=0)
        return levels, variances
