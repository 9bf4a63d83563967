"""Streamed rows: the series' running forecast, blended with the candidates that fill by row."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastimpute.kernels.forest import Trees, join_trees
from fastimpute.kernels.normal.conditional import row_model
from fastimpute.kernels.normal.mixtures import Components, lanes
from fastimpute.kernels.policy import Floats, as_array
from fastimpute.kernels.row_blend import BoostedColumns, ColumnForests, RowBlend, fill_row
from fastimpute.kernels.series.blend import DISTANCES, Weighting
from fastimpute.kernels.series.tuning import FEWEST_READINGS
from fastimpute.methods.auto.candidates import CANDIDATES
from fastimpute.methods.auto.candidates.trees import RowForest, RowTrees
from fastimpute.methods.auto.model import AutoModel
from fastimpute.methods.base import RowFiller, Tracker
from fastimpute.tables.table import StandardTable

_COMPILED = ("normal model", "mixture", "row trees", "forest")  # in the order of the kernel


class RowTracker:
    """Fills each row as `impute` would by the candidates that fill by row.

    Beside a `series` tracker, they count by the weight that validation gave them far from a
    reading, since a stream has none ahead.
    """

    def __init__(
        self, model: AutoModel, history: StandardTable, series: Tracker | None, z: float
    ) -> None:
        by_row = {name: fitted for name, fitted in model.candidates.items() if fitted.by_row}
        self._model = replace(model, layout=None, candidates=by_row)
        self._table, self._series, self._z = history, series, z
        weights = {
            name: (model.usual_weights[name] > 0) * by_class[:, 1:DISTANCES].mean(axis=1)
            for name, by_class in model.weights.items()
        }
        share = np.sum([weights[name] for name in by_row], axis=0)
        self._share = share / (np.sum(list(weights.values()), axis=0) + 1e-300)
        self._fill_row = None if history.n_labels.any() else row_filler_of(self._model, z)

    def step(self, row: Floats, at: float, out: Floats) -> None:
        fill_row = self._fill_row or self._fill_as_a_table
        if self._series is None:
            return fill_row(row, out)
        self._series.step(row, at, out)
        lost = np.flatnonzero(np.isnan(row))
        forecast, share = out[:3, lost], self._share[lost]
        if share.any() or np.isnan(forecast).any():
            fill_row(row, found := np.full_like(out, np.nan))
            mixed = forecast + share * (found[:3, lost] - forecast)
            out[:3, lost] = np.where(np.isnan(mixed), np.fmax(found[:3, lost], forecast), mixed)

    def _fill_as_a_table(self, row: Floats, out: Floats) -> None:
        table = replace(self._table, values=row[None], axis=self._table.axis.take(slice(-1, None)))
        fills = self._model.fill(self._model.workspace(table, 1), self._z)[0]
        out[:, fills.columns] = fills.values, fills.lower, fills.upper, fills.sd


def row_filler_of(model: AutoModel, z: float) -> RowFiller | None:
    """The compiled blend. None if the model has labels, or other candidates than its four."""
    fitted: list[Any] = [model.candidates.get(name) for name in _COMPILED]
    normal, mixtures, boosted, forest = fitted
    if not model.candidates.keys() <= {*_COMPILED} or model.failed or normal is None:
        return None
    if not np.isnan(normal.indicators.commonest).all() or model.readings.min() < FEWEST_READINGS:
        return None
    if forest and forest.forest.normal is None:
        return None
    width, no_weights = len(model.low), np.zeros_like(model.weights[_COMPILED[0]])
    no_components = Components(
        lanes(0, 0), lanes(0, 0, 0), lanes(0), lanes(0, 0), np.zeros(1, np.int64)
    )
    weights = np.stack([model.weights.get(name, no_weights) for name in _COMPILED], axis=1)
    prior = np.array([CANDIDATES[name].prior for name in _COMPILED])
    blend = RowBlend(
        H=row_model(normal.normal.mean, normal.normal.precision),
        components=mixtures.components if mixtures else no_components,
        mixtures=int(mixtures.count) if mixtures else 0,
        boosted=_boosted_columns(boosted, width),
        forests=_column_forests(forest),
        weighting=Weighting(weights, prior, float(model.implausible)),
        disagreement=float(model.calibration.disagreement),
        slopes=model.calibration.slopes,
        offsets=as_array(model.calibration.offsets),
        factors=model.calibration.factors(z),
        seen=np.array([model.low, model.high]),
    )
    return partial(_fill_row, blend)


def _fill_row(blend: RowBlend, row: Floats, out: Floats) -> None:
    """Unlike the kernel, this is pickled by its name."""
    fill_row(blend, row, out)


def _boosted_columns(boosted: RowTrees | None, width: int) -> BoostedColumns:
    by_column = dict(sorted(boosted.by_column.items())) if boosted else {}
    counts, base = np.zeros(width + 1, np.int64), np.full(width, np.nan)
    low, high = np.full((2, width, width), np.nan)
    for j, (trees, _, coverage) in by_column.items():
        counts[j + 1], base[j] = len(trees.splits), trees.start[0]
        low[j, coverage.leading], high[j, coverage.leading] = coverage.low, coverage.high
    fits = [column.trees for column in by_column.values()]
    return BoostedColumns(
        edges=as_array(boosted.edges if boosted else np.empty((0, 0)), np.float32),
        starts=counts.cumsum(),
        splits=as_array(
            np.concatenate([fit.splits for fit in fits] or [np.empty((0, 0, 4), np.int32)]),
            np.int32,
        ),
        values=as_array(
            np.concatenate([fit.values for fit in fits] or [np.empty((0, 0, 1), np.float32)]),
            np.float32,
        ),
        base=base,
        low=low,
        high=high,
    )


def _column_forests(candidate: RowForest | None) -> ColumnForests:
    if candidate is None:
        no_trees = Trees(
            np.zeros(1, np.int64), np.empty((0, 2), np.uint16), np.empty(0, np.float32)
        )
        return ColumnForests(no_trees, np.empty(0, np.int64), np.empty((0, 0)))
    model, normal = candidate.forest, candidate.forest.normal
    assert normal is not None
    trees = join_trees([forest.trees for forest in model.forests])
    return ColumnForests(trees, model.order, row_model(normal.mean, normal.precision))


def tracker_of(model: AutoModel, history: StandardTable, z: float) -> Tracker | None:
    """`history` holds the model's tail."""
    series = model.series_tracker(history, z)
    if any(fitted.by_row for fitted in model.candidates.values()):
        return RowTracker(model, history, series, z)
    return series
