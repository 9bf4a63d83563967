"""A method on many short sites: it learns from all, about their means, and fills each alone.

`auto` has an autoregression for the purpose. The others learn from the sites laid end to end.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastimpute.kernels.columns import summarise
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.methods.base import FillMethod, Model
from fastimpute.methods.shared.learning import learn_short_series
from fastimpute.methods.shared.model import ShortSeriesModel
from fastimpute.tables.axis import Axis
from fastimpute.tables.fills import FALLBACK, PLAIN_SOURCES, WEAK, Fills, HeldOut
from fastimpute.tables.gaps import Variogram
from fastimpute.tables.table import StandardTable

SOURCE = "shared autoregression"
_STATIC = 1e-9  # of a column's SD: one that moves less within a site only describes the site


@dataclass(frozen=True)
class SharedFit:
    """`spread` is each column's SD within a site, and `step` the usual distance between rows.

    `auto` has the `autoregression`, for the columns of numbers, and `usual_sd`, its error on
    hidden readings. Any other method has its usual state in `by_method`.
    """

    spread: Floats
    step: float
    autoregression: ShortSeriesModel | None = None
    usual_sd: Floats | None = None
    by_method: Any = None

    def moves(self, table: StandardTable) -> Bools:
        return (self.spread > _STATIC) & (table.n_labels == 0)


@dataclass
class SharedModel(Model[SharedFit]):
    method: FillMethod

    @property
    def guesses_levels(self) -> bool:
        """Whether it fills a column that a site never read. A method for series cannot."""
        return self.method.infers or not self.method.uses_axis

    def learn(self, table: StandardTable) -> SharedFit:
        return self._learn(table)[0]

    def learn_and_estimate(self, table: StandardTable) -> tuple[SharedFit, Fills]:
        fitted, held_out = self._learn(table)
        return fitted, replace(self.estimate(fitted, table), held_out=held_out)

    def warnings(self, fitted: SharedFit) -> list[str]:
        return [] if self.method.infers else self.method.warnings(fitted.by_method)

    def _learn(self, table: StandardTable) -> tuple[SharedFit, HeldOut | None]:
        spread = summarise(table.values - table.by_row(table.site_summary.mean)).sd
        fitted = SharedFit(spread, table.axis.step)
        if not self.method.infers:
            centred = replace(_centred(table, fitted)[0], ordered=self.method.uses_axis)
            return replace(fitted, by_method=self.method.learn(centred)), None
        numbers = np.flatnonzero(fitted.moves(table))
        given = table.of_columns(numbers), table.origin[numbers], self.method.draw_seed()
        if not len(numbers) or (learnt := learn_short_series(*given)) is None:
            return fitted, None
        held_out = learnt[1]._replace(columns=numbers[learnt[1].columns])
        fitted = replace(fitted, autoregression=learnt[0], usual_sd=held_out.usual_sd(len(spread)))
        order = np.argsort(held_out.columns, kind="stable")
        return fitted, HeldOut._make(part[order] for part in held_out)

    def estimate(self, fitted: SharedFit, table: StandardTable) -> Fills:
        estimate = self._by_autoregression if self.method.infers else self._by_method
        fills = estimate(fitted, table)
        is_unread = (table.spans.before < 0) & (table.spans.after < 0)
        is_label = table.n_labels[fills.columns] > 0
        is_left = np.isnan(fills.values)
        if len(cells := np.flatnonzero(is_left & is_label & ~is_unread)):
            _hold_labels(fills, cells, table, fitted.step, self.method.level)
        if len(cells := np.flatnonzero(is_left & ~is_label & is_unread)):
            fills.fall_back(cells, np.zeros(len(cells)), np.ones(len(cells)), self.method.level)
        return fills

    def _by_autoregression(self, fitted: SharedFit, table: StandardTable) -> Fills:
        columns, margin = table.gaps[1], 0.0
        values, sd = np.full((2, len(columns)), np.nan)
        weak = np.zeros(len(columns), bool)
        if fitted.autoregression is not None and len(columns):
            moves = fitted.moves(table)
            numbers = table if moves.all() else table.of_columns(np.flatnonzero(moves))
            cells = slice(None) if moves.all() else moves[columns]
            values[cells], sd[cells], weak[cells] = fitted.autoregression.predict(numbers)
            margin = fitted.autoregression.margin(self.method.level)
        return Fills(
            *table.gaps,
            values,
            lower=values - margin * sd,
            upper=values + margin * sd,
            names=(*PLAIN_SOURCES, SOURCE),
            sd=sd,
            weak=weak | (sd > WEAK * fitted.spread[columns]),
            per_column={"models": [SOURCE] * len(fitted.spread)},
            usual_sd=fitted.usual_sd,
        )

    def _by_method(self, fitted: SharedFit, table: StandardTable) -> Fills:
        centred, means, units = _centred(table, fitted)
        if self.method.uses_axis:  # each site starts at 0
            at = centred.axis.at - table.by_row(centred.axis.at[table.starts[:-1]])
            centred = replace(centred, axis=Axis(at, "rows", seams=table.axis.seams), ordered=True)
        fills = self.method.estimate(fitted.by_method, centred)
        shift, unit = means[table.gap_places], units[fills.columns]
        for name, part in fills.arrays(("values", "lower", "upper", "draws")).items():
            setattr(fills, name, shift + unit * part)
        # A column that describes the site is best told by the site's other rows.
        is_read = (table.spans.before >= 0) | (table.spans.after >= 0)
        fills.values[(fitted.spread <= _STATIC)[fills.columns] & is_read] = np.nan
        if not self.method.uses_axis:  # its fallback knew no order
            fills.values[fills.source == FALLBACK] = np.nan
        return fills


def _centred(table: StandardTable, fitted: SharedFit) -> tuple[StandardTable, Floats, Floats]:
    """The sites as one, each about its means and on an axis in steps.

    Also returns those means (sites, columns), and the new unit of each column.
    """
    moves = fitted.moves(table)
    means = np.where(moves, table.site_summary.mean, 0.0)
    units = np.where(moves, fitted.spread, 1.0)
    centred = replace(
        table,
        values=(table.values - table.by_row(means)) / units,
        axis=Axis(table.axis.as_one_site().at / fitted.step, "rows"),
        ordered=False,
        scale=table.scale * units,
        variogram=Variogram(table.variogram.lags / fitted.step, table.variogram.gamma / units**2),
        limits=np.full_like(table.limits, [[-np.inf], [np.inf]]),
        standard_history=None,
    )
    return centred, means, units


def _hold_labels(
    fills: Fills, cells: Ints, table: StandardTable, step: float, level: float
) -> None:
    """Give these cells the label of the nearer reading.

    Its chance is that of a Markov chain, which draws a label afresh as often as readings suggest.
    """
    ends, columns = table.gap_ends(table.spans.take(cells)), fills.columns[cells]
    fills.fall_back(cells, ends.nearest(), np.zeros(len(cells)), level)
    changes = np.delete(np.diff(table.values, axis=0), table.axis.seams - 1, axis=0)
    pairs, same = (np.count_nonzero(part, axis=0) for part in (~np.isnan(changes), changes == 0))
    blind = 1 / np.maximum(table.n_labels, 2)
    memory = np.maximum((same + blind) / (pairs + 1) - blind, 0) / (1 - blind)
    kept = memory[columns] ** (np.minimum(ends.back, ends.ahead) / step)
    if fills.confidence is None:
        fills.confidence = np.full(len(fills.values), np.nan)
    fills.confidence[cells] = blind[columns] + (1 - blind[columns]) * kept
