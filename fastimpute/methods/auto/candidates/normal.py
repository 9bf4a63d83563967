"""A multivariate normal, fitted by EM, which fills a cell from the rest of its row."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.methods.auto.candidates.base import Candidate, Prediction, Workspace
from fastimpute.methods.normal import (
    Indicators,
    Normal,
    learn_indicators,
    learn_normal,
    normal_fills,
)

_WIDEST_IN_SERIES = 200
_MOST_INDICATORS = 40  # of the commonest labels; a row costs the cube of its gaps
_TOLERANCE, _MOST_STEPS = 3e-3, 50
_LEAST_CHANCE = 1e-3


@dataclass
class NormalModel(Candidate):
    prior = 0.25
    by_row = True

    indicators: Indicators
    normal: Annotated[Normal, "columns = len(indicators.origin)"]

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        width = len(work.table.columns)
        return work.layout is None or (not work.smooth and 1 < width <= _WIDEST_IN_SERIES)

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        origin, code, share, commonest = learn_indicators(work.table.values, work.table.n_labels)
        ranks = np.argsort(np.argsort(-share, kind="stable"))
        kept = (code < 0) | (ranks < _MOST_INDICATORS)
        indicators = Indicators(origin[kept], code[kept], share[kept], commonest)
        wide = indicators.widen(work.table.values)
        return cls(indicators, learn_normal(wide, None, _MOST_STEPS, _TOLERANCE, work.n_jobs))

    def predict(self, work: Workspace) -> Prediction:
        values, indicators = work.table.values, self.indicators
        wide = indicators.widen(values)
        found = normal_fills(self.normal, wide, work.n_jobs)
        mean, variance = (indicators.narrow(values, part, choose=False) for part in found)
        chances = {}
        if labels := np.flatnonzero(work.table.missing.any(axis=0) * work.table.n_labels).tolist():
            wide[np.isnan(wide)] = found[0]
            chances = {j: self._chances(work, wide, j) for j in labels}
        return Prediction(mean, np.maximum(variance, 1e-12), chances)

    def _chances(self, work: Workspace, wide: Floats, j: int) -> Floats:
        """Of each label in column j's gaps, from the filled indicators."""
        origin, code, share, commonest = self.indicators
        own, rows = origin == j, work.table.missing[:, j]
        found = share[own] + wide[rows][:, own] * np.sqrt(share[own] * (1 - share[own]))
        chances = np.zeros((len(found), work.table.n_labels[j]))
        chances[:, code[own]] = np.maximum(found, _LEAST_CHANCE)
        chances[:, int(commonest[j])] = np.maximum(1 - found.sum(axis=1), _LEAST_CHANCE)
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def explain(self, work: Workspace) -> dict[int, dict[str, float]]:
        precision, origin = self.normal.precision, self.indicators.origin
        effects: dict[int, dict[str, float]] = {}
        for k, j in enumerate(origin.tolist()):
            own, sizes = effects.setdefault(j, {}), np.abs(precision[k]) / precision[k, k]
            for other in np.flatnonzero(origin != j).tolist():
                name = str(work.table.columns[origin[other]])
                own[name] = max(own.get(name, 0.0), float(sizes[other]))
        return effects
