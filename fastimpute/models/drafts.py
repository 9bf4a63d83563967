"""A gappy table as the regressions see it: stand-ins in the gaps, and the rows to learn on."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.anchored.drafts import GAP_SIZE, Draft, draft_rows, outer_readings
from fastimpute.kernels.policy import Bools, Floats, Ints, as_array
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.tables.gaps import Variogram
from fastimpute.tables.table import Table

_STRETCHES, _STRETCH_ROWS = 24, 256
_LEAST_READINGS = 256
_PIECE_CELLS = 2**19
_SCREENING_CELLS = 2**19


def draft_of(table: Table, variogram: Variogram, n_jobs: int | None) -> tuple[Draft, list[Ints]]:
    """Interpolate the table, and list its gaps in pieces of whole rows that threads can share."""
    values, (n, width) = as_array(table.values), table.values.shape
    draft = Draft(as_array(table.axis.at), np.empty((n, width)), np.zeros((n, width), np.float32))
    parts = chunks(n, max(_PIECE_CELLS // width, 1))
    first, last = np.full((len(parts) + 1, width), n), np.full((len(parts) + 1, width), -1)
    for k, part in enumerate(parts):
        outer_readings(values, part.start, part.stop, first[k], last[k + 1])
    first, last = np.minimum.accumulate(first[::-1])[::-1], np.maximum.accumulate(last)
    first[first == n] = -1
    places = np.searchsorted(table.gaps[0], [*(part.start for part in parts), n])

    def piece(k: int) -> Ints:
        gaps = np.empty((places[k + 1] - places[k], GAP_SIZE), np.int64)
        rows = np.array([parts[k].start, parts[k].stop, places[k]])
        draft_rows(values, rows, np.stack([last[k], first[k + 1]]), *variogram, draft, gaps)
        return gaps

    return draft, [gaps for gaps in run_tasks(piece, range(len(parts)), n_jobs) if len(gaps)]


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


def closest_columns(values: Floats, rows: Ints, count: int, n_jobs: int | None) -> Ints:
    """For each standardised column, the `count` others most like it, the closest first.

    This screen is all that compares every pair, so it takes few rows, in single precision.
    """
    width = values.shape[1]
    stride = -(-len(rows) // max(_SCREENING_CELLS // width, 256))
    # A stride could miss every reading of a weekly column.
    picked = np.random.default_rng(0).permutation(rows)[::stride] if stride > 1 else rows
    sample = as_array(values[picked].T, np.float32)
    read = (sample == sample).astype(np.float32)
    sample[read == 0] = 0
    squares = sample * sample

    def screen(part: slice) -> Ints:
        likeness = np.square(sample[part] @ sample.T)
        # The constant discounts pairs that share only a handful of rows.
        likeness /= (squares[part] @ read.T + 1) * (read[part] @ squares.T + 1)
        np.fill_diagonal(likeness[:, part], -1)
        best = np.argpartition(likeness, width - count, axis=1)[:, width - count :]
        best.sort(axis=1)
        order = np.argsort(-np.take_along_axis(likeness, best, axis=1), axis=1, kind="stable")
        return np.take_along_axis(best, order, axis=1)

    if count == 0:
        return np.empty((width, 0), np.int64)
    return np.vstack(run_tasks(screen, chunks(width, 128), n_jobs)).astype(np.int64)


class Ending(NamedTuple):
    """Where a stream starts: the draft's `rows[j]` is column j's last read row, then the last."""

    draft: Draft
    rows: Ints

    def start(self) -> Draft:
        return self.draft.take(self.rows)


def ending_of(draft: Draft, pieces: list[Ints], columns: int) -> Ending:
    last = np.full(columns + 1, len(draft.at) - 1)
    if pieces:
        open_gaps = pieces[-1][pieces[-1][:, 0] == last[-1]]
        last[open_gaps[:, 1]] = open_gaps[:, 2]
    kept, rows = np.unique(last, return_inverse=True)
    return Ending(draft.take(kept), rows)
