"""The nearest-neighbours baseline."""

from dataclasses import dataclass

import numpy as np
import sklearn

from fastimpute.imputers.base import Imputer
from fastimpute.imputers.blank_rows import fall_back_in_blank_rows
from fastimpute.models.options import check_count
from fastimpute.tables.table import Estimate, Table

_DISTANCES_MB = 16


@dataclass(kw_only=True, repr=False, eq=False)
class KNNImputer(Imputer):
    """The mean of the most similar rows at `fit`: scikit-learn's, on standardised columns.

    Parameters
    ----------
    n_neighbors : int
        Rows averaged for each gap.
    weights : "uniform" or "distance"
        Whether nearer rows count for more.
    """

    method = "knn"
    uses_axis = False

    n_neighbors: int = 5
    weights: str = "uniform"

    def _check_options(self) -> None:
        check_count("n_neighbors", self.n_neighbors)
        if self.weights not in ("uniform", "distance"):
            raise ValueError(f"weights must be 'uniform' or 'distance', not {self.weights!r}.")

    def _learn(self, table: Table) -> None:
        self.donors_ = table.values[~table.missing.all(axis=1)]
        read = (~table.missing).astype(np.float32)
        self.read_together_ = read.T @ read > 0

    def _estimate(self, table: Table) -> Estimate:
        from sklearn.impute import KNNImputer as Neighbours

        gappy = table.missing.any(axis=1)
        if not gappy.any():
            return Estimate(np.empty(0))
        missing = table.missing[gappy]
        with sklearn.config_context(working_memory=_DISTANCES_MB, transform_output="default"):
            neighbours = Neighbours(n_neighbors=self.n_neighbors, weights=self.weights)
            filled = neighbours.fit(self.donors_).transform(table.values[gappy])
        # With no column to compare rows by, scikit-learn gives the mean without saying so.
        blank = ((~missing).astype(np.float32) @ self.read_together_ == 0)[missing]
        estimate = Estimate(filled[missing])
        return fall_back_in_blank_rows(estimate, table, self.schema_, self.level, blank)
