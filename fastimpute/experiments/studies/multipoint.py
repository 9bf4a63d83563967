"""Correlation tiers on a dam's instruments, against KNN and linear interpolation."""

from typing import Any

import numpy as np
import pandas as pd

from fastimpute import samples
from fastimpute.experiments.patterns import Gaps
from fastimpute.experiments.preparation import Dataset
from fastimpute.experiments.results import Chart, Claim, StudyResult
from fastimpute.experiments.studies import protocol
from fastimpute.experiments.studies.protocol import Setup, by_method, versus
from fastimpute.methods.anchored.correlation import MOST_INPUTS
from fastimpute.tables.axis import axis_of
from fastimpute.tables.gaps import spans_of

_PUBLISHED = "correlation:anchor=false"
# The publication takes every series above the threshold. Slow cores would train too many models.
_SLOW_CORE_INPUTS = 6
_LINEAR = "tiers, linear"
CORES = {
    _LINEAR: f"{_PUBLISHED}:core=linear:max_inputs={MOST_INPUTS}",
    "tiers, svr": f"{_PUBLISHED}:core=svr:max_inputs={_SLOW_CORE_INPUTS}",
    "tiers, mlp": f"{_PUBLISHED}:core=mlp:max_inputs={_SLOW_CORE_INPUTS}",
}
BASELINES = ("knn", "linear")
METHODS = CORES | {name: name for name in BASELINES} | {"correlation (default)": "correlation"}
_SCENARIO = ["rate", "sensors", "gaps"]
_RATES = (0.01, 0.1)
_GAP_DAYS = 61
_THRESHOLDS = (0.99, 0.95, 0.9, 0.8, 0.7, 0.6)


def _claim(published: str, runs: pd.DataFrame, metric: str, *least: float) -> Claim:
    """It holds if every core's mean is below that of each of `BASELINES` by its `least` share."""
    means = runs.groupby("method")[metric].mean()
    measured = [
        f"{core}: {' and '.join(f'{versus(means[core], means[b])} {b}' for b in BASELINES)}"
        for core in CORES
    ]
    shares = [[1 - means[core] / means[b] for b in BASELINES] for core in CORES]
    return Claim(published, "; ".join(measured) + ".", bool((np.array(shares) >= least).all()))


def claims(runs: pd.DataFrame) -> list[Claim]:
    overall = "Mean RMSE is at least 15% below KNN and linear interpolation."
    at_lowest = "At 1% missing, RMSE is 18.5% below KNN and 26.9% below linear interpolation."
    return [
        _claim(overall, runs, "rmse", 0.15, 0.15),
        _claim("Mean nMAPE is at least 10% below both.", runs, "nmape", 0.1, 0.1),
        _claim(at_lowest, runs[runs["rate"] == _RATES[0]], "rmse", 0.185, 0.269),
    ]


def long_gap(dataset: Dataset) -> tuple[int, slice, bool]:
    """The column and rows of a gap of about two months to plot, and whether it is a real one.

    A real gap serves if other sensors were read through it. Otherwise these are rows to hide.
    """
    axis = axis_of(dataset.index)
    values = dataset.values[:, dataset.sensors]
    at = axis.at if axis.kind == "time" else np.arange(len(values))
    spans = spans_of(values)
    spans = spans.take((spans.rows == spans.before + 1) & (spans.before >= 0) & (spans.after >= 0))
    rows_read = (np.isfinite(values).sum(axis=1) >= min(3, values.shape[1] - 1)).cumsum()
    cover = (rows_read[spans.after - 1] - rows_read[spans.before]) / (spans.after - spans.rows)
    misfit = np.abs(np.log((at[spans.after] - at[spans.before]) / _GAP_DAYS))
    misfit[cover < 0.9] = np.inf
    if len(misfit) and misfit.min() < np.log(1.5):
        k = misfit.argmin()
        return dataset.sensors[spans.columns[k]], slice(spans.rows[k], spans.after[k]), True
    start = len(at) // 2
    stop = min(int(at.searchsorted(at[start] + _GAP_DAYS)), start + len(at) // 4)
    fullest = np.isfinite(values[start:stop]).sum(axis=0).argmax()
    return dataset.sensors[fullest], slice(start, stop), False


def _example(dataset: Dataset, seed: int) -> Chart:
    column, rows, is_real = long_gap(dataset)
    hidden = np.zeros(dataset.values.shape, bool)
    size = rows.stop - rows.start
    hidden[rows, column] = True
    window = slice(max(rows.start - 2 * size, 0), rows.stop + 2 * size)
    methods = {n: METHODS[n] for n in (_LINEAR, *BASELINES, "correlation (default)")}
    origin = "the table's own" if is_real else "made by hiding readings"
    title = f"A gap of {size} rows, {origin}"
    return protocol.example_chart(title, methods, dataset, hidden, seed, window)


def _bars(runs: pd.DataFrame, rate: float) -> Chart:
    scores = by_method(runs[runs["rate"] == rate], _SCENARIO[1:], "rmse")
    scores.index = scores.index.map(", ".join)
    return Chart(
        f"RMSE at {rate:.0%} missing", "bar", protocol.long_form(scores), "scenario", "RMSE"
    )


def study(
    table: pd.DataFrame | None, setup: Setup, drivers: Any = None, hide: Any = None
) -> StudyResult:
    """`drivers` are inputs that are never hidden, and `hide` limits the sensors that are."""
    if table is None:
        table = samples.dam(setup.seed, drivers=bool(drivers))
    dataset, table = setup.prepare(table, drivers, hide)
    if len(dataset.columns) < 2:
        raise ValueError("The multipoint study needs at least two sensors.")
    readings = np.isfinite(dataset.values[:, dataset.sensors]).sum(axis=0)
    # A run must fit in half of the cells that the lower rate hides.
    longest = int(np.clip(min(readings.sum() * _RATES[0] / 2, readings.max() / 10), 1, 30))
    length = (min(5, longest), longest)
    kinds = [
        Gaps(pattern, None if pattern == "points" else length, concentrate)
        for concentrate in (True, False)
        for pattern in ("points", "runs", "mixed")
    ]
    tables, columns = {setup.data: table}, {"drivers": drivers, "hide": hide}
    grid = {f"{CORES[_LINEAR]}:threshold={r}": (_LINEAR, r) for r in _THRESHOLDS}
    runs, swept = setup.run(
        setup.experiment(tables, METHODS, patterns=kinds, rates=_RATES, **columns),
        setup.experiment(tables, list(grid), patterns=kinds[-1:], rates=0.1, **columns),
    )

    runs = runs.sort_values("rate", kind="stable", ignore_index=True)
    spread = {gaps.label: "few" if gaps.concentrate else "all" for gaps in kinds}
    runs.insert(3, "sensors", runs["pattern"].map(spread))
    runs.insert(4, "gaps", runs["pattern"].map({gaps.label: gaps.pattern for gaps in kinds}))
    means = runs.groupby("method", sort=False)[["rmse", "nmape", "nrmse", "seconds"]].mean()
    sweep = protocol.sweep_data(swept, grid)
    setup.notes += [
        f"Runs are {length[0]} to {length[1]} readings long. RMSE and nMAPE pool the sensors in "
        "their own units, as published; nrmse weighs them equally.",
        f"The svr and mlp cores take at most the {_SLOW_CORE_INPUTS} closest inputs, for time.",
    ]
    return setup.result(
        "Correlation tiers on many instruments",
        {"run_length": list(length), "methods": METHODS},
        claims=claims(runs),
        tables={
            "Means over the twelve scenarios": means.reset_index(),
            "RMSE by scenario": by_method(runs, _SCENARIO, "rmse").reset_index(),
            "nMAPE by scenario": by_method(runs, _SCENARIO, "nmape").reset_index(),
        },
        charts=[
            *(_bars(runs, rate) for rate in _RATES),
            _example(dataset, setup.seed),
            Chart("The first threshold, 10% mixed", "line", sweep, "threshold of |r|", "nRMSE"),
        ],
        runs=runs,
    )
