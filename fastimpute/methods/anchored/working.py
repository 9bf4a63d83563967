"""A gappy table as the regressions see it: stand-ins in the gaps, and the rows to learn on."""

import numpy as np

from fastimpute.kernels.anchored.working import WINDOW, WorkingTable, put_stand_ins
from fastimpute.kernels.columns import copy_of
from fastimpute.kernels.policy import Bools, Ints, as_array
from fastimpute.kernels.threads import run_tasks
from fastimpute.tables.table import StandardTable

_STRETCHES, _STRETCH_ROWS = 24, 256
_LEAST_READINGS = 256
_PIECE_CELLS = 2**19


def working_table(table: StandardTable, n_jobs: int | None) -> tuple[WorkingTable, list[Ints]]:
    """Interpolate the table, and list its gaps in pieces of whole rows that threads can share.

    In rows of no order a gap has no ends, so it stands at the mean and nothing anchors its fill.
    """
    n, width = table.values.shape
    no_end = np.broadcast_to(-1, len(table.gaps[0]))
    spans = table.spans if table.ordered else (*table.gaps, no_end, no_end)
    sd = np.zeros((n, width), np.float32)
    work = WorkingTable(as_array(table.axis.at), copy_of(table.values), sd)
    starts = np.arange(0, n, max(_PIECE_CELLS // width, 1))
    places = np.unique(np.searchsorted(table.gaps[0], [*starts, n]))

    def piece(k: int) -> Ints:
        start, stop = places[k : k + 2]
        gaps = np.column_stack([*(part[start:stop] for part in spans), np.arange(start, stop)])
        put_stand_ins(gaps, *table.variogram, work)
        return gaps

    return work, run_tasks(piece, range(len(places) - 1), n_jobs)


def learning_rows(missing: Bools) -> Ints:
    """Every row, or of a long table evenly spread stretches, with more for rarely read columns."""
    if len(missing) <= _STRETCHES * _STRETCH_ROWS:
        return np.arange(len(missing))
    starts = np.linspace(0, len(missing) - _STRETCH_ROWS, _STRETCHES).astype(np.int64)
    parts = [(starts[:, None] + np.arange(_STRETCH_ROWS)).ravel()]
    for j in np.flatnonzero((~missing[parts[0]]).sum(axis=0) < _LEAST_READINGS):
        read = np.flatnonzero(~missing[:, j])
        parts.append(read[:: -(-len(read) // _LEAST_READINGS)])
    return np.unique(np.concatenate(parts))


def last_readings(work: WorkingTable, columns: int) -> Ints:
    """The row of the last reading in each of the first `columns`, all of which have one."""
    last = np.full(columns, len(work.at) - 1)
    for j in np.flatnonzero(work.sd[-1, :columns]):
        last[j] -= np.argmax(work.sd[::-1, j] == 0)
    return last


def ending_of(work: WorkingTable, columns: int) -> WorkingTable:
    """The rows that later ones look back at: the last, and a window before each last reading."""
    rows = np.unique(last_readings(work, columns))[:, None] - np.arange(WINDOW)
    return work.take(np.union1d(rows[rows >= 0], len(work.at) - 1))
