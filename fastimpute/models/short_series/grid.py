"""Series as the autoregression takes them: about their own means, to scale, on even steps."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.models.short_series.autoregression import MOST_LAGS
from fastimpute.tables.stack import Stack

_FEWEST_PEERS = 5  # other series read at a stamp, for their mean to say more than their noise
_LONGEST_HOLE = 24  # absent rows that are put back; the model has forgotten much by then
_FLATTEST = 1e-6
_CHANCE = 4.0  # over the number of changes, the squared log ratio of scales that chance explains


class Departures(NamedTuple):
    """Each series' `means` and `scales` (series, columns), and its `values` about those means.

    A scale is the size of the series' changes over that of most series, and 1 if that is chance.
    """

    values: Floats
    means: Floats
    scales: Floats


def _changes(stack: Stack) -> tuple[Floats, Floats]:
    """The root mean squared change from reading to reading, per row between them; and how many."""
    squares = np.diff(stack.values, axis=0, prepend=np.nan) ** 2
    squares[stack.starts[:-1]] = np.nan
    spans = stack.spans.take(
        (stack.spans.before >= 0) & (stack.spans.after == stack.spans.rows + 1)
    )
    across = stack.values[spans.after, spans.columns] - stack.values[spans.before, spans.columns]
    squares[spans.after, spans.columns] = across**2 / (spans.after - spans.before)
    squares, counts = stack.means(squares)
    return np.sqrt(squares), counts


def usual_changes(stack: Stack) -> Floats:
    """For each column, the root mean squared change from row to row in the median series."""
    sizes = _changes(stack)[0]
    return pd.DataFrame(np.where(sizes > 0, sizes, np.nan)).median().fillna(1.0).to_numpy()


def departures_of(stack: Stack, usual: Floats) -> Departures:
    means = stack.means(stack.values)[0]
    sizes, counts = _changes(stack)
    ratio = np.log(np.where(sizes > 0, np.maximum(sizes / usual, _FLATTEST), 1.0))
    beyond_chance = 1 - _CHANCE / np.maximum(counts * ratio**2, _CHANCE)
    values = (stack.values - means[stack.series]) / usual
    return Departures(values, means, np.exp(beyond_chance * ratio))


def peer_means(values: Floats, at: Floats) -> Floats:
    """For each cell, the mean of the other series at its stamp; NaN where they are few."""
    moments, is_read = pd.factorize(at)[0], ~np.isnan(values)
    read = np.where(is_read, values, 0.0)
    sums, counts = (
        np.column_stack([np.bincount(moments, column) for column in part.T])[moments] - part
        for part in (read, is_read)
    )
    return sums / np.where(counts >= _FEWEST_PEERS, counts, np.nan)


def on_grid(stack: Stack, values: Floats, step: float) -> tuple[Floats, Ints, Ints]:
    """`values` with blank rows for skipped steps; each series' start, and each row's place."""
    steps = np.rint(np.diff(stack.at, append=0) / step).clip(1, _LONGEST_HOLE).astype(np.int64)
    last = stack.starts[1:] - 1
    steps[last] = np.maximum(MOST_LAGS + 2 - np.diff(stack.starts), 1)  # a window's worth
    places = np.append(0, steps.cumsum())
    if places[-1] == len(values):
        return values, stack.starts, places[:-1]
    grid = np.full((places[-1], values.shape[1]), np.nan)
    grid[places[:-1]] = values
    return grid, places[stack.starts], places[:-1]
