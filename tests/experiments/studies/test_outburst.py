from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVC

from fastimpute import samples
from fastimpute.experiments import run_study
from fastimpute.experiments.studies import classifiers, outburst, outburst_splits
from fastimpute.experiments.studies.outburst_splits import read_records

TABLE = samples.outburst(gaps=True)
RECORDS = read_records(TABLE, None, None, "auto", 0)


@pytest.fixture
def problems(monkeypatch):
    """What the classifiers are given, arm by arm."""
    seen = []

    def spy(X, y, X_test, seed):
        seen.append(SimpleNamespace(X=X, X_test=X_test))
        return np.zeros(len(X_test), int), 0.0, np.zeros(1)

    monkeypatch.setattr(outburst_splits, "CLASSIFIERS", {"spy": spy})
    return seen


def test_all_arms_are_scored_on_the_same_rows(problems):
    rows = pd.DataFrame(outburst_splits.run_split(RECORDS, False, 0, 0))
    assert rows["trained"].tolist() == [82, 103, 103]
    assert rows["tested"].tolist() == [24] * 3
    assert rows["accuracy"].tolist() == [16 / 24] * 3
    published = pd.DataFrame(outburst_splits.run_split(RECORDS, True, 0, 0))
    assert published["tested"].tolist() == [24, 30, 30]


@pytest.mark.parametrize("published", [False, True])
def test_test_rows_reach_the_training_data_only_in_the_published_order(problems, published):
    seed = int(np.random.default_rng([0, 0]).integers(2**31))
    strata = RECORDS.y if published else 2 * RECORDS.y + RECORDS.complete
    test = outburst_splits.stratified_test_rows(strata, np.random.default_rng(seed))
    changed = TABLE.copy()
    changed.iloc[test, :5] *= 3
    for table in (TABLE, changed):
        outburst_splits.run_split(read_records(table, None, None, "auto", 0), published, 0, 0)
    for before, after in zip(problems[1:3], problems[4:], strict=True):
        assert np.array_equal(before.X, after.X) != published
        assert not np.array_equal(before.X_test, after.X_test)


def test_svm_cross_validation_agrees_with_scikit_learn_on_three_classes():
    rng = np.random.default_rng(0)
    y, folds = np.arange(60) % 3, np.arange(60) % 5
    X = rng.normal(0.3 * y[:, None], 0.3, (60, 2))
    accuracy = classifiers.cross_validate_svm(X, y, folds)
    for C, gamma in [(0, 0), (6, -3), (2, 5), (10, 10)]:
        model = SVC(C=2.0**C, gamma=2.0**gamma)
        expected = np.mean(cross_val_predict(model, X, y, cv=PredefinedSplit(folds)) == y)
        assert accuracy[C + 10, gamma + 10] == pytest.approx(expected, abs=1.1 / 60)


def test_the_sweeps_hold_the_chosen_settings():
    X, y = RECORDS.X[RECORDS.complete], RECORDS.y[RECORDS.complete]
    for classify, chosen in ((classifiers.forest, 4), (classifiers.elm, (0, 2))):
        predicted, _, sweep = classify(X[:70], y[:70], X[70:], 0)
        assert (sweep[chosen] == predicted).all()
        assert np.mean(predicted == y[70:]) > 0.75


def test_claims_follow_the_gains():
    def verdicts(missforest, svm, noise=0.0):
        rows = [
            (run, arm, name, base + gain + noise * run * (gain > 0))
            for run in (-1, 0, 1)
            for arm, gain in zip(outburst_splits.ARMS, (0, 0.01, missforest), strict=True)
            for name, base in (("forest", 0.85), ("elm", 0.8), ("svm", svm))
        ]
        runs = pd.DataFrame(rows, columns=["run", "arm", "classifier", "accuracy"])
        return [claim.verdict for claim in outburst.claims(runs)]

    assert verdicts(0.06, 0.7) == ["holds"] * 3
    assert verdicts(0.04, 0.82) == ["does not hold", "holds", "does not hold"]
    assert verdicts(0.06, 0.7, noise=0.03) == ["inconclusive", "inconclusive", "holds"]


def test_a_complete_table_is_given_gaps_and_says_so():
    records = read_records(samples.outburst(), None, ["gas_content"], "auto", 0)
    assert np.isnan(records.X).any(axis=0).tolist() == [False, True, True, True]
    assert "27 records were given some" in records.notes[0]


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (TABLE.drop(columns="outcome"), {}, "with label"),
        (TABLE, {"label": "result"}, "no column 'result'"),
        (TABLE, {"drop": "depth"}, "no column 'depth'"),
        (TABLE, {"label": "porosity"}, "needs 2 to 10 values"),
        (TABLE, {"order": "any"}, "Unknown order"),
        (TABLE[["porosity", "outcome"]], {}, "two numeric features"),
        (TABLE.assign(outcome=["rare"] + ["usual"] * 132), {}, "Class 'rare' has"),
        (samples.outburst(records=5001), {}, "up to 5,000"),
    ],
)
def test_bad_input_is_refused(table, options, cause):
    with pytest.raises(ValueError, match=cause):
        run_study("outburst", table, **options)
