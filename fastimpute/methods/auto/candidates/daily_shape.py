"""The shape of the day, for counts and demand whose days are of a few kinds."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from fastimpute.methods.auto.candidates.base import Candidate, Prediction, Workspace
from fastimpute.methods.auto.candidates.costly import rough_sensors
from fastimpute.methods.auto.daily_shape import Days, has_sharp_shape, learn_shape, shape_fills
from fastimpute.methods.normal import Normal

_FEWEST_SLOTS, _MOST_SLOTS, _FEWEST_DAYS = 12, 144, 14
_LEAST_ROUGHNESS = 0.02  # a smoother sensor has no sharp shape, and is not probed


def _slots(work: Workspace) -> int:
    """The rows of a day, or 0 unless they are a whole number that suits the model."""
    if work.layout is None or work.table.axis.kind != "time":
        return 0
    slots = 1 / work.layout.clock.step
    whole = abs(slots - round(slots)) < 1e-3 and _FEWEST_SLOTS <= round(slots) <= _MOST_SLOTS
    return round(slots) if whole else 0


@dataclass
class DailyShape(Candidate):
    prior = 0.3

    slots: Annotated[int, "12 <= . <= 144"]
    by_column: dict[Annotated[int, "0 <= . < columns"], Annotated[Normal, "variables = slots+6"]]

    @classmethod
    def applies(cls, work: Workspace) -> bool:
        return work.effort == "standard" and 0 < _FEWEST_DAYS * _slots(work) <= len(
            work.table.values
        )

    @classmethod
    def fit(cls, work: Workspace, previous: Self | None) -> Self | None:
        table, slots, by_column = work.table, previous.slots if previous else _slots(work), {}
        if not slots:
            return None
        days, filled = Days.of(table.axis.local, slots), table.values.copy()
        filled[table.gaps] = work.consensus()
        for j in previous.by_column if previous else rough_sensors(work, _LEAST_ROUGHNESS):
            own, first = days.matrix(table.values[:, j]), days.matrix(filled[:, j])
            kept = (np.isnan(own).mean(axis=1) < 0.5) & ~np.isnan(first).any(axis=1)
            if kept.sum() >= _FEWEST_DAYS / 2 and (previous or has_sharp_shape(first[kept])):
                by_column[j] = learn_shape(own[kept], first[kept])
        return cls(slots, by_column) if by_column else None

    def predict(self, work: Workspace) -> Prediction:
        table, mean = work.table, np.full(len(work.table.gaps[0]), np.nan)
        if table.axis.kind == "time":
            days = Days.of(table.axis.local, self.slots)
            for j, model in self.by_column.items():
                if not len(rows := table.gaps[0][cells := work.by_column[j]]):
                    continue
                filled = shape_fills(model, days.matrix(table.values[:, j]))
                mean[cells] = filled[days.day[rows], days.slot[rows]]
        return Prediction(mean)
