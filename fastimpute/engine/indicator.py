"""`add_indicator`: a column of 0 and 1 for each one that had gaps at `fit`, as in scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.engine.result import Imputation
from fastimpute.kernels.policy import Ints
from fastimpute.messages import Message, Option


@dataclass(frozen=True)
class Indicator:
    """`features_` are the places of the columns that had gaps, logger codes included."""

    features_: Ints

    def names(self, columns: Sequence[Any]) -> list[str]:
        return [f"missingindicator_{columns[j]}" for j in self.features_]

    def added_to(self, result: Any) -> Any:
        """The filled table, with the indicators after its columns."""
        if not isinstance(result, Imputation):
            return result.with_indicators(self)
        filled, container = result.filled, result._intake.container
        marks, names = np.isnan(container.values[:, self.features_]), self.names(container.columns)
        if isinstance(filled, np.ndarray):
            marks = marks.reshape(*filled.shape[:-1], len(names)).astype(filled.dtype)
            return np.concatenate([filled, marks], axis=-1)
        if isinstance(filled, pd.DataFrame | pd.Series):
            return pd.concat([filled, pd.DataFrame(marks, filled.index, names, float)], axis=1)
        if type(filled).__module__.startswith("xarray"):
            refusal = " has no place in xarray's types. Use isnull() on the table itself."
            raise ValueError(Message(Option("add_indicator"), refusal))
        import narwhals as nw

        given = nw.from_native(filled)
        frame = given.collect() if isinstance(given, nw.LazyFrame) else given
        columns = zip(names, marks.T.astype(float, order="C"), strict=True)
        frame = frame.with_columns(nw.new_series(*c, backend=frame.implementation) for c in columns)
        return (frame.lazy() if isinstance(given, nw.LazyFrame) else frame).to_native()
