"""Fill any rows by a fitted model, in blocks if they are many."""

from dataclasses import replace

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.kernels.threads import chunks, run_tasks, thread_count
from fastimpute.methods.auto import tuning
from fastimpute.methods.auto.blocks import sample_size, take_rows, with_context
from fastimpute.methods.auto.model import AutoModel
from fastimpute.tables.fills import MARKS, NUMBERS, Fills
from fastimpute.tables.table import StandardTable

Filled = tuple[Fills, Floats]


def _follows_tail(model: AutoModel, table: StandardTable) -> bool:
    anchored = model.layout is not None and model.layout.clock.anchored
    return anchored and table.axis.kind != "rows" and table.axis.at[0] > model.tail_at[-1]


def in_context(model: AutoModel, table: StandardTable, rows: slice) -> tuple[StandardTable, int]:
    """Some rows with those around them and the tail, if it leads in; and where they then start."""
    part, start = table, rows.start
    if rows.stop - start < len(table.values):
        taken = with_context(table.values, rows) if model.layout else np.arange(start, rows.stop)
        part, start = take_rows(table, taken), int(np.searchsorted(taken, start))
    if _follows_tail(model, table):
        axis = replace(part.axis, at=np.concatenate([model.tail_at, part.axis.at]))
        part = replace(part, values=np.concatenate([model.tail, part.values]), axis=axis)
        start += len(model.tail)
    return part, start


def _fill_block(
    model: AutoModel, table: StandardTable, rows: slice, n_jobs: int | None, z: float
) -> Filled:
    part, start = in_context(model, table, rows)
    stop = start + rows.stop - rows.start
    wanted = None if part is table else (part.gaps[0] >= start) & (part.gaps[0] < stop)
    return model.fill(model.workspace(part, n_jobs, wanted), z)


def fill_table(model: AutoModel, table: StandardTable, n_jobs: int | None, z: float) -> Filled:
    """As `AutoModel.fill`, with memory that does not grow with the rows."""
    (n, width), gap_rows = table.values.shape, table.gaps[0]
    size = sample_size(width, tuning.FIT_SAMPLE)
    if n <= tuning.WHOLE * size and len(gap_rows):  # below, a block with no gap costs nothing
        fills, sums = _fill_block(model, table, slice(0, n), n_jobs, z)
        fills.rows = gap_rows  # the block may have begun with the model's tail
        return fills, sums
    values, lower, upper, sd = (np.empty(len(gap_rows)) for _ in range(4))
    confidence = np.empty(len(sd)) if table.n_labels.any() else None
    weak = np.empty(len(sd), bool)
    fills = Fills(*table.gaps, values, lower, upper, sd=sd, confidence=confidence, weak=weak)

    def fill(rows: slice) -> Floats:
        cells = slice(*np.searchsorted(gap_rows, (rows.start, rows.stop)))
        if cells.start == cells.stop:
            return np.zeros((width, len(model.names)))
        found, sums = _fill_block(model, table, rows, n_jobs, z)
        for name, part in found.arrays(("source", *NUMBERS, *MARKS)).items():
            getattr(fills, name)[cells] = part
        return sums

    blocks = chunks(n, size // 2)
    threads = min(thread_count(n_jobs), max(len(blocks) // tuning.BLOCKS_A_THREAD, 2))
    return fills, np.sum(run_tasks(fill, blocks, threads), axis=0)
