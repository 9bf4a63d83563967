"""Faulty readings that are found before the table is cut into parts, and never run across sites.

A wide part finds its own, but for those that a flag column names. Sites that share a model are too
short for that: they are levelled into one long series, which is searched once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastimpute.engine.review import Review, read_review
from fastimpute.faults.detector import Fault, Period, Readings
from fastimpute.imputers.sites.parts import review_of_site
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.methods.shared.grid import scales_of, usual_changes
from fastimpute.tables.axis import row_axis
from fastimpute.tables.containers import Container
from fastimpute.tables.stack import Stack
from fastimpute.tables.stacking import Stacked


def within_sites(faults: Sequence[Fault], stack: Stack) -> Iterator[Fault]:
    """The faults, cut at the seams and trimmed to their readings."""
    for fault in faults:
        rows = np.arange(fault.start, fault.end + 1)
        rows = rows[~np.isnan(stack.values[rows, fault.column])]
        for own in np.split(rows, np.flatnonzero(np.diff(stack.series[rows])) + 1):
            if len(own):
                yield fault._replace(start=int(own[0]), end=int(own[-1]), steps=())


def _chained(stack: Stack) -> Floats:
    """The values as one series at one scale, in which each site starts where the last one ended."""
    values, first, last = stack.values, stack.summary.first, stack.summary.last
    if ((scales := scales_of(stack, usual_changes(stack))) != 1).any():
        values = values / stack.by_row(scales)
    columns = np.arange(values.shape[1])
    opening, closing = (np.where(last < 0, 0.0, values[end, columns]) for end in (first, last))
    # Each column keeps the level of its first site, so that a counter stays above zero.
    levels = np.cumsum(closing - opening, axis=0) - closing + opening[0]
    return values + stack.by_row(levels)


def chained_readings(stack: Stack, roles: list[str]) -> Readings:
    """For the detector. Kinds that lie on fixed values would lose them, and are not searched."""
    kinds = [role if role in ("continuous", "skewed", "counter") else "" for role in roles]
    return Readings(_chained(stack), row_axis(len(stack.at)), kinds)


def of_the_table(faults: Sequence[Fault], stack: Stack, rows: Ints, used: Ints) -> list[Fault]:
    """Those of the chained series that are faults of a site, by the table's `rows` and columns.

    Its levels mean nothing, and a site that never moves has no fault.
    """
    kept = []
    for fault in within_sites([f for f in faults if f.name != "drift"], stack):
        moves = stack.summary.change[stack.series[fault.start], fault.column] > 0
        start, end = rows[[fault.start, fault.end]].tolist()
        if start >= 0 and moves:
            kept.append(fault._replace(column=int(used[fault.column]), start=start, end=end))
    return kept


def among(periods: Sequence[Period], rows: Ints, used: Ints) -> Iterator[Period]:
    """Periods of the table, by their places among its `rows` and `used` columns."""
    for column, *ends in periods:
        if column in used:
            first, last = np.searchsorted(rows, ends).tolist()
            yield int(np.searchsorted(used, column)), first, last


class _Stamped(Container):
    def __init__(self, columns: list[Any], stamps: Any) -> None:
        self.columns, self.index = columns, stamps


def review_by_rows(review: Any, table: Stacked, sites: Ints) -> Review:
    """The user's periods for some sites, as rows of the stacked table."""
    found: tuple[list[Period], list[Period]] = [], []
    for site in sites.tolist() if review is not None else ():
        if len(listed := review_of_site(review, table.sites.keys[site])):
            rows = table.rows_at(site)
            stamped = _Stamped(table.intake.columns, table.stamps[rows])
            own = read_review(
                listed, replace(table.intake, container=stamped, rows=None, places=None)
            )
            for periods, more in zip(found, own, strict=True):
                periods += [(j, first + rows.start, last + rows.start) for j, first, last in more]
    return Review(*found)
