"""Iterated partial least squares: each sensor is regressed on its environment."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.anchored.anchors import (
    ESTIMATE_SIZE,
    FOLDS,
    VALUE,
    VARIANCE,
    Models,
    blank_models,
    calibrate,
    estimate_gaps,
)
from fastimpute.kernels.anchored.pls_rounds import (
    BY_PRESS,
    BY_Q2,
    PLS_PASSES,
    PLSStream,
    Rules,
    iterate_pls,
    settle_pls,
    step_pls,
)
from fastimpute.kernels.anchored.working import PLACE, WorkingTable
from fastimpute.kernels.pls import add_fold_grams
from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.kernels.simd import DOUBLES, whole_lanes
from fastimpute.kernels.threads import run_tasks
from fastimpute.methods.anchored.working import RecentRows, ending_of, learning_rows, working_table
from fastimpute.methods.base import FillMethod, Tracker
from fastimpute.methods.factors import TREND, Factors, learn_factors
from fastimpute.methods.neighbours import closest_columns, often_read_with
from fastimpute.options import check_between, check_choice, check_count, check_flag
from fastimpute.tables.axis import Axis
from fastimpute.tables.fills import Fills, normal_fills
from fastimpute.tables.table import StandardTable

_COMPONENT_RULES = {"auto": BY_PRESS, "q2": BY_Q2}
_NEIGHBOURS = 12
_DIAGNOSTICS = ("components", "rounds", "r2", "r2_held_out", "r2_with_fills")
_LEAST_READINGS = 2 * FOLDS
_CLOSE = 0.9
_Q2_FOLDS = 10
_THREADED_CELLS = 100_000


@dataclass
class IteratedPLS:
    """The inputs of `models` are columns, and then factors."""

    factors: Factors
    models: Models
    diagnostics: Floats


def _with_factors(table: StandardTable, factors: Factors) -> tuple[WorkingTable, list[Ints]]:
    """As `working_table`, with the factors as further columns."""
    work, pieces = working_table(table, len(factors.names))
    _update_factors(work, factors, table.axis)
    return work, pieces


def _update_factors(work: WorkingTable, factors: Factors, axis: Axis) -> None:
    places = slice(-len(factors.names), None)
    drivers = work.values[:, factors.drivers]
    sd = np.abs(work.sd[:, factors.drivers])
    work.values[:, places] = factors.of_drivers(drivers, axis)
    if sd.any():
        work.sd[:, places] = np.abs(factors.of_drivers(drivers + sd, axis) - work.values[:, places])


def _r_squared(X: Floats, y: Floats) -> Floats:
    centred, response = X - X.mean(axis=0), y - y.mean()
    spreads = (centred**2).sum(axis=0) * (response @ response)
    return np.asarray((response @ centred) ** 2 / (spreads + 1e-300))


def _trusted_rows(X: Floats, sd: np.ndarray, y: Floats) -> np.ndarray:
    """The rows to fit on. Those whose inputs are poor stand-ins are left out, but at most half."""
    r2 = _r_squared(X, y)
    blur = sd**2 @ r2 / (r2.sum() + 1e-300)
    return np.asarray(blur <= max(0.1 * (1 - r2.max()), np.median(blur)))


def _precision(G: Floats, shift: Floats) -> Floats:
    """[-Λ × means, Λ] for the inputs' precision Λ, with a ridge that grows as rows are few."""
    p = len(shift)
    n = G[p + 1, p + 1]
    means = G[:p, p + 1] / n
    ridge = 1e-6 + (0.1 * p / n) ** 2
    inverse = np.linalg.inv(G[:p, :p] / n - np.outer(means, means) + ridge * np.eye(p))
    return np.column_stack([-inverse @ (means + shift), inverse])


def _fit_column(
    sample: WorkingTable, j: int, inputs: Ints, rules: Rules, anchor: bool, fitted: IteratedPLS
) -> None:
    is_read, p = sample.sd[:, j] == 0, len(inputs)
    everywhere, m = sample.values[:, inputs], int(is_read.sum())
    X, y = everywhere[is_read], sample.values[is_read, j]
    trusted = np.ones(m, bool)
    if m >= 2 * _LEAST_READINGS:
        trusted = _trusted_rows(X, sample.sd[:, inputs][is_read], y)
    rows = np.flatnonzero(trusted)
    stacked = as_array(np.vstack([X[rows], everywhere[~is_read]]))
    response = np.concatenate([y[rows], np.zeros(len(is_read) - m)])
    width, cuts = whole_lanes(p + 2), np.arange(FOLDS + 1) * len(rows) // FOLDS
    grams = np.zeros((FOLDS + 1, width, width))
    for f, stop in enumerate([*cuts[1:], len(stacked)]):
        add_fold_grams(stacked, response, int(cuts[f]), int(stop), grams[f : f + 1])
    selection = grams[:FOLDS]
    if rules.components == BY_Q2:  # Q² stands for leave-one-out, so its folds are interleaved
        selection = np.zeros((_Q2_FOLDS, width, width))
        add_fold_grams(stacked, response, 0, len(rows), selection)
    found = np.zeros((FOLDS + 1, width))
    iterate_pls(grams, selection, p, rules, found, fitted.diagnostics[j])
    coef = fitted.models.coef[j, : p + 1, : FOLDS + 1]
    coef[0] = found[:, p + 1] + response[0] - found[:, :p] @ stacked[0]
    coef[1:] = found[:, :p].T
    fitted.models.inputs[j, :p] = inputs
    is_sensor = inputs < len(fitted.diagnostics)
    if is_sensor.sum() > 1:
        precision = _precision(grams[:FOLDS].sum(axis=0), stacked[0])
        fitted.models.precision[j, :p, : p + 1] = precision * is_sensor[:, None]
    series = np.zeros((3 + FOLDS, m + DOUBLES))
    series[:3, :m] = sample.at[is_read], y, trusted
    series[3:, :m] = (coef[0, 1:] + X @ coef[1:, 1:]).T
    edges = np.concatenate([[0], rows[cuts[1:-1]], [m]])
    lag_table = fitted.models.lag_tables[j]
    calibrate(series[0], series[1], series[3:], series[2], edges, anchor, lag_table)


class _PLSTracker(NamedTuple):
    stream: PLSStream
    recent: RecentRows

    def step(self, row: Floats, at: float, out: Floats) -> None:
        step_pls(self.stream, *self.recent.next_row(), row, at, out)


@dataclass(frozen=True)
class PLSModels:
    """Each column's model, and the last rows of the fit, from which a stream starts."""

    pls: IteratedPLS
    ending: WorkingTable


@dataclass(kw_only=True, repr=False, eq=False)
class PLS(FillMethod[PLSModels]):
    """Fill sensors from water level, weather, season and time, or else from other sensors.

    `result.sensors` gives each model's `components`, `rounds`, `r2` on real readings and
    `r2_held_out`.

    Parameters
    ----------
    n_components : "auto", "q2" or int
        "auto" takes the lowest error on held-out stretches. "q2", the published rule, adds
        components while their cross-validity is at least 0.0975.
    max_rounds : int
        Refits on the filled series, the first fit included; 1 is plain PLS.
    rounds : "checked" or "published"
        "checked" keeps a round only if it does not raise the held-out error. "published" keeps
        every round, and lets the fills count toward `target_r2`.
    target_r2 : float
        Rounds stop at this R², or when the fills settle.
    anchor : bool
        Correct each fill by the readings at both ends of its gap. False is the published method.
    neighbours : int, optional
        Other sensors to take as inputs: by default none if there are `drivers`, else 12.
    water_level : column label, optional
        The driver to raise to the fourth power. By default the one named like a level, or else
        each that is not named like weather.

    The other parameters are those of every imputer.
    """

    name = "pls"
    has_bounds = True

    n_components: int | str = "auto"
    max_rounds: int = 10
    rounds: str = "checked"
    target_r2: float = 0.95
    anchor: bool = True
    neighbours: int | None = None
    water_level: Hashable | None = None

    def check_options(self) -> None:
        super().check_options()
        check_flag("anchor", self.anchor)
        if isinstance(self.n_components, str):
            check_choice("n_components", self.n_components, tuple(_COMPONENT_RULES))
        else:
            check_count("n_components", self.n_components)
        check_count("max_rounds", self.max_rounds)
        check_choice("rounds", self.rounds, ("checked", "published"))
        check_count("neighbours", self.neighbours, 0, optional=True)
        check_between("target_r2", self.target_r2, 0, 1)

    def _rules(self, inputs: int) -> Rules:
        wanted = self.n_components
        components = _COMPONENT_RULES[wanted] if isinstance(wanted, str) else min(wanted, inputs)
        checked = self.rounds == "checked"
        return Rules(int(components), int(self.max_rounds), float(self.target_r2), checked)

    def learn(self, table: StandardTable) -> PLSModels:
        return self._learn(table)[0]

    def estimate(self, fitted: PLSModels, table: StandardTable) -> Fills:
        return self._fill(fitted, table, *_with_factors(table, fitted.pls.factors))

    def learn_and_estimate(self, table: StandardTable) -> tuple[PLSModels, Fills]:
        fitted, work, pieces = self._learn(table)
        return fitted, self._fill(fitted, table, work, pieces)

    def _learn(self, table: StandardTable) -> tuple[PLSModels, WorkingTable, list[Ints]]:
        """Regress a sensor on all factors and its neighbours; a driver on calendar and drivers."""
        factors, neighbours = learn_factors(table, self.water_level)[0], self.neighbours
        if neighbours is None:
            neighbours = 0 if table.is_driver.any() else _NEIGHBOURS
        work, pieces = _with_factors(table, factors)
        rules, anchor = self._rules(work.values.shape[1]), bool(self.anchor and table.ordered)
        width, rows = len(table.columns), learning_rows(table.missing)
        sample, read = work.take(rows), ~table.missing[rows]
        screened = min(2 * neighbours + len(factors.drivers), width - 1) if neighbours else 0
        closest = closest_columns(table.values, screened, rows)
        most = len(factors.names) + min(neighbours, width - 1)
        diagnostics = np.full((width, len(_DIAGNOSTICS)), np.nan)
        fitted = IteratedPLS(factors, blank_models(width, most, True), diagnostics)

        def fit(j: int) -> None:
            if table.is_driver[j]:
                n_factors = factors.calendar
                others = factors.drivers[factors.drivers != j]
                count = width
            else:
                n_factors, others, count = len(factors.names), closest[j], neighbours
                others = others[~table.is_driver[others]]
            if read[:, j].sum() < _LEAST_READINGS:
                return
            readings = sample.values[read[:, j]]
            others = others[table.origin[others] != table.origin[j]]
            others = others[often_read_with(read, j, others)][:count]
            # A close neighbour carries the trend, and keeps doing so past the end of the record.
            has_twin = _r_squared(readings[:, others], readings[:, j]).max(initial=0) >= _CLOSE**2
            first = TREND if has_twin or not table.ordered else 0
            if len(inputs := np.concatenate([width + np.arange(first, n_factors), others])):
                _fit_column(sample, j, inputs, rules, anchor, fitted)

        run_tasks(fit, range(width), None if read.size >= _THREADED_CELLS else 1)
        return PLSModels(fitted, ending_of(work, width)), work, pieces

    def _fill(
        self, fitted: PLSModels, table: StandardTable, work: WorkingTable, pieces: list[Ints]
    ) -> Fills:
        """A second pass sees fills where the first saw stand-ins."""
        factors, models = fitted.pls.factors, fitted.pls.models
        stand_ins = [as_array(work.sd[gaps[:, 0], gaps[:, 1]]) for gaps in pieces]
        found = np.empty((len(table.gaps[0]), ESTIMATE_SIZE))
        parts = [found[gaps[0, PLACE] :][: len(gaps)] for gaps in pieces]

        def estimate(k: int) -> None:
            estimate_gaps(work, models, as_array(pieces[k][:, 1], np.int64), pieces[k], parts[k])

        def settle(k: int) -> None:
            settle_pls(work, models, factors.calendar, pieces[k], stand_ins[k], parts[k])

        for turn in range(PLS_PASSES):
            if turn and work.sd[:, factors.drivers].any():
                _update_factors(work, factors, table.axis)
            run_tasks(estimate, range(len(pieces)))
            run_tasks(settle, range(len(pieces)))
        fills = normal_fills(table.gaps, found[:, VALUE].copy(), found[:, VARIANCE], self.level)
        shown = _DIAGNOSTICS if self.rounds == "published" else _DIAGNOSTICS[:-1]
        fills.per_column = dict(zip(shown, fitted.pls.diagnostics.T, strict=False))
        return fills

    def tracker(self, fitted: PLSModels, table: StandardTable) -> Tracker:
        factors, models = fitted.pls.factors, fitted.pls.models
        means = np.stack([factors.marks[-1]] * 2)
        stream = PLSStream(models, factors.plan, factors.drivers, means, factors.calendar)
        return _PLSTracker(stream, RecentRows(fitted.ending, table, self.level, self.anchor))
