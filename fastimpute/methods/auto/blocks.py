"""Parts of a long table: samples to learn from, and blocks to fill one at a time."""

from dataclasses import replace

import numpy as np

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.methods.auto import tuning
from fastimpute.tables.table import StandardTable

Sample = tuple[int, int, int, int, int]


def take_rows(table: StandardTable, rows: Ints) -> StandardTable:
    if len(rows) == len(table.values):
        return table
    return replace(table, values=table.values[rows], axis=table.axis.take(rows))


def sample_size(width: int, sample: Sample) -> int:
    cells, fewest, most = sample[:3]
    return min(max(cells // width, fewest), most)


def sample_rows(table: StandardTable, sample: Sample) -> Ints:
    """All rows, or windows of a long series or an even spread of other rows.

    Rows are added where a column would have too few readings.
    """
    (n, width), (windows, fewest) = table.values.shape, sample[3:]
    if n <= tuning.WHOLE * (size := sample_size(width, sample)):
        return np.arange(n)
    length = size // windows if table.ordered else 1
    starts = np.linspace(0, n - length, size // length).astype(np.int64)
    chosen = [(starts[:, None] + np.arange(length)).ravel()]
    for j in np.flatnonzero(np.count_nonzero(~np.isnan(table.values[chosen[0]]), axis=0) < fewest):
        read = np.flatnonzero(~np.isnan(table.values[:, j]))
        chosen.append(read[:: max(len(read) // fewest, 1)])
    return np.unique(np.concatenate(chosen))


def with_context(values: Floats, block: slice) -> Ints:
    """A block's rows, those around it, and the readings at the ends of longer gaps."""
    start = max(block.start - tuning.CONTEXT_BEFORE, 0)
    stop = min(block.stop + tuning.CONTEXT_AFTER, len(values))
    count = tuning.CONTEXT_READINGS
    rows = [np.arange(start, stop)]
    for j in np.flatnonzero(np.isnan(values[start : block.start + 1]).all(axis=0)):
        rows.append(np.flatnonzero(~np.isnan(values[:start, j]))[-count:])
    for j in np.flatnonzero(np.isnan(values[block.stop - 1 : stop]).all(axis=0)):
        rows.append(stop + np.flatnonzero(~np.isnan(values[stop:, j]))[:count])
    return np.unique(np.concatenate(rows))
