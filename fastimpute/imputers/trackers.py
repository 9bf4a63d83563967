"""The running state of correlation and PLS streams."""

import numpy as np

from fastimpute.imputers.assembly import normal_quantile
from fastimpute.imputers.bounds import floors_of
from fastimpute.imputers.schema import Schema
from fastimpute.kernels.anchored.anchors import blank_models
from fastimpute.kernels.anchored.regressions import bench_for
from fastimpute.kernels.anchored.streaming import (
    MOTION_SIZE,
    Live,
    PLSStream,
    TierStream,
    close_row,
    open_row,
    step_pls,
    step_tiers,
)
from fastimpute.kernels.policy import Floats, as_array
from fastimpute.models.cores import Core
from fastimpute.models.drafts import Ending
from fastimpute.models.iterated_pls import IteratedPLS
from fastimpute.models.tiers import Tiers, fill_by_tiers
from fastimpute.tables.gaps import Variogram

_MODELS_PER_SENSOR = 128


def variogram_of_used(schema: Schema) -> Variogram:
    return Variogram(
        as_array(schema.variogram.lags), as_array(schema.variogram.gamma[:, schema.used])
    )


def start_live(ending: Ending, schema: Schema, level: float, anchor: bool) -> Live:
    state = *variogram_of_used(schema), floors_of(schema), np.zeros((len(schema.used), MOTION_SIZE))
    return Live(ending.start(), *state, normal_quantile(level), bool(anchor))


class TierTracker:
    """Correlations stay as fitted. Models are trained on demand, into a cache of fixed size."""

    def __init__(self, tiers: Tiers, live: Live) -> None:
        size = 1 << min(_MODELS_PER_SENSOR * len(tiers.sums), 2**15).bit_length()
        self._state = TierStream(
            live,
            tiers.training,
            tiers.rank(np.zeros_like(tiers.sums)),
            tiers.steps,
            np.full(size, -1, np.int64),
            blank_models(size, tiers.most),
            bench_for(tiers.training),
        )

    def step(self, row: Floats, at: float, out: Floats) -> None:
        step_tiers(self._state, row, at, out)


class CoreTracker:
    """Tiers with a core that only Python can call."""

    def __init__(self, tiers: Tiers, live: Live, core: Core) -> None:
        self._tiers, self._live, self._core = tiers, live, core

    def step(self, row: Floats, at: float, out: Floats) -> None:
        if len(gaps := open_row(self._live, row, at)):
            fill_by_tiers(self._tiers, self._live.draft, [gaps], self._core, n_jobs=1)
        close_row(self._live, out)


class PLSTracker:
    def __init__(self, fitted: IteratedPLS, live: Live) -> None:
        factors = fitted.factors
        means = np.stack([factors.marks[-1]] * 2)
        self._state = PLSStream(
            live, fitted.models, factors.plan, factors.drivers, means, factors.calendar
        )

    def step(self, row: Floats, at: float, out: Floats) -> None:
        step_pls(self._state, row, at, out)
