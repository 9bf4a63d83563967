"""Which sites are filled together."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.tables.stacking import Stacked

SHORT = 100  # rows, below which a site learns less from itself than from many like it
_MANY = 16
_FEWEST_BESIDE = 36  # rows from which sites that share time learn more from their own neighbours
_LONGEST_SHARED = 1000  # rows of a site that shares a model only because the sites are as many
_SAME_TIME = 0.5  # the share of a site's stamps that the longest site must have, to stand beside it
_MOST_COLUMNS = 500
_JITTER = 0.02  # of a step: loggers that are read this close together share a row


class Layout(NamedTuple):
    """The sites of each `wide` table, and those that share one model."""

    wide: list[Ints]
    shared: Ints


def moments_of(table: Stacked, rows: Ints, exact: bool) -> tuple[Floats, Ints]:
    """The distinct times of some rows, and each row's. Unless `exact`, close times are one."""
    times, ranks = np.unique(table.stack.at[rows], return_inverse=True)
    reach = _JITTER * table.stack.step
    is_new = np.diff(times, prepend=-np.inf) > reach
    if exact or is_new.all():
        return times, ranks
    joined = (is_new.cumsum() - 1)[ranks]
    same_site = np.diff(table.stack.series[rows]) == 0
    creeps = (table.stack.at[rows] - times[is_new][joined] > 2 * reach).any()
    if creeps or (np.diff(joined)[same_site] == 0).any():
        return times, ranks
    return times[is_new], joined


def _sharing_time(table: Stacked, sites: Ints, most: int, exact: bool) -> list[Ints]:
    """Gather around the longest site those that were read when it was, and so on with the rest."""
    rows, starts = table.stack.rows_of(sites)
    times, moments = moments_of(table, rows, exact)
    lengths, is_left, groups = np.diff(starts), np.ones(len(sites), bool), []
    for longest in np.argsort(-lengths, kind="stable").tolist():
        if is_left[longest]:
            is_read = np.zeros(len(times), np.int64)
            is_read[moments[starts[longest] : starts[longest + 1]]] = 1
            joins = is_left & (
                np.add.reduceat(is_read[moments], starts[:-1]) >= _SAME_TIME * lengths
            )
            groups += np.array_split(sites[joins], -(-np.count_nonzero(joins) // most))
            is_left &= ~joins
    return groups


def wide_tables(table: Stacked, sites: Ints, columns: int, exact: bool) -> list[Ints]:
    if not table.sites.aligned or len(sites) < 2:
        return list(sites[:, None])
    return _sharing_time(table, sites, max(_MOST_COLUMNS // columns, 1), exact)


def layout_of(table: Stacked, columns: int, exact: bool) -> Layout:
    lengths = table.lengths
    is_short = lengths < max(SHORT, min(len(lengths), _LONGEST_SHARED))
    if not table.sites.anonymous and len(lengths) * columns <= _MOST_COLUMNS:
        for sites in wide_tables(table, np.arange(len(lengths)), columns, exact):
            if len(sites) >= _MANY and np.median(lengths[sites]) >= _FEWEST_BESIDE:
                is_short[sites] = False
    is_short &= np.count_nonzero(is_short) >= _MANY
    wide = wide_tables(table, np.flatnonzero(~is_short), columns, exact)
    return Layout(wide, np.flatnonzero(is_short))
