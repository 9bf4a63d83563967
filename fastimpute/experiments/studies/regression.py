"""Iterated PLS on a dam's loads, against stepwise regression and plain PLS."""

import itertools
import warnings
from typing import Any

import pandas as pd

from fastimpute import samples
from fastimpute.experiments.experiment import Experiment, make_experiment
from fastimpute.experiments.methods import prepare_methods
from fastimpute.experiments.results import Chart, StudyResult
from fastimpute.experiments.studies.protocol import (
    Setup,
    all_runs,
    by_method,
    fill_chart,
    long_form,
    rate_chart,
    unfilled_notes,
)
from fastimpute.experiments.studies.regression_claims import ITERATED, PLAIN, STEPWISE, claims
from fastimpute.experiments.studies.series import instrument_series, kind_of

_PUBLISHED = "pls:rounds=published:anchor=false"
METHODS = {
    ITERATED: f"{_PUBLISHED}:n_components=q2",
    PLAIN: f"{_PUBLISHED}:n_components=q2:max_rounds=1",
    STEPWISE: "stepwise",
    "linear": "linear",
    "pls (default)": "pls",
}
_RATES, _RUNS, _SWEEP_RUNS = (0.1, 0.2, 0.3, 0.4), 50, 10
_COMPONENTS, _ROUNDS = (1, 2, 3, 4, 6, 8), {"plain": 1, "iterated": 10}


def _fits(experiment: Experiment) -> tuple[list[dict[str, Any]], Chart]:
    """What each regression says of itself under the first mask, and its fills there."""
    case, dataset = experiment.cases[0], experiment.datasets[0]
    hidden, _ = case.masks(dataset).draw(0)
    column, rows, fills = dataset.columns[dataset.sensors[0]], [], {}
    readings = pd.Series(dataset.values[:, dataset.sensors[0]], dataset.index, name=column)
    for method in (ITERATED, PLAIN, STEPWISE):
        imputer = prepare_methods([METHODS[method]])[0].imputer.set_params(drivers=dataset.drivers)
        with warnings.catch_warnings(action="ignore"):
            result = imputer.fit_impute(dataset.without(hidden))
        told = result.sensors.reindex(columns=["components", "rounds", "r2", "r2_with_fills"])
        rows.append({"series": dataset.name, "method": method, **told.loc[column]})
        fills[method] = result.filled[column]
    title = f"{dataset.name} with a block of 10% hidden"
    return rows, fill_chart(title, readings, hidden[:, dataset.sensors[0]], fills)


def _sweep_chart(runs: pd.DataFrame, grid: dict[str, tuple[str, int]]) -> Chart:
    errors = runs.groupby("method")["nrmse"].mean()
    data = pd.DataFrame([(*grid[m], errors[m]) for m in grid], columns=["series", "x", "y"])
    return Chart("Held-out error by components, 40% missing", "line", data, "components", "nRMSE")


def _rate_charts(points: pd.DataFrame) -> list[Chart]:
    charts = []
    for kind, part in points.groupby("kind"):
        r2 = by_method(part, "rate", "r2", "median").rename(index=lambda rate: 100 * rate)
        title = f"Held-out R², {kind} series"
        charts.append(Chart(title, "line", long_form(r2), "missing (%)", "median R²"))
        charts.append(rate_chart(part, "nrmse", f"Error, {kind} series", "nRMSE"))
    return charts


def study(
    table: pd.DataFrame | None, setup: Setup, drivers: Any = None, hide: Any = None
) -> StudyResult:
    """`drivers` are the loads, and `hide` the instruments: by default up to six, evenly spread."""
    notes: list[str] = []
    series: dict[Any, pd.DataFrame]
    if table is None:
        if drivers or hide:
            raise ValueError("The generated series have their own drivers. Give a table, too.")
        series = {kind: samples.dam_series(kind, setup.seed) for kind in ("periodic", "trending")}
        drivers = list(samples.DAM_DRIVERS)
    else:
        dataset, table = setup.prepare(table, drivers, hide)
        series = instrument_series(dataset, table, every=bool(hide))
        drivers, notes = dataset.drivers, list(dataset.notes)
    count = setup.runs or _RUNS
    grid = {
        f"{_PUBLISHED}:n_components={components}:max_rounds={_ROUNDS[form]}": (form, components)
        for form, components in itertools.product(_ROUNDS, _COMPONENTS)
    }

    def experiments(methods: Any, pattern: str, rates: Any, runs: int) -> list[Experiment]:
        shared = {"runs": runs, "seed": setup.seed, "drivers": drivers, "missing": []}
        return [
            make_experiment(
                {name: one}, methods, patterns=pattern, rates=rates, hide=[name], **shared
            )
            for name, one in series.items()
        ]

    blocks = experiments(METHODS, "block", 0.1, count)
    sweeps = experiments(list(grid), "points", _RATES[-1], max(count * _SWEEP_RUNS // _RUNS, 1))
    results = setup.run([*blocks, *experiments(METHODS, "points", _RATES, count), *sweeps])

    runs = all_runs(results[: -len(sweeps)]).rename(columns={"table": "series"})
    kinds = {str(name): kind_of(one[name]) for name, one in series.items()}
    runs.insert(1, "kind", runs["series"].map(kinds))
    fits, examples = zip(*map(_fits, blocks), strict=True)
    one_of_each = dict(zip(kinds.values(), examples, strict=True))
    cases = ["series", "kind", "pattern", "rate"]
    points = runs[runs["pattern"] == "points"].rename(columns={"series": "table"})
    told = pd.DataFrame(itertools.chain(*fits))
    if at_once := (told["rounds"][told["method"] == ITERATED] == 1).sum():
        notes.append(
            f"On {at_once} of {len(series)} series the published rule stops after one round, "
            "where iterated and plain PLS are the same."
        )
    notes += [
        *unfilled_notes(runs),
        "R² is the median over the masks, and compares the errors with the spread of the hidden "
        "readings, which is small in one block of a trending series. A fitted R² that counts the "
        "model's own fills (r2_with_fills) is no evidence.",
        "Relative errors depend on where an instrument's zero lies, and are large if it crosses "
        "zero. nRMSE does not.",
    ]
    return StudyResult(
        setup.name,
        "Iterated PLS on dam loads",
        setup.data,
        claims(runs),
        {
            "Mean relative error": by_method(runs, cases, "mre").reset_index(),
            "Held-out R²": by_method(runs, cases, "r2", "median").reset_index(),
            "nRMSE": by_method(runs, cases, "nrmse").reset_index(),
            "nRMSE by kind of series": by_method(runs, cases[1:], "nrmse").reset_index(),
            "Fits under one block": told,
        },
        [
            *_rate_charts(points),
            *one_of_each.values(),
            _sweep_chart(all_runs(results[-len(sweeps) :]), grid),
        ],
        runs,
        {"runs": count, "series": kinds, "drivers": list(map(str, drivers)), "methods": METHODS},
        tuple(notes),
    )
