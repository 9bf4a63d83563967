"""Many series laid end to end, with the sums and gap ends that stay within each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fastimpute.kernels.columns import gap_cells, gap_ends
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.stacks import SeriesSummary, describe_series
from fastimpute.tables.gaps import Spans


@dataclass(frozen=True)
class Stack:
    """Series k has the rows of `values` from `starts[k]` to `starts[k + 1]`, in order of `at`."""

    values: Floats
    at: Floats
    starts: Ints

    @cached_property
    def series(self) -> Ints:
        """The series of each row."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @cached_property
    def spans(self) -> Spans:
        rows, columns = gap_cells(self.values)
        before, after = gap_ends(self.values)
        own = self.series[rows]
        before[before < self.starts[own]] = -1
        after[after >= self.starts[own + 1]] = -1
        return Spans(rows, columns, before, after)

    @cached_property
    def steps(self) -> Floats:
        """The usual distance between the rows of each series."""
        steps = np.diff(self.at, append=np.nan)
        steps[self.starts[1:] - 1] = np.nan
        if not np.nanmax(np.abs(steps - self.step), initial=0) > 1e-6 * self.step:
            return np.full(len(self.starts) - 1, self.step)
        return np.asarray(pd.Series(steps).groupby(self.series).median().fillna(self.step))

    @cached_property
    def gap_places(self) -> tuple[Ints, Ints]:
        """The series and the column of each gap."""
        return self.series[self.spans.rows], self.spans.columns

    @cached_property
    def step(self) -> float:
        """The usual distance between the rows of a series."""
        steps = np.delete(np.diff(self.at), self.starts[1:-1] - 1)
        return float(np.median(steps)) if len(steps) else 1.0

    @cached_property
    def summary(self) -> SeriesSummary:
        return describe_series(self.values, self.starts)

    def by_row(self, of_series: Floats) -> Floats:
        return np.repeat(of_series, np.diff(self.starts), axis=0)

    def rows_of(self, series: Ints) -> tuple[Ints, Ints]:
        """The rows of some series, and where each starts among those."""
        lengths = np.diff(self.starts)[series]
        starts = np.append(0, lengths.cumsum())
        return np.arange(starts[-1]) + np.repeat(self.starts[series] - starts[:-1], lengths), starts

    def with_values(self, values: Floats) -> "Stack":
        stack = replace(self, values=values)
        vars(stack).update(
            {name: vars(self)[name] for name in vars(self).keys() & {"series", "step"}}
        )
        return stack

    def of_columns(self, columns: Ints) -> "Stack":
        is_all = len(columns) == self.values.shape[1]
        return self if is_all else self.with_values(self.values.take(columns, axis=1))
