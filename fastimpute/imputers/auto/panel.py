"""The readings that the series models work on, and the rows they learn from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from fastimpute.imputers.auto.clock import Timeline
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.threads import chunks, over_rows, run_tasks, thread_count

Outcome = TypeVar("Outcome")


def each_sensor(
    task: Callable[[int], Outcome], shape: tuple[int, ...], n_jobs: int | None
) -> list[Outcome]:
    """Run a task for each sensor, on threads where they pay for themselves."""
    rows, sensors = shape
    threads = thread_count(n_jobs) if rows >= 2000 else 1
    # A task holds a dozen vectors as long as the table, so very long tables get fewer.
    return run_tasks(task, range(sensors), min(threads, max(2, sensors // 8, 2**22 // rows)))


def cells_by_column(columns: Ints, count: int) -> list[Ints]:
    """For each of `count` columns, where it stands in `columns`."""

    def split(part: slice) -> list[Ints]:
        own = columns[part].astype(np.min_scalar_type(count))  # small integers get a radix sort
        ends = np.cumsum(np.bincount(own, minlength=count))[:-1]
        return np.split(part.start + np.argsort(own, kind="stable"), ends)

    return [np.concatenate(parts) for parts in zip(*over_rows(split, columns.shape), strict=True)]


def bursts(missing: Bools, wanted: int, count: int, fewest: int) -> Ints:
    """About `wanted` rows in `count` even bursts, with `fewest` readings of each sensor."""
    rows = missing.shape[1]
    if rows <= wanted:
        return np.arange(rows)
    starts = np.linspace(0, rows - wanted // count, count).astype(np.int64)
    chosen = [(starts[:, None] + np.arange(wanted // count)).ravel()]
    for j in np.flatnonzero(np.count_nonzero(~missing[:, chosen[0]], axis=1) < fewest):
        read = np.flatnonzero(~missing[j])
        chosen.append(read[:: max(len(read) // fewest, 1)])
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

    def spacing(self, j: int) -> float:
        """The usual number of steps between the sensor's readings, and at least one."""
        t = self.timeline.t[self.training_rows][~self.missing[j, self.training_rows]]
        return max(float(np.median(np.diff(t[:2000]))), 1.0) if len(t) > 1 else 1.0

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
        wanted = int(np.clip(2**20 // len(self.missing), 2048, 16384))
        return bursts(self.missing, wanted, count=16, fewest=512)
