"""The list of faults as the user reads it, and as they hand it back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.faults.detector import Fault, Period
from fastimpute.kernels.policy import Bools
from fastimpute.messages import Message, Option
from fastimpute.tables.axis import coordinates
from fastimpute.tables.intake import Intake

SET_ASIDE, REPLACED, FOLLOWED, LISTED = "set aside", "replaced", "followed", "listed"
_REJECT, _VOUCH = ("reject", "rejected", ""), ("vouch", "vouched", "accept", "accepted")


def fault_frame(
    faults: Sequence[Fault], actions: Sequence[str], stamps: pd.Index, names: list[Any]
) -> pd.DataFrame:
    """A row a fault, with the action taken on each."""
    columns, starts, ends = np.reshape([fault[:3] for fault in faults], (-1, 3)).astype(np.int64).T
    listed = {
        "sensor": pd.Index(names).to_flat_index()[columns],
        "start": stamps[starts],
        "end": stamps[ends],
        "fault": pd.array([fault.name for fault in faults], str),
        "action": pd.array(list(actions), str),
    }
    return pd.DataFrame(listed)


def fault_list(faults: Sequence[Fault], intake: Intake, actions: Sequence[str]) -> pd.DataFrame:
    """`actions` are those for a fault that is followed, and for one that is void."""
    taken = [actions[fault.void] for fault in faults]
    return fault_frame(faults, taken, intake.sorted_stamps(), intake.columns)


def review_frame(review: Any) -> pd.DataFrame:
    return pd.DataFrame(review).rename(columns=lambda name: str(name).strip().lower())


class Review(NamedTuple):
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


def read_review(review: Any, intake: Intake) -> Review:
    """The periods whose action is "reject" (or empty) and "vouch". Ours change nothing."""
    if review is None:
        return Review()
    listed = review_frame(review)
    if absent := [name for name in ("sensor", "start", "end", "action") if name not in listed]:
        raise _refusal(f"must be a copy of the list of faults, but has no column {absent[0]!r}.")
    stamps, places = intake.sorted_stamps(), {str(name): j for j, name in enumerate(intake.columns)}
    is_numbered = stamps.dtype.kind in "iufmM"
    at = coordinates(stamps) if is_numbered else np.empty(0)
    found: tuple[list[Period], list[Period]] = [], []
    for sensor, start, end, action in listed[["sensor", "start", "end", "action"]].to_numpy(object):
        action = "" if pd.isna(action) else str(action).strip().lower()
        if action in (SET_ASIDE, REPLACED, FOLLOWED, LISTED) or pd.isna(sensor):
            continue
        if action not in _REJECT + _VOUCH:
            raise _refusal(f"has the action {action!r}. Write 'reject' or 'vouch'.")
        if str(sensor) not in places:
            raise _refusal(f"names {sensor!r}, which is no column of the table.")
        if is_numbered:
            first, last = _place(start, stamps, False), _place(end, stamps, True)
            if last < first and intake.ordered:
                raise _refusal(
                    f"has a period of {sensor!r} that ends before it starts, at {start}."
                )
            rows = np.flatnonzero((at >= first - 1e-9) & (at <= last + 1e-9))
        else:
            rows = np.flatnonzero(stamps.astype(str).isin([str(start), str(end)]))
        spans = [rows] if intake.ordered else rows[:, None]
        found[action in _VOUCH].extend(
            (places[str(sensor)], int(own[0]), int(own[-1])) for own in spans if len(own)
        )
    return Review(*found)
