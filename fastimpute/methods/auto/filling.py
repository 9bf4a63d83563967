"""Fill any rows by a fitted model: in blocks if they are many, and as a stream if just one."""

from dataclasses import replace

import numpy as np

from fastimpute.kernels.policy import Floats, as_array
from fastimpute.kernels.threads import chunks, run_tasks, thread_count
from fastimpute.methods.auto import tuning
from fastimpute.methods.auto.blocks import sample_size, take_rows, with_context
from fastimpute.methods.auto.model import AutoModel, Fills
from fastimpute.tables.table import StandardTable

Filled = tuple[Fills, Floats]


def _follows_tail(model: AutoModel, table: StandardTable) -> bool:
    anchored = model.layout is not None and model.layout.clock.anchored
    return anchored and table.axis.kind != "rows" and table.axis.at[0] > model.tail_at[-1]


def _next_row(model: AutoModel, table: StandardTable, z: float) -> Filled | None:
    """A lone later row has no readings ahead, so a stream does as well, and many times faster."""
    columns, at = table.gaps[1], float(table.axis.at[0])
    if model.layout is None or not (model.streamed & (table.n_labels == 0))[columns].all():
        return None
    if (tracker := model.series_tracker(table, z)) is None:
        return None
    out = np.full((3, len(table.columns)), np.nan)
    tracker.step(as_array(table.values[0]), at, out)
    values, lower, upper = out.take(columns, axis=1)
    weak = (at - model.last_at[columns]) / model.layout.clock.step > model.far[columns]
    source = np.full(len(columns), model.forecaster, np.int8)
    sums = np.zeros((len(table.columns), len(model.names)))
    sums[columns, model.forecaster] = 1
    return Fills(values, lower, upper, (upper - values) / z, source, weak, None), sums


def _fill_block(
    model: AutoModel, table: StandardTable, rows: slice, n_jobs: int | None, z: float
) -> Filled:
    """Fill some rows of a series in view of those around, and of the tail if it leads in."""
    part, start, stop = table, rows.start, rows.stop
    if stop - start < len(table.values):
        taken = with_context(table.values, rows) if model.layout else np.arange(start, stop)
        part, skipped = take_rows(table, taken), int(np.searchsorted(taken, start))
        start, stop = skipped, skipped + stop - start
    if _follows_tail(model, table):
        axis = replace(part.axis, at=np.concatenate([model.tail_at, part.axis.at]))
        part = replace(part, values=np.concatenate([model.tail, part.values]), axis=axis)
        start, stop = start + len(model.tail), stop + len(model.tail)
    wanted = None if part is table else (part.gaps[0] >= start) & (part.gaps[0] < stop)
    return model.fill(model.workspace(part, n_jobs, wanted), z)


def fill_table(model: AutoModel, table: StandardTable, n_jobs: int | None, z: float) -> Filled:
    """As `AutoModel.fill`, with memory that does not grow with the rows."""
    (n, width), gap_rows = table.values.shape, table.gaps[0]
    if n == 1 and _follows_tail(model, table) and (filled := _next_row(model, table, z)):
        return filled
    if n <= tuning.WHOLE * (size := sample_size(width, tuning.FIT_SAMPLE)):
        return _fill_block(model, table, slice(0, n), n_jobs, z)
    values, lower, upper, sd = (np.empty(len(gap_rows)) for _ in range(4))
    confidence = np.empty(len(sd)) if table.n_labels.any() else None
    source, weak = np.empty(len(sd), np.int8), np.empty(len(sd), bool)
    fills = Fills(values, lower, upper, sd, source, weak, confidence)

    def fill(rows: slice) -> Floats:
        cells = slice(*np.searchsorted(gap_rows, (rows.start, rows.stop)))
        if cells.start == cells.stop:
            return np.zeros((width, len(model.names)))
        found, sums = _fill_block(model, table, rows, n_jobs, z)
        for whole, part in zip(fills, found, strict=True):
            if whole is not None:
                whole[cells] = part
        return sums

    blocks = chunks(n, size // 2)
    threads = min(thread_count(n_jobs), max(len(blocks) // tuning.BLOCKS_A_THREAD, 2))
    return fills, np.sum(run_tasks(fill, blocks, threads), axis=0)
