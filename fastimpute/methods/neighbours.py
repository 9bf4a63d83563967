"""The choice of a column's neighbours: the others that it is most correlated with."""

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints, as_array
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.tables.gaps import interpolate
from fastimpute.tables.table import StandardTable

_SCREENING_CELLS, _LEAST_ROWS = 2**19, 256
_COLUMNS_AT_ONCE = 128
_LEAST_SHARED = 0.3


def closest_columns(
    values: Floats, count: int, rows: Ints | None = None, among: Bools | None = None
) -> Ints:
    """For each standardised column, the `count` others with the highest r², the closest first.

    r² is taken about the columns' means, over those of `rows` that a pair shares. Columns outside
    `among` come last. This screen is all that compares every pair, so it takes few rows, in single
    precision.
    """
    width = values.shape[1]
    rows = np.arange(len(values)) if rows is None else rows
    if count == 0:
        return np.empty((width, 0), np.int64)
    stride = -(-len(rows) // max(_SCREENING_CELLS // width, _LEAST_ROWS))
    # A stride could miss every reading of a weekly column.
    picked = np.random.default_rng(0).permutation(rows)[::stride] if stride > 1 else rows
    sample = as_array(values[picked].T, np.float32)
    read = (sample == sample).astype(np.float32)
    sample[read == 0] = 0
    squares = sample * sample

    def screen(part: slice) -> Ints:
        r2 = np.square(sample[part] @ sample.T)
        # The constant discounts pairs that share only a handful of rows.
        r2 /= (squares[part] @ read.T + 1) * (read[part] @ squares.T + 1)
        # Twins tie in any unit once rounded, and the first then wins.
        score = np.rint(r2 * 1e4).astype(np.int64) * width - np.arange(width)
        if among is not None:
            score[:, ~among] -= 2 * 10**4 * width
        np.fill_diagonal(score[:, part], -3 * 10**4 * width)
        best = np.argpartition(-score, count - 1, axis=1)[:, :count]
        return np.take_along_axis(best, np.argsort(-np.take_along_axis(score, best, 1)), axis=1)

    return np.vstack(run_tasks(screen, chunks(width, _COLUMNS_AT_ONCE))).astype(np.int64)


def often_read_with(read: Bools, j: int, others: Ints) -> Bools:
    """Which of `others` were read in enough of column j's rows to serve one fixed model."""
    return np.asarray(read[:, others][read[:, j]].mean(axis=0) >= _LEAST_SHARED)


def completed_inputs(table: StandardTable) -> Floats:
    """The table with no gap: interpolated where rows are in order, else at the column's mean."""
    complete = table.values.copy()
    if table.ordered:
        complete[table.gaps] = interpolate(table.values, table.axis.at, table.spans)
    return np.nan_to_num(complete)


def axis_is_input(table: StandardTable, is_real: bool, sensors: Ints) -> bool:
    """Row numbers start again in every new table, so they serve only where no sensor does."""
    return table.ordered and (is_real or not len(sensors))


def closest_sensors(table: StandardTable, count: int) -> list[Ints]:
    """For each column, up to `count` other numeric sensors, the most correlated first.

    One that is seldom read with the column would enter mostly as stand-ins, so it comes last.
    """
    is_sensor, read = (table.n_labels == 0) & ~table.is_driver, ~table.missing
    screened = min(2 * count, len(is_sensor) - 1)
    closest = []
    for j, ranked in enumerate(closest_columns(table.values, screened, among=is_sensor)):
        sensors = ranked[is_sensor[ranked] & (table.origin[ranked] != table.origin[j])]
        is_seldom_read = ~often_read_with(read, j, sensors)
        closest.append(sensors[np.argsort(is_seldom_read, kind="stable")][:count])
    return closest
