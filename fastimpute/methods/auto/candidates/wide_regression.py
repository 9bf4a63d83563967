"""A regression on the levels of many neighbours. It looks only back, so a stream can run it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastimpute.engine.stream import Tracker
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.series.features import LEVEL
from fastimpute.methods.auto import tuning
from fastimpute.methods.auto.candidates.base import Workspace
from fastimpute.methods.auto.candidates.regression import OWN_HISTORY, SeriesRegression
from fastimpute.methods.auto.series.neighbours import Neighbours
from fastimpute.methods.auto.series.regression import fit_regressions
from fastimpute.methods.auto.series.tracker import SeriesTracker


@dataclass
class WideRegression(SeriesRegression):
    prior = 0.6

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self:
        count, design = tuning.WIDE_INPUTS[work.effort], tuning.WIDE_DESIGN[work.effort]
        inputs, shares, outlasts = Neighbours._make(part[:, :count] for part in work.neighbours)
        usable = shares > 0
        # It leaves to the near regression the inputs that share the sensor's long outages, so that
        # it has others to go by in those; unless too few would be left for the other gaps.
        spare = np.maximum(tuning.LOST_WITH_OUTAGES * usable.sum(axis=1), 1)
        used = usable & (outlasts | ((usable & ~outlasts).sum(axis=1) > spare)[:, None])
        return cls(fit_regressions(work.panel, inputs, shares, used, design))

    def explain(self, work: Workspace) -> dict[int, dict[str, float]]:
        model, origin, clock = self.regressions, work.panel.origin, work.panel.layout.clock
        terms = ["trend", *(cycle.name for cycle in clock.cycles)]
        sizes = (np.abs(model.response).sum(axis=2) + np.abs(model.response[..., LEVEL])) / 2
        effects = {}
        for k in np.flatnonzero(work.table.n_labels[origin] == 0).tolist():
            seasons = np.sqrt(np.bincount(clock.season_kinds, model.season[k] ** 2)[1:] / 2)
            names = [str(work.table.columns[j]) for j in origin[model.inputs[k]]]
            # A label's indicators share its name, and the largest comes last.
            found = zip([*sizes[k], *seasons], [*names, *terms], strict=True)
            effects[int(origin[k])] = {name: float(size) for size, name in sorted(found)}
        return effects

    def stream(self, history: Workspace, ranges: Floats, quantile: float) -> Tracker | None:
        own = history.fitted.get(OWN_HISTORY)
        if not isinstance(own, SeriesRegression):
            return None
        return SeriesTracker(own.regressions, self.regressions, history.panel, ranges, quantile)
