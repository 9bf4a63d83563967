"""The list of faults as the user reads it, and as they hand it back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.faults.detector import Fault, Period
from fastimpute.kernels.policy import Bools, Ints
from fastimpute.messages import Message, Option
from fastimpute.tables.axis import coordinates
from fastimpute.tables.intake import Intake
from fastimpute.tables.sites import site_name

SET_ASIDE, REPLACED, FOLLOWED, LISTED = "set aside", "replaced", "followed", "listed"
REJECTED, OUTSIDE_LIMITS = "rejected", "outside limits"
FLAGGED, STRAY_ZERO = "flagged", "stray zero"
_REJECT, _VOUCH = ("reject", "rejected", ""), ("vouch", "vouched", "accept", "accepted")


def fault_frame(faults: Sequence[Fault], actions: Sequence[str], intake: Intake) -> pd.DataFrame:
    """A row a fault, with the action taken on each. Several sites are listed one after another."""
    columns, starts, ends = np.reshape([fault[:3] for fault in faults], (-1, 3)).astype(np.int64).T
    listed = pd.DataFrame(
        {
            "sensor": pd.Index(intake.table.columns).to_flat_index()[columns],
            "start": intake.stamps[starts],
            "end": intake.stamps[ends],
            "fault": pd.array([fault.name for fault in faults], str),
            "action": pd.array(list(actions), str),
            "size": np.array([fault.size for fault in faults], float),
            "reason": pd.array([fault.reason for fault in faults], str),
        }
    )
    if intake.sites is None:
        return listed
    sites = intake.table.axis.site_of[starts]
    listed.insert(0, "site", intake.sites.keys.to_flat_index()[sites])
    return listed.take(np.lexsort((ends, starts, columns, sites))).reset_index(drop=True)


class Verdict(NamedTuple):
    """A row of the user's review. `site` is None if it applies to all."""

    column: int
    start: Any
    end: Any
    vouches: bool
    site: Any = None

    def period(self, stamps: pd.Index) -> tuple[float, float]:
        """Where it starts and ends on an axis with such `stamps`."""
        first, last = _place(self.start, stamps, False), _place(self.end, stamps, True)
        return first - 1e-9, last + 1e-9


class Review(NamedTuple):
    """The verdicts, as rows of a table."""

    rejected: Sequence[Period] = ()
    vouched: Sequence[Period] = ()

    def vouched_rows(self, column: int, rows: int) -> Bools:
        marked = np.zeros(rows, bool)
        for j, start, end in self.vouched:
            marked[start : end + 1] |= j == column
        return marked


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
    """The rows whose action is "reject" (or empty) or "vouch". Our own actions change nothing."""
    if review is None:
        return []
    listed = pd.DataFrame(review).rename(columns=lambda name: str(name).strip().lower())
    needed = ["sensor", "start", "end", "action"]
    if absent := [name for name in needed if name not in listed]:
        raise _refusal(f"must be a copy of the list of faults, but has no column {absent[0]!r}.")
    places, verdicts = {str(name): j for j, name in enumerate(columns)}, []
    for sensor, start, end, action, site in listed.reindex(columns=[*needed, "site"]).to_numpy(
        object
    ):
        action = "" if pd.isna(action) else str(action).strip().lower()
        if action in (SET_ASIDE, REPLACED, FOLLOWED, LISTED) or pd.isna(sensor):
            continue
        if action not in _REJECT + _VOUCH:
            raise _refusal(f"has the action {action!r}. Write 'reject' or 'vouch'.")
        if str(sensor) not in places:
            raise _refusal(f"names {sensor!r}, which is no column of the table.")
        site = None if pd.isna(site) is True or site == "" else site_name(site)
        verdicts.append(Verdict(places[str(sensor)], start, end, action in _VOUCH, site))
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
    rejected: list[Period] = []
    vouched: list[Period] = []
    for verdict in read_verdicts(review, intake.table.columns):
        rows = _rows_of(verdict, intake)
        by_site = np.split(rows, np.searchsorted(rows, intake.table.axis.seams))
        for run in by_site if intake.table.ordered else rows[:, None]:
            if len(run):
                periods = vouched if verdict.vouches else rejected
                periods.append((verdict.column, int(run[0]), int(run[-1])))
    return Review(rejected, vouched)
