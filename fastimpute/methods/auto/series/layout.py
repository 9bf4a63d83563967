"""What is known of a series before any model is fitted: its clock, sensors and their sampling."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.series import tuning
from fastimpute.methods.auto.series.clock import Clock, learn_clock
from fastimpute.methods.normal import Indicators, learn_indicators
from fastimpute.tables.table import StandardTable


@dataclass
class Layout:
    """The sensors are the table's numbers and its label drivers: the `taken` columns, `widened`.

    For each column of the table, `spacing` is the usual number of steps between its `readings`,
    and `roughness` half the mean squared change between the closest over the variance.
    """

    taken: Annotated[Ints, "taken", "0 <= . < columns"]
    widened: Annotated[Indicators, "columns = len(taken)"]
    clock: Annotated[Clock, "sensors = len(widened.origin)"]
    spacing: Annotated[Floats, "columns"]
    readings: Annotated[Floats, "columns"]
    roughness: Annotated[Floats, "columns"]

    @cached_property
    def origin(self) -> Ints:
        """The table's column behind each sensor."""
        return self.taken[self.widened.origin]

    @cached_property
    def whole(self) -> bool:
        """Whether the sensors are just the table's columns."""
        return len(self.taken) == len(self.spacing) and bool((self.widened.code < 0).all())

    def sensors_of(self, values: Floats) -> Floats:
        return values if self.whole else self.widened.widen(values[:, self.taken])

    def relearnt(self, table: StandardTable) -> "Layout":
        """For other rows of the same table. Cycles are sought only if the whole had any."""
        search = any(cycle.name not in tuning.CALENDAR for cycle in self.clock.cycles)
        clock = learn_clock(table.axis, self.sensors_of(table.values), search)
        return replace(self, clock=clock, readings=_readings(table))


def _readings(table: StandardTable) -> Floats:
    return len(table.values) - np.bincount(table.gaps[1], minlength=len(table.columns)).astype(
        float
    )


def _sampling(y: Floats, t: Floats, n_labels: int) -> tuple[float, float]:
    """A column's spacing and roughness; NaN where it cannot show one."""
    rows = np.flatnonzero(~np.isnan(y))
    if len(rows) < tuning.FEWEST_READINGS:
        return 1.0, np.nan
    y, waits = y[rows], np.diff(t[rows])
    ranked = np.sort(waits)
    closest = waits <= 1.01 * ranked[min(len(waits) // 2, tuning.CLOSEST_PAIRS)]
    if n_labels:
        change = np.mean(np.diff(y)[closest] != 0)
        spread = 1 - np.square(np.bincount(y.astype(np.int64)) / len(y)).sum()
    else:  # the outer readings are drawn in, or spikes would decide
        outer = int(tuning.TRIMMED * len(y))
        y = y.clip(*np.sort(y)[[outer, -1 - outer]])
        change, spread = np.square(np.diff(y)[closest]).mean() / 2, y.var()
    return max(float(ranked[len(waits) // 2]), 1.0), change / spread if spread > 1e-20 else np.nan


def learn_layout(table: StandardTable, sample: StandardTable) -> Layout:
    """The clock is learnt from the whole table, and the rest from a sample of its rows."""
    taken = np.flatnonzero((table.n_labels == 0) | table.is_driver)
    widened = learn_indicators(sample.values[:, taken], table.n_labels[taken])
    t = sample.axis.at / table.axis.step
    found = [_sampling(y, t, n) for y, n in zip(sample.values.T, table.n_labels, strict=True)]
    spacing, roughness = np.array(found).T.copy()
    whole = len(taken) == len(spacing)
    clock = learn_clock(
        table.axis, widened.widen(table.values if whole else table.values[:, taken]), True
    )
    return Layout(taken, widened, clock, spacing, _readings(table), roughness)
