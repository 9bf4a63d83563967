"""A table of several sites in order: by site, and within each along the axis."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fastimpute.kernels.columns import summarise
from fastimpute.kernels.policy import Ints
from fastimpute.tables.axis import Axis, sort_rows
from fastimpute.tables.intake import Intake
from fastimpute.tables.sites import Sites
from fastimpute.tables.stack import Stack


@dataclass
class Stacked:
    """The `stack` has a series for each of `sites.keys`, and the values of the `intake`.

    So `intake.as_given` puts an array like them back in the user's order.
    """

    intake: Intake
    sites: Sites
    stack: Stack

    @cached_property
    def stamps(self) -> pd.Index:
        """The date or position of each row of the stack."""
        rows = self.intake.rows
        if rows is None:
            return self.sites.stamps
        return self.sites.stamps[np.unique(rows, return_index=True)[1]]

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.stack.starts)

    def rows_at(self, site: int) -> slice:
        return slice(*self.stack.starts[site : site + 2].tolist())


def stacked(intake: Intake, sites: Sites) -> Stacked:
    """Sort an intake that was taken in as unordered. A site's rows with one stamp are merged."""
    codes, at, values, rows = sites.codes, sites.axis.at, intake.values, None
    changes = np.diff(codes)
    if not ((changes > 0) | ((changes == 0) & (np.diff(at) > 0))).all():
        moments, ranks = np.unique(at, return_inverse=True)
        places = Axis((codes * len(moments) + ranks).astype(np.float64), "position")
        values, places, rows = sort_rows(values, places, _Places(sites), intake.columns)
        codes, ranks = np.divmod(places.at.astype(np.int64), len(moments))
        at, intake = moments[ranks], replace(intake, summary=summarise(values))
    stack = Stack(values, at, np.searchsorted(codes, np.arange(len(sites.keys) + 1)))
    ordered = replace(
        intake, values=values, axis=replace(sites.axis, at=at), rows=rows, ordered=True
    )
    return Stacked(ordered, sites, stack)


@dataclass
class _Places:
    """Names a given row in a message."""

    sites: Sites

    def __getitem__(self, row: int) -> str:
        return f"{self.sites.stamps[row]} of {self.sites.keys[self.sites.codes[row]]}"
