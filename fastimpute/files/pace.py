"""How often rows were logged and sensors read, and so which rows and cells are really missing."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.every import absent_stamps, ticks_of
from fastimpute.files.record import Reading

_UNITS = {"W": 604_800, "D": 86_400, "h": 3600, "min": 60, "s": 1, "ms": 0.001}
_ALIKE = np.log(1.3)  # intervals within this ratio keep one pace
_STEADY = 8  # alike intervals in a row, which readings lost at random hardly ever leave
_FEWEST = 5  # intervals that can show a pace


class Runs(NamedTuple):
    starts: np.ndarray
    lengths: np.ndarray


class Stretch(NamedTuple):
    """Rows from `start` at one `step`, or None if they keep none. `absent` is None if too many."""

    start: Any
    step: str | float | None
    absent: pd.Index | None


def runs_of(mask: np.ndarray) -> Runs:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return Runs(edges[::2], edges[1::2] - edges[::2])


def paces(ticks: np.ndarray) -> np.ndarray:
    """For each interval between rising ticks, the interval that was usual then, or NaN."""
    steps = np.diff(ticks).astype(np.float64)
    pace = np.full(len(steps), np.nan)
    if len(steps) < _FEWEST:
        return pace
    starts, lengths = runs_of(np.abs(np.diff(np.log(steps))) < _ALIKE)
    starts, stops = (ends[lengths + 1 >= _STEADY] for ends in (starts, starts + lengths + 1))
    own = (ticks[stops] - ticks[starts]) / (stops - starts)
    changes = np.flatnonzero(np.abs(np.diff(np.log(own))) >= _ALIKE)
    # What lies between two paces goes to the slower, so that no row is missed in error.
    edges = np.where(own[changes + 1] > own[changes], stops[changes], starts[changes + 1])
    usual = [np.median(part) for part in np.split(own if len(own) else steps, changes + 1)]
    for (start, stop), step in zip(pairwise([0, *edges, len(steps)]), usual, strict=True):
        ratios = np.log(steps[start:stop] / step)
        is_slower = np.zeros(len(ratios), bool)  # such as visits, before a logger was put in
        for first, length in zip(*runs_of(ratios > 1), strict=True):
            is_slower[first : first + length] = length >= _STEADY
        if (np.abs(ratios[~is_slower]) < _ALIKE).mean() >= (0.4 if len(own) else 0.6):
            pace[start:stop] = np.where(is_slower, np.nan, step)
    return pace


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
        is_month = (
            abs(step / (months * 30.44 * 86_400) - 1) < 0.09 and np.ptp(steps[is_near]) > 3600
        )
        if is_month and index.dtype.kind == "M":
            return f"{months}month"
    for unit, size in _UNITS.items():
        if step >= 0.97 * size and abs(step / size - round(step / size)) < 0.03:
            return f"{round(step / size)}{unit}"
    return f"{step:g}s"


def stretches(index: pd.Index, offsets: pd.Series | None = None) -> list[Stretch]:
    """Cut an axis where its logging rate changes, and find the rows that each part skips."""
    index, found = index.unique().sort_values(), []
    for first, last in _spans(paces(ticks_of(index))):
        part = index[first : last + 1]
        step = usual_step(part)
        try:
            absent = part[:0] if step is None else absent_stamps(part, step, 0, offsets)[0]
        except ValueError:
            absent = None
        found.append(Stretch(part[0], step, absent))
    return found


def between_readings(reading: Reading) -> pd.DataFrame:
    """The empty cells at which no reading was due, as their sensor is read less often."""
    sensors = reading.sensors
    seen = reading.table[sensors].notna().to_numpy()
    between = np.zeros(seen.shape, bool)
    for rows in reading.sites() if reading.has_axis and len(sensors) > 1 else ():
        order, index = pd.factorize(reading.table.index[rows], sort=True)
        own = np.zeros((len(index), len(sensors)), bool)
        own[order] = seen[rows]
        if len(index) < len(rows):
            np.logical_or.at(own, order, seen[rows])
        ticks, counts = ticks_of(index), np.cumsum(own.any(axis=1))
        is_sparse = counts[-1] > 2 * own.sum(axis=0).max()
        on_rounds = is_sparse and usual_step(index[own.any(axis=1)]) is None
        fewest = 1 if on_rounds else _FEWEST
        for j in np.flatnonzero((own[:-1] & ~own[1:]).sum(axis=0) >= fewest):
            pace = _slower_pace(ticks[own[:, j]], np.diff(counts[own[:, j]]), on_rounds)
            between[rows, j] = _not_due(ticks, own[:, j], pace)[order]
    return pd.DataFrame(between, reading.table.index, sensors, copy=False)


def _has_a_rhythm(passed: np.ndarray) -> bool:
    """Whether intervals of some length, in rows, are commoner than shorter ones and cover much of
    the record. Readings that are lost at random leave the shortest most often."""
    lengths, ordered = np.unique(passed[passed > 2]), np.sort(passed)
    half, low, high = (np.searchsorted(ordered, share * lengths) for share in (0.5, 0.8, 1.2))
    near = high - low
    return bool(
        (
            (near >= np.maximum(3 * (low - half), _STEADY)) & (near * lengths > passed.sum() / 5)
        ).any()
    )


def _slower_pace(own: np.ndarray, passed: np.ndarray, on_rounds: bool) -> np.ndarray:
    """`paces` of a sensor's readings, but NaN where it keeps up with the rows, of which each
    interval `passed` so many. One that is read `on_rounds`, in rows of its own, never does."""
    if len(own) < 2:
        return np.array([np.inf])
    pace = paces(own)
    for first, last in _spans(pace):
        if (passed[first:last] > 1).mean() < 0.75:
            pace[first:last] = np.nan
    if on_rounds or _has_a_rhythm(passed):  # people read instruments about, not exactly, weekly
        window = pd.DataFrame([np.diff(own), passed]).T.rolling(2 * _STEADY - 1, 1, center=True)
        step, rows = window.quantile(0.65, "lower").to_numpy().T
        pace = np.where(np.isnan(pace) & ((rows > 2) | on_rounds), step, pace)
    return pace


def _not_due(ticks: np.ndarray, seen: np.ndarray, pace: np.ndarray) -> np.ndarray:
    if np.isinf(pace[0]):
        return ~seen
    own, not_due = ticks[seen], np.zeros(len(ticks), bool)
    rows = np.flatnonzero(~seen)
    after = np.searchsorted(own, ticks[rows])
    step = pace[np.clip(after - 1, 0, len(pace) - 1)]
    rows, after, step = (part[~np.isnan(step)] for part in (rows, after, step))
    # A reading is due at each whole step from the last one, in the row nearest to then.
    last, following = own[np.maximum(after - 1, 0)], own[np.minimum(after, len(own) - 1)]
    due = last + np.rint((ticks[rows] - last) / step) * step
    is_clear = (np.abs(due - last) > step / 2) & (np.abs(due - following) > step / 2)
    is_inside = (due > ticks[0] - step / 10) & (due < ticks[-1] + step / 10)
    nearest = np.argsort(np.abs(ticks[rows] - due), kind="stable")
    not_due[rows[nearest]] = pd.Index(due[nearest]).duplicated() | ~(is_clear & is_inside)[nearest]
    return not_due
