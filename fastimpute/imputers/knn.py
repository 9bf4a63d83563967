"""The nearest-neighbours baseline."""

from dataclasses import dataclass, field

import numpy as np

from fastimpute.imputers.base import Imputer
from fastimpute.imputers.fallback import fall_back_in_blank_rows
from fastimpute.kernels.nearest import DonorGroups, fill_from_nearest
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.models.nearest import group_donors
from fastimpute.models.options import check_choice, check_count
from fastimpute.tables.table import Estimate, Table

_CELLS_AT_ONCE = 4096


@dataclass(kw_only=True, repr=False, eq=False)
class KNNImputer(Imputer):
    """The mean of the most similar rows at `fit`, on standardised columns.

    The distance is that of scikit-learn's `KNNImputer`. Rows that tie share a place. Of more than
    8,192 rows, only about that many of the nearest are searched.

    Parameters
    ----------
    n_neighbors : int
        Rows averaged for each gap.
    weights : "uniform" or "distance"
        Whether nearer rows count for more.
    """

    method = "knn"
    uses_axis = False

    donors_: DonorGroups = field(init=False)

    n_neighbors: int = 5
    weights: str = "uniform"

    def _check_options(self) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_choice("weights", self.weights, ("uniform", "distance"))

    def _learn(self, table: Table) -> None:
        self.donors_ = group_donors(table.values[~table.missing.all(axis=1)])

    def _estimate(self, table: Table) -> Estimate:
        gappy, by_distance = np.flatnonzero(table.missing.any(axis=1)), self.weights == "distance"

        def fill(part: slice) -> Floats:
            rows = table.values[gappy[part]]
            filled = fill_from_nearest(self.donors_, rows, int(self.n_neighbors), by_distance)
            return filled[np.isnan(rows)]

        parts = chunks(len(gappy), max(_CELLS_AT_ONCE // len(table.columns), 1))
        values = np.concatenate([np.empty(0), *run_tasks(fill, parts)])
        estimate, blank = Estimate(np.nan_to_num(values)), np.isnan(values)
        return fall_back_in_blank_rows(estimate, table, self.schema_, self.level, blank)
