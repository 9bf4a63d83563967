"""The own-history and wide regressions on live rows."""

import numpy as np

from fastimpute.kernels.policy import Floats, as_array
from fastimpute.kernels.series import streaming, tuning
from fastimpute.kernels.series.features import FEATURES
from fastimpute.kernels.series.process import NOISE, WIDTH
from fastimpute.kernels.series.regression import Regressions
from fastimpute.kernels.series.streaming import STAGES, Track, track_row
from fastimpute.methods.auto.series.panel import Panel

_RUNNING = ("clock", "sensors", "means", "filters", "features", "season", "decay")


def _stacked(parts: list[np.ndarray]) -> np.ndarray:
    """Arrays (sensors, inputs, ...) as one, padded to the most inputs."""
    width = max(part.shape[1] for part in parts)
    stack = np.zeros((len(parts), len(parts[0]), width, *parts[0].shape[2:]), parts[0].dtype)
    for whole, part in zip(stack, parts, strict=True):
        whole[:, : part.shape[1]] = part
    return stack


class SeriesTracker:
    """Forecasts each row from the past and its own readings, `quantile` SDs to either side.

    It finds its state by running through the `history`. `ranges` (2, columns) are the readings'.
    """

    def __init__(
        self, own: Regressions, wide: Regressions, history: Panel, ranges: Floats, quantile: float
    ) -> None:
        self._layout = layout = history.layout
        clock, p, models = layout.clock, len(layout.origin), (own, wide)
        t = (history.table.axis.at - clock.origin) / clock.step
        sensors = np.zeros((streaming.OWN_VARIANCE + 1, p))
        sensors[streaming.LOW], sensors[streaming.HIGH] = ranges[:, layout.origin]
        sensors[streaming.LAST] = start = history.inputs[:, 0]
        sensors[streaming.LAST_AT] = t[0] - clock.span
        filters = np.zeros((STAGES, p, streaming.FILTER_ROWS, WIDTH))
        filters[..., streaming.RECENT, streaming.VOLATILITY] = 1
        filters[..., streaming.RECENT, streaming.ELAPSED] = tuning.DRIFT_MEMORY
        process = np.array([model.process for model in models])
        process[~np.array([model.fitted for model in models]), NOISE] = 1
        self._track = Track(
            clock=np.array([t[0] - 1, clock.span, clock.anchored, quantile]),
            scales=np.concatenate([clock.tau, (np.inf, np.inf), clock.memory]),
            waves=clock.waves,
            sensors=sensors,
            coefficients=np.array([model.season for model in models]),
            inputs=_stacked([model.inputs for model in models]),
            sizes=np.array([model.sizes for model in models]),
            response=_stacked([model.response for model in models]),
            process=process,
            means=np.tile(start[:, None], (STAGES, 1, len(clock.memory))),
            filters=filters,
            features=np.zeros((p, FEATURES)),
            season=np.ones(len(clock.season_kinds)),
            decay=np.zeros(WIDTH + len(clock.memory)),
        )
        self._out = np.empty((3, p))
        for row, at in zip(as_array(history.values), t.tolist(), strict=True):
            track_row(self._track, row, at, self._out)
        self._served = np.flatnonzero((layout.widened.code < 0) & own.fitted)
        self._whole = layout.whole and len(self._served) == p

    def __copy__(self) -> "SeriesTracker":
        """One that runs on from here by itself."""
        twin, track = object.__new__(SeriesTracker), self._track
        state = {name: getattr(track, name).copy() for name in _RUNNING}
        vars(twin).update(vars(self), _track=track._replace(**state), _out=self._out.copy())
        return twin

    def step(self, row: Floats, at: float, out: Floats) -> None:
        layout = self._layout
        t = (at - layout.clock.origin) / layout.clock.step
        if self._whole:
            track_row(self._track, row, t, out)
        else:
            self._out[:] = np.nan
            track_row(self._track, as_array(layout.sensors_of(row[None])[0]), t, self._out)
            out[:, layout.origin[self._served]] = self._out[:, self._served]
