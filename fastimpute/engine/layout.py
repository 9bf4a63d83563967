"""The two ways to lay sites out for a method: side by side, and end to end."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastimpute.faults.detector import Period
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.tables.axis import Axis
from fastimpute.tables.sites import Sites
from fastimpute.tables.table import Table

SHORT = 100  # rows, below which a site learns less from itself than from many like it
_MANY = 16
_FEWEST_BESIDE = 36  # rows from which sites that share time learn more from their own neighbours
_LONGEST_SHARED = 1000  # rows of a site that shares a model only because the sites are as many
_SAME_TIME = 0.5  # the share of a site's stamps that the longest site must have, to stand beside it
_MOST_COLUMNS = 500
_JITTER = 0.02  # of a step: loggers that are read this close together share a row


def _moments_of(table: Table, rows: Ints, exact: bool) -> tuple[Floats, Ints]:
    """The distinct times of some rows, and each row's. Unless `exact`, close times are one."""
    times, ranks = np.unique(table.axis.at[rows], return_inverse=True)
    reach = _JITTER * table.axis.step
    is_new = np.diff(times, prepend=-np.inf) > reach
    if exact or is_new.all():
        return times, ranks
    joined = (is_new.cumsum() - 1)[ranks]
    same_site = np.diff(table.axis.site_of[rows]) == 0
    creeps = (table.axis.at[rows] - times[is_new][joined] > 2 * reach).any()
    if creeps or (np.diff(joined)[same_site] == 0).any():
        return times, ranks
    return times[is_new], joined


def groups_side_by_side(
    table: Table, sites: Sites, chosen: Ints, columns: int, exact: bool
) -> list[Ints]:
    """The `chosen` sites, in groups that were read at the same times: around the longest site
    those that were read when it was, and so on with the rest."""
    if not sites.aligned or len(chosen) < 2:
        return list(chosen[:, None])
    rows, starts = table.rows_of(chosen)
    times, moments = _moments_of(table, rows, exact)
    lengths, most = np.diff(starts), max(_MOST_COLUMNS // columns, 1)
    is_left, groups = np.ones(len(chosen), bool), []
    for longest in np.argsort(-lengths, kind="stable").tolist():
        if is_left[longest]:
            is_read = np.zeros(len(times), np.int64)
            is_read[moments[starts[longest] : starts[longest + 1]]] = 1
            shared = np.add.reduceat(is_read[moments], starts[:-1])
            joins = is_left & (shared >= _SAME_TIME * lengths)
            groups += np.array_split(chosen[joins], -(-np.count_nonzero(joins) // most))
            is_left &= ~joins
    return groups


def short_sites(table: Table, sites: Sites, columns: int, exact: bool) -> Ints:
    """The sites that learn more from one shared model than from their own rows."""
    lengths = np.diff(table.starts)
    is_short = lengths < max(SHORT, min(len(lengths), _LONGEST_SHARED))
    if not sites.anonymous and len(lengths) * columns <= _MOST_COLUMNS:
        for group in groups_side_by_side(table, sites, np.arange(len(lengths)), columns, exact):
            if len(group) >= _MANY and np.median(lengths[group]) >= _FEWEST_BESIDE:
                is_short[group] = False
    return np.flatnonzero(is_short & (np.count_nonzero(is_short) >= _MANY))


class SiteLayout(NamedTuple):
    """Some sites of a table as `values` on an `axis`: blocks of its `used` columns, side by side.

    `rows` (rows, blocks) has the table's row in each place, or -1 where there is none to fill.
    `sites` lists those that are filled, block by block and then from top to bottom; -1 is none.
    """

    values: Floats
    axis: Axis
    rows: Ints
    used: Ints
    sites: Ints

    def tiled(self, by_column: np.ndarray) -> np.ndarray:
        """An entry for each column here, from one for each of the table's."""
        return np.tile(by_column[..., self.used], self.rows.shape[1])

    def cells(self, rows: Ints, columns: Ints) -> tuple[Ints, Ints]:
        """Where cells of this layout are in the table."""
        if self.rows.shape[1] == 1:
            return self.rows[rows, 0], self.used[columns]
        blocks, within = np.divmod(columns, len(self.used))
        return self.rows[rows, blocks], self.used[within]

    def periods(self, of_table: Iterable[Period]) -> list[Period]:
        """Where some periods, each of one site of the table, lie here, if they do."""
        found = []
        for column, first, last in of_table:
            rows, blocks = np.nonzero((self.rows >= first) & (self.rows <= last))
            if len(rows) and column in self.used:
                place = blocks[0] * len(self.used) + np.searchsorted(self.used, column)
                found.append((int(place), int(rows[0]), int(rows[-1])))
        return found


def side_by_side(
    table: Table, sites: Ints, used: Ints, exact: bool, wanted: np.ndarray | bool = True
) -> SiteLayout:
    """A block for each of `sites`, which is blank for -1. Those not `wanted` only help."""
    present = np.flatnonzero(sites >= 0)
    rows, starts = table.rows_of(sites[present])
    times, moments = _moments_of(table, rows, exact)
    grid = np.full((len(times), len(sites)), -1)
    grid[moments, np.repeat(present, np.diff(starts))] = rows
    values = np.where(grid[..., None] >= 0, table.values[grid[..., None], used], np.nan)
    axis = Axis(times, table.axis.kind, table.axis.zone, table.axis.row_numbers)
    filled = np.where(wanted, grid, -1), used, np.where(wanted, sites, -1)
    return SiteLayout(values.reshape(len(grid), -1), axis, *filled)


def end_to_end(table: Table, sites: Ints, used: Ints) -> SiteLayout:
    rows = table.rows_of(sites)[0]
    is_all = len(rows) == len(table.values)
    values = (table.values if is_all else table.values[rows]).take(used, axis=1)
    axis = table.axis if is_all else table.axis.take(rows)
    return SiteLayout(values, axis, rows[:, None], used, sites)
