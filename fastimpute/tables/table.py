"""Readings in order: as the pipeline sees them, and standardised for a method."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from fastimpute.kernels.cell_rules import History
from fastimpute.kernels.columns import (
    ColumnSummary,
    SiteSummary,
    gap_cells,
    gap_ends,
    summarise,
    summarise_sites,
)
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.tables.axis import Axis
from fastimpute.tables.gaps import GapEnds, Spans, Variogram


@dataclass(frozen=True)
class Table:
    """`values` (rows, columns) has NaN for gaps. Its rows are sorted by site, then along the axis.

    Unless the rows are `ordered`, their order says nothing and must not be used. `earlier` is each
    site's state before its first row here, if the table comes after a fit.
    """

    values: Floats
    axis: Axis
    columns: Sequence[Hashable] = ()
    ordered: bool = True
    earlier: History | None = None

    def shelve(self, rebuild: Callable[[], Floats]) -> None:
        """Free the values until they are next read. `rebuild` gives them again, and must pickle."""
        vars(self).pop("values", None)
        vars(self)["_make_values"] = rebuild

    if not TYPE_CHECKING:  # which would accept any attribute

        def __getattr__(self, name: str) -> Floats:
            if name == "values":
                vars(self)[name] = self._make_values()
            return super().__getattribute__(name)

    @property
    def starts(self) -> Ints:
        """Site k has the rows from `starts[k]` to `starts[k + 1]`."""
        return self.axis.starts

    @cached_property
    def missing(self) -> Bools:
        return np.isnan(self.values)

    @cached_property
    def gaps(self) -> tuple[Ints, Ints]:
        """Rows and columns of the missing cells, in the order of `values[missing]`."""
        return gap_cells(self.values)

    @cached_property
    def gap_places(self) -> tuple[Ints, Ints]:
        """The site and the column of each gap."""
        return self.axis.site_of[self.gaps[0]], self.gaps[1]

    @cached_property
    def spans(self) -> Spans:
        """The gaps, with the readings of the same site around each."""
        before, after = gap_ends(*self.gaps, self.values.shape)
        if len(self.axis.seams):
            sites = self.gap_places[0]
            before[before < self.starts[sites]] = -1
            after[after >= self.starts[sites + 1]] = -1
        return Spans(*self.gaps, before, after)

    @cached_property
    def summary(self) -> ColumnSummary:
        return summarise(self.values)

    @cached_property
    def site_summary(self) -> SiteSummary:
        return summarise_sites(self.values, self.starts)

    def history(self) -> History:
        """The state before the first rows, which is blank unless they come after a fit."""
        if self.earlier:
            return self.earlier
        steps = self.axis.site_steps
        last, last_at = np.full((2, len(steps), self.values.shape[1]), np.nan)
        return History(steps * np.nan, steps, last, last_at, np.zeros(last.shape, np.int64))

    def ending(self) -> History:
        """The state after the last rows."""
        at, ends = self.axis.at, self.starts[1:, None] - 1
        rows = self.site_summary.last if len(self.axis.seams) else self.summary.last[None]
        last = np.where(rows < 0, np.nan, self.values[rows, np.arange(rows.shape[1])])
        rows_since = ends - np.maximum(rows, self.starts[:-1, None] - 1)
        last_at = np.where(rows < 0, np.nan, at[rows])
        return History(at[ends[:, 0]], self.axis.site_steps, last, last_at, rows_since)

    def gap_ends(self, spans: Spans) -> GapEnds:
        """The readings around some of the gaps. The one before may be the last at `fit`."""
        back, ahead = spans.distances(self.axis.at)
        start = np.where(spans.before < 0, np.nan, self.values[spans.before, spans.columns])
        end = np.where(spans.after < 0, np.nan, self.values[spans.after, spans.columns])
        if len(opens := (spans.before < 0).nonzero()[0]):
            history, rows = self.history(), spans.rows[opens]
            places = self.axis.site_of[rows], spans.columns[opens]
            last, since = history.last[places], self.axis.at[rows] - history.last_at[places]
            is_known = ~np.isnan(last + since)
            start[opens[is_known]] = last[is_known]
            back[opens[is_known]] = since[is_known]
        return GapEnds(start, end, back, ahead)

    def by_row(self, of_sites: Floats) -> Floats:
        """Repeat each site's entry for all of its rows."""
        return np.repeat(of_sites, np.diff(self.starts), axis=0)

    def with_values(self, values: Floats) -> Self:
        return replace(self, values=values)

    def along(self, axis: Axis, ordered: bool, earlier: History | None = None) -> "Table":
        """The same values on another axis. Their summary is not computed again."""
        table = Table(self.values, axis, self.columns, ordered, earlier)
        vars(table)["summary"] = self.summary
        return table

    def of_columns(self, columns: Ints) -> "Table":
        names = [self.columns[j] for j in columns.tolist()] if self.columns else ()
        earlier = self.earlier and history_of_columns(self.earlier, columns)
        return Table(self.values.take(columns, axis=1), self.axis, names, self.ordered, earlier)

    def rows_of(self, sites: Ints) -> tuple[Ints, Ints]:
        """The rows of some sites, and where each site starts among those."""
        lengths = np.diff(self.starts)[sites]
        starts = np.append(0, lengths.cumsum())
        return np.arange(starts[-1]) + np.repeat(self.starts[sites] - starts[:-1], lengths), starts


@dataclass(frozen=True, kw_only=True)
class StandardTable(Table):
    """What a method sees. Never write to its `values`.

    Numeric columns are standardised as at `fit`: a reading is `center + scale * value`. A label
    column holds codes below its `n_labels`, which is 0 for numbers. At `fit` every column varies;
    later rows may hold anything, down to one row with no reading.

    Columns with one `origin` come from one of the user's, and are always lost together.
    `variogram` is that at `fit`, and `limits` (2, columns) are those that the user declared.
    Few fills need the history, so it is standardised only when `standard_history` is called.
    """

    center: Floats
    scale: Floats
    n_labels: Ints
    is_driver: Bools
    origin: Ints
    variogram: Variogram
    limits: Floats
    standard_history: Callable[[], History] | None = field(default=None, repr=False)

    def history(self) -> History:
        return self.standard_history() if self.standard_history else super().history()


def history_of_columns(history: History, columns: Ints | slice) -> History:
    end, step, last, last_at, rows_since = history
    return History(end, step, last[:, columns], last_at[:, columns], rows_since[:, columns])
