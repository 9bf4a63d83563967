"""Add the absent dates or positions to a table, without moving a reading."""

import re
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files import limits
from fastimpute.files.offsets import local_times
from fastimpute.files.wording import refusal
from fastimpute.messages import Message, Option

_HOUR, _DAY = 3_600_000_000, 86_400_000_000
_MICROSECONDS = {
    "ms": 1_000,
    "s|sec|seconds?": 1_000_000,
    "min|t|minutes?": 60_000_000,
    "h|hr|hours?": _HOUR,
    "d|days?": _DAY,
    "w|weeks?": 7 * _DAY,
}
_MONTHS = {"M|MS|ME|mo|months?": 1, "Y|YS|y|years?": 12}
Step = str | float | timedelta


# One for each hour and date at which clocks go forward, among the zones that most loggers are in.
_ZONES = (
    "Europe/Berlin Europe/London Europe/Helsinki America/New_York America/Santiago "
    "Australia/Sydney Pacific/Auckland"
)


def ticks_of(index: Any) -> np.ndarray:
    """Positions as they are, and times as microseconds from the first."""
    if index.dtype.kind == "f":
        return np.asarray(index)
    return np.asarray((index - index[0]) / pd.Timedelta(microseconds=1))


def _micro(index: Any) -> np.ndarray:
    return np.asarray(index.as_unit("us").asi8)


def absent_stamps(
    index: Any, every: Step, columns: int, offsets: pd.Series | None = None
) -> tuple[pd.Index, list[str]]:
    """The points of a grid with step `every` that have no row near them, in rising order, and
    notes on those left out. `offsets` is as in `Reading`."""

    def check(rows: float) -> None:
        what = f"A step of {every} would make"
        limits.check_shape(rows, columns + 1, limits.SPREAD_CELLS, what, "Choose a longer step.")

    if isinstance(index, pd.RangeIndex):
        raise refusal(
            Option("every"),
            " needs dates or positions, and none were found. Pass ",
            Option("axis", "COLUMN"),
            ".",
        )
    if index.dtype.kind == "f":
        known, step = np.unique(index), _length(every)
        with np.errstate(over="ignore"):
            counts = np.maximum(np.floor(np.diff(known) / step + 0.5) - 1, 0)
        check(counts.sum() + len(index))
        starts = np.repeat(np.cumsum(counts) - counts, counts.astype(int))
        at = (
            np.repeat(known[:-1], counts.astype(int)) + (np.arange(len(starts)) - starts + 1) * step
        )
        return pd.Index(np.round(at, 9 - int(np.floor(np.log10(step)))), name=index.name), []
    index, (step, months) = index.unique().sort_values(), duration(every)
    zone, ticks = getattr(index, "tz", None), _micro(index)
    wall = _micro(local_times(index, offsets)) if zone else ticks
    # Rows may follow the local clock through its changes, or keep their distance.
    fit_wall, fit_utc = (_fit(times, step or _DAY) for times in (wall, ticks))
    by_wall = fit_wall > fit_utc + 0.01 or (step % _DAY == 0 and fit_wall >= fit_utc - 0.01)
    universal, ticks = ticks, np.unique(wall if by_wall else ticks)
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
    """1 if all ticks fall at one place in the step."""
    phases = (ticks - ticks[0]) % step
    return float(np.mean(np.minimum(phases, step - phases) < min(step / 4, _HOUR / 4)))


def _without_skipped_hours(stamps: pd.DatetimeIndex, step: int) -> tuple[pd.Index, list[str]]:
    """Local times that lack just the hour at which clocks go forward lack nothing."""
    runs = np.cumsum(np.diff(_micro(stamps), prepend=0) != step)
    hours = np.flatnonzero(np.bincount(runs)[runs] * step == _HOUR)
    for zone in _ZONES.split() if len(hours) else ():
        is_void = stamps[hours].tz_localize(zone, np.ones(len(hours), bool), "NaT").isna()
        void = hours[~np.isin(runs[hours], runs[hours[~is_void]])]
        if len(void):
            note = Message(
                f"The hour from {stamps[void[0]].floor('h')} is not added, as clocks went forward "
                f"then in {zone} and elsewhere. Name the logger's zone with ",
                Option("timezone"),
                ", or UTC if it ignores summer time.",
            )
            return stamps.delete(void), [note]
    return stamps, []


def _length(every: Step) -> float:
    try:
        step = float(str(every).replace(",", ".").removesuffix("m"))
    except ValueError:
        step = np.nan
    if not 0 < step < np.inf:
        raise refusal(
            "The rows have positions, so the option ",
            Option("every"),
            f" takes a number, not {every!r}.",
        )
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
            if re.fullmatch(unit, found[2].lower()) and 1 <= count * size < 2**58:
                return round(count * size), 0
    raise refusal(
        "The rows have times, so the option ",
        Option(option),
        f" takes a step such as 10min, 1h, 1D, 1W or 1month, not {every!r}.",
    )


def _absent_ticks(ticks: np.ndarray, step: int) -> np.ndarray:
    phase = _usual_phase(ticks, step)
    # A reading stands for its calendar day, or else for the grid point nearest to it.
    lead = phase + 300_000_000 if step == _DAY and phase < _DAY * 0.99 else step // 2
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
    own = stamps.astype("M8[M]")
    wanted = np.arange(own[0], own[-1] + 1, months)
    absent = np.delete(wanted, np.unique((own - own[0]).astype(int) // months))
    into = np.sort(stamps - own)[len(ticks) // 2]
    last_days = (
        (absent + 1).astype("M8[us]") - np.timedelta64(1, "D") + into % np.timedelta64(1, "D")
    )
    at_ends = ((stamps + np.timedelta64(1, "D")).astype("M8[M]") != own).mean() > 0.5
    return np.asarray(last_days if at_ends else np.minimum(absent + into, last_days)).view(np.int64)


def with_rows(table: pd.DataFrame, stamps: pd.Index) -> tuple[pd.DataFrame, np.ndarray]:
    """Insert empty rows. Also returns the old position of each row, or -1 for a new one."""
    index = table.index.append(stamps)
    order = index.argsort(kind="stable")
    if len(table) > 1 and table.index.is_monotonic_decreasing:
        order = order[::-1]
    rows = np.where(order < len(table), order, -1)
    return table.reset_index(drop=True).reindex(rows).set_axis(index[order]), rows
