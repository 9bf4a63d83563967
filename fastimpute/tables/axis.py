"""The axis of a table: where each row lies in time or space."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.tables.stamps import as_stamps, zone_name

AxisKind = Literal["time", "position", "rows"]
SECONDS_PER_DAY = 86_400.0
_TICKS_PER_DAY = {"s": 864e2, "ms": 864e5, "us": 864e8, "ns": 864e11}
_NO_SEAMS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Axis:
    """`at` is in days since 1970 (UTC) for "time", the index's unit for "position", else rows.

    `zone` names the time zone of the stamps, if they had one. Positions are `row_numbers` if they
    are whole numbers in order, as a split or a filter of any table leaves them.

    Several sites lie end to end, each sorted, and `seams` has the first row of all but the first.
    """

    at: Floats
    kind: AxisKind
    zone: str | None = None
    row_numbers: bool = False
    seams: Ints = field(default_factory=lambda: _NO_SEAMS)

    @property
    def is_real(self) -> bool:
        """Whether the axis itself shows that the rows lie in time or space."""
        return self.kind != "rows" and not self.row_numbers

    @cached_property
    def starts(self) -> Ints:
        """Site k has the rows from `starts[k]` to `starts[k + 1]`. One site is [0, rows]."""
        return np.array([0, *self.seams.tolist(), len(self.at)])

    @cached_property
    def site_of(self) -> Ints:
        """The site of each row."""
        return np.repeat(np.arange(len(self.seams) + 1), np.diff(self.starts))

    @cached_property
    def step(self) -> float:
        """The usual distance between successive rows of a site."""
        steps = self.at[1:] - self.at[:-1]
        if len(self.seams):
            steps = np.delete(steps, self.seams - 1)
        if not len(steps):
            return 1.0
        return float(np.median(steps) if np.count_nonzero(steps - steps[0]) else steps[0])

    @cached_property
    def site_steps(self) -> Floats:
        """The usual distance between the rows of each site."""
        usual = np.full(len(self.seams) + 1, self.step)
        if not len(self.seams):
            return usual
        steps = np.diff(self.at, append=np.nan)
        steps[self.starts[1:] - 1] = np.nan
        if not np.nanmax(np.abs(steps - self.step), initial=0) > 1e-6 * self.step:
            return usual
        return np.array(pd.Series(steps).groupby(self.site_of).median().fillna(self.step))

    @cached_property
    def local(self) -> Floats:
        """`at` by the clock on the wall, which daily cycles follow. It falls at a clock change."""
        if self.zone is None:
            return self.at
        utc = pd.to_datetime(np.round(self.at * SECONDS_PER_DAY).astype(np.int64), unit="s")
        ahead = utc.tz_localize("UTC").tz_convert(self.zone).tz_localize(None) - utc
        return self.at + coordinates(ahead)

    def take(self, rows: Any) -> "Axis":
        seams = np.flatnonzero(np.diff(self.site_of[rows])) + 1 if len(self.seams) else _NO_SEAMS
        return replace(self, at=self.at[rows], seams=seams)

    def as_one_site(self, apart: float = 1.0) -> "Axis":
        """One rising axis, on which each site begins `apart` steps after the one before ends."""
        distances = np.diff(self.at, prepend=self.at[0])
        distances[self.seams] = apart * self.step
        return Axis(distances.cumsum(), "rows")


class RepeatedStampError(ValueError):
    """Two rows have one stamp and different readings."""


def row_axis(rows: int) -> Axis:
    return Axis(np.arange(rows, dtype=np.float64), "rows")


def coordinates(stamps: pd.Index) -> Floats:
    """What `as_stamps` gave, in the units of `Axis.at`; NaN for a blank."""
    if not isinstance(stamps, pd.DatetimeIndex | pd.TimedeltaIndex):
        return np.array(stamps.to_numpy(np.float64, na_value=np.nan))
    ticks = stamps.asi8  # in UTC
    days = ticks / _TICKS_PER_DAY[stamps.unit]
    days[ticks == pd.NaT.value] = np.nan
    return days


def axis_along(stamps: pd.Index, at: Floats) -> Axis:
    """The axis of the kind and zone of `stamps`, with the rows at `at`."""
    if np.count_nonzero(np.isfinite(at)) < len(at):
        row = int(np.argmin(np.isfinite(at)))
        raise ValueError(f"Row {row} has no time or position. Give it one, or drop the row.")
    if stamps.dtype.kind not in "mM":
        return Axis(at, "position")
    zone = getattr(stamps, "tz", None)
    return Axis(at, "time", None if zone is None else zone_name(zone, stamps))


def axis_of(index: pd.Index, declared: bool = False) -> Axis:
    """Read an index of dates or numbers. Labels mean row order.

    So do whole numbers that repeat, or are shuffled and not `declared` to be the axis.
    """
    counts_rows = isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1
    stamps = None if counts_rows else as_stamps(index)
    if stamps is None:
        return row_axis(len(index))
    axis = axis_along(stamps, coordinates(stamps))
    if stamps.dtype.kind not in "iu":
        return axis
    steps = axis.at[1:] - axis.at[:-1]
    if (steps > 0).all() or (steps < 0).all():
        return Axis(axis.at, "position", row_numbers=True)
    return axis if declared and index.is_unique else row_axis(len(index))


def sort_rows(
    values: Floats, axis: Axis, row_name: Callable[[int], object], columns: Sequence[Any]
) -> tuple[Floats, Axis, Ints | None]:
    """Sort by the axis and merge rows that share a stamp.

    Also returns the new row of each given row, or None if nothing moved.
    """
    if not np.count_nonzero(axis.at[1:] <= axis.at[:-1]):
        return values, axis, None
    at, first, rows = np.unique(axis.at, return_index=True, return_inverse=True)
    merged = values[first]
    repeats = np.setdiff1d(np.arange(len(rows)), first, assume_unique=True)
    repeat, column = np.nonzero(~np.isnan(values[repeats]))
    cells, readings = (rows[repeats[repeat]], column), values[repeats[repeat], column]
    merged[cells] = np.where(np.isnan(merged[cells]), readings, merged[cells])
    clashes = np.flatnonzero(merged[cells] != readings)
    if len(clashes):
        where, name = row_name(repeats[repeat[clashes[0]]]), columns[column[clashes[0]]]
        raise RepeatedStampError(
            f"The stamp {where} is repeated with different readings in column {name!r}. "
            "Keep one of the rows or average them; if the rows have no order, drop the index."
        )
    return merged, replace(axis, at=at), rows
