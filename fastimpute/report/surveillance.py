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


class Surveillance:
    """The `traces` of a result, with their expected values and their rows in the period."""

    def __init__(self, filled: FilledTable, since: Any = None) -> None:
        self.filled, self.traces, self.since = filled, Traces(filled), since
        table = filled.reading.table
        in_period = period_since(since, table, filled.places.stamps)
        self.period = pd.DataFrame(in_period, columns=table.columns)
        self._expected = filled.frame(filled.result.expected)
        self._departure = filled.frame(filled.result.departure)
        # A storm or a drawdown is no departure: only what responds to such things is judged.
        kinds = filled.result.sensors["kind"].drop(filled.result.drivers)
        self._judged = set(kinds.index[kinds.isin(("continuous", "skewed"))])

    def trace(self, name: Any, site: Any = None) -> Trace:
        rows, trace = self.traces.rows_of(site), self.traces.of(name, site)
        trace = trace._replace(in_period=self.period[name].to_numpy()[rows])
        if name not in self._judged:
            return trace
        expected = self._expected[name].to_numpy(float)[rows]
        departure = self._departure[name].to_numpy(float)[rows]
        return trace._replace(expected=expected, departure=departure)

    def _reading(self, name: Any, site: Any, trace: Trace, k: int) -> str:
        place = self.filled.places.labels(self.traces.rows_of(site)[[k]])[0]
        word = "on" if self.traces.abscissa.kind == "time" else "at"
        decimals = self.filled.decimals.get(name, ANY_DECIMALS)
        return f"{fixed(trace.values[k], decimals)} {word} {text_of(place)}"

    def extremes(self, name: Any, site: Any, trace: Trace) -> Iterator[str]:
        """Sentences on the lowest and highest sound readings, in the period and before it."""
        is_split = trace.in_period.any() and not trace.in_period.all()
        titles = ("In the period", "Before it") if is_split else ("Readings", "Readings")
        for title, part in zip(titles, (trace.in_period, ~trace.in_period), strict=True):
            if len(rows := np.flatnonzero(part & trace.is_sound)) and not trace.is_angle:
                ends = rows[[trace.values[rows].argmin(), trace.values[rows].argmax()]]
                low, high = (self._reading(name, site, trace, k) for k in ends)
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

    def _stretches(self, name: Any, site: Any, trace: Trace, faults: list[Any]) -> Iterator[Any]:
        """A name, a reason and rows of the trace, for each fault, departure and new extreme."""
        rows, is_listed = self.traces.rows_of(site), np.zeros(len(trace.at), bool)
        for fault in faults:
            is_listed |= (here := np.isin(rows, fault["rows"]))
            if not fault["again"]:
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
                    earlier = fixed(side * record, self.filled.decimals.get(name, ANY_DECIMALS))
                    yield f"new {end}", f"The {end}est before was {earlier}.", peak

    def findings(self) -> pd.DataFrame:
        """The stretches that reach into the period, by the sum of their departures there."""
        filled, found, faults = self.filled, [], dict[Any, list[Any]]()
        # A fault of several columns is listed once, under its last.
        marked = filled.faults.assign(again=filled.faults.index.duplicated("last"))
        for fault in marked.to_dict("records"):
            faults.setdefault((fault["sensor"], fault.get("site")), []).append(fault)
        kinds = filled.result.sensors["kind"]
        names = kinds.index[kinds.isin(KINDS)]
        is_unusual = (self._departure[names].abs() > UNUSUAL).to_numpy()
        for (j, name), (site, at_site) in product(enumerate(names), filled.places.sites.items()):
            listed = faults.get((name, site), [])
            if not (self.since or listed or is_unusual[at_site, j].any()):
                continue
            trace = self.trace(name, site)
            for what, reason, rows in self._stretches(name, site, trace, listed):
                if trace.in_period[rows].any():
                    ends = filled.places.labels(self.traces.rows_of(site)[rows[[0, -1]]])
                    said = {"sensor": name, "site": site, "finding": what, "start": ends[0]}
                    found.append(said | {"end": ends[1], **_worst(trace, rows), "reason": reason})
        needed = ["weight", "sensor", "site", "finding"]
        frame = pd.DataFrame(found, columns=None if found else needed)
        if self.traces.abscissa.kind != "time":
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
