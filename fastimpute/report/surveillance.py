"""What an engineer must see first: the readings of a period that are not as expected."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.filled import FilledTable
from fastimpute.files.marks import ANY_DECIMALS, Mark, fixed
from fastimpute.files.parsing.cells import text_of
from fastimpute.files.wording import counted, refusal
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.recognition import KINDS
from fastimpute.messages import Option
from fastimpute.report.traces import UNUSUAL, Trace, Traces, title_of
from fastimpute.tables.gaps import runs_of
from fastimpute.tables.order import labelled_dates

# A departure is listed if it lasts so many readings, or passes so many SDs.
_LASTING, _FAR = 5, 6.0
_WILD = 20.0  # the most SDs that a reading counts, so that no spike outranks a lasting change


def period_since(since: Any, table: pd.DataFrame, stamps: pd.Index) -> Bools:
    """The cells from the date `since` on, by the dates of the rows or else of the columns."""
    if since is None:
        return np.broadcast_to(True, table.shape)
    by_row = labelled_dates(stamps)
    dates = labelled_dates(table.columns) if by_row is None else by_row
    start = pd.to_datetime(since, format="ISO8601", errors="coerce")
    if dates is None:
        raise refusal(Option("since"), " needs a table with dates.")
    if pd.isna(start):
        raise refusal(Option("since"), f" takes a date such as 2024-01-31, not {since!r}.")
    is_later = np.asarray(dates.tz_localize(None) >= start.tz_localize(None))
    if not is_later.any():
        raise refusal(Option("since"), f" lies after the last date, {text_of(dates.max())}.")
    return np.broadcast_to(is_later if by_row is None else is_later[:, None], table.shape)


class Surveillance(Traces):
    """The traces of a result, with their expected values and their rows in the period."""

    def __init__(self, filled: FilledTable, since: Any = None) -> None:
        super().__init__(filled)
        self.since = since
        table = filled.reading.table
        in_period = period_since(since, table, filled.places.stamps)
        self.period = pd.DataFrame(in_period, columns=table.columns)
        self._expected = filled.frame(filled.result.expected)
        self._departure = filled.frame(filled.result.departure)
        # A storm or a drawdown is no departure: only what responds to such things is judged.
        kinds = filled.result.sensors["kind"].drop(filled.result.drivers)
        self._judged = set(kinds.index[kinds.isin(("continuous", "skewed"))])

    def trace(self, name: Any, site: Any = None) -> Trace:
        trace = Trace(self, name, site)
        trace.in_period = self.period[name].to_numpy()[trace.rows]
        if name in self._judged:
            trace.expected = self._expected[name].to_numpy(float)[trace.rows]
            trace.departure = self._departure[name].to_numpy(float)[trace.rows]
        return trace

    def _as_read(self, trace: Trace, value: float) -> str:
        return fixed(value, self.filled.decimals.get(trace.name, ANY_DECIMALS))

    def extremes(self, trace: Trace) -> Iterator[str]:
        """Sentences on the lowest and highest sound readings, in the period and before it."""
        word = "on" if self.abscissa.kind == "time" else "at"
        is_split = trace.in_period.any() and not trace.in_period.all()
        titles = ("In the period", "Before it") if is_split else ("Readings", "Readings")
        for title, part in zip(titles, (trace.in_period, ~trace.in_period), strict=True):
            if len(rows := np.flatnonzero(part & trace.is_sound)) and not trace.is_angle:
                ends = rows[[trace.values[rows].argmin(), trace.values[rows].argmax()]]
                low, high = (
                    f"{self._as_read(trace, trace.values[k])} {word} {text_of(place)}"
                    for k, place in zip(
                        ends, self.filled.places.labels(trace.rows[ends]), strict=True
                    )
                )
                yield f"{title}: lowest {low}, highest {high}."

    def unread(self) -> list[str]:
        """The sensors that have rows in the period, but no reading."""
        period, marks = self.period, self.filled.marks
        is_read = period.to_numpy() & (marks.to_numpy() == Mark.OBSERVED)
        return [
            title_of(name, site)
            for site, rows in self.filled.places.sites.items()
            for name in period.columns[period.any() & ~is_read[rows].any(axis=0)]
        ]

    def _stretches(self, trace: Trace) -> Iterator[tuple[str, str, Ints]]:
        """A name, a reason and rows of the trace, for each fault, departure and new extreme."""
        is_listed = np.zeros(len(trace.at), bool)
        for fault in trace.faults:
            is_listed |= (here := np.isin(trace.rows, fault["rows"]))
            if fault["is_listed"]:
                reason = f"{fault['reason']} It is {fault['action']}."
                yield fault["fault"], reason, np.flatnonzero(here)
        read = np.flatnonzero(np.isfinite(trace.departure))
        sound = np.flatnonzero(trace.is_sound & trace.in_period)
        before = trace.values[trace.is_sound & ~trace.in_period]
        for side, way, end in ((1, "above", "high"), (-1, "below", "low")):
            z = side * trace.departure[read]
            # A run lasts while it keeps to half the threshold.
            for start, length in zip(*runs_of(z > UNUSUAL / 2), strict=True):
                run = slice(start, start + length)
                count = int(np.sum(z[run] > UNUSUAL))
                if (count >= _LASTING or z[run].max() > _FAR) and is_listed[read[run]].mean() < 0.5:
                    reason = f"Past {UNUSUAL:g} SDs in {counted(count, 'reading')}."
                    yield f"{way} expected", reason, read[run]
            if len(before) and len(sound) and not trace.is_angle:
                peak, record = sound[[np.argmax(side * trace.values[sound])]], np.max(side * before)
                if side * trace.values[peak] > record:
                    earlier = self._as_read(trace, side * record)
                    yield f"new {end}", f"The {end}est before was {earlier}.", peak

    def findings(self) -> pd.DataFrame:
        """The stretches that reach into the period, by the sum of their departures there."""
        filled, found = self.filled, []
        kinds = filled.result.sensors["kind"]
        names = kinds.index[kinds.isin(KINDS)]
        is_unusual = (self._departure[names].abs() > UNUSUAL).to_numpy()
        for (j, name), (site, at_site) in product(enumerate(names), filled.places.sites.items()):
            if not (self.since or self.faults[name, site] or is_unusual[at_site, j].any()):
                continue
            trace = self.trace(name, site)
            for what, reason, rows in self._stretches(trace):
                if trace.in_period[rows].any():
                    ends = filled.places.labels(trace.rows[rows[[0, -1]]])
                    said = {"sensor": name, "site": site, "finding": what, "start": ends[0]}
                    found.append(said | {"end": ends[1], **_worst(trace, rows), "reason": reason})
        needed = ["weight", "sensor", "site", "finding"]
        frame = pd.DataFrame(found, columns=None if found else needed)
        if self.abscissa.kind != "time":
            frame["ongoing"] = None
        return frame.sort_values("weight", ascending=False, kind="stable").drop(columns="weight")


def _worst(trace: Trace, rows: Ints) -> dict[str, Any]:
    rows = rows[trace.in_period[rows]]
    sizes: Floats = np.nan_to_num(np.abs(trace.departure[rows]))
    k = rows[sizes.argmax()]
    is_read = trace.is_sound | np.isfinite(trace.faulty)
    return {
        "ongoing": "yes" if not is_read[rows[-1] + 1 :].any() else "no",
        "reading": trace.values[k] if np.isnan(trace.faulty[k]) else trace.faulty[k],
        "expected": trace.expected[k],
        "SDs": trace.departure[k].round(1),
        # A driver has no departures, yet its new extreme may explain those of all others.
        "weight": np.minimum(sizes, _WILD).sum() or UNUSUAL,
    }
