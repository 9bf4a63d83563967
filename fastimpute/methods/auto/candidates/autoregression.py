"""A vector autoregression over the gaps of all sensors that are read densely."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastimpute.kernels.series.tuning import DENSE, FEWEST_READINGS, LAGS, LARGEST_GROUP
from fastimpute.kernels.threads import run_tasks
from fastimpute.methods.auto.candidates.base import Prediction, SeriesCandidate, Workspace
from fastimpute.methods.auto.series.autoregression import Group, group_fills, learn_group
from fastimpute.methods.auto.series.neighbours import group_sensors


@dataclass
class Autoregression(SeriesCandidate):
    """Its fills replace those in the panel's inputs."""

    prior = 0.07

    groups: list[Group]

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        panel, fewest = work.panel, (LAGS + 2) * FEWEST_READINGS
        dense = np.flatnonzero(panel.counts >= max(DENSE * panel.counts.max(), fewest))
        groups = group_sensors(panel, dense, LARGEST_GROUP)
        return cls(run_tasks(lambda sensors: learn_group(panel, sensors), groups, panel.n_jobs))

    def predict(self, work: Workspace) -> Prediction:
        fills = group_fills(self.groups, work.panel)
        work.panel.adopt(fills)
        return Prediction(work.panel.in_table(fills))
