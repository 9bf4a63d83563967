"""The readings that the series models work on, and the rows they learn from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from fastimpute.imputers.auto.clock import Timeline
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.threads import chunks, run_tasks, thread_count

Outcome = TypeVar("Outcome")
_BURSTS = 16


def each_sensor(
    task: Callable[[int], Outcome], shape: tuple[int, ...], n_jobs: int | None
) -> list[Outcome]:
    """Run a task for each sensor, on threads where they pay for themselves."""
    rows, sensors = shape
    threads = thread_count(n_jobs) if rows >= 2000 else 1
    # A task holds a dozen vectors as long as the table, so very long tables get fewer.
    return run_tasks(task, range(sensors), min(threads, max(2, sensors // 8, 2**22 // rows)))


def training_rows(missing: Bools) -> Ints:
    """All rows, or for a long table evenly spread bursts and enough of each sparse sensor."""
    sensors, rows = missing.shape
    wanted = int(np.clip(2**20 // sensors, 2048, 16384))
    if rows <= wanted:
        return np.arange(rows)
    starts = np.linspace(0, rows - wanted // _BURSTS, _BURSTS).astype(np.int64)
    chosen = [(starts[:, None] + np.arange(wanted // _BURSTS)).ravel()]
    for j in np.flatnonzero(np.count_nonzero(~missing[:, chosen[0]], axis=1) < 512):
        read = np.flatnonzero(~missing[j])
        chosen.append(read[:: max(len(read) // 512, 1)])
    return np.unique(np.concatenate(chosen))


class Gaps(NamedTuple):
    """A sensor's missing rows, and the readings around each (-1 and `rows` past the ends)."""

    rows: Ints
    before: Ints
    after: Ints


@dataclass
class Panel:
    """`values` is (rows, sensors) with NaN for gaps."""

    values: Floats
    timeline: Timeline
    n_jobs: int | None

    def each(self, task: Callable[[int], Outcome]) -> list[Outcome]:
        return each_sensor(task, self.values.shape, self.n_jobs)

    @cached_property
    def missing(self) -> Bools:
        """(sensors, rows)"""
        missing = np.empty(self.values.shape[::-1], bool)

        def copy(part: slice) -> None:
            missing[:, part] = np.isnan(self.values[part]).T

        run_tasks(copy, chunks(len(self.values), 8192), self.n_jobs)
        return missing

    @cached_property
    def counts(self) -> Ints:
        return np.array([len(row) - np.count_nonzero(row) for row in self.missing])

    def by_sensor(self) -> Floats:
        """A copy of the values as (sensors, rows)."""
        copied = np.empty(self.values.shape[::-1])

        def copy(part: slice) -> None:
            copied[:, part] = self.values[part].T

        run_tasks(copy, chunks(len(self.values), 2048), self.n_jobs)
        return copied

    def readings(self, filled: Floats, j: int) -> Floats:
        """Sensor j's row of `filled` (sensors, rows), with NaN in its gaps again."""
        return np.where(self.missing[j], np.nan, filled[j])

    def gaps(self, j: int) -> Gaps:
        rows = np.flatnonzero(self.missing[j])
        opens = np.ones(len(rows) + 1, bool)
        np.not_equal(rows[1:], rows[:-1] + 1, out=opens[1:-1])
        run = np.cumsum(opens[:-1]) - 1
        return Gaps(rows, rows[opens[:-1]][run] - 1, rows[opens[1:]][run] + 1)

    def distances(self, gaps: Gaps) -> tuple[Floats, Floats]:
        """How many steps back and ahead the readings are; a long way where there is none."""
        t = self.timeline.t
        back = np.where(gaps.before >= 0, t[gaps.rows] - t[gaps.before], 1e9)
        last = len(t) - 1
        ahead = np.where(gaps.after <= last, t[np.minimum(gaps.after, last)] - t[gaps.rows], 1e9)
        return back, ahead

    @cached_property
    def training_rows(self) -> Ints:
        return training_rows(self.missing)
