"""Boosted trees for the sensors of a series whose relations are curved."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from fastimpute.imputers.auto.candidates.base import Candidate, Prediction, Workspace
from fastimpute.imputers.auto.candidates.row_trees import unrelated_in_time
from fastimpute.kernels.threads import run_tasks
from fastimpute.models.curves.probe import gain_of_curves
from fastimpute.models.curves.relation import feature_columns
from fastimpute.models.curves.sensor import SensorTrees, learn_sensor
from fastimpute.models.curves.surroundings import CLOCKS, Surroundings
from fastimpute.models.neighbours import closest_columns

_FEWEST_READINGS = 600
_INPUTS = 8
_SMOOTH = 0.003  # the roughness under which the steps of a tree are coarser than a line's error
_LEAST_GAIN = 0.02  # in the probe, which finds about a third of what the trees gain
_LEAST_WEIGHT = 0.05


def _surroundings(work: Workspace) -> Surroundings:
    assert work.layout is not None
    return Surroundings(work.table, work.layout.clock, work.consensus())


def _sensors(work: Workspace) -> list[int]:
    """The rough ones with gaps of their own; in a table with hardly any gaps, all rough ones."""
    table, layout = work.table, work.layout
    if layout is None or work.effort == "fast":
        return []
    columns = table.gaps[1] if work.wanted is None else table.gaps[1][~work.wanted]
    lost = np.bincount(columns, minlength=len(table.columns)) / len(table.values)
    chosen = (lost >= (lost.max() - 0.01) / 10) & (table.n_labels == 0) & ~table.is_driver
    chosen &= (layout.roughness > _SMOOTH) & ~unrelated_in_time(work)
    return np.flatnonzero(chosen & (layout.readings >= _FEWEST_READINGS)).tolist()


@dataclass
class SeriesTrees(Candidate):
    prior = 1.0

    by_column: dict[Annotated[int, "0 <= . < columns"], SensorTrees]

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        return bool(_sensors(work))

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self | None:
        table, around = work.table, _surroundings(work)
        closest = closest_columns(table.values, min(_INPUTS + 1, len(table.columns) - 1))
        sensors = _sensors(work) if previous is None else list(previous.by_column)
        if work.weights is not None:
            sensors = [j for j in sensors if work.weights["series trees"][j] >= _LEAST_WEIGHT]

        def learn(j: int) -> SensorTrees | None:
            inputs = closest[j][table.origin[closest[j]] != table.origin[j]][:_INPUTS]
            rng = np.random.default_rng([work.seed, j])
            if previous is None and gain_of_curves(around, j, inputs, rng) < _LEAST_GAIN:
                return None
            return learn_sensor(around, j, inputs, rng)

        found = zip(sensors, run_tasks(learn, sensors, work.n_jobs), strict=True)
        by_column = {j: trees for j, trees in found if trees is not None}
        return cls(by_column) if by_column else None

    def predict(self, work: Workspace) -> Prediction:
        around, rows = _surroundings(work), work.table.gaps[0]
        mean = np.full(len(rows), np.nan)

        def fill(j: int) -> None:
            cells = work.by_column[j]
            if len(cells := cells if work.wanted is None else cells[work.wanted[cells]]):
                mean[cells] = self.by_column[j].predict(around, j, rows[cells])

        run_tasks(fill, self.by_column, work.n_jobs)
        return Prediction(mean)

    def explain(self, work: Workspace) -> dict[int, dict[str, float]]:
        assert work.layout is not None
        clock = ([cycle.name for cycle in work.layout.clock.cycles] + [""] * CLOCKS)[:CLOCKS]
        effects = {}
        for j, own in self.by_column.items():
            names = [str(work.table.columns[k]) for k in feature_columns(own.input_columns)]
            effects[j] = own.relation.folds[0].effects(names + clock)
        return effects
