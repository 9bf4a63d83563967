"""The list of faults as the user reads it, and as they hand it back."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.faults.detector import Fault, Period, Review
from fastimpute.faults.jumps import STEP
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.messages import Message, Option
from fastimpute.tables.axis import coordinates
from fastimpute.tables.intake import Intake
from fastimpute.tables.sites import site_name
from fastimpute.tables.table import Table

SET_ASIDE, REPLACED, FOLLOWED, LISTED = "set aside", "replaced", "followed", "listed"
REJECTED, OUTSIDE_LIMITS = "rejected", "outside limits"
FLAGGED, STRAY_ZERO = "flagged", "stray zero"
DEAD_EPOCH, BREAK = "dead epoch", "break"
_ACTIONS = dict.fromkeys([SET_ASIDE, REPLACED, FOLLOWED, LISTED], "")
_ACTIONS |= dict.fromkeys(["reject", "rejected", ""], "reject")
_ACTIONS |= dict.fromkeys(["vouch", "vouched", "accept", "accepted"], "vouch")
_NEEDED = ["sensor", "start", "end", "action"]
_OURS = [*_NEEDED, "site", "fault", "size", "reason", "last sensor"]


def fault_frame(
    faults: Sequence[Fault], actions: Sequence[str], intake: Intake, review: Any
) -> pd.DataFrame:
    """A row a fault, with the action taken on it and what the user's `review` remarks of it.
    Several sites are listed one after another."""
    columns, starts, ends = np.reshape([fault[:3] for fault in faults], (-1, 3)).astype(np.int64).T
    listed = pd.DataFrame(
        {
            "sensor": pd.Index(intake.table.columns).to_flat_index()[columns],
            "start": intake.stamps[starts],
            "end": intake.stamps[ends],
            "fault": pd.array([fault.name for fault in faults], str),
            "action": pd.array(list(actions), str),
            "size": _sizes(faults, intake.table),
            "reason": pd.array([fault.reason for fault in faults], str),
        }
    )
    for verdict in read_verdicts(review, intake.table.columns):
        rows = _rows_of(verdict, intake) if verdict.remarks else np.empty(0)
        overlaps = rows.searchsorted(starts) < rows.searchsorted(ends, "right")
        for name, remark in verdict.remarks.items():
            earlier = listed.get(name, pd.Series(None, listed.index, object))
            listed[name] = earlier.mask(overlaps & (columns == verdict.column), remark)
    if (is_wide := listed["fault"].isin((DEAD_EPOCH, BREAK))).any():  # one row for all its columns
        events = listed[is_wide].groupby(["start", "end", "reason"])
        listed.insert(1, "last sensor", events["sensor"].transform("last"))
        listed.loc[is_wide, "size"] = events["size"].transform(lambda sizes: max(sizes, key=abs))
        listed = listed[~(is_wide & listed.duplicated(["start", "end", "reason"]))]
    if intake.sites is None:
        return listed.reset_index(drop=True)
    sites = intake.table.axis.site_of[starts]
    listed.insert(0, "site", intake.sites.keys.to_flat_index()[sites])
    return listed.take(np.lexsort((ends, starts, columns, sites))).reset_index(drop=True)


def _sizes(faults: Sequence[Fault], table: Table) -> Floats:
    """That of a void fault is its farthest reading, less the line between the sound ones."""
    sizes = np.array([fault.size for fault in faults], float)
    void: dict[int, list[tuple[int, slice]]] = defaultdict(list)
    for k, fault in enumerate(faults):
        void[fault.column] += [(k, slice(fault.start, fault.end + 1))] * fault.void
    places = np.arange(len(table.values)) + 1e12 * table.axis.site_of
    for j, stretches in void.items():
        y, is_sound = table.values[:, j], ~np.isnan(table.values[:, j])
        for _, rows in stretches:
            is_sound[rows] = False
        if stretches and is_sound.any():
            line = np.interp(places, places[is_sound], y[is_sound])
            errors = np.nan_to_num(y - (line if table.ordered else np.median(y[is_sound])))
            for k, rows in stretches:
                sizes[k] = errors[rows][np.abs(errors[rows]).argmax()]
    return sizes


class Verdict(NamedTuple):
    """A row of the user's review. `site` is None if it applies to all.

    Its `action` is "reject", "vouch", "step", or "" if it only has `remarks` in further columns.
    """

    column: int
    start: Any
    end: Any
    action: str
    site: Any
    remarks: dict[Any, Any]

    def period(self, stamps: pd.Index) -> tuple[float, float]:
        """Where it starts and ends on an axis with such `stamps`."""
        first, last = _place(self.start, stamps, False), _place(self.end, stamps, True)
        return first - 1e-9, last + 1e-9


def _refusal(cause: str) -> ValueError:
    return ValueError(Message(Option("review"), f" {cause}"))


def _place(cell: Any, stamps: pd.Index, is_end: bool) -> float:
    """Where a start or an end lies on the axis. An empty one is open, and a day is whole."""
    if pd.isna(cell) or cell == "":
        return np.inf if is_end else -np.inf
    try:
        if isinstance(stamps, pd.TimedeltaIndex):
            return float(coordinates(pd.TimedeltaIndex([cell]))[0])
        if not isinstance(stamps, pd.DatetimeIndex):
            return float(cell)
        stamp = pd.to_datetime(cell, format="ISO8601")
        if is_end and isinstance(cell, str) and len(cell.strip()) <= len("2024-01-31"):
            stamp = pd.Period(cell.strip()).end_time.floor("s")
        stamp = stamp if stamp.tz else stamp.tz_localize(stamps.tz, ambiguous=not is_end)
        return float(coordinates(pd.DatetimeIndex([stamp]))[0])
    except (TypeError, ValueError):
        raise _refusal(f"has {cell!r} for a row. Write it like {stamps[0]}.") from None


def read_verdicts(review: Any, columns: Sequence[Any]) -> list[Verdict]:
    """The rows that say something. An empty action rejects, unless the row adds a step."""
    if review is None:
        return []
    given = pd.DataFrame(review)
    listed = given.rename(columns=lambda name: str(name).strip().lower())
    if absent := [name for name in _NEEDED if name not in listed]:
        raise _refusal(f"must be a copy of the list of faults, but has no column {absent[0]!r}.")
    places, verdicts = {str(name): j for j, name in enumerate(columns)}, []
    further = given.loc[:, ~listed.columns.isin(_OURS) & ~listed.columns.str.match("unnamed|$")]
    rows = listed.reindex(columns=_OURS).to_numpy(object)
    for k, (sensor, start, end, word, site, fault, *_) in enumerate(rows):
        word = "" if pd.isna(word) else str(word).strip().lower()
        remarks = further.iloc[k].dropna().to_dict() if further.size else {}
        if pd.isna(sensor):
            continue
        if (action := _ACTIONS.get(word)) is None:
            raise _refusal(f"has the action {word!r}. Write 'reject' or 'vouch'.")
        if word in (FOLLOWED, LISTED, "") and str(fault).strip().lower() == STEP:
            action, end = STEP, start if pd.isna(end) or end == "" else end
        if str(sensor) not in places and action:
            raise _refusal(f"names {sensor!r}, which is no column of the table.")
        if str(sensor) in places and (action or remarks):
            site = None if pd.isna(site) is True or site == "" else site_name(site)
            verdicts.append(Verdict(places[str(sensor)], start, end, action, site, remarks))
    return verdicts


def _rows_of(verdict: Verdict, intake: Intake) -> Ints:
    stamps, table = intake.stamps, intake.table
    if stamps.dtype.kind in "iufmM":
        (first, last), at = verdict.period(stamps), coordinates(stamps)
        if last < first and table.ordered:
            name = table.columns[verdict.column]
            raise _refusal(
                f"has a period of {name!r} that ends before it starts, at {verdict.start}."
            )
        is_within = (at >= first) & (at <= last)
    else:
        is_within = stamps.astype(str).isin([str(verdict.start), str(verdict.end)])
    if intake.sites and verdict.site is not None:
        is_named = [verdict.site in (site_name(key), str(key)) for key in intake.sites.keys]
        is_within &= np.array(is_named)[table.axis.site_of]
    return np.flatnonzero(is_within)


def read_review(review: Any, intake: Intake) -> Review:
    periods: dict[str, list[Period]] = defaultdict(list)
    for verdict in read_verdicts(review, intake.table.columns):
        rows = _rows_of(verdict, intake)
        by_site = np.split(rows, np.searchsorted(rows, intake.table.axis.seams))
        for run in by_site if intake.table.ordered else rows[:, None]:
            if len(run):
                periods[verdict.action].append((verdict.column, int(run[0]), int(run[-1])))
    return Review(periods["reject"], periods["vouch"], periods[STEP])
