"""The result of a fill of several sites."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from fastimpute.engine.result import WEAK, Imputation
from fastimpute.imputers.sites.explanation import SiteExplanation
from fastimpute.kernels.policy import Floats
from fastimpute.tables.fills import FALLBACK, UNFILLED
from fastimpute.tables.totals import Totals, totals_of


class SiteImputation(Imputation):
    """The fill of several sites. `sensors` sums over them, `sites` does not, and `cells` and
    `faults` have a column `site`."""

    _explanation: SiteExplanation

    @cached_property
    def sites(self) -> pd.DataFrame:
        """As `sensors`, with one row per site and column."""
        table, fills = self._explanation.table, self._fills
        said, stack = self._explanation.per_site.sort_index(), table.stack
        shape = len(table.lengths), stack.values.shape[1]
        places = stack.series[fills.rows] * shape[1] + fills.columns
        own = np.ravel_multi_index([said.index.get_level_values(k) for k in (0, 1)], shape)

        def total(weights: np.ndarray) -> Floats:
            return np.bincount(places, weights, np.prod(shape))[own]

        counts = {
            "observed": table.lengths[own // shape[1]] - total(np.ones(len(places))),
            "filled": total(fills.source >= FALLBACK),
            "fallback": total(fills.source == FALLBACK),
            "unfilled": total(fills.source == UNFILLED),
        }
        if fills.sd is not None and "expected_error" in said:
            cells, squares = counts["filled"], total(np.nan_to_num(fills.sd) ** 2)
            error = np.where(cells, np.sqrt(squares / cells.clip(1)), said["expected_error"])
            spread = pd.DataFrame(stack.values).groupby(stack.series).std(ddof=0).to_numpy()
            said["expected_error"], weak = error, error > WEAK * np.nan_to_num(spread.ravel()[own])
            said.insert(said.columns.get_loc("expected_error") + 1, "weak", weak)
        names = pd.Index(table.intake.columns).to_flat_index()[own % shape[1]]
        keys = table.sites.keys.to_flat_index()[own // shape[1]]
        index = pd.MultiIndex.from_arrays([keys, names], names=["site", "column"])
        return pd.DataFrame(counts, index).astype(np.int64).join(said.set_axis(index))

    @cached_property
    def sensors(self) -> pd.DataFrame:
        sensors = super().sensors
        if "weak" in sensors:  # at most of the sites
            weak = self.sites["weak"].groupby(level="column").mean() > 0.5
            sensors["weak"] = sensors.index.to_flat_index().isin(weak.index[weak])
        return sensors

    @cached_property
    def cells(self) -> pd.DataFrame:
        cells, sites = super().cells, self._explanation.table.sites
        cells.insert(0, "site", sites.keys.to_flat_index()[sites.codes[self._listed()[0]]])
        return cells

    @cached_property
    def row_labels(self) -> tuple[pd.Index, pd.Index | None]:
        sites = self._explanation.table.sites
        return sites.stamps, sites.keys.to_flat_index()[sites.codes]

    def with_fills(self, cells: pd.DataFrame) -> Self:
        result = super().with_fills(cells)
        vars(result).pop("sites", None)
        return result

    def aggregate(self, period: Any, how: str = "auto") -> Totals:
        """As for one site, with a row for each site and period."""
        table, fills, totals = self._explanation.table, self._fills, []
        statistics, departures = self._explanation.statistics(how), self._explanation.departures()
        cuts = np.searchsorted(fills.rows, table.stack.starts)
        for site in range(len(table.lengths)):
            rows, own = table.rows_at(site), fills.take(np.arange(*cuts[site : site + 2]))
            own.rows, whole = own.rows - rows.start, table.stack.values[rows].copy()
            whole[own.rows, own.columns] = own.values
            draws = None if departures is None else [own.values + departures[:, own.own]]
            given = table.stamps[rows], period, statistics, table.intake.columns
            totals.append(totals_of(whole, own, draws, self.level, *given))

        def joined(name: str) -> Any:
            frames = [getattr(own, name) for own in totals]
            return None if frames[0] is None else pd.concat(frames, keys=table.sites.keys)

        return Totals(joined("value"), joined("lower"), joined("upper"), totals[0].how)
