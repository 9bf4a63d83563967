"""MissForest, which fills a cell from the rest of its row, and earns its time on small tables."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastimpute.methods.auto.candidates.base import Candidate, Prediction, Workspace
from fastimpute.methods.missforest.fills import forest_fills
from fastimpute.methods.missforest.sweeps import MissForest, Settings, learn_missforest

_MOST_ROWS, _MOST_CELLS = 500, 5000  # below which it took 2 to 6% from the blend's error
_SETTINGS = Settings(n_trees=64, max_sweeps=3)
_LEAST_VARIANCE = 1e-3


@dataclass
class RowForest(Candidate):
    prior = 0.5
    by_row = True

    forest: MissForest

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        rows, width = work.table.values.shape
        small = rows <= _MOST_ROWS and rows * width <= _MOST_CELLS and width > 1
        return small and work.effort == "standard" and work.layout is None

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        table = work.table
        return cls(
            learn_missforest(table.values, table.n_labels, _SETTINGS, work.seed, work.n_jobs)
        )

    def predict(self, work: Workspace) -> Prediction:
        table, probabilities = work.table, {}
        mean, variance = forest_fills(self.forest, table.values, n_jobs=work.n_jobs)[:2]
        for j in np.flatnonzero(table.n_labels).tolist():
            cells, count = work.by_column[j], table.n_labels[j]
            chosen, others = mean[cells, None] == np.arange(count), variance[cells, None]
            probabilities[j] = np.where(chosen, 1 - others, others / max(count - 1, 1))
        return Prediction(mean, variance + _LEAST_VARIANCE, probabilities)
