"""Which candidates a table gets, and all of them at work on some rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from fastimpute.imputers.auto import rowwise, series
from fastimpute.imputers.auto.evidence import Evidence
from fastimpute.imputers.auto.panel import Panel, each_sensor
from fastimpute.imputers.auto.rowwise import RowModel, Rows, learn_rows
from fastimpute.imputers.auto.series import Series, SeriesModel
from fastimpute.imputers.auto.series_learning import LearningSeries
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.models.indicators import Indicators, learn_indicators
from fastimpute.models.missforest import Settings
from fastimpute.tables.axis import Axis

Outcome = TypeVar("Outcome")
_WIDEST_NORMAL, _WIDEST_FOREST, _SMALL_TABLE = 200, 64, 100_000


class Plan(NamedTuple):
    """The families of candidates to run. The series take the `columns`, with labels `widened`."""

    series: bool
    rows: bool
    forest: bool
    n_labels: Ints
    is_driver: Bools
    columns: Ints
    widened: Indicators

    @property
    def names(self) -> tuple[str, ...]:
        return series.CANDIDATES * self.series + rowwise.CANDIDATES * self.rows

    @property
    def prior(self) -> Floats:
        weights = np.array(series.PRIOR_WEIGHTS * self.series + rowwise.PRIOR_WEIGHTS * self.rows)
        return np.asarray(weights / weights.sum())

    @property
    def origin(self) -> Ints:
        """The table's column behind each sensor of the series."""
        return self.columns[self.widened.origin]

    def for_series(self, values: Floats) -> Floats:
        whole = len(self.columns) == values.shape[1]
        return self.widened.widen(values if whole else values[:, self.columns])


def _disorder(y: Floats) -> tuple[float, float]:
    """Half the mean squared change between readings over their variance, and its chance spread.

    It is near 1 when order says nothing. The outer readings are drawn in, or spikes would decide.
    """
    ordered = np.sort(y)
    y = y.clip(ordered[len(y) // 30], ordered[-1 - len(y) // 30])
    if len(y) < series.FEWEST_READINGS or not y.std():
        return np.nan, np.nan
    return float(np.mean(np.diff(y) ** 2) / (2 * y.var())), len(y) ** -0.5


def make_plan(sample: Floats, n_labels: Ints, is_driver: Bools) -> Plan:
    """Series models if any sensor follows the row order, and row models unless most do closely."""
    numbers = np.flatnonzero(n_labels == 0)
    found = [_disorder(y[~np.isnan(y)]) for y in sample.T[numbers]]
    disorder, chance = np.reshape([pair for pair in found if pair[0] >= 0], (-1, 2)).T
    cells, width = sample.size, len(numbers)
    in_order = bool((disorder < np.maximum(1 - 4 * chance, 0.3)).any())
    closely = in_order and np.mean(disorder < 0.3) >= 0.5
    by_rows = not closely and (width <= _WIDEST_NORMAL or bool(n_labels.any()))
    by_rows &= sample.shape[1] > 1 or not width
    forest = by_rows and (width <= _WIDEST_FOREST or cells <= _SMALL_TABLE or bool(n_labels.any()))
    columns = np.flatnonzero((n_labels == 0) | is_driver)
    widened = learn_indicators(sample[:, columns], n_labels[columns])
    return Plan(in_order or not by_rows, by_rows, forest, n_labels, is_driver, columns, widened)


@dataclass
class Fitted:
    series: SeriesModel | None
    rows: RowModel | None


@dataclass
class Candidates:
    plan: Plan
    series: Series | None
    rows: Rows | None
    shape: tuple[int, ...]
    n_jobs: int | None

    @classmethod
    def learn(
        cls, plan: Plan, values: Floats, axis: Axis, forest: Settings, seed: int, n_jobs: int | None
    ) -> "Candidates":
        """The series' regressions are learnt as `evidence` is asked for, sensor by sensor."""
        ready = cls(plan, None, None, values.shape, n_jobs)
        if plan.rows:
            model = learn_rows(values, plan.n_labels, forest if plan.forest else None, seed, n_jobs)
            ready.rows = Rows(model, values, n_jobs)
        if plan.series:
            is_driver = plan.is_driver[plan.origin]
            ready.series = LearningSeries(plan.for_series(values), axis, is_driver, n_jobs)
        return ready

    @classmethod
    def apply(
        cls, plan: Plan, fitted: Fitted, values: Floats, axis: Axis, n_jobs: int | None
    ) -> "Candidates":
        ready = cls(plan, None, None, values.shape, n_jobs)
        if fitted.rows is not None:
            ready.rows = Rows(fitted.rows, values, n_jobs)
        if fitted.series is not None:
            values = plan.for_series(values)
            timeline = fitted.series.clock.timeline(axis, values)
            ready.series = Series(fitted.series, Panel(values, timeline, n_jobs))
        return ready

    @property
    def fitted(self) -> Fitted:
        series, rows = self.series, self.rows
        return Fitted(series.model if series else None, rows.model if rows else None)

    def each(self, task: Callable[[int, Evidence], Outcome]) -> list[Outcome]:
        """Run a task on each numeric column and its evidence."""
        numbers = np.flatnonzero(self.plan.n_labels == 0).tolist()
        places = np.searchsorted(self.plan.origin, numbers).tolist()

        def run(k: int) -> Outcome:
            parts = [self.series.evidence(places[k])] if self.series else []
            parts += [self.rows.evidence(numbers[k])] if self.rows else []
            fills = np.vstack([part.fills for part in parts])
            return task(numbers[k], parts[0]._replace(fills=fills))

        return each_sensor(run, (self.shape[0], len(numbers)), self.n_jobs)
