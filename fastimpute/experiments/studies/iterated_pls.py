"""Iterated PLS on a dam's loads, against stepwise regression and plain PLS."""

import itertools
import warnings
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from fastimpute import samples
from fastimpute.engine.filler import impute
from fastimpute.experiments.masking import Case
from fastimpute.experiments.preparation import Dataset
from fastimpute.experiments.results import Chart, Claim, StudyResult
from fastimpute.experiments.specs import parse_spec
from fastimpute.experiments.studies import protocol
from fastimpute.experiments.studies.protocol import Setup, by_method, versus
from fastimpute.tables.axis import axis_of

ITERATED = "iterated pls"
PLAIN = "plain pls"
STEPWISE = "stepwise"
_ABOUT_HALF = 0.6
_GOOD_R2 = 0.8
_USABLE_R2 = 0.5
_PUBLISHED = "pls:rounds=published:anchor=false"
_REGRESSIONS = {
    ITERATED: f"{_PUBLISHED}:n_components=q2",
    PLAIN: f"{_PUBLISHED}:n_components=q2:max_rounds=1",
    STEPWISE: "stepwise",
}
METHODS = _REGRESSIONS | {"linear": "linear", "pls (default)": "pls"}
_RATES = (0.1, 0.2, 0.3, 0.4)
_COMPONENTS = (1, 2, 3, 4, 6, 8)
_ROUNDS = {"plain": 1, "iterated": 10}
_SWEEP_TITLE = "Held-out error by components, 40% missing"
_MOST_SERIES = 6
_YEAR = 365.25
_TRENDING_SHARE = 0.5
_PERIODIC_SHARE = 0.25
_PERSISTENT = 0.8


def kind_of(series: pd.Series) -> str:
    """Name a series by the shares of its variance in a quadratic trend and a yearly cycle."""
    series = series.dropna()
    days = axis_of(series.index).at
    values = series.to_numpy() - series.mean()
    time = (days - days.mean()) / days.std()
    angle = 2 * np.pi * days / _YEAR
    waves = [wave(k * angle) for k in (1, 2) for wave in (np.sin, np.cos)]
    factors = np.column_stack([np.ones(len(days)), time, time**2, *waves])
    parts = factors * np.linalg.lstsq(factors, values)[0]
    trend, season = (part.sum(axis=1).var() / values.var() for part in np.hsplit(parts, [3]))
    if season > max(trend, _PERIODIC_SHARE):
        return "periodic"
    return "trending" if trend > _TRENDING_SHARE else "irregular"


def _at_readings(table: pd.DataFrame, name: Hashable, inputs: list[Hashable]) -> pd.DataFrame:
    """The rows in which the instrument was read, so that only hidden readings are filled.

    Of an input such as rain, one day says little about a week, so its mean since the last
    reading is taken.
    """
    read = table[name].notna().to_numpy()
    series = table.loc[read, [name, *inputs]]
    since = table[inputs].select_dtypes("number").groupby(read.cumsum() - read).mean()
    since = since.iloc[: len(series)].set_axis(series.index)
    with np.errstate(all="ignore"):
        short_lived = since.columns[since.corrwith(series[since.columns]) < _PERSISTENT]
    series[short_lived] = since[short_lived]
    return series


def instrument_series(
    dataset: Dataset, table: pd.DataFrame, *, every: bool
) -> dict[Hashable, pd.DataFrame]:
    """Six sensors, or `every` one, each beside the drivers or else beside the other columns."""
    if axis_of(dataset.index).kind != "time":
        raise ValueError("The regression study needs dates, for the season and the elapsed time.")
    names = list(dataset.columns[dataset.sensors])
    return {
        name: _at_readings(table, name, dataset.drivers or list(dataset.columns.drop([name])))
        for name in (names if every else protocol.evenly(names, _MOST_SERIES))
    }


def _halved(block: pd.DataFrame) -> Claim:
    errors = by_method(block, "series", "mre")
    # Each series has a different zero, so ratios are averaged, not errors.
    ratios = {m: np.exp(np.log(errors[ITERATED] / errors[m]).mean()) for m in (STEPWISE, PLAIN)}
    measured = " and ".join(f"{versus(ratio, 1)} {method}" for method, ratio in ratios.items())
    return Claim(
        "In a block of 10%, iterating about halves the relative error of stepwise and plain PLS.",
        f"Its relative error is {measured} (geometric mean over the series).",
        bool(max(ratios.values()) <= _ABOUT_HALF),
    )


def _good_fit(block: pd.DataFrame) -> Claim:
    r2 = by_method(block, "series", "r2", "median")[ITERATED]
    return Claim(
        "There, its R² is above 0.8.",
        f"Above 0.8 on {(r2 > _GOOD_R2).sum()} of {len(r2)} series; from {r2.min():.2f} "
        f"to {r2.max():.2f}.",
        bool((r2 > _GOOD_R2).all()),
    )


def _usable_to(points: pd.DataFrame, method: str) -> pd.Series:
    """For each series, the rate up to which R² stays usable; 0 if it never is."""
    r2 = by_method(points, ["series", "rate"], "r2", "median")[method].unstack().sort_index(axis=1)
    return ((r2 > _USABLE_R2).cumprod(axis=1) * r2.columns.to_numpy()).max(axis=1)


def _usable(points: pd.DataFrame, kind: str, rate: float) -> Claim:
    published = f"On {kind} series it is usable (R² > 0.5) to {rate:.0%} missing."
    points = points[points["kind"] == kind]
    if points.empty:
        return Claim(published, f"No series is {kind}.", None)
    usable = _usable_to(points, ITERATED) >= rate
    r2 = by_method(points[points["rate"] == rate], "series", "r2", "median")[ITERATED]
    measured = f"On {usable.sum()} of {len(usable)} series; the lowest R² there is {r2.min():.2f}."
    return Claim(published, measured, bool(usable.all()))


def _stepwise_fails(points: pd.DataFrame) -> Claim:
    beyond = _usable_to(points, STEPWISE) > 0.2
    last = points[points["rate"] == points["rate"].max()]
    r2 = by_method(last, "series", "r2", "median")[STEPWISE]
    return Claim(
        "Stepwise regression is usable only to 20% missing.",
        f"It is usable beyond 20% on {beyond.sum()} of {len(beyond)} series; at "
        f"{last['rate'].max():.0%} its lowest R² is {r2.min():.2f}.",
        not beyond.any(),
    )


def claims(runs: pd.DataFrame) -> list[Claim]:
    block = runs[runs["pattern"] == "block"]
    points = runs[runs["pattern"] == "points"]
    return [
        _halved(block),
        _good_fit(block),
        _usable(points, "periodic", 0.4),
        _usable(points, "trending", 0.3),
        _stepwise_fails(points),
    ]


def _fits(case: Case) -> Iterator[dict[str, Any]]:
    """The statistics that each regression reports under the first mask."""
    dataset = case.dataset
    table = dataset.without(case.masks()(0)[0])
    for name, spec in _REGRESSIONS.items():
        method, options = parse_spec(spec)
        with warnings.catch_warnings(action="ignore"):
            sensors = impute(table, method, drivers=dataset.drivers, missing=[], **options).sensors
        reported = sensors.reindex(columns=["components", "rounds", "r2", "r2_with_fills"])
        column = dataset.columns[dataset.sensors[0]]
        yield {"series": dataset.name, "method": name, **reported.loc[column]}


def _example(case: Case) -> Chart:
    title = f"{case.dataset.name} with a block of 10% hidden"
    return protocol.example_chart(title, _REGRESSIONS, case.dataset, *case.masks()(0))


def _rate_charts(points: pd.DataFrame) -> list[Chart]:
    charts = []
    for kind, part in points.groupby("kind"):
        r2 = by_method(part, "rate", "r2", "median").rename(index=lambda rate: 100 * rate)
        title = f"Held-out R², {kind} series"
        charts.append(Chart(title, "line", protocol.long_form(r2), "missing (%)", "median R²"))
        charts.append(protocol.rate_chart(part, "nrmse", f"Error, {kind} series", "nRMSE"))
    return charts


def study(
    table: pd.DataFrame | None, setup: Setup, drivers: Any = None, hide: Any = None
) -> StudyResult:
    """`drivers` are the loads, and `hide` the instruments: by default up to six, evenly spread."""
    series: dict[Any, pd.DataFrame]
    if table is None:
        if drivers or hide:
            raise ValueError("The generated series have their own drivers. Give a table, too.")
        series = {kind: samples.dam_series(kind, setup.seed) for kind in ("periodic", "trending")}
        drivers = list(samples.DAM_DRIVERS)
    else:
        dataset, table = setup.prepare(table, drivers, hide)
        series = instrument_series(dataset, table, every=bool(hide))
        drivers = dataset.drivers
    grid = {
        f"{_PUBLISHED}:n_components={components}:max_rounds={_ROUNDS[form]}": (form, components)
        for form, components in itertools.product(_ROUNDS, _COMPONENTS)
    }
    columns = {"drivers": drivers, "hide": {name: [name] for name in series}}
    sweep_runs = max(setup.runs // 5, 1)
    runs, swept = setup.run(
        blocks := setup.experiment(series, METHODS, patterns="block", **columns),
        setup.experiment(series, METHODS, rates=_RATES, **columns),
        setup.experiment(series, list(grid), rates=_RATES[-1], runs=sweep_runs, **columns),
    )

    kinds = {str(name): kind_of(one[name]) for name, one in series.items()}
    runs.insert(1, "kind", runs["table"].map(kinds))
    charts = _rate_charts(runs[runs["pattern"] == "points"])
    charts += map(_example, dict(zip(kinds.values(), blocks.cases, strict=True)).values())
    sweep = protocol.sweep_data(swept, grid)
    charts.append(Chart(_SWEEP_TITLE, "line", sweep, "components", "nRMSE"))
    runs = runs.rename(columns={"table": "series"})
    cases = ["series", "kind", "pattern", "rate"]
    reported = pd.DataFrame([row for case in blocks.cases for row in _fits(case)])
    if at_once := (reported["rounds"][reported["method"] == ITERATED] == 1).sum():
        setup.notes.append(
            f"On {at_once} of {len(series)} series the published rule stops after one round, "
            "where iterated and plain PLS are the same."
        )
    setup.notes += [
        "R² is the median over the masks, and compares the errors with the spread of the hidden "
        "readings, which is small in one block of a trending series. A fitted R² that counts the "
        "model's own fills (r2_with_fills) is no evidence.",
        "Relative errors depend on where an instrument's zero lies, and are large if it crosses "
        "zero. nRMSE does not.",
    ]
    return setup.result(
        "Iterated PLS on dam loads",
        {"series": kinds, "drivers": list(map(str, drivers)), "methods": METHODS},
        claims=claims(runs),
        tables={
            "Mean relative error": by_method(runs, cases, "mre").reset_index(),
            "Held-out R²": by_method(runs, cases, "r2", "median").reset_index(),
            "nRMSE": by_method(runs, cases, "nrmse").reset_index(),
            "nRMSE by kind of series": by_method(runs, cases[1:], "nrmse").reset_index(),
            "Fits under one block": reported,
        },
        charts=charts,
        runs=runs,
    )
