"""One iterated PLS model for each column, on dam factors and on other sensors."""

from dataclasses import dataclass

import numpy as np

from fastimpute.kernels.anchored.anchors import (
    ESTIMATE_SIZE,
    FOLDS,
    VALUE,
    VARIANCE,
    Models,
    blank_models,
    estimate_gaps,
)
from fastimpute.kernels.anchored.pls_rounds import Rules, iterate_pls
from fastimpute.kernels.anchored.stream_steps import PLS_PASSES, settle_pls
from fastimpute.kernels.anchored.working import PLACE, WorkingTable, calibrate
from fastimpute.kernels.pls import add_fold_grams
from fastimpute.kernels.policy import Floats, Ints, as_array
from fastimpute.kernels.simd import DOUBLES, whole_lanes
from fastimpute.kernels.threads import run_tasks
from fastimpute.methods.anchored.working import learning_rows
from fastimpute.methods.factors import TREND, Factors
from fastimpute.methods.neighbours import closest_columns, often_read_with
from fastimpute.tables.axis import Axis
from fastimpute.tables.table import StandardTable

DIAGNOSTICS = ("components", "rounds", "r2", "r2_held_out", "r2_with_fills")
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


def with_factors(work: WorkingTable, factors: Factors, axis: Axis) -> WorkingTable:
    """The table with the factors as further columns."""
    shape = len(work.at), work.values.shape[1] + len(factors.names)
    wide = WorkingTable(work.at, np.empty(shape), np.zeros(shape, np.float32))
    wide.values[:, : -len(factors.names)] = work.values
    wide.sd[:, : -len(factors.names)] = work.sd
    _update_factors(wide, factors, axis)
    return wide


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
    if not rules.blocked:
        selection = np.zeros((_Q2_FOLDS, width, width))
        add_fold_grams(stacked, response, 0, len(rows), selection)
    found = np.zeros((FOLDS + 1, width))
    iterate_pls(grams[:FOLDS], selection, grams[FOLDS], p, rules, found, fitted.diagnostics[j])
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


def learn_pls(
    table: StandardTable,
    work: WorkingTable,
    factors: Factors,
    neighbours: int,
    rules: Rules,
    anchor: bool,
    n_jobs: int | None,
) -> IteratedPLS:
    """Regress a sensor on all factors and its `neighbours`; a driver on calendar and drivers."""
    width, rows = len(table.columns), learning_rows(table.missing)
    sample, read = work.take(rows), ~table.missing[rows]
    screened = min(2 * neighbours + len(factors.drivers), width - 1) if neighbours else 0
    closest = closest_columns(table.values, screened, rows, n_jobs)
    most = len(factors.names) + min(neighbours, width - 1)
    diagnostics = np.full((width, len(DIAGNOSTICS)), np.nan)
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

    run_tasks(fit, range(width), n_jobs if read.size >= _THREADED_CELLS else 1)
    return fitted


def fill_by_pls(
    fitted: IteratedPLS, work: WorkingTable, pieces: list[Ints], axis: Axis, n_jobs: int | None
) -> Floats:
    """Values and variances (2, gaps). A second pass sees fills where the first saw stand-ins."""
    factors, models = fitted.factors, fitted.models
    stand_ins = [as_array(work.sd[gaps[:, 0], gaps[:, 1]]) for gaps in pieces]
    fills = np.empty((2, sum(map(len, pieces))))

    def estimate(gaps: Ints) -> Floats:
        estimates = np.empty((len(gaps), ESTIMATE_SIZE))
        estimate_gaps(work, models, as_array(gaps[:, 1], np.int64), gaps, estimates)
        return estimates

    def settle(outcome: tuple[Ints, Floats, Floats]) -> None:
        gaps, sds, estimates = outcome
        settle_pls(work, models, factors.calendar, gaps, sds, estimates)
        fills[:, gaps[0, PLACE] : gaps[-1, PLACE] + 1] = estimates[:, VALUE], estimates[:, VARIANCE]

    for turn in range(PLS_PASSES):
        if turn and work.sd[:, factors.drivers].any():
            _update_factors(work, factors, axis)
        outcomes = zip(pieces, stand_ins, run_tasks(estimate, pieces, n_jobs), strict=True)
        run_tasks(settle, outcomes, n_jobs)
    return fills
