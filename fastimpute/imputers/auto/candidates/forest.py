"""MissForest, which is no longer fitted: model files of format 1 hold one, and fill with it."""

from dataclasses import dataclass

import numpy as np

from fastimpute.imputers.auto.candidates.base import Candidate, Prediction, Workspace
from fastimpute.models.forest_fills import forest_fills
from fastimpute.models.missforest import MissForest

_LEAST_VARIANCE = 1e-3


@dataclass
class Forest(Candidate):
    prior = 0.5
    by_row = True

    forest: MissForest

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        return False

    def predict(self, work: Workspace) -> Prediction:
        table, probabilities = work.table, {}
        mean, variance = forest_fills(self.forest, table.values, n_jobs=work.n_jobs)[:2]
        for j in np.flatnonzero(table.n_labels).tolist():
            cells, count = work.by_column[j], table.n_labels[j]
            chosen, others = mean[cells, None] == np.arange(count), variance[cells, None]
            probabilities[j] = np.where(chosen, 1 - others, others / max(count - 1, 1))
        return Prediction(mean, variance + _LEAST_VARIANCE, probabilities)
