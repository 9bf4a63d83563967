"""A second regression, which starts from the fills and the relation that the first ones found.

Its inputs have the best fills so far in their gaps. Besides them it reads smooth hinges of the wide
regression's value, so it follows a relation that flattens or steepens, and past the readings it
goes on with the slope that it had at their end.
"""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastimpute.kernels.policy import Bools, Floats
from fastimpute.methods.auto import tuning
from fastimpute.methods.auto.candidates.base import Workspace
from fastimpute.methods.auto.candidates.regressions import (
    WIDE_REGRESSION,
    SeriesRegression,
    fit_regressions,
    relation_of,
)
from fastimpute.methods.auto.candidates.series_trees import SeriesTrees
from fastimpute.methods.auto.panel import Panel


def _first_relation(work: Workspace, chosen: Bools) -> Floats:
    """The wide regression's value (sensors, rows), once the inputs have the best fills so far."""
    panel, wide = work.panel, work.fitted[WIDE_REGRESSION]
    assert isinstance(wide, SeriesRegression)
    panel.adopt(panel.from_table(work.consensus()))
    relation = np.zeros(panel.inputs.shape)
    for j in np.flatnonzero(chosen).tolist():
        relation[j] = relation_of(wide.regressions, panel, j)
    return relation


def hinges(x: Floats, knots: Floats) -> Floats:
    """Smoothed |x - knot| (sensors, knots, rows), for x (sensors, rows) and even `knots`."""
    width = (knots[:, 1] - knots[:, 0])[:, None, None]
    bent = x[:, None] - knots[..., None]
    bent *= bent
    bent += width**2
    return np.multiply(np.sqrt(bent, out=bent), tuning.HINGE_SCALE, out=bent)


def _with_hinges(panel: Panel, relation: Floats, knots: Floats) -> Panel:
    """The panel with each sensor's hinges after its seasonal lags."""
    curved, lags = copy.copy(panel), hinges(relation, knots)
    if panel.signals.lags.size:
        lags = np.concatenate([panel.signals.lags, lags], axis=1)
    curved.signals = panel.signals._replace(lags=lags)
    return curved


@dataclass
class CurvedRegression(SeriesRegression):
    """`knots` (sensors, knots) are the values of the wide regression at which it may bend.

    With the standard effort it runs only beside the series trees, which are flat where it is not.
    """

    prior = 1.0
    independent = False

    knots: Floats

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        return super().applies(work) and work.effort != "fast" and len(work.table.columns) > 1

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self | None:
        panel, trees = work.panel, work.fitted.get("series trees")
        curved = list(trees.by_column) if isinstance(trees, SeriesTrees) else []
        chosen = np.isin(panel.origin, curved) | (work.effort == "thorough")
        chosen &= panel.counts >= tuning.CURVED_READINGS
        if WIDE_REGRESSION not in work.fitted or not chosen.any():
            return None
        relation = _first_relation(work, chosen)
        knots = relation.mean(axis=1)[:, None] + np.outer(relation.std(axis=1), tuning.KNOTS)
        inputs = work.neighbours.inputs[:, : tuning.CURVED_INPUTS]
        shares = work.neighbours.shares[:, : tuning.CURVED_INPUTS]
        used = (shares > 0) & chosen[:, None]
        panel.features(inputs[used])  # here, since the copy would keep them to itself
        hinged = _with_hinges(panel, relation, knots)
        return cls(
            fit_regressions(hinged, inputs, shares, used, tuning.CURVED_DESIGN, chosen), knots
        )

    def panel_of(self, work: Workspace) -> Panel:
        return _with_hinges(work.panel, _first_relation(work, self.regressions.fitted), self.knots)
