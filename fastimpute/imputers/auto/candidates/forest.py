"""MissForest, which fills a cell from the rest of its row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastimpute.imputers.auto.candidates.base import Candidate, Prediction, Workspace
from fastimpute.models.forest_fills import forest_fills
from fastimpute.models.missforest import MissForest, Settings, learn_missforest

_IN_FOLDS = Settings(n_trees=64, max_sweeps=3)
_WIDEST, _SMALL_TABLE = 64, 100_000
_COSTLY = 1000  # rows from which a forest must earn its time
_MEAN_WEIGHT, _TOP_WEIGHT = 0.15, 0.35
_LEAST_VARIANCE = 1e-3


@dataclass
class Forest(Candidate):
    prior = 0.5
    by_row = True

    forest: MissForest

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        table, width = work.table, len(work.table.columns)
        if table.n_labels.any():
            return not work.smooth
        return (
            not work.smooth
            and width > 1
            and (width <= _WIDEST or table.values.size <= _SMALL_TABLE)
        )

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self | None:
        table, weights = work.table, (work.weights or {}).get("forest")
        costly = len(table.values) > _COSTLY and not table.n_labels.any()
        slight = (
            weights is not None and weights.mean() < _MEAN_WEIGHT and weights.max() < _TOP_WEIGHT
        )
        if costly and slight:
            return None
        settings = _IN_FOLDS if work.weights is None else Settings()
        return cls(learn_missforest(table.values, table.n_labels, settings, work.seed, work.n_jobs))

    def predict(self, work: Workspace) -> Prediction:
        table, probabilities = work.table, {}
        mean, variance = forest_fills(self.forest, table.values, n_jobs=work.n_jobs)[:2]
        for j in np.flatnonzero(table.n_labels).tolist():
            cells, count = work.by_column[j], table.n_labels[j]
            chosen, others = mean[cells, None] == np.arange(count), variance[cells, None]
            probabilities[j] = np.where(chosen, 1 - others, others / max(count - 1, 1))
        return Prediction(mean, variance + _LEAST_VARIANCE, probabilities)
