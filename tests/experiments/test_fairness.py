"""Every method gets the same information, and is scored in the table's units."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

from fastimpute import compare, samples
from fastimpute.experiments import Method, make_mask

RNG = np.random.default_rng(0)
CODES = RNG.integers(3, size=120)
ROCKS = pd.DataFrame(
    {
        "rock": pd.Categorical.from_codes(CODES, ["shale", "coal", "sand"]),
        "density": 20 + 4 * CODES + RNG.normal(size=120),
        "depth": RNG.normal(500, 90, 120),
    }
)
DAM = samples.dam(days=120, sensors=3)


def recorder(seen):
    return lambda table: seen.append(table.copy()) or table.ffill().bfill()


def by_method(result, column="nrmse"):
    assert result.runs["error"].unique().tolist() == [""]
    return result.runs.groupby("method", observed=True)[column].mean()


def test_labels_come_as_indicators_unless_asked_for():
    table = ROCKS.assign(id=[f"core {k}" for k in range(120)])
    table.loc[5, "rock"] = None
    plain, asked = [], []
    methods = {"plain": recorder(plain), "asked": Method(recorder(asked), labels=True)}
    errors = by_method(compare(table, methods, runs=1))
    assert errors["plain"] == errors["asked"]
    assert asked[0]["rock"].astype(object).equals(table["rock"].astype(object))
    expected = pd.get_dummies(table["rock"], prefix="rock", prefix_sep="=", dtype=float)
    indicators = plain[0].drop(columns=["density", "depth"])
    pd.testing.assert_frame_equal(
        indicators, expected.mask(table["rock"].isna(), axis=0), check_like=True
    )


@pytest.mark.parametrize("table", [ROCKS, ROCKS.to_numpy(), ROCKS.assign(**{"rock=coal": 1.0})])
def test_an_estimator_learns_from_the_labels(table):
    methods = {"knn": make_pipeline(MinMaxScaler(), KNNImputer()), "mean": SimpleImputer()}
    hide = [1 if isinstance(table, np.ndarray) else "density"]
    errors = by_method(compare(table, methods, hide=hide, runs=2))
    assert errors["knn"] < 0.5 * errors["mean"]


def test_hidden_labels_are_scored_however_they_come_back():
    def by_density(table):
        codes = ((table["density"] - 20) / 4).round().clip(0, 2).astype(int)
        return table.assign(
            rock=table["rock"].fillna(pd.Series(ROCKS["rock"].cat.categories[codes]))
        )

    methods = {
        "labels": Method(by_density, labels=True),
        "indicators": make_pipeline(StandardScaler(), KNNImputer()),
        "ours": "missforest",
        "none": lambda table: table[["density", "depth"]],
    }
    result = compare(ROCKS, methods, hide="rock", rates=0.3, runs=1)
    wrong, hidden = by_method(result, "pfc"), make_mask(ROCKS, rate=0.3, hide="rock")[:, 0]
    guesses = ((ROCKS["density"] - 20) / 4).round().clip(0, 2)
    assert (result.metric, hidden.sum()) == ("pfc", 36)
    assert wrong["labels"] == (guesses != CODES)[hidden].mean()
    assert max(wrong["indicators"], wrong["ours"]) < 0.25
    assert (wrong["none"], by_method(result, "unfilled")["none"]) == (1, 36)


@pytest.mark.parametrize(
    "steps",
    [
        [StandardScaler(), SimpleImputer(strategy="median")],
        [SimpleImputer(strategy="median"), MinMaxScaler()],
        [make_pipeline(FunctionTransformer(np.log, np.exp), StandardScaler()), "passthrough"],
        [make_column_transformer((StandardScaler(), [0]), remainder="passthrough")],
    ],
)
def test_a_pipelines_scaling_is_undone(steps):
    table = ROCKS[["density", "depth"]][:101]  # an odd number is left, whose median is a reading
    hidden = np.zeros(table.shape, bool)
    hidden[:10] = True
    median = SimpleImputer(strategy="median")
    methods = {"scaled": make_pipeline(*steps, median), "plain": median}
    errors = by_method(compare(table, methods, patterns=hidden, runs=1), "rmse")
    assert errors["scaled"] == pytest.approx(errors["plain"])


def test_slight_scaling_is_undone_too():
    table = 1.1 * StandardScaler().fit_transform(DAM)
    methods = {"scaled": make_pipeline(StandardScaler(), SimpleImputer()), "plain": SimpleImputer()}
    errors = by_method(compare(table, methods, runs=1))
    assert errors["scaled"] == pytest.approx(errors["plain"])


def test_drivers_and_sensors_may_differ_by_table():
    options = {"drivers": {"a": ["level", "rain"]}, "hide": {"b": "level"}, "runs": 1}
    runs = compare({"a": DAM, "b": DAM}, "mean", **options).runs
    assert runs["hidden"].tolist() == [4 * 12, 12]


class Watched(SimpleImputer):
    calls = ()

    def fit(self, X, y=None):
        self.calls.append(X.index)
        return super().fit(X)


def test_a_series_is_tested_on_its_last_rows_which_no_fit_sees(monkeypatch):
    monkeypatch.setattr(Watched, "calls", [])
    result = compare(DAM, {"foreign": Watched(), "ours": "mean"}, test_size=0.25, runs=1)
    assert [index.tolist() for index in Watched.calls] == [DAM.index[:90].tolist()]
    hidden = make_mask(DAM)
    errors = (DAM - DAM.mask(hidden)[:90].mean()).to_numpy()[90:][hidden[90:]]
    assert result.runs["hidden"].tolist() == [len(errors)] * 2
    assert by_method(result, "mae")["foreign"] == pytest.approx(np.abs(errors).mean())
    assert by_method(result, "mae")["ours"] == pytest.approx(np.abs(errors).mean(), rel=0.05)


def test_unordered_rows_are_split_at_random_and_alike_for_all():
    first, second = [], []
    methods = {"a": recorder(first), "b": recorder(second)}
    result = compare(ROCKS.sort_values("rock", ignore_index=True), methods, test_size=0.3, runs=2)
    assert [len(table) for table in first] == [84, 36, 84, 36]
    assert all(a.equals(b) for a, b in zip(first, second, strict=True))
    assert first[1]["rock=shale"].any()
    assert set(first[1]["depth"].dropna()).isdisjoint(first[0]["depth"].dropna())
    assert "a has no fit and transform" in result.notes[0]


@pytest.mark.parametrize("test_size", [None, 0.3])
def test_better_fills_give_a_better_downstream_score(test_size):
    seen, noise = [], np.random.default_rng(1).normal(0, 0.1, (2, 120))
    a = ROCKS["density"]
    table = pd.DataFrame({"a": a, "twin": a + noise[0], "y": (a + noise[1]).mask(a.index < 5)})
    methods = {"knn": KNNImputer(), "mean": SimpleImputer(), "seen": recorder(seen)}
    options = {"target": "y", "model": Ridge(), "metric": "downstream", "test_size": test_size}
    hidden = np.arange(120)[:, None] % 4 == np.arange(3)
    methods["broken"] = lambda table: 1 / 0
    result = compare(table, methods, patterns=hidden, runs=2, **options)
    scores = result.runs.groupby("method", observed=True)["downstream"].mean()
    assert all("y" not in table for table in seen)
    assert result.ranking["method"][0] == "knn"
    assert scores["knn"] > 0.97 > scores["mean"] > 0 >= scores["broken"]


def test_a_label_may_be_the_target():
    model = make_pipeline(StandardScaler(), LogisticRegression())
    result = compare(ROCKS, "mean", target="rock", model=model, scoring="f1_macro", runs=2)
    assert 0.75 < result.ranking["downstream"][0] < 1
