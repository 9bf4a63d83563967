"""The rows that a partition borrows from those around it, so that its fills are as in one table.

They are the nearest rows and, for a sensor that is out at the edge, the rows around the far end of
its gap, however many partitions away that is.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Bools, Ints
from fastimpute.tables.codes import LOGGER_CODES

_FEWEST_ROWS = 64  # of each site, where many share the margin
_WHOLE_GAP = 4  # margins; of a gap that ends further away, only the rows around its end are kept


class Borrowed(NamedTuple):
    """Some `rows` on one side of an edge, in the table's order, and the `distances` to it."""

    rows: Any
    distances: Ints

    def moved(self, rows: int) -> "Borrowed":
        return Borrowed(self.rows, self.distances + rows)


class Edges(NamedTuple):
    """What a partition lends to the earlier ones and to the later ones."""

    head: Borrowed
    tail: Borrowed
    length: int


def surroundings(
    edges: list[Any], behind: Callable, ahead: Callable, before: Any = None, after: Any = None
) -> Iterator[tuple[Any, Any]]:
    """For each partition, what it borrows from before it and after it, by `Overlap`'s two steps."""
    befores, afters = [before], [after]
    for earlier, later in zip(edges[:-1], edges[:0:-1], strict=True):
        befores.append(behind(befores[-1], earlier))
        afters.append(ahead(afters[-1], later))
    return zip(befores, afters[::-1], strict=True)


@dataclass(frozen=True)
class Overlap:
    """`margin` rows on each side, shared among the sites in `groups`. `codes` are no readings."""

    margin: int
    groups: Sequence[Hashable] = ()
    codes: Sequence[float] = ()

    def edges(self, part: Any) -> Edges:
        rows = np.arange(len(part))
        head, tail = Borrowed(part, rows + 1), Borrowed(part, len(part) - rows)
        return Edges(self._trimmed(head), self._trimmed(tail), len(part))

    def behind(self, before: Borrowed | None, edges: Edges) -> Borrowed:
        """What a partition passes on to the next, given what it borrows from `before` it."""
        if before is None:
            return edges.tail
        return self._trimmed(_joined(before.moved(edges.length), edges.tail))

    def ahead(self, after: Borrowed | None, edges: Edges) -> Borrowed:
        if after is None:
            return edges.head
        return self._trimmed(_joined(edges.head, after.moved(edges.length)))

    def sites_of(self, rows: Any) -> Ints:
        if not self.groups or not len(rows):
            return np.zeros(len(rows), np.int64)
        return np.asarray(rows.groupby(list(self.groups), observed=True, dropna=False).ngroup())

    def _is_read(self, rows: Any) -> Bools:
        table = pd.DataFrame(rows).select_dtypes("number")
        values = table.to_numpy(np.float64, na_value=np.nan)
        is_read = ~np.isnan(values)
        for code in (*LOGGER_CODES, *self.codes):
            is_read &= values != code
        return is_read

    def _trimmed(self, side: Borrowed) -> Borrowed:
        if len(side.rows) <= self.margin:
            return side
        sites, is_read = self.sites_of(side.rows), self._is_read(side.rows)
        margin, kept = max(self.margin // (sites.max() + 1), _FEWEST_ROWS), []
        order = np.lexsort((side.distances, sites))
        for rows in np.split(order, np.flatnonzero(np.diff(sites[order])) + 1):
            kept.append(rows[:margin])
            for nearest in np.unique(is_read[rows].argmax(axis=0)):
                reach, is_near = margin // 2, side.distances[rows[nearest]] < _WHOLE_GAP * margin
                kept.append(rows[0 if is_near else max(nearest - reach, 0) : nearest + reach])
        rows = np.unique(np.concatenate(kept))
        return Borrowed(side.rows.iloc[rows], side.distances[rows])

    def widened(
        self, part: Any, before: Borrowed | None, after: Borrowed | None
    ) -> tuple[Any, slice]:
        """The partition among its borrowed rows, and where it lies."""
        nothing = Borrowed(part.iloc[:0], np.empty(0, np.int64))
        before, after = before or nothing, after or nothing
        whole = concatenated([before.rows, part, after.rows])
        places = np.r_[-before.distances, : len(part), len(part) - 1 + after.distances]
        start, sites = len(before.rows), self.sites_of(whole)
        if not (is_wanted := np.isin(sites, sites[start : start + len(part)])).all():
            whole, places, start = whole[is_wanted], places[is_wanted], is_wanted[:start].sum()
        if numbers_rows(whole.index):
            is_unbroken = places[-1] - places[0] == len(places) - 1
            whole = whole.set_axis(
                pd.RangeIndex(len(places)) if is_unbroken else places - places[0]
            )
        return whole, slice(start, start + len(part))


def numbers_rows(index: pd.Index) -> bool:
    """Whether whole numbers only count the rows, as they do afresh in each file of a folder."""
    if index.dtype.kind not in "iu" or index.name is not None:
        return False
    return not (index.is_monotonic_increasing and index.is_unique)


def concatenated(parts: list[Any]) -> Any:
    return pd.concat([part for part in parts if len(part)] or parts[:1])


def _joined(earlier: Borrowed, later: Borrowed) -> Borrowed:
    rows = concatenated([earlier.rows, later.rows])
    return Borrowed(rows, np.append(earlier.distances, later.distances))
