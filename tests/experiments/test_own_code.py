"""The user's own metrics, masks, bounds and grids."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.impute import KNNImputer

import fastimpute
from fastimpute import compare, samples
from fastimpute.experiments import Method

FIBRE = samples.fibre(steps=2)


def test_a_metric_ranks_in_its_own_direction():
    def bias(truth, fills):
        return np.mean(fills - truth)

    own = [metrics.r2_score, metrics.mean_absolute_error, bias]
    result = compare(FIBRE, "mean,linear", metric=own, runs=2)
    assert result.runs["mean_absolute_error"].tolist() == pytest.approx(result.runs["mae"].tolist())
    assert (result.metric, result.ranking["method"][0]) == ("r2_score", "linear")
    assert {"r2_score"} == {one.__name__ for one in own} & set(result.greater_is_better)


def test_a_metric_gets_what_it_names():
    def placed(truth, fills, sensors, rows):
        return np.mean([FIBRE.at[at] for at in zip(rows, sensors, strict=True)] != truth)

    def inside(truth, fills, lower, upper):
        return np.mean((lower <= truth) & (truth <= upper))

    runs = compare(FIBRE, "lssvm,mean", metric=["mae", placed, inside], runs=2).runs
    assert (runs["placed"] == 0).all()
    assert runs["inside"].equals(runs["coverage"])


def test_a_fixed_mask_is_matched_by_label_and_gets_no_test():
    hidden = FIBRE.quantile(0.8) < FIBRE
    shuffled = FIBRE.sample(frac=1, random_state=0)
    result = compare(shuffled, "mean,linear", patterns={"peaks": hidden.iloc[:, ::-1]}, runs=3)
    errors = (fastimpute.impute(FIBRE.mask(hidden), "linear").filled - FIBRE).to_numpy()[hidden]
    row = result.runs.iloc[1]
    assert (row["pattern"], row["rate"]) == ("peaks", pytest.approx(0.2, abs=0.01))
    assert row["mae"] == pytest.approx(np.abs(errors).mean())
    assert result.ranking[["low", "p_value"]].isna().all(axis=None)
    assert "not shown to beat" in result.conclusion


def test_a_mask_function_is_seeded_and_spares_drivers():
    def tail(table, rate, rng):
        return rng.random(table.shape) < rate

    options = {"patterns": ["points", tail], "rates": [0.1, 0.9], "drivers": "step_1", "runs": 3}
    first, second = (compare(FIBRE, "mean", **options).runs for _ in range(2))
    own = first.query("pattern == 'tail'").groupby("rate")["hidden"]
    assert first["mae"].equals(second["mae"])
    assert (own.mean() / len(FIBRE)).tolist() == pytest.approx([0.1, 0.9], abs=0.05)
    assert own.nunique().max() > 1


def test_the_interval_score_prefers_honest_bounds():
    def bounded(half):
        return lambda table: (table.fillna(0), table.fillna(-half), table.fillna(half))

    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 1)))
    methods = {"tight": bounded(0.6), "honest": bounded(1.28), "wide": bounded(2), "none": "mean"}
    result = compare(noise, methods, metric="interval_score", level=0.8, runs=3)
    ranking = result.ranking.set_index("method")
    assert ranking.index[0] == "honest"
    assert ranking.loc["honest", "coverage"] == pytest.approx(0.8, abs=0.04)
    assert pd.isna(ranking.loc["none", "rank"])
    assert "none has no interval_score, so it is not ranked." in result.notes


def test_a_wrapped_result_brings_its_bounds_and_ours_follow_the_level():
    methods = {"ours": "lssvm", "wrapped": lambda t: fastimpute.impute(t, "lssvm", level=0.5)}
    ours, wrapped = compare(FIBRE, methods, level=0.5, runs=1).runs["interval_score"]
    assert ours == pytest.approx(wrapped)


def test_a_failed_run_never_improves_the_scores_of_bounds():
    def flaky(bounds):
        calls = iter([1, 0])
        return lambda t: 1 / next(calls) and (t.fillna(10.85), *bounds(t))

    methods = {
        "with": flaky(lambda t: (t.fillna(10), t.fillna(11))),
        "no": flaky(lambda t: [None] * 2),
    }
    runs = compare(FIBRE, methods, runs=2).runs.set_index("method")
    assert runs.loc["with", "coverage"].tolist() == [1, 0]
    assert runs.loc["no", "interval_score"].isna().all()


def test_a_grid_is_its_methods_one_by_one():
    def carry(table, limit=None):
        return table.ffill(limit=limit)

    grids = {
        "knn": Method(KNNImputer(), grid={"n_neighbors": [1, 9]}),
        "carry": Method(carry, grid={"limit": [1]}),
        "spec": "sklearn.impute.KNNImputer:n_neighbors=1|9:weights=uniform",
    }
    runs = compare(FIBRE, grids, runs=1).runs
    plain = [KNNImputer(n_neighbors=1), KNNImputer(n_neighbors=9), lambda t: t.ffill(limit=1)]
    expected = compare(FIBRE, plain, runs=1).runs["mae"].tolist()
    assert runs["mae"].tolist() == expected + expected[:2]
    assert runs["method"][1:4].tolist() == [
        "knn:n_neighbors=9",
        "carry:limit=1",
        "spec:n_neighbors=1",
    ]


def test_a_spec_may_name_an_instance_whose_options_the_grid_sets(monkeypatch):
    monkeypatch.setattr(samples, "ready", KNNImputer(), raising=False)
    named = Method("fastimpute.samples.ready", grid={"n_neighbors": [1]})
    first, second = compare(FIBRE, [named, KNNImputer(n_neighbors=1)], runs=1).runs["mae"]
    assert first == second


def test_a_subclass_of_ours_is_told_of_the_table_whatever_its_parameters():
    class Wary(fastimpute.LSSVMImputer):
        def __init__(self, max_gap=9):
            super().__init__(max_gap=max_gap)

    mine, ours = compare(FIBRE, [Wary(), "lssvm:max_gap=9"], level=0.5, runs=1).runs["width"]
    assert mine == ours
