"""Sums and means per period, with bounds."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.tables.fills import Fills
from fastimpute.tables.intake import Intake
from fastimpute.tables.words import DIRECTION, MEAN, RISE


@dataclass(frozen=True)
class Totals:
    """A row a period and a column a sensor. `how` names what each column holds.

    `lower` and `upper` are None if the method has no bounds.
    """

    value: pd.DataFrame
    lower: pd.DataFrame | None
    upper: pd.DataFrame | None
    how: pd.Series


def _periods_of(stamps: pd.Index, period: Any) -> tuple[pd.Index, Ints]:
    """The periods that rising `stamps` span, and the one in which each lies."""
    if isinstance(stamps, pd.DatetimeIndex | pd.TimedeltaIndex):
        counts = pd.Series(0, stamps).resample(period).size()
        return counts.index, np.repeat(np.arange(len(counts)), counts.to_numpy())
    if isinstance(period, str) or not period > 0 or stamps.dtype.kind not in "iuf":
        raise ValueError(
            f"The table has no dates, so a period is a length along its axis, not {period!r}."
        )
    starts, places = np.unique(stamps.to_numpy() // period * period, return_inverse=True)
    return pd.Index(starts, name=stamps.name), places


def _periods_by_site(intake: Intake, period: Any) -> tuple[pd.Index, Ints]:
    """As `_periods_of`, with the periods of each site after those of the site before."""
    if intake.sites is None:
        return _periods_of(intake.stamps, period)
    indexes, places, count = [], [], 0
    for start, stop in itertools.pairwise(intake.table.starts.tolist()):
        index, within = _periods_of(intake.stamps[start:stop], period)
        indexes.append(pd.Series(0, index))
        places.append(count + within)
        count += len(index)
    return pd.concat(indexes, keys=intake.sites.keys).index, np.concatenate(places)


def _terms(values: Floats, how: str) -> np.ndarray:
    """What each of some cells adds to its period's total; they are the last axis."""
    return np.exp(1j * np.radians(values)) if how == DIRECTION else values


def _rises(y: Floats, starts: Ints) -> Floats:
    """A counter's rise up to each row. After a reset, that is the reading itself if it started
    from zero, as far as a rise of that size is usual."""
    rises = np.diff(y, prepend=y[..., :1])
    rises[..., starts[1:-1]] = 0 * y[..., starts[1:-1]]
    largest = np.fmax.reduce(rises, axis=-1, keepdims=True)
    return np.where(rises < 0, np.where(y <= largest, y, 0), rises)


class _Totaller:
    """The totals of one column `y`, for other values in its filled `rows`."""

    def __init__(
        self, y: Floats, rows: Ints, periods: Ints, count: int, how: str, starts: Ints
    ) -> None:
        from scipy.sparse import csr_array

        self._y, self._rows, self._how, self._starts = y, rows, how, starts
        sizes = np.bincount(periods, minlength=count)
        weights = (1 / sizes[periods]) if how == MEAN else np.ones(len(y))
        self._adding = csr_array((weights, (periods, np.arange(len(y)))), (count, len(y)))
        self._whole = self._adding @ (_rises(y, starts) if how == RISE else _terms(y, how))
        self._whole[sizes == 0] = np.nan
        self.value = self._finished(self._whole)
        if how == DIRECTION:
            start = -180 if np.fmin.reduce(y) < 0 else 0
            self.value = (self.value - start) % 360 + start

    def _finished(self, totals: np.ndarray) -> Floats:
        return np.degrees(np.angle(totals)) if self._how == DIRECTION else totals

    def departures(self, fills: Floats) -> Floats:
        """How far the totals (tables, periods) move, with `fills` (tables, filled rows) instead."""
        y, rows, how = self._y, self._rows, self._how
        if how == RISE:
            tables = np.tile(y, (len(fills), 1))
            tables[:, rows] = fills
            return (self._adding @ _rises(tables, self._starts).T).T - self._whole
        moves = (self._adding[:, rows] @ (_terms(fills, how) - _terms(y[rows], how)).T).T
        if how != DIRECTION:
            return moves
        return np.degrees(np.angle((self._whole + moves) * np.conj(self._whole)))

    def outer_departures(self, lower: Floats, upper: Floats) -> Floats:
        """The least and the most that they move within the fills' bounds, if all err together."""
        if self._how == RISE:  # only the fills at the ends of a period count
            margins = np.zeros(len(self._y))
            margins[self._rows] = upper - lower
            firsts, stops = self._adding.indptr[:-1], self._adding.indptr[1:]
            before = np.where(np.isin(firsts, self._starts), firsts, firsts - 1)
            return np.outer([-1, 1], margins[before] + margins[(stops - 1).clip(0)])
        return np.sort(self.departures(np.array([lower, upper])), axis=0)


def _bounds_of(
    totallers: dict[int, _Totaller], fills: Fills, batches: Iterable[Floats] | None, level: float
) -> dict[int, Floats]:
    """(2, periods) for each column: quantiles over `batches` of draws, or the outer bounds."""
    cells: dict[int, Bools] = {j: fills.columns == j for j in totallers}
    if batches is None:
        lower, upper = np.array([fills.lower, fills.upper])
        ends = {
            j: totaller.outer_departures(lower[cells[j]], upper[cells[j]])
            for j, totaller in totallers.items()
        }
    else:
        found = [
            [totaller.departures(draws[:, cells[j]]) for j, totaller in totallers.items()]
            for draws in batches
        ]
        tails = 0.5 - level / 2, 0.5 + level / 2
        ends = {
            j: np.quantile(np.vstack(parts), tails, axis=0, method="weibull")
            for j, *parts in zip(totallers, *found, strict=True)
        }
    return {
        j: totaller.value + np.array([np.minimum(ends[j][0], 0), np.maximum(ends[j][1], 0)])
        for j, totaller in totallers.items()
    }


def totals_of(
    filled: Floats,
    fills: Fills,
    batches: Iterable[Floats] | None,
    level: float | None,
    intake: Intake,
    period: Any,
    statistics: dict[int, str],
) -> Totals:
    """`statistics` says what to make of each of some columns of the sorted table `filled`."""
    index, periods = _periods_by_site(intake, period)
    names = pd.Index([intake.table.columns[j] for j in statistics])
    totallers = {
        j: _Totaller(
            filled[:, j],
            fills.rows[fills.columns == j],
            periods,
            len(index),
            how,
            intake.table.starts,
        )
        for j, how in statistics.items()
    }

    def frame(parts: list[Floats]) -> pd.DataFrame:
        return pd.DataFrame(np.reshape(parts, (len(names), len(index))).T, index, names)

    value, how = (
        frame([totaller.value for totaller in totallers.values()]),
        list(statistics.values()),
    )
    if level is None:
        return Totals(value, None, None, pd.Series(how, names))
    bounds = _bounds_of(totallers, fills, batches, level).values()
    lower, upper = (frame([ends[side] for ends in bounds]) for side in range(2))
    return Totals(value, lower, upper, pd.Series(how, names))
