import tracemalloc
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_info

import fastimpute
from fastimpute import compare, samples
from fastimpute.experiments import Method, make_mask
from fastimpute.kernels.threads import thread_count

FIBRE = samples.fibre(steps=3)
DAM = samples.dam(days=200, sensors=4)


def scores(result):
    return result.runs.drop(columns=["seconds", "cpu_seconds"])


def test_a_row_per_run_and_a_ranking():
    result = compare(
        {"fibre": FIBRE, "dam": DAM},
        ["mean", "linear", KNNImputer(n_neighbors=3)],
        patterns=["points", "runs:length=4"],
        rates=[0.1, 0.2],
        runs=3,
    )
    keys = ["table", "pattern", "rate", "run", "method"]
    assert len(result.runs) == len(result.runs.drop_duplicates(keys)) == 2 * 2 * 2 * 3 * 3
    assert (result.runs["error"] == "").all()
    means = result.runs.groupby("method", observed=True)["nrmse"].mean().sort_values()
    assert result.ranking["method"].tolist() == means.index.tolist()
    assert result.ranking["mean"].tolist() == pytest.approx(means.tolist())
    assert result.ranking["method"].iloc[-1] == "mean"
    cases = result.runs.groupby([*keys[:3], "method"], observed=True)["nrmse"].mean()
    assert result.summary["mean"].tolist() == pytest.approx(cases.tolist())
    assert "KNNImputer(n_neighbors=3)" in repr(result)


def test_a_row_can_be_repeated_by_hand():
    row = compare(FIBRE, "linear", patterns="runs", rates=0.2, runs=3, seed=7).runs.iloc[2]
    hidden = make_mask(FIBRE, "runs", 0.2, seed=7, run=2)
    errors = (fastimpute.impute(FIBRE.mask(hidden), "linear").filled - FIBRE).to_numpy()[hidden]
    assert row["mae"] == pytest.approx(np.abs(errors).mean())


def test_methods_see_the_same_masks_whatever_the_others_do_to_theirs():
    seen = {"a": [], "b": []}

    def recorder(name):
        def fill(table):
            seen[name].append(table.isna().to_numpy())
            table.iloc[:] = table.ffill().bfill()
            return table

        return fill

    before = FIBRE.copy()
    compare(FIBRE, {name: recorder(name) for name in seen}, runs=3)
    assert np.array_equal(seen["a"], seen["b"])
    assert len({mask.tobytes() for mask in seen["a"]}) == 3
    assert FIBRE.equals(before)


def test_adding_cases_or_methods_changes_no_score():
    few = compare(FIBRE, "linear", rates=0.2, runs=2).runs
    more = compare(FIBRE, "mean,linear", patterns="block,points", rates=[0.1, 0.2], runs=3).runs
    same = more.query("method == 'linear' and pattern == 'points' and rate == 0.2 and run < 2")
    assert same["rmse"].tolist() == few["rmse"].tolist()


def test_failing_and_lazy_methods_are_recorded_and_the_failing_not_ranked():
    def broken(table):
        raise RuntimeError("no\nluck")

    methods = {
        "broken": broken,
        "lazy": lambda table: table.interpolate(limit=1),
        "scaled": lambda table: 1000 * table.ffill().bfill(),
        "wide": SimpleImputer(add_indicator=True),
        "linear": "linear",
    }
    result = compare(FIBRE, methods, patterns="runs", runs=2)
    errors = result.runs.groupby("method", observed=True)["error"].first()
    assert errors["broken"] == "RuntimeError: no luck"
    assert "changed the observed readings" in errors["scaled"]
    assert "shape (127, 6)" in errors["wide"]
    assert result.ranking["method"][:2].tolist() == ["linear", "lazy"]
    assert result.ranking["failed"].tolist() == [0, 0, 2, 2, 2]
    assert result.ranking["unfilled"][1] > 0
    assert result.ranking[["rank", "mean"]][2:].isna().all(axis=None)
    assert result.ranks["method"].tolist() == ["linear", "lazy"]
    assert (len(result.pairs), result.by_table()["table"].count()) == (1, 2)
    assert any("broken failed in 2 of 2 runs" in note for note in result.notes)


def test_warnings_as_errors_change_no_score():
    def noisy(table):
        warnings.warn("careful", stacklevel=1)
        return table.fillna(10.85)

    with warnings.catch_warnings(action="error"):
        assert compare(FIBRE, [noisy], runs=2).ranking["failed"][0] == 0


def test_a_fitted_imputer_brings_no_hidden_reading_along():
    fitted = compare(FIBRE, {"knn": KNNImputer().fit(FIBRE)}, runs=2)
    pd.testing.assert_frame_equal(
        scores(fitted), scores(compare(FIBRE, {"knn": KNNImputer()}, runs=2))
    )


def test_any_number_of_workers_gives_the_same_scores_on_one_thread_each():
    def threads(table):
        counts = {thread_count(), *(pool["num_threads"] for pool in threadpool_info())}
        assert counts == {1} == {joblib.effective_n_jobs(-1)}
        return table.fillna(0)

    methods = [
        "linear",
        "sklearn.impute.IterativeImputer:sample_posterior=true:max_iter=1",
        threads,
    ]
    one, two = (compare(FIBRE, methods, rates=[0.1, 0.3], runs=6, n_jobs=n) for n in (1, 2))
    assert (one.runs["error"] == "").all()
    pd.testing.assert_frame_equal(scores(one), scores(two), check_exact=True)


def test_arrays_series_and_polars_frames():
    expected = compare(DAM, "linear", runs=2).runs["rmse"].tolist()
    polars = pl.from_pandas(DAM.reset_index())
    assert compare(polars, "linear", runs=2).runs["rmse"].tolist() == pytest.approx(expected)
    result = compare([DAM.to_numpy(), DAM["PL1"]], ["linear", SimpleImputer()], runs=2)
    assert result.runs["table"].unique().tolist() == ["table 1", "table 2"]
    assert (result.runs["error"] == "").all()


def test_labels_and_drivers_reach_only_the_methods_that_take_them():
    table = samples.fibre(steps=2, layers=True)
    methods = ["linear", "mlp:max_iter=5", SimpleImputer()]
    result = compare(table, methods, drivers=samples.FIBRE_LAYERS, runs=1)
    assert (result.runs["error"] == "").all()
    assert (result.runs["hidden"] == round(0.1 * 2 * 127)).all()


def test_logger_codes_are_no_truth():
    table = FIBRE.copy()
    table.iloc[::5] = -9999
    result = compare(table, ["linear", SimpleImputer()], runs=3)
    assert result.runs["mde"].max() < 1
    assert "-9999" in result.notes[0]


def test_r2_ranks_the_highest_first():
    ranking = compare(FIBRE, "mean,linear", metric="r2", runs=2).ranking
    assert ranking["method"].tolist() == ["linear", "mean"]


def test_progress_counts_every_run():
    calls = []
    compare(FIBRE, "mean,linear", runs=2, progress=lambda *counts: calls.append(counts))
    assert calls == [(1, 4), (2, 4), (3, 4), (4, 4)]


def test_memory_grows_only_by_the_result_rows():
    def peak(runs):
        tracemalloc.start()
        methods = dict.fromkeys("abcdefghij", np.nan_to_num)
        result = compare(FIBRE.to_numpy()[:30, :1] - 10.87, methods, runs=runs)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([size, result.runs.memory_usage(deep=True).sum()])

    peak(2)
    grown, rows = peak(200) - peak(20)
    assert grown < 1.5 * rows


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"methods": ["lineer"]}, "Unknown method 'lineer'"),
        ({"methods": ["linear:speed=9"]}, "no option 'speed'"),
        ({"methods": ["mlp:n_hidden=0"]}, "n_hidden"),
        ({"methods": ["sklearn.impute.Nothing"]}, "Cannot use the method"),
        ({"methods": ["os.getcwd"]}, "must take one table"),
        ({"methods": [KNNImputer]}, "an instance"),
        ({"methods": ["mean", "mean"]}, "given twice"),
        ({"patterns": ["points", "holes"]}, "Unknown pattern"),
        ({"patterns": ["points", "runs:length=500"]}, "too long"),
        ({"rates": [0.1, 1.5]}, "between 0 and 1"),
        ({"rates": []}, "at least one rate"),
        ({"runs": 0}, "runs must be"),
        ({"runs": 10**9}, "the limit is"),
        ({"seed": -1}, "seed must be"),
        ({"metric": "beauty"}, "Unknown metric"),
        ({"drivers": ["tide"]}, "'table' has no driver 'tide'"),
        ({"hide": ["step_1", "step_9"]}, "'table' has no sensor 'step_9'"),
        ({"drivers": {"dam": ["step_1"]}}, "names the table 'dam'"),
        ({"tables": [FIBRE, DAM], "drivers": {"table 1": "rain"}}, "'table 1' has no driver"),
        ({"methods": [Method("mean", grid={"speed": [1]})]}, "speed"),
        ({"methods": [Method("knn", grid={"n_neighbors": 3})]}, "Cannot use the grid"),
        ({"patterns": np.ones((3, 3), bool)}, "it has shape"),
        ({"patterns": FIBRE.isna()}, "hides no reading"),
        ({"patterns": FIBRE}, "only True"),
        ({"patterns": lambda table: table}, "Cannot use the mask"),
        ({"metric": {"mae": max}}, "is taken"),
        ({"metric": lambda truth: 0}, "The metric '<lambda>' failed"),
        ({"metric": "pfc"}, "scores labels"),
        ({"metric": "downstream"}, "needs target"),
        ({"level": 95}, "level must lie"),
        ({"test_size": 30}, "between 0 and 1"),
        ({"test_size": 0.001}, "too few rows"),
        ({"target": "step_1"}, "needs model"),
        ({"target": "y", "model": Ridge()}, "no column 'y'"),
        ({"target": "step_1", "model": Ridge}, "an instance"),
        ({"target": "step_1", "model": Ridge(), "scoring": "nice"}, "nice"),
        ({"n_jobs": 0}, "jobs must be"),
        ({"tables": [FIBRE, FIBRE * 0 + 1]}, "'table 2' has no readings to hide"),
        ({"tables": FIBRE.replace(FIBRE.iloc[3, 0], np.inf)}, "infinity"),
        ({"tables": "dam.csv"}, "read_table"),
    ],
)
def test_bad_input_fails_before_any_work(options, cause):
    calls = []
    options = {"tables": FIBRE, **options, "methods": [calls.append, *options.get("methods", [])]}
    with pytest.raises(ValueError, match=cause):
        compare(**options)
    assert not calls
