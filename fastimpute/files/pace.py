"""Logging rates: how often rows were logged and sensors read, and which rows are absent.

A tick is a time in microseconds, or a position. A pace is the usual interval between ticks over a
stretch of the record.
"""

import re
from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.read_options import MAX_SPREAD_CELLS, check_shape
from fastimpute.files.record import Reading, local_times
from fastimpute.files.wording import advice, refusal
from fastimpute.messages import Message, Option
from fastimpute.tables.gaps import FEWEST_INTERVALS, STEADY, paces

_BREAK = 100  # steps; a shorter pause cuts no rows off from the record
_HABIT = 3  # days without rows at some time, from which that is no chance; a weekend has two
_HOUR = 3_600_000_000
DAY = 86_400_000_000
_MICROSECONDS = {  # the first spelling of each unit is the one shown
    "W|weeks?": 7 * DAY,
    "D|days?": DAY,
    "h|hr|hours?": _HOUR,
    "min|t|minutes?": 60_000_000,
    "s|sec|seconds?": 1_000_000,
    "ms": 1_000,
}
_MONTHS = {"M|MS|ME|mo|months?": 1, "Y|YS|y|years?": 12}
Step = str | float | timedelta
# One zone for each rule of summer time in the regions where most loggers are.
_ZONES = (
    "Europe/Berlin Europe/London Europe/Helsinki America/New_York America/Santiago "
    "Australia/Sydney Pacific/Auckland"
)


def _spans(pace: np.ndarray) -> Iterator[tuple[int, int]]:
    """The first and the last tick of each stretch with one pace, or with none."""
    return pairwise([0, *np.flatnonzero(np.diff(np.nan_to_num(pace))) + 1, len(pace)])


def usual_step(index: pd.Index) -> str | float | None:
    """The step that most rows keep, as `every` takes it, or None if they keep none."""
    if len(index) < 3:
        return None
    is_time = index.dtype.kind != "f"
    steps = np.asarray((index[1:] - index[:-1]) / (timedelta(seconds=1) if is_time else 1))
    step = float(np.quantile(steps, 0.5, method="lower"))
    is_near = np.abs(steps - step) <= 0.12 * step
    if is_near.mean() < 0.5:
        return None
    if not is_time:
        return float(f"{steps[is_near].mean():.4g}")
    for months in (1, 2, 3, 6, 12):
        is_month = abs(step / (months * 30.44 * 86_400) - 1) < 0.09
        if is_month and np.ptp(steps[is_near]) > 3600 and index.dtype.kind == "M":
            return f"{months}month"
    for unit, size in _MICROSECONDS.items():
        if (count := step * 1e6 / size) >= 0.97 and abs(count - round(count)) < 0.03:
            return f"{round(count)}{unit.split('|')[0]}"
    return f"{step:g}s"


def far_rows(index: pd.Index) -> np.ndarray:
    """The few rows that lie further from the rest than those span, as after a clock's reset."""
    ticks = ticks_of(index)
    distinct = np.unique(ticks)
    steps = np.diff(distinct)
    usual = np.median(steps) if len(steps) else 0
    low, high = np.quantile(ticks, [0.2, 0.8], method="nearest")
    breaks = distinct[:-1][steps > max(2 * (high - low), _BREAK * usual)]
    is_early = ticks <= breaks[breaks < low].max(initial=-np.inf)
    return np.asarray(is_early | (ticks > breaks[breaks >= high].min(initial=np.inf)))


def skipped_rows(index: pd.Index, offsets: pd.Series | None) -> tuple[pd.Index, list[Step], bool]:
    """The rows that each stretch skips at its own logging rate, those rates, and whether adding
    every row at the one rate would add just these.

    None is due on the way to `far_rows`, nor on weekdays or at hours that are never logged.
    """
    is_far = far_rows(index)
    index = index[~is_far].unique().sort_values()
    parts = [index[first : last + 1] for first, last in _spans(paces(ticks_of(index)))]
    paced = [(part, step) for part in parts if (step := usual_step(part)) is not None]
    stamps = index[:0].append([absent_stamps(part, step, 0, offsets)[0] for part, step in paced])
    is_due = np.ones(len(stamps), bool)
    if isinstance(index, pd.DatetimeIndex) and len(stamps):
        logged = local_times(index, offsets)
        absent = local_times(stamps, offsets)
        for unit, longest_step in (("day_of_week", 1.5 * DAY), ("hour", DAY / 2)):
            is_off = ~np.isin(getattr(absent, unit), getattr(logged, unit))
            is_finer = np.median(np.diff(ticks_of(index))) <= longest_step
            is_due &= ~(is_off & is_finer & (absent[is_off].normalize().nunique() >= _HABIT))
    is_whole = len(paced) == len(parts) == 1 and is_due.all() and not is_far.any()
    return stamps[is_due], [step for _, step in paced], bool(is_whole)


def between_readings(reading: Reading) -> pd.DataFrame:
    """The empty cells at which no reading was due, as their sensor is read less often."""
    sensors = reading.sensors
    seen = reading.table[sensors].notna().to_numpy()
    between = np.zeros(seen.shape, bool)
    for rows in reading.sites() if reading.has_axis and len(sensors) > 1 else ():
        order, index = pd.factorize(reading.table.index[rows], sort=True)
        is_read = np.zeros((len(index), len(sensors)), bool)
        is_read[order] = seen[rows]
        if len(index) < len(rows):
            np.logical_or.at(is_read, order, seen[rows])
        ticks = ticks_of(index)
        counts = np.cumsum(is_read.any(axis=1))
        is_sparse = counts[-1] > 2 * is_read.sum(axis=0).max()
        on_rounds = is_sparse and usual_step(index[is_read.any(axis=1)]) is None
        fewest = 1 if on_rounds else FEWEST_INTERVALS
        for j in np.flatnonzero((is_read[:-1] & ~is_read[1:]).sum(axis=0) >= fewest):
            pace = _slower_pace(ticks[is_read[:, j]], np.diff(counts[is_read[:, j]]), on_rounds)
            between[rows, j] = _not_due(ticks, is_read[:, j], pace)[order]
    frame = pd.DataFrame(between, reading.table.index, sensors, copy=False)
    return frame.reindex(columns=reading.table.columns, fill_value=False)


def _has_a_rhythm(passed: np.ndarray) -> bool:
    """Whether a sensor is read about every so many rows. `passed` are its intervals, in rows.

    Some length must be commoner than shorter ones and cover much of the record. With readings lost
    at random, the shortest interval is the commonest.
    """
    lengths = np.unique(passed[passed > 2])
    ordered = np.sort(passed)
    half, low, high = (np.searchsorted(ordered, share * lengths) for share in (0.5, 0.8, 1.2))
    near = high - low
    is_common = near >= np.maximum(3 * (low - half), STEADY)
    return bool((is_common & (near * lengths > passed.sum() / 5)).any())


def _slower_pace(read_at: np.ndarray, passed: np.ndarray, on_rounds: bool) -> np.ndarray:
    """The `paces` of a sensor's readings, with NaN where it is read in nearly every row.

    `passed` are its intervals in rows. With `on_rounds`, sensors are read by hand, each in a
    separate row, so every one counts as slower than the rows.
    """
    if len(read_at) < 2:
        return np.array([np.inf])
    pace = paces(read_at)
    for first, last in _spans(pace):
        if (passed[first:last] > 1).mean() < 0.75:
            pace[first:last] = np.nan
    if on_rounds or _has_a_rhythm(passed):  # people read instruments about, not exactly, weekly
        window = pd.DataFrame([np.diff(read_at), passed]).T.rolling(2 * STEADY - 1, 1, center=True)
        step, rows = window.quantile(0.65, "lower").to_numpy().T
        pace = np.where(np.isnan(pace) & ((rows > 2) | on_rounds), step, pace)
    return pace


def _not_due(ticks: np.ndarray, seen: np.ndarray, pace: np.ndarray) -> np.ndarray:
    """The empty rows of a sensor at which its `pace` calls for no reading."""
    if np.isinf(pace[0]):
        return ~seen
    read_at = ticks[seen]
    not_due = np.zeros(len(ticks), bool)
    rows = np.flatnonzero(~seen)
    after = np.searchsorted(read_at, ticks[rows])
    step = pace[np.clip(after - 1, 0, len(pace) - 1)]
    rows, after, step = (part[~np.isnan(step)] for part in (rows, after, step))
    # A reading is due at each whole step from the last one, in the row nearest to then.
    last = read_at[np.maximum(after - 1, 0)]
    following = read_at[np.minimum(after, len(read_at) - 1)]
    due = last + np.rint((ticks[rows] - last) / step) * step
    is_clear = (np.abs(due - last) > step / 2) & (np.abs(due - following) > step / 2)
    is_inside = (due > ticks[0] - step / 10) & (due < ticks[-1] + step / 10)
    nearest = np.argsort(np.abs(ticks[rows] - due), kind="stable")
    not_due[rows[nearest]] = pd.Index(due[nearest]).duplicated() | ~(is_clear & is_inside)[nearest]
    return not_due


def ticks_of(index: Any) -> np.ndarray:
    """Positions as they are, and times as microseconds from the first."""
    if index.dtype.kind == "f":
        return np.asarray(index)
    return np.asarray((index - index[0]) / pd.Timedelta(microseconds=1))


def raw_ticks(index: Any) -> np.ndarray:
    """Positions as they are, and times as whole microseconds since 1970."""
    return np.asarray(index.as_unit("us").asi8 if index.dtype.kind in "Mm" else index)


def absent_stamps(
    index: Any, every: Step, columns: int, offsets: pd.Series | None = None
) -> tuple[pd.Index, list[str]]:
    """The points of a grid with step `every` that have no row near them, in rising order, and
    notes on those left out. `offsets` is as in `Reading`."""

    def check(rows: float) -> None:
        what = f"A step of {every} would make"
        check_shape(rows, columns + 1, MAX_SPREAD_CELLS, what, "Choose a longer step.")

    if isinstance(index, pd.RangeIndex):
        fact = advice("{every} needs dates or positions, and none were found. Pass {axis:COLUMN}.")
        raise refusal(fact)
    if index.dtype.kind == "f":
        known = np.unique(index)
        step = _length(every)
        with np.errstate(over="ignore"):
            counts = np.maximum(np.floor(np.diff(known) / step + 0.5) - 1, 0)
        check(counts.sum() + len(index))
        before = pd.Series(np.repeat(known[:-1], counts.astype(int)))
        at = before + (before.groupby(before).cumcount() + 1) * step
        return pd.Index(at.round(9 - int(np.floor(np.log10(step)))), name=index.name), []
    index = index.unique().sort_values()
    step, months = duration(every)
    zone = getattr(index, "tz", None)
    ticks = raw_ticks(index)
    wall = raw_ticks(local_times(index, offsets)) if zone else ticks
    # Across a clock change, rows keep their step either in local time or in UTC.
    fit_wall, fit_utc = (_fit(times, step or DAY) for times in (wall, ticks))
    by_wall = fit_wall > fit_utc + 0.01 or (step % DAY == 0 and fit_wall >= fit_utc - 0.01)
    universal = ticks
    ticks = np.unique(wall if by_wall else ticks)
    if months and index.dtype.kind == "M":
        added = _absent_months(ticks, months)
        check(len(added) + len(index))
    elif months:
        raise refusal(Option("every", every), " needs dates, but the rows have only times.")
    else:
        check((ticks[-1] - ticks[0]) / step + 1)
        added = _absent_ticks(ticks, step)
    if by_wall and offsets is not None:  # each keeps the offset of the row before it
        added = added + (universal - wall)[np.maximum(np.searchsorted(wall, added) - 1, 0)]
    stamps = pd.Index(added.view(f"{index.dtype.kind}8[us]"), name=index.name)
    if zone and by_wall and offsets is None:
        return stamps.tz_localize(zone, np.ones(len(stamps), bool), "shift_forward"), []
    if zone:
        return stamps.tz_localize("UTC").tz_convert(zone), []
    is_hourly = index.dtype.kind == "M" and not months and step <= _HOUR
    return _without_skipped_hours(stamps, step) if is_hourly else (stamps, [])


def _fit(ticks: np.ndarray, step: int) -> float:
    """The share of the ticks that lie on the grid of `step` through the first."""
    phases = (ticks - ticks[0]) % step
    return float(np.mean(np.minimum(phases, step - phases) < min(step / 4, _HOUR / 4)))


def _without_skipped_hours(stamps: pd.DatetimeIndex, step: int) -> tuple[pd.Index, list[str]]:
    """Drop the absent local times that make up just the hour which a clock change skipped."""
    runs = np.cumsum(np.diff(raw_ticks(stamps), prepend=0) != step)
    hours = np.flatnonzero(np.bincount(runs)[runs] * step == _HOUR)
    for zone in _ZONES.split() if len(hours) else ():
        is_void = stamps[hours].tz_localize(zone, np.ones(len(hours), bool), "NaT").isna()
        void = hours[~np.isin(runs[hours], runs[hours[~is_void]])]
        if len(void):
            note = Message(
                f"The hour from {stamps[void[0]].floor('h')} is not added, as clocks went forward "
                f"then in {zone} and elsewhere. ",
                advice("Name the logger's zone with {timezone}, or UTC if it ignores summer time."),
            )
            return stamps.delete(void), [note]
    return stamps, []


def _length(every: Step) -> float:
    step = float(pd.to_numeric(str(every).replace(",", ".").removesuffix("m"), errors="coerce"))
    if not 0 < step < np.inf:
        fact = advice("The rows have positions, so the option {every} takes a number")
        raise refusal(fact, f", not {every!r}.")
    return step


def duration(every: Step, option: str = "every") -> tuple[int, int]:
    """The step in microseconds, or else in months."""
    if isinstance(every, timedelta) and every >= timedelta(microseconds=1):
        return every // timedelta(microseconds=1), 0
    if found := re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)?\s*([A-Za-z]+)\s*", str(every)):
        count = float(found[1] or 1)
        for unit, months in _MONTHS.items():
            if re.fullmatch(unit, found[2]) and count >= 1 and count.is_integer():
                return 0, int(count) * months
        for unit, size in _MICROSECONDS.items():
            if re.fullmatch(unit, found[2], re.IGNORECASE) and 1 <= count * size < 2**58:
                return round(count * size), 0
    takes = f" takes a step such as 10min, 1h, 1D, 1W or 1month, not {every!r}."
    raise refusal("The rows have times, so the option ", Option(option), takes)


def _absent_ticks(ticks: np.ndarray, step: int) -> np.ndarray:
    phase = _usual_phase(ticks, step)
    # A reading stands for its calendar day, or else for the grid point nearest to it.
    lead = phase + 300_000_000 if step == DAY and phase < DAY * 0.99 else step // 2
    slots = (ticks - phase + lead) // step
    is_absent = np.ones(slots[-1] - slots[0] + 1, bool)
    is_absent[slots - slots[0]] = False
    return np.asarray((np.flatnonzero(is_absent) + slots[0]) * step + phase)


def _usual_phase(ticks: np.ndarray, step: int) -> int:
    """Where in the step the readings usually fall, rounded if they scatter."""
    phases, counts = np.unique(ticks % step, return_counts=True)
    if counts.max() * 3 >= len(ticks) and counts.max() > 1:
        return int(phases[np.argmax(counts)])
    centre = np.angle(np.exp(2j * np.pi * (ticks % step) / step).sum()) / (2 * np.pi) * step
    usual = centre + np.median((ticks % step - centre + step / 2) % step - step / 2)
    unit = next(unit for unit in (60_000_000, 1_000_000, 1) if step >= 10 * unit or unit == 1)
    return int(round(usual / unit) * unit % step)


def _absent_months(ticks: np.ndarray, months: int) -> np.ndarray:
    stamps = ticks.view("M8[us]")
    present = stamps.astype("M8[M]")
    wanted = np.arange(present[0], present[-1] + 1, months)
    absent = np.delete(wanted, np.unique((present - present[0]).astype(int) // months))
    into = np.sort(stamps - present)[len(ticks) // 2]
    day = np.timedelta64(1, "D")
    last_days = (absent + 1).astype("M8[us]") - day + into % day
    at_ends = ((stamps + day).astype("M8[M]") != present).mean() > 0.5
    return np.asarray(last_days if at_ends else np.minimum(absent + into, last_days)).view(np.int64)


def with_rows(table: pd.DataFrame, stamps: pd.Index) -> tuple[pd.DataFrame, np.ndarray]:
    """Insert empty rows. Also returns the old position of each row, or -1 for a new one."""
    index = table.index.append(stamps)
    order = index.argsort(kind="stable")
    if len(table) > 1 and table.index.is_monotonic_decreasing:
        order = order[::-1]
    rows = np.where(order < len(table), order, -1)
    return table.reset_index(drop=True).reindex(rows).set_axis(index[order]), rows
