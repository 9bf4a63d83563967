"""Live rows for AutoImputer."""

import numpy as np

from fastimpute.imputers.auto.model import AutoModel
from fastimpute.imputers.auto.series import FEWEST_READINGS, OWN, WIDE, SeriesModel
from fastimpute.kernels.policy import Floats, as_array
from fastimpute.kernels.series import streaming as tracking
from fastimpute.kernels.series.process import STATES, WIDTH
from fastimpute.kernels.series.responses import FEATURES
from fastimpute.kernels.series.streaming import STAGES, Track, track_row
from fastimpute.models.indicators import Indicators
from fastimpute.models.normal import Normal
from fastimpute.tables.axis import Axis
from fastimpute.tables.normal import normal_quantile

_CAUTION = 1.1  # later rows stray further from a model than those it was fitted on


def _regressions(model: SeriesModel) -> dict[str, np.ndarray]:
    """Both causal regressions as padded arrays."""
    p, terms = len(model.spacing), len(model.clock.season_kinds)
    stages = [model.regressions[OWN], model.regressions[WIDE]]
    most = max((len(r.inputs) for stage in stages for r in stage if r), default=0)
    parts = {
        "season_weights": np.zeros((2, p, terms)),
        "inputs": np.full((2, p, most), -1, np.int64),
        "response": np.zeros((2, p, most, FEATURES)),
        "process": np.zeros((2, p, WIDTH)),
    }
    parts["process"][..., STATES] = 1
    for k, stage in enumerate(stages):
        for j, regression in enumerate(stage):
            if fitted := regression or stages[0][j]:
                size = len(fitted.inputs)
                parts["season_weights"][k, j], parts["process"][k, j] = (
                    fitted.season,
                    fitted.process,
                )
                parts["inputs"][k, j, :size] = fitted.inputs
                parts["response"][k, j, :size] = fitted.response
    return parts


class SeriesTracker:
    """Runs the `own` and `wide` regressions on what is past, with filters for the residuals.

    It finds its state by running through the last rows of the fit.
    """

    def __init__(self, model: AutoModel, series: SeriesModel, level: float) -> None:
        self._clock, screen = series.clock, model.screen
        self._columns = columns = model.plan.origin
        self._numbers = np.flatnonzero(model.plan.n_labels[columns] == 0)
        self._whole = len(self._numbers) == len(columns) == len(model.plan.n_labels)
        axis = Axis(model.tail_at, "position" if series.clock.anchored else "rows")
        cleaned = screen.clean(model.tail, axis, len(model.tail) - 1).values
        levelled = cleaned * screen.scale + screen.center
        tail, p = model.plan.for_series(levelled), len(columns)
        sensors = np.zeros((tracking.OWN_VARIANCE + 1, p))
        fitted = np.array([screen.center, screen.scale, screen.limit, *model.limits])
        sensors[: tracking.LAST] = fitted[:, columns]
        first = tail[np.argmin(np.isnan(tail), axis=0), np.arange(p)]
        start = np.nan_to_num((first - sensors[tracking.CENTER]) / sensors[tracking.SCALE])
        sensors[tracking.LAST] = start
        sensors[tracking.LAST_AT] = -1e9
        t, clock = (model.tail_at - self._clock.origin) / self._clock.step, self._clock
        self._track = Track(
            clock=np.array(
                [t[0] - 1, clock.span, clock.anchored, _CAUTION * normal_quantile(level)]
            ),
            scales=np.append(clock.tau, clock.memory),
            waves=clock.waves,
            sensors=sensors,
            witnesses=np.searchsorted(columns, screen.witnesses[columns]).clip(max=p - 1),
            features=np.zeros((p, FEATURES)),
            means=np.tile(start[:, None], (STAGES, 1, 3)),
            state=np.zeros((STAGES, p, STATES + 2, STATES)),
            volatility=np.ones((STAGES, p)),
            guess=np.zeros((p, 2)),
            season=np.ones(len(clock.season_kinds)),
            decay=np.zeros(STATES + 3),
            **_regressions(series),
        )
        self._out = np.empty((3, p))
        for row, at in zip(as_array(tail), t.tolist(), strict=True):
            track_row(self._track, row, at, self._out)
        self._unfitted = np.flatnonzero(model.readings < FEWEST_READINGS)

    def step(self, row: Floats, at: float, out: Floats) -> None:
        t = (at - self._clock.origin) / self._clock.step
        if self._whole:
            track_row(self._track, row, t, out)
        else:
            self._out[:] = np.nan
            track_row(self._track, row[self._columns], t, self._out)
            out[:, self._columns[self._numbers]] = self._out[:, self._numbers]
        if len(self._unfitted):
            out[:, self._unfitted] = np.nan


class RowTracker:
    """Rows in no order: the normal model fills the numbers of each from the rest of it."""

    def __init__(
        self, model: AutoModel, indicators: Indicators, normal: Normal, level: float
    ) -> None:
        self._columns = np.flatnonzero(model.plan.n_labels == 0)
        numbers = indicators.code < 0
        self._mean = normal.mean[numbers]
        self._precision = np.linalg.inv(normal.covariance[np.ix_(numbers, numbers)])
        self._floor, self._ceiling = (part[self._columns] for part in model.limits[:2])
        crowding = np.minimum(len(numbers) / model.readings[self._columns], 0.8)
        self._margin = normal_quantile(level) * np.sqrt((1 + crowding) / (1 - crowding))

    def step(self, row: Floats, at: float, out: Floats) -> None:
        apart = row[self._columns] - self._mean
        if len(lost := np.flatnonzero(np.isnan(apart))):
            apart[lost], pull = 0, self._precision[lost]
            covariance = np.linalg.inv(pull[:, lost])
            value = self._mean[lost] - covariance @ (pull @ apart)
            margin = self._margin[lost] * np.sqrt(covariance.diagonal())
            parts = np.array([value, value - margin, value + margin])
            out[:, self._columns[lost]] = parts.clip(self._floor[lost], self._ceiling[lost])
