"""The usual factors of a dam model: water level, season, age and delayed responses."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from fastimpute.kernels.anchored.factors import POWERS, FactorPlan, fill_factors
from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.tables.axis import Axis
from fastimpute.tables.gaps import interpolate
from fastimpute.tables.table import StandardTable, Table
from fastimpute.tables.words import WATER_LEVEL, WEATHER

TREND = 2  # the first factors: time and its logarithm
_YEAR = 365.25
_PERIODS = {"year": _YEAR, "half year": _YEAR / 2, "day": 1.0, "half day": 0.5}
_LONGEST_MEMORY = 90.0
_MARKS = 256


@dataclass
class Factors:
    """How to build the factors, as learnt from one table.

    The first `calendar` of `names` need no driver. `drivers` are columns of the table. `marks`
    holds the trailing means at some places `marks_at`, so that later rows continue the history.
    """

    names: list[str]
    calendar: int
    drivers: Ints
    plan: FactorPlan
    marks_at: Floats
    marks: Floats

    def check_state(self, sizes: Mapping[str, int]) -> None:
        plan, memories = self.plan, len(self.plan.memories)
        powers = (POWERS - 1) * np.sum(plan.levels[:, 1] > 0)
        of_drivers = (1 + memories) * len(plan.levels) + powers
        counts = TREND + 2 * len(plan.periods), len(self.names) - of_drivers
        if counts != (self.calendar, self.calendar) or self.marks.shape[1] != memories:
            raise ValueError("the factors do not match their names")

    def of(self, table: StandardTable) -> Floats:
        """The factors (rows, names) of a table with the fitted columns.

        In a series, gaps in drivers are interpolated. Otherwise they stand at the fitted mean.
        """
        drivers = as_array(table.values[:, self.drivers])
        if len(self.drivers) and table.ordered:
            spans = Table(drivers, table.axis).spans
            drivers[spans.rows, spans.columns] = interpolate(drivers, table.axis.at, spans)
        return self.of_drivers(np.nan_to_num(drivers), table.axis)

    def of_drivers(self, drivers: Floats, axis: Axis) -> Floats:
        """The factors (rows, names) for complete drivers (rows, drivers)."""
        at = as_array(axis.at)
        mark = np.searchsorted(self.marks_at, at[0], side="right") - 1
        if mark < 0 or axis.kind == "rows":
            previous, means = at[0], np.tile(drivers[0], (len(self.plan.memories), 1))
        else:
            previous, means = self.marks_at[mark], self.marks[mark].copy()
        out = np.empty((len(at), len(self.names)))
        fill_factors(self.plan, at, as_array(drivers), float(previous), as_array(means), out)
        return out


def _water_levels(names: list[Hashable], stated: Hashable | None) -> list[bool]:
    if stated is not None:
        if stated not in names:
            raise ValueError(f"water_level={stated!r} is not among the drivers that vary: {names}.")
        return [name == stated for name in names]
    weather = [name in WEATHER for name in names]
    named = [name in WATER_LEVEL for name in names]
    return named if any(named) else [not is_weather for is_weather in weather]


def _memories(axis: Axis, span: float) -> Floats:
    shortest = 2 * axis.step
    longest = min(_LONGEST_MEMORY * (1.0 if axis.kind == "time" else axis.step), span / 6)
    if longest < shortest:
        return np.empty(0)
    return np.geomspace(shortest, longest, min(4, 1 + int(np.log2(longest / shortest))))


def record_ends(at: Floats) -> Floats:
    """The first and last place, leaving out a few strays that lie far outside the others."""
    few = min(len(at) // 100 + 1, len(at) // 8)
    first, last = at[few], at[-1 - few]
    return at[(2 * first - last <= at) & (at <= 2 * last - first)][[0, -1]]


def learn_factors(
    table: StandardTable, water_level: Hashable | None = None
) -> tuple[Factors, Floats]:
    """Choose the factors that a table supports. Also returns them for its rows, (rows, names).

    They are elapsed time and its logarithm; on dates, the yearly, half-yearly and daily harmonics
    that the record can resolve; each driver and its exponential trailing means; and the water
    level to the fourth power. Unless `water_level` names it, that is the driver named like one,
    or else each driver not named like weather.
    """
    axis, drivers = table.axis, np.flatnonzero(table.is_driver)
    labels = [table.columns[j] for j in drivers.tolist()]
    origin, end = record_ends(axis.at).tolist()
    span = end - origin or 1.0
    periods = {
        name: period
        for name, period in _PERIODS.items()
        if axis.kind == "time" and 4 * axis.step <= period <= 1.05 * span
    }
    names = ["time", "log time", *(f"{wave} {name}" for name in periods for wave in ("sin", "cos"))]
    calendar, levels = len(names), np.zeros((len(drivers), 2))
    for d, is_level in enumerate(_water_levels(labels, water_level)):
        names.append(str(labels[d]))
        if is_level:
            readings = table.values[:, drivers[d]]
            levels[d] = np.nanmin(readings), np.nanmax(readings) - np.nanmin(readings)
            names += [f"{labels[d]}^{power}" for power in range(2, POWERS + 1)]
    memories = _memories(axis, span) if table.ordered else np.empty(0)
    unit = " days" if axis.kind == "time" else ""
    names += [f"{label} over {memory:.3g}{unit}" for memory in memories for label in labels]
    plan = FactorPlan(origin, span, np.array([*periods.values()]), memories, levels)
    factors = Factors(names, calendar, drivers, plan, np.empty(0), np.empty(0))
    matrix = factors.of(table)
    rows = np.linspace(0, len(matrix) - 1, min(_MARKS, len(matrix))).round().astype(np.int64)
    means = matrix[rows, len(names) - len(memories) * len(drivers) :]
    factors.marks_at = axis.at[rows]
    factors.marks = means.reshape(len(rows), len(memories), len(drivers))
    return factors, matrix
