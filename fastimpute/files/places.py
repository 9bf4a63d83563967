"""Where the rows of a result lie: at which site, and in what order along the axis."""

from typing import Any

import numpy as np
import pandas as pd

from fastimpute.engine.result import Imputation
from fastimpute.kernels.policy import Ints


class Places:
    """`sites` gives each site's rows along the axis. A table of one site has the key None."""

    def __init__(self, result: Imputation) -> None:
        self.stamps, self.site_of = result.row_labels
        stamps = self.stamps
        self._is_sorted = stamps.dtype.kind in "iufmM" or isinstance(stamps, pd.PeriodIndex)
        self.is_numbered = stamps.dtype.kind == "i" and stamps.equals(pd.RangeIndex(len(stamps)))
        order = stamps.argsort(kind="stable") if self._is_sorted else np.arange(len(stamps))
        self.sites: dict[Any, Ints] = {None: order}
        if self.site_of is not None:
            codes, keys = self.site_of.factorize()
            order = order[np.argsort(codes[order], kind="stable")]
            self.sites = dict(zip(keys, np.split(order, np.bincount(codes).cumsum()), strict=False))
        self.order = order

    def labels(self, rows: Ints) -> pd.Index:
        """The stamps of `rows`. Rows that have none count from 1, as a reader does."""
        return (self.stamps[rows] + 1 if self.is_numbered else self.stamps[rows]).to_flat_index()

    def rows_of(self, periods: pd.DataFrame) -> list[Ints]:
        """The rows of each period, from its `start` to its `end`, at its `site` if it has one."""
        found, sites = [], periods.get("site", [None] * len(periods))
        stamps = {site: self.stamps[self.sites[site]].to_flat_index() for site in set(sites)}
        for site, start, end in zip(sites, periods["start"], periods["end"], strict=True):
            own = stamps[site]
            if self._is_sorted:
                first, stop = own.searchsorted(start), own.searchsorted(end, "right")
            else:
                first, stop = np.flatnonzero(own.isin([start, end]))[[0, -1]] + [0, 1]
            found.append(self.sites[site][first:stop])
        return found
