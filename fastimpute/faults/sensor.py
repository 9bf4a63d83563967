"""What a test for faults is given, and what it gives back."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fastimpute.kernels.faults import AS_CLOSE, Thresholds, find_runs, gather
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.tables.axis import Axis

SMOOTH = ("continuous", "skewed")  # the kinds whose readings follow on from each other
_FEWEST_EVENTS, _ON_TIME, _LATE = 5, 0.75, 0.1  # a schedule; months differ by under a tenth
_ALIKE = 0.2  # the least share of a change that a state's usual switch brings, to explain it
UNLISTED = ""  # the name of what is levelled for the models, but is no fault


class Readings(NamedTuple):
    """`values` (rows, columns) in the user's units, sorted along `axis`, with NaN for gaps.

    `kinds` names each column's kind, or is "" for a column that is no sensor.
    """

    values: Floats
    axis: Axis
    kinds: list[str]
    ordered: bool = True
    drivers: Sequence[int] = ()
    names: Sequence[Hashable] = ()


class LevelShift(NamedTuple):
    """A column's level rose by `size` between the readings at two times.

    If it is `past`, the models know the later level. If the closest neighbours were down, they
    may have risen with it: it is `unconfirmed_for` that long along the axis. If it is `shared`,
    those that were read did rise.
    """

    column: int
    before: float
    after: float
    size: float
    past: bool = False
    unconfirmed_for: float = 0.0
    shared: bool = False


class Fault(NamedTuple):
    """Rows `start` to `end` of a column, both included. If `void`, they carry no signal.

    `steps` are the changes of level to keep from the models.
    """

    column: int
    start: int
    end: int
    name: str
    void: bool
    steps: tuple[LevelShift, ...] = ()
    size: float = np.nan
    reason: str = ""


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
        count = gather(table.values, table.axis.at, column, usual.top_code[column], rows, y, t)
        return cls(table, usual, column, rows[:count], y[:count], t[:count])

    @property
    def kind(self) -> str:
        return self.table.kinds[self.column]

    def follows_gap(self, k: int) -> bool:
        """Whether a reading was due between y[k - 1] and y[k]."""
        late = self.t[k] - self.t[k - 1] > 1.5 * self.usual.spacing[self.column]
        return bool(late or self.rows[k] - self.rows[k - 1] > 1)

    def unseen_by(self, k: int) -> Bools:
        """The related neighbours that were down at the jump to y[k], if none much closer saw it."""
        usual, j = self.usual, self.column
        before, after = self.table.values[self.rows[k - 1 : k + 1]][:, usual.neighbours[j]]
        down, unexplained = np.isnan(after - before), 1 - usual.correlations[j, :, 1] ** 2
        closest = unexplained[~down].min(initial=np.inf)
        return np.asarray(down & (usual.responses[j] != 0) & (unexplained < AS_CLOSE * closest))

    def fault(self, first: int, last: int, name: str, void: bool, *steps: LevelShift) -> Fault:
        """The fault of readings y[first] to y[last]."""
        size = steps[0].size if steps else float(self.y[last] - self.y[max(first - 1, 0)])
        rows = int(self.rows[first]), int(self.rows[last])
        return Fault(self.column, *rows, name, void, steps, size, "Unlike the readings beside it.")

    def step(self, k: int, size: float) -> LevelShift:
        """A rise between y[k - 1] and y[k]."""
        return LevelShift(self.column, float(self.t[k - 1]), float(self.t[k]), float(size))

    def search(self, kernel: Callable[..., int]) -> list[int]:
        """The places in y that a kernel of `departures.py` finds, and no state explains."""
        if len(self.y) < 3 or self.usual.change[self.column, 0] == np.inf:
            return []
        table, found = (self.table.values, self.table.axis.at), np.empty(len(self.y), np.int64)
        count = kernel(*table, self.usual, self.column, self.rows, self.y, self.t, found)
        return list(self._unswitched(found[:count]).tolist())

    def _unswitched(self, places: Ints) -> Ints:
        """Leave out changes that come with a switch of state, if its switches usually bring one."""
        for j in (j for j, kind in enumerate(self.table.kinds) if kind == "state" and len(places)):
            moves = np.abs(np.diff(self.table.values[self.rows, j], prepend=np.nan))
            # A state that was not read may have switched.
            if (along := moves[places] != 0).any() and (switches := moves > 0).any():
                sizes = np.abs(np.diff(self.y, prepend=self.y[0]))
                places = places[~along | (np.median(sizes[switches]) < _ALIKE * sizes[places])]
        return places

    def runs(self, shortest: float = np.inf, low: float = -np.inf, high: float = np.inf) -> Ints:
        """First and last places (runs, 2) of equal readings: many, or outside low to high."""
        found = np.empty((len(self.y), 2), np.int64)
        return found[: find_runs(self.y, float(shortest), float(low), float(high), found)]

    def without(self, faults: list[Fault]) -> Self:
        """The same sensor, less its void readings and its steps."""
        kept, rises = np.ones(len(self.y), bool), np.zeros(len(self.y))
        ends = np.searchsorted(self.rows, [(fault.start, fault.end + 1) for fault in faults])
        for fault, (first, stop) in zip(faults, ends.tolist(), strict=True):
            kept[first:stop] &= not fault.void
            for step in fault.steps:
                rises[np.searchsorted(self.t, step.after)] += step.size
        y = self.y - rises.cumsum() if any(fault.steps for fault in faults) else self.y
        return replace(self, rows=self.rows[kept], y=y[kept], t=self.t[kept])


def recurs_regularly(times: Floats) -> bool:
    """Whether events keep to a schedule, as a weekly flush or a total since midnight does."""
    if len(times) < _FEWEST_EVENTS:
        return False
    waits = np.diff(times)
    return bool(np.mean(np.abs(waits / np.median(waits) - 1) < _LATE) > _ON_TIME)
