"""Streamed rows: the series' running forecast, blended with the candidates that fill by row."""

from dataclasses import replace

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.kernels.series.blend import DISTANCES
from fastimpute.methods.auto.model import AutoModel
from fastimpute.methods.base import Tracker
from fastimpute.tables.table import StandardTable


class RowTracker:
    """Fills each row as `impute` would by the candidates that fill by row.

    Beside a `series` tracker, they count by the weight that validation gave them far from a
    reading, since a stream has none ahead.
    """

    def __init__(
        self, model: AutoModel, history: StandardTable, series: Tracker | None, z: float
    ) -> None:
        by_row = {name: own for name, own in model.candidates.items() if own.by_row}
        self._model = replace(model, layout=None, candidates=by_row)
        self._table, self._series, self._z = history, series, z
        weights = {
            name: (model.usual_weights[name] > 0) * own[:, 1:DISTANCES].mean(axis=1)
            for name, own in model.weights.items()
        }
        share = np.sum([weights[name] for name in by_row], axis=0)
        self._share = share / (np.sum(list(weights.values()), axis=0) + 1e-300)

    def step(self, row: Floats, at: float, out: Floats) -> None:
        lost = np.flatnonzero(np.isnan(row))
        if self._series is not None:
            self._series.step(row, at, out)
        forecast, share = out[:, lost], self._share[lost]
        if not (share.any() or np.isnan(forecast).any()):
            return
        axis = replace(self._table.axis, at=np.array([at]))
        work = self._model.workspace(replace(self._table, values=row[None], axis=axis), 1)
        fills = self._model.fill(work, self._z)[0]
        found = np.array([fills.values, fills.lower, fills.upper])
        mixed = forecast + share * (found - forecast)
        out[:, lost] = np.where(np.isnan(mixed), np.fmax(found, forecast), mixed)


def tracker_of(model: AutoModel, history: StandardTable, z: float) -> Tracker | None:
    """`history` holds the model's tail."""
    series = model.series_tracker(history, z)
    if any(own.by_row for own in model.candidates.values()):
        return RowTracker(model, history, series, z)
    return series
