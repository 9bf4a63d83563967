"""A sensor's seasons and its own readings, with the drivers and any much denser sensors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastimpute.kernels.series.prediction import MEAN
from fastimpute.methods.auto.candidates.base import Prediction, Workspace
from fastimpute.methods.auto.candidates.regression import SeriesRegression, as_prediction
from fastimpute.methods.auto.series.neighbours import correlations
from fastimpute.methods.auto.series.regression import fit_regressions, predict
from fastimpute.methods.auto.tuning import DENSER, OWN_DESIGN


@dataclass
class OwnHistory(SeriesRegression):
    """Its fills replace the lines in the panel's inputs."""

    prior = 0.02

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        panel, most = work.panel, OWN_DESIGN.delayed
        is_driver, counts = work.table.is_driver[panel.origin], panel.counts
        score = allowed = (is_driver | (counts >= DENSER * counts[:, None])) & ~is_driver[:, None]
        if allowed.sum(axis=1).max() > most:
            score = np.round(allowed * (1 + np.abs(correlations(panel.inputs)) + is_driver), 6)
        inputs = np.argsort(-1.0 * score, axis=1, kind="stable")[:, :most]
        used = np.take_along_axis(allowed, inputs, axis=1)
        return cls(fit_regressions(panel, inputs, np.zeros(used.shape), used, OWN_DESIGN))

    def predict(self, work: Workspace) -> Prediction:
        found = predict(self.regressions, work.panel, every=True)
        work.panel.adopt(found[MEAN])
        return as_prediction(work, found)
