"""What a correlation or PLS stream keeps between rows. Its arithmetic is in `stream_steps`."""

import numpy as np

from fastimpute.kernels.anchored.anchors import blank_models
from fastimpute.kernels.anchored.stream_steps import (
    MOTION_SIZE,
    Past,
    PLSStream,
    TierStream,
    close_row,
    open_row,
    step_pls,
    step_tiers,
)
from fastimpute.kernels.anchored.tiers import workspace_for
from fastimpute.kernels.anchored.working import WorkingTable
from fastimpute.kernels.policy import Floats
from fastimpute.methods.anchored.cores import Core
from fastimpute.methods.anchored.iterated_pls import IteratedPLS
from fastimpute.methods.anchored.tiers import Tiers, fill_by_tiers
from fastimpute.methods.anchored.working import ending_of, last_readings
from fastimpute.tables.normal import normal_quantile
from fastimpute.tables.table import StandardTable

_MODELS_PER_SENSOR = 128
_SPARE_ROWS = 256


def start_past(ending: WorkingTable, table: StandardTable, level: float, anchor: bool) -> Past:
    columns, z = len(table.columns), normal_quantile(level)
    last, motion = last_readings(ending, columns), np.zeros((columns, MOTION_SIZE))
    ordered = bool(table.ordered)
    return Past(ending, last, motion, *table.variogram, z, bool(anchor and ordered), ordered)


class _RowBuffer:
    """Appends rows to the past. When that is full, it drops those that no gap can look at."""

    def __init__(self, past: Past) -> None:
        self._past, self._rows = past, len(past.work.at)

    def _next_row(self) -> int:
        if self._rows == len(self._past.work.at):
            columns = len(self._past.last)
            kept = ending_of(self._past.work, columns)
            self._rows = len(kept.at)
            work = kept.take(np.arange(2 * self._rows + _SPARE_ROWS) % self._rows)
            self._past = self._past._replace(work=work, last=last_readings(kept, columns))
        self._rows += 1
        return self._rows - 1


class TierTracker(_RowBuffer):
    """Correlations stay as fitted. Models are trained on demand, into a cache of fixed size."""

    def __init__(self, tiers: Tiers, past: Past) -> None:
        super().__init__(past)
        size = 1 << min(_MODELS_PER_SENSOR * len(tiers.sums), 2**15).bit_length()
        self._stream = TierStream(
            tiers.training,
            tiers.rank(np.zeros_like(tiers.sums)),
            tiers.steps,
            np.full(size, -1, np.int64),
            blank_models(size, tiers.most),
            workspace_for(tiers.training),
        )

    def step(self, row: Floats, at: float, out: Floats) -> None:
        now = self._next_row()
        step_tiers(self._stream, self._past, now, row, at, out)


class CoreTracker(_RowBuffer):
    """Tiers with a core that only Python can call."""

    def __init__(self, tiers: Tiers, past: Past, core: Core) -> None:
        super().__init__(past)
        self._tiers, self._core = tiers, core

    def step(self, row: Floats, at: float, out: Floats) -> None:
        now = self._next_row()
        if len(gaps := open_row(self._past, now, row, at)):
            fill_by_tiers(self._tiers, self._past.work, [gaps], self._core, n_jobs=1)
        close_row(self._past, now, out)


class PLSTracker(_RowBuffer):
    def __init__(self, fitted: IteratedPLS, past: Past) -> None:
        super().__init__(past)
        factors = fitted.factors
        means = np.stack([factors.marks[-1]] * 2)
        self._stream = PLSStream(
            fitted.models, factors.plan, factors.drivers, means, factors.calendar
        )

    def step(self, row: Floats, at: float, out: Floats) -> None:
        now = self._next_row()
        step_pls(self._stream, self._past, now, row, at, out)
