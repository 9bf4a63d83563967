"""Series as the autoregression takes them: about their own means, to scale, on even steps."""

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.methods.shared.autoregression import MOST_LAGS
from fastimpute.tables.table import Table

_FEWEST_PEERS = 10  # series read at a stamp, for their mean to owe little to any one
_LONGEST_HOLE = 24  # absent rows that are put back; the model has forgotten much by then
_FLATTEST = 1e-6
_CHANCE = 4.0  # over the number of changes, the squared log ratio of scales that chance explains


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


def on_grid(table: Table, values: Floats, step: float) -> tuple[Floats, Ints, Ints]:
    """`values` with blank rows for skipped steps; each series' start, and each row's place."""
    steps = np.rint(np.diff(table.axis.at, append=0) / step).clip(1, _LONGEST_HOLE).astype(np.int64)
    last = table.starts[1:] - 1
    steps[last] = np.maximum(MOST_LAGS + 2 - np.diff(table.starts), 1)  # a window's worth
    places = np.append(0, steps.cumsum())
    if places[-1] == len(values):
        return values, table.starts, places[:-1]
    grid = np.full((places[-1], values.shape[1]), np.nan)
    grid[places[:-1]] = values
    return grid, places[table.starts], places[:-1]
