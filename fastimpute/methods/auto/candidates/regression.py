"""What the three regressions of a series share."""

from dataclasses import dataclass

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.kernels.series.prediction import MEAN, VARIANCE, VOLATILITY
from fastimpute.kernels.series.regression import Regressions
from fastimpute.methods.auto.candidates.base import Prediction, SeriesCandidate, Workspace
from fastimpute.methods.auto.series.regression import predict

OWN_HISTORY = "own history"


@dataclass
class SeriesRegression(SeriesCandidate):
    """Its variance holds while its inputs are read, and that of the own history when none is."""

    regressions: Regressions

    def predict(self, work: Workspace) -> Prediction:
        own, alone = work.predictions.get(OWN_HISTORY), None
        if own is not None and own.variance is not None and own.signs is not None:
            alone = work.panel.from_table(np.column_stack([own.mean, own.variance, own.signs.T]).T)
        return as_prediction(work, predict(self.regressions, work.panel, False, alone))


def as_prediction(work: Workspace, found: Floats) -> Prediction:
    found = work.panel.in_table(found)
    return Prediction(found[MEAN], found[VARIANCE], signs=found[VOLATILITY:])
