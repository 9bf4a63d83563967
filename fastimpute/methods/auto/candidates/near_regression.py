"""A regression on the changes of a few neighbours, and of as many drivers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastimpute.methods.auto.candidates.base import Prediction, Workspace
from fastimpute.methods.auto.candidates.regression import SeriesRegression
from fastimpute.methods.auto.series.regression import fit_regressions
from fastimpute.methods.auto.tuning import NEAR_DESIGN, NEAR_INPUTS, NEAR_SHARE


@dataclass
class NearRegression(SeriesRegression):
    """The panel's inputs move part of the way to its fills."""

    prior = 0.3

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        return super().applies(work) and work.effort != "fast" and len(work.table.columns) > 1

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        panel, (inputs, shares, _) = work.panel, work.neighbours
        drivers = work.table.is_driver[panel.origin][inputs].sum(axis=1, keepdims=True)
        used = (shares > 0) & (
            np.arange(shares.shape[1]) < NEAR_INPUTS + drivers.clip(0, NEAR_INPUTS)
        )
        return cls(fit_regressions(panel, inputs, shares, used, NEAR_DESIGN))

    def predict(self, work: Workspace) -> Prediction:
        prediction = super().predict(work)
        work.panel.adopt(work.panel.from_table(prediction.mean), NEAR_SHARE)
        return prediction
