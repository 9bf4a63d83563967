"""A gappy table as the regressions see it: stand-ins in the gaps, the rows to learn on, and the
rows that a stream keeps."""

import numpy as np

from fastimpute.kernels.anchored.working import (
    MOTION_SIZE,
    WINDOW,
    Past,
    WorkingTable,
    put_stand_ins,
)
from fastimpute.kernels.policy import Bools, Ints, as_array
from fastimpute.kernels.threads import over_rows, run_tasks
from fastimpute.tables.normal import normal_quantile
from fastimpute.tables.table import StandardTable

_STRETCHES, _STRETCH_ROWS = 24, 256
_LEAST_READINGS = 256
_PIECE_CELLS = 2**19
_SPARE_ROWS = 256


def working_table(table: StandardTable, spare: int = 0) -> tuple[WorkingTable, list[Ints]]:
    """Interpolate the table, and list its gaps in pieces of whole rows that threads can share.

    In rows of no order a gap has no ends, so it stands at the mean and nothing anchors its fill.
    The table gets `spare` further columns, which are unset.
    """
    n, width = table.values.shape
    no_end = np.broadcast_to(-1, len(table.gaps[0]))
    spans = table.spans if table.ordered else (*table.gaps, no_end, no_end)
    shape = n, width + spare
    work = WorkingTable(as_array(table.axis.at), np.empty(shape), np.zeros(shape, np.float32))
    over_rows(lambda rows: np.copyto(work.values[rows, :width], table.values[rows]), shape)
    starts = np.arange(0, n, max(_PIECE_CELLS // width, 1))
    places = np.unique(np.searchsorted(table.gaps[0], [*starts, n]))

    def piece(k: int) -> Ints:
        start, stop = places[k : k + 2]
        gaps = np.column_stack([*(part[start:stop] for part in spans), np.arange(start, stop)])
        put_stand_ins(gaps, *table.variogram, work)
        return gaps

    return work, run_tasks(piece, range(len(places) - 1))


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


def _last_readings(work: WorkingTable, columns: int) -> Ints:
    """The row of the last reading in each of the first `columns`, all of which have one."""
    last = np.full(columns, len(work.at) - 1)
    for j in np.flatnonzero(work.sd[-1, :columns]):
        last[j] -= np.argmax(work.sd[::-1, j] == 0)
    return last


def ending_of(work: WorkingTable, columns: int) -> WorkingTable:
    """The rows that later ones look back at: the last, and a window before each last reading."""
    rows = np.unique(_last_readings(work, columns))[:, None] - np.arange(WINDOW)
    return work.take(np.union1d(rows[rows >= 0], len(work.at) - 1))


class RecentRows:
    """A stream's past. When that is full, it drops the rows that no gap can look at."""

    def __init__(self, end: WorkingTable, table: StandardTable, level: float, anchor: bool) -> None:
        columns, z, ordered = len(table.columns), normal_quantile(level), bool(table.ordered)
        last, motion = _last_readings(end, columns), np.zeros((columns, MOTION_SIZE))
        self._past = Past(end, last, motion, *table.variogram, z, bool(anchor) & ordered, ordered)
        self._rows = len(end.at)

    def next_row(self) -> tuple[Past, int]:
        """The past, and the place in it for one more row."""
        if self._rows == len(self._past.work.at):
            columns = len(self._past.last)
            kept = ending_of(self._past.work, columns)
            self._rows = len(kept.at)
            work = kept.take(np.arange(2 * self._rows + _SPARE_ROWS) % self._rows)
            self._past = self._past._replace(work=work, last=_last_readings(kept, columns))
        self._rows += 1
        return self._past, self._rows - 1
