"""A multivariate normal, fitted by EM, which fills a cell from the rest of its row."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from fastimpute.imputers.auto.candidates.base import Candidate, Prediction, Workspace
from fastimpute.models.indicators import Indicators, learn_indicators
from fastimpute.models.normal import Normal, learn_normal, normal_fills

_WIDEST_IN_SERIES = 200


@dataclass
class NormalModel(Candidate):
    prior = 0.5
    by_row = True

    indicators: Indicators
    normal: Annotated[Normal, "columns = len(indicators.origin)"]

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        width = len(work.table.columns)
        return work.layout is None or (not work.smooth and 1 < width <= _WIDEST_IN_SERIES)

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        indicators = learn_indicators(work.table.values, work.table.n_labels)
        wide = indicators.widen(work.table.values)
        return cls(indicators, learn_normal(wide, tol=1e-3, n_jobs=work.n_jobs))

    def predict(self, work: Workspace) -> Prediction:
        values, indicators = work.table.values, self.indicators
        found = normal_fills(self.normal, indicators.widen(values), work.n_jobs)
        mean, variance = (indicators.narrow(values, part, choose=False) for part in found)
        return Prediction(mean, np.maximum(variance, 1e-12))

    def explain(self, work: Workspace) -> dict[int, dict[str, float]]:
        precision, origin = self.normal.precision, self.indicators.origin
        effects: dict[int, dict[str, float]] = {}
        for k, j in enumerate(origin.tolist()):
            own, sizes = effects.setdefault(j, {}), np.abs(precision[k]) / precision[k, k]
            for other in np.flatnonzero(origin != j).tolist():
                name = str(work.table.columns[origin[other]])
                own[name] = max(own.get(name, 0.0), float(sizes[other]))
        return effects
