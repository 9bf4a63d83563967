"""Streamed rows: the series' running forecast, blended with the candidates that fill by row."""

from dataclasses import replace

import numpy as np

from fastimpute.imputers.auto.model import AutoModel
from fastimpute.imputers.stream import Tracker
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.series.blend import DISTANCES
from fastimpute.tables.table import Table


class RowTracker:
    """Fills each row as `impute` would by the candidates that fill by row.

    Beside a `series` tracker, they count by the weight that validation gave them far from a
    reading, since a stream has none ahead.
    """

    def __init__(self, model: AutoModel, history: Table, series: Tracker | None, z: float) -> None:
        by_row = {name: own for name, own in model.candidates.items() if own.by_row}
        self._model = replace(model, layout=None, candidates=by_row)
        self._table, self._series, self._z = history, series, z
        self._share = sum(model.weights[name][:, 1:DISTANCES].mean(axis=1) for name in by_row)

    def step(self, row: Floats, at: float, out: Floats) -> None:
        if self._series is not None:
            self._series.step(row, at, out)
        table = replace(
            self._table, values=row[None], axis=replace(self._table.axis, at=np.array([at]))
        )
        if not len(lost := table.gaps[1]):
            return
        found = np.array(self._model.fill(self._model.workspace(table, 1), self._z)[0][:3])
        if self._series is not None:
            forecast = out[:, lost]
            mixed = forecast + np.asarray(self._share)[lost] * (found - forecast)
            found = np.where(np.isnan(mixed), np.fmax(found, forecast), mixed)
        out[:, lost] = found


def tracker_of(model: AutoModel, history: Table, z: float) -> Tracker | None:
    """`history` holds the model's tail."""
    series = model.series_tracker(history, z)
    if any(own.by_row for own in model.candidates.values()):
        return RowTracker(model, history, series, z)
    return series
