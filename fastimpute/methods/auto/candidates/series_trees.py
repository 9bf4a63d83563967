"""Boosted trees for the sensors of a series whose relations are curved."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Self

import numpy as np

from fastimpute.kernels.policy import Ints
from fastimpute.kernels.threads import run_tasks
from fastimpute.methods.auto.candidates.base import Candidate, Prediction, Workspace
from fastimpute.methods.auto.candidates.costly import rough_sensors
from fastimpute.methods.auto.curves.probe import gain_of_curves
from fastimpute.methods.auto.curves.relation import feature_columns
from fastimpute.methods.auto.curves.sensor import SensorTrees, learn_sensor
from fastimpute.methods.auto.curves.surroundings import CLOCKS, Surroundings

_FEWEST_READINGS = 600
_INPUTS, _LABELS = 8, 4
_FIRST_PROBED = 9
_SMOOTH = 0.003  # the roughness under which the steps of a tree are coarser than a line's error
_LEAST_GAIN = 0.02  # in the probe, which finds about a third of what the trees gain
_LEAST_WEIGHT = 0.05


def _surroundings(work: Workspace) -> Surroundings:
    assert work.layout is not None
    return Surroundings(work.table, work.layout.clock, work.consensus())


def _sensors(work: Workspace) -> list[int]:
    rough = rough_sensors(work, _SMOOTH)
    return [j for j in rough if len(work.table.values) - len(work.by_column[j]) >= _FEWEST_READINGS]


def _inputs(work: Workspace, j: int) -> Ints:
    """The columns behind the sensor's best neighbours, and then some labels."""
    origin, (neighbours, shares, _) = work.panel.origin, work.neighbours
    sensor = np.searchsorted(origin, j)
    ranked = origin[neighbours[sensor, shares[sensor] > 0]][:_INPUTS]
    columns = np.append(ranked, np.flatnonzero(work.table.n_labels)[:_LABELS])
    return np.array(list(dict.fromkeys(columns.tolist())), np.int64)


def _curved(work: Workspace, around: Surroundings) -> list[int]:
    """The sensors that pass the probe. Of many, the rest are tried only if one of a few passes."""

    @cache
    def passes(j: int) -> bool:
        rng = np.random.default_rng([work.seed, j])
        return gain_of_curves(around, j, _inputs(work, j), rng) >= _LEAST_GAIN

    sensors = _sensors(work)
    first = sensors[:: len(sensors) // _FIRST_PROBED + 1]
    return list(filter(passes, sensors)) if any(map(passes, first)) else []


@dataclass
class SeriesTrees(Candidate):
    prior = 3.0  # it runs only where the probe passed, and is then mostly the best

    by_column: dict[Annotated[int, "0 <= . < columns"], SensorTrees]

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        return work.effort == "standard" and bool(_sensors(work))

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self | None:
        around = _surroundings(work)
        sensors = _curved(work, around) if previous is None else list(previous.by_column)
        if work.weights is not None:
            sensors = [j for j in sensors if work.weights["series trees"][j] >= _LEAST_WEIGHT]
        inputs = {j: _inputs(work, j) for j in sensors}

        def learn(j: int) -> SensorTrees | None:
            return learn_sensor(around, j, inputs[j], np.random.default_rng([work.seed, j]))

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
