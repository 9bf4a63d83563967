"""The fibre, multipoint and regression studies, on small tables, and their verdicts."""

import itertools

import numpy as np
import pandas as pd
import pytest

from fastimpute import samples
from fastimpute.experiments import run_study
from fastimpute.experiments.preparation import Dataset
from fastimpute.experiments.studies import fibre, iterated_pls, multipoint

FIBRE = samples.fibre(positions=200, steps=1, layers=True)


def check_shape(result, claims):
    assert len(result.claims) == claims
    assert all(len(table) for table in result.tables.values())
    assert all(np.isfinite(chart.data["y"]).any() for chart in result.charts)
    assert "nan" not in " ".join(claim.measured for claim in result.claims)


def test_fibre_runs_every_scenario_on_stretches_of_a_long_profile():
    result = run_study("fibre", FIBRE, runs=1, drivers=samples.FIBRE_LAYERS, positions=60)
    check_shape(result, 2)
    lssvm = result.runs.query("method == 'lssvm'")
    assert lssvm["rate"].tolist() == [0.2, 0.36, 0.1, 0.2, 0.3, 0.36, 0.44, 0.5]
    assert lssvm["hidden"].tolist() == (60 * lssvm["rate"]).round().tolist()
    assert result.tables["RMSE by scenario"]["lssvm"].tolist() == lssvm["rmse"].tolist()
    assert result.charts[-1].data["y"].nunique() > 30


def test_stretches_are_spread_along_the_fibre():
    table = samples.fibre(positions=400, steps=3)
    parts = fibre.stretches(table, list(table), [], 100).values()
    assert [(len(part), part.index[0]) for part in parts] == [(100, 25), (100, 75), (100, 125)]


def test_a_failing_method_ends_the_study_without_a_verdict(monkeypatch):
    monkeypatch.setattr(fibre, "METHODS", {"spline": "spline"})
    monkeypatch.setattr("fastimpute.methods.interpolation.Spline.estimate", lambda *_: 1 / 0)
    with pytest.raises(ValueError, match="spline failed on step_1: ZeroDivisionError"):
        run_study("fibre", FIBRE, runs=1, hide="step_1")


def test_multipoint_runs_twelve_scenarios():
    result = run_study("multipoint", samples.dam(days=100, sensors=2, drivers=False), runs=1)
    check_shape(result, 3)
    scenarios = result.tables["RMSE by scenario"][["rate", "sensors", "gaps"]]
    expected = itertools.product([0.01, 0.1], ["few", "all"], ["points", "runs", "mixed"])
    assert list(scenarios.itertuples(index=False, name=None)) == list(expected)


def test_the_plotted_gap_is_the_tables_own_if_others_were_read_through_it():
    table = samples.dam(days=500, sensors=5, drivers=False)
    assert multipoint.long_gap(Dataset(table))[1:] == (slice(250, 311), False)
    table.iloc[20:80] = table.iloc[100:110, 0] = table.iloc[300:355, 3] = np.nan
    assert multipoint.long_gap(Dataset(table)) == (3, slice(300, 355), True)


@pytest.mark.parametrize(
    ("worst_core", "holds"), [(0.7, [True] * 3), (0.8, [True, True, False]), (0.95, [False] * 3)]
)
def test_multipoint_claims_need_every_core(worst_core, holds):
    errors = dict.fromkeys(multipoint.CORES, 0.5) | {
        "tiers, mlp": worst_core,
        "knn": 2,
        "linear": 1,
    }
    runs = pd.DataFrame({"rmse": errors, "nmape": errors, "rate": 0.01}).reset_index(names="method")
    assert [claim.holds for claim in multipoint.claims(runs)] == holds


def test_regression_says_which_claims_its_data_cannot_test():
    table = samples.dam_series("periodic", readings=250)
    result = run_study("regression", table, runs=1, drivers=samples.DAM_DRIVERS)
    check_shape(result, 5)
    assert result.settings["series"] == {"periodic": "periodic"}
    assert result.verdicts["verdict"][2:4].tolist() == ["holds", "not tested"]


def test_series_are_told_apart_by_their_shape():
    for kind in ("periodic", "trending"):
        assert iterated_pls.kind_of(samples.dam_series(kind)[kind]) == kind
    assert iterated_pls.kind_of(samples.dam()["rain"]) == "irregular"


def test_a_weekly_instrument_gets_the_days_level_and_the_weeks_rain():
    table = samples.dam(days=350, sensors=1)
    table["PL1"] = table["PL1"].iloc[6::7]
    dataset = Dataset(table, drivers=["level", "rain"], hide=["PL1"])
    weekly = iterated_pls.instrument_series(dataset, table, every=True)["PL1"]
    assert weekly["level"].equals(table["level"].iloc[6::7])
    assert np.allclose(weekly["rain"], table["rain"].to_numpy().reshape(50, 7).mean(axis=1))


def test_regression_hold_on_the_published_figures():
    rows = [
        (kind, kind, pattern, rate, method, error, 0.9 if rate <= limit else 0.4)
        for kind, usable in (("periodic", 0.4), ("trending", 0.3))
        for pattern, rate in [("block", 0.1), *itertools.product(["points"], [0.1, 0.2, 0.3, 0.4])]
        for method, error, limit in [
            ("iterated pls", 1, usable),
            ("plain pls", 2, 0.2),
            ("stepwise", 2, 0.2),
        ]
    ]
    runs = pd.DataFrame(rows, columns=["series", "kind", "pattern", "rate", "method", "mre", "r2"])
    assert all(claim.holds for claim in iterated_pls.claims(runs))
    swapped = runs.replace({"iterated pls": "stepwise", "stepwise": "iterated pls"})
    assert [claim.holds for claim in iterated_pls.claims(swapped)] == [False, True] + [False] * 3


@pytest.mark.parametrize(
    ("name", "table", "options", "cause"),
    [
        ("fiber", None, {}, "Unknown study 'fiber'"),
        ("fibre", None, {"label": "x"}, "no option 'label'"),
        ("fibre", None, {"runs": 0}, "runs must be"),
        ("fibre", None, {"positions": 5}, "positions must be"),
        ("fibre", FIBRE[:8], {}, "Cannot hide"),
        ("fibre", FIBRE, {"drivers": "clay"}, "driver 'clay'"),
        ("fibre", FIBRE.to_numpy(), {}, "DataFrame"),
        ("multipoint", FIBRE[["step_1"]], {}, "at least two sensors"),
        ("regression", FIBRE, {}, "needs dates"),
        ("regression", None, {"drivers": "level"}, "Give a table"),
    ],
)
def test_bad_input_is_refused(name, table, options, cause):
    with pytest.raises(ValueError, match=cause):
        run_study(name, table, **options)
