"""`transform` of a few unordered rows of floats, in three kernel calls and with no result built.

It declines whatever is unusual, and the pipeline then does the work.
"""

from typing import Any

import numpy as np
import pandas as pd

from fastimpute.engine.constraints import Limiting, OrdersAndSums, declared_rules
from fastimpute.engine.encoding import ColumnKinds, Encoding
from fastimpute.engine.modelling import Modelling
from fastimpute.engine.pipeline import Pipeline
from fastimpute.kernels.live_rows import close_served_rows, open_served_rows
from fastimpute.kernels.policy import Floats
from fastimpute.kinds.skewed import Skewed
from fastimpute.methods.base import FillMethod, RowFiller
from fastimpute.tables.codes import SUSPECT_NUMBERS

MOST_ROWS = 32  # beyond which a batch of the default method is as quick
_FLOAT64 = np.dtype(np.float64)


class RowServer:
    def __init__(self, method: FillMethod, pipeline: Pipeline, fill_row: RowFiller) -> None:
        self._schema = schema = pipeline.schema
        self._fill_row, self._seen = fill_row, pipeline.step(Limiting).limits.seen
        kinds = pipeline.step(ColumnKinds)
        self._units = pipeline.step(Encoding).row_units(kinds.kinds)
        self._special = [
            (j, kinds.kinds[j]) for j in kinds.special if type(kinds.kinds[j]) is not Skewed
        ]
        related = pipeline.step(OrdersAndSums)
        self._relations = related.relations if related.has_any else None
        self._rules = declared_rules(method, schema, schema.is_integer)
        self._header = pd.Index([])

    def transform(self, X: Any) -> Any:
        """None if the pipeline must fill these rows."""
        if type(X) is np.ndarray:
            return self._filled(X) if X.dtype == _FLOAT64 and X.ndim == 2 else None
        if type(X) is not pd.DataFrame or len(X) > MOST_ROWS or X.attrs or X.index.nlevels > 1:
            return None
        if not X.columns.equals(self._header):
            if self._schema.named and X.columns.tolist() != self._schema.columns:
                return None
            self._header = X.columns  # the next frame is most likely compared by identity
        if set(X.dtypes.tolist()) != {_FLOAT64} or (filled := self._filled(X.to_numpy())) is None:
            return None
        return pd.DataFrame(filled, X.index, X.columns, copy=False)

    def _filled(self, given: Floats) -> Floats | None:
        rows, width = given.shape
        if not 0 < rows <= MOST_ROWS or width != len(self._schema.columns):
            return None
        X, fixed = given.copy(), (self._units, self._rules, self._seen)
        work = np.empty((rows, 5, len(self._units.origin)))
        if not open_served_rows(*fixed, SUSPECT_NUMBERS, X, work):
            return None
        for j, kind in self._special:  # a gap is not admitted either
            if not all(x == x and kind.admits(x, np.nan) for x in X[:, j].tolist()):
                return None
        for row in work:
            self._fill_row(row[4], row[:4])
        if not close_served_rows(*fixed, work, X):
            return None
        return None if self._relations and self._relations.are_strained(X) else X


def server_for(method: FillMethod, pipeline: Pipeline) -> RowServer | None:
    """None unless the method fills each row by itself, and the columns are all plain sensors."""
    schema = pipeline.schema
    if schema.sites or schema.ordered or not schema.is_sensor.all():
        return None
    if any(kind.encoded and type(kind) is not Skewed for kind in pipeline.step(ColumnKinds).kinds):
        return None
    fill_row = method.row_filler(pipeline.step(Modelling).fitted)
    return fill_row and RowServer(method, pipeline, fill_row)
