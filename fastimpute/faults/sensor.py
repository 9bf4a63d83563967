"""What a test for faults is given, and what it gives back."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fastimpute.kernels.faults.contrasts import gather
from fastimpute.kernels.faults.runs import find_runs
from fastimpute.kernels.faults.thresholds import Thresholds
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.tables.axis import Axis

SMOOTH = ("continuous", "skewed")  # the kinds whose readings follow on from each other


class Readings(NamedTuple):
    """`values` (rows, columns) in the user's units, sorted along `axis`, with NaN for gaps.

    `kinds` names each column's kind, or is "" for a column that is no sensor.
    """

    values: Floats
    axis: Axis
    kinds: list[str]
    ordered: bool = True


class Step(NamedTuple):
    """A column's level rose by `size` between the readings at two times.

    If it is `past`, the models know the later level. `unread` are the neighbours that were down at
    the time, and so might have risen with it.
    """

    column: int
    before: float
    after: float
    size: float
    past: bool = False
    unread: tuple[int, ...] = ()


class Fault(NamedTuple):
    """Rows `start` to `end` of a column, both included. If `void`, they carry no signal.

    `steps` are the changes of level to keep from the models.
    """

    column: int
    start: int
    end: int
    name: str
    void: bool
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Sensor:
    """One column's readings y, with their `rows` and times t, in the `table` that holds it."""

    table: Readings
    usual: Thresholds
    column: int
    rows: Ints
    y: Floats
    t: Floats

    @classmethod
    def of(cls, table: Readings, usual: Thresholds, column: int) -> Self:
        rows, (y, t) = np.empty(len(table.values), np.int64), np.empty((2, len(table.values)))
        count = gather(table.values, table.axis.at, column, rows, y, t)
        return cls(table, usual, column, rows[:count], y[:count], t[:count])

    @property
    def kind(self) -> str:
        return self.table.kinds[self.column]

    def fault(self, first: int, last: int, name: str, void: bool, *steps: Step) -> Fault:
        """The fault of readings y[first] to y[last]."""
        return Fault(self.column, int(self.rows[first]), int(self.rows[last]), name, void, steps)

    def runs(self, shortest: float = np.inf, low: float = -np.inf, high: float = np.inf) -> Ints:
        """First and last places (runs, 2) of equal readings: many, or outside low to high."""
        found = np.empty((len(self.y), 2), np.int64)
        return found[: find_runs(self.y, float(shortest), low, high, found)]

    def without(self, faults: list[Fault]) -> Self:
        """The same sensor, less its void readings and its steps."""
        kept, y = np.ones(len(self.y), bool), self.y.copy()
        ends = np.searchsorted(self.rows, [(fault.start, fault.end + 1) for fault in faults])
        for fault, (first, stop) in zip(faults, ends.tolist(), strict=True):
            kept[first:stop] &= not fault.void
            for step in fault.steps:
                y[np.searchsorted(self.t, step.after) :] -= step.size
        return replace(self, rows=self.rows[kept], y=y[kept], t=self.t[kept])


def recurs_regularly(times: Floats) -> bool:
    """Whether events keep to a schedule, as a weekly flush or a total since midnight does."""
    if len(times) < 5:
        return False
    waits = np.diff(times)
    return bool(np.mean(np.abs(waits / np.median(waits) - 1) < 0.11) > 0.7)
