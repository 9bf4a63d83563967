"""The candidates' interface, shown with toy ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fastimpute
from fastimpute.engine.notes import FillWarning
from fastimpute.imputers.storage import auto_parts
from fastimpute.imputers.storage.forms import NUMBER, DictOf, Record, integer
from fastimpute.methods.auto.candidates import CANDIDATES
from fastimpute.methods.auto.candidates.base import Candidate, Prediction


@dataclass
class Sawtooth(Candidate):
    """Knows that the first column is a function of the day of the month."""

    prior = 0.5

    by_day: dict[int, float]

    @staticmethod
    def days(work):
        return pd.to_datetime(work.table.axis.at.round(), unit="D").day

    @classmethod
    def applies(cls, work):
        return work.table.axis.kind == "time"

    @classmethod
    def fit(cls, work, previous):
        return cls(pd.Series(work.table.values[:, 0]).groupby(cls.days(work)).mean().to_dict())

    def predict(self, work):
        rows, columns = work.table.gaps
        mean = self.days(work)[rows].map(self.by_day).to_numpy(float)
        return Prediction(np.where(columns == 0, mean, np.nan), np.full(len(rows), 1e-4))

    def explain(self, work):
        return {0: {"day of the month": 9.0}}


@pytest.fixture
def truth():
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=600)
    walks = rng.standard_normal((600, 1)).cumsum(axis=0) + 0.1 * rng.standard_normal((600, 3))
    return pd.DataFrame(walks, days, ["b", "c", "d"]).assign(a=rng.normal(size=32)[days.day])[
        list("abcd")
    ]


@pytest.fixture
def gappy(truth):
    hidden = np.random.default_rng(1).random(truth.shape) < 0.1
    hidden[[0, -1]] = False
    return truth.mask(hidden)


def test_a_new_candidate_is_one_class_and_two_lines(truth, gappy, monkeypatch, tmp_path):
    monkeypatch.setitem(CANDIDATES, "sawtooth", Sawtooth)
    stored = Record(f"{__name__}:Sawtooth", by_day=DictOf(integer("1 <= x"), NUMBER))
    monkeypatch.setitem(auto_parts.CANDIDATES, "sawtooth", stored)
    imputer = fastimpute.AutoImputer(random_state=0, kinds="continuous")
    result = imputer.fit_impute(gappy)
    assert (result.filled - truth).a.abs().mean() < 0.02
    assert result.sensors.models.str.contains("sawtooth").tolist() == [True, False, False, False]
    assert result.sensors.inputs["a"].startswith("day of the month")
    imputer.save(tmp_path / "model.npz")
    assert_frame_equal(fastimpute.load(tmp_path / "model.npz").transform(gappy), result.filled)


def test_no_hidden_reading_reaches_its_own_fold_and_decisions_are_handed_on(gappy, monkeypatch):
    seen = []

    class Spy(Sawtooth):
        @classmethod
        def fit(cls, work, previous):
            seen.append((work, previous))
            return super().fit(work, previous)

    monkeypatch.setitem(CANDIDATES, "spy", Spy)
    fastimpute.AutoImputer(random_state=0, kinds="continuous").fit(gappy)
    *folds, (final, _) = seen
    assert [previous is None for _, previous in seen] == [True] + [False] * len(folds)
    assert final.weights["spy"][0] > 0.5
    for work, _ in folds:
        hidden = work.table.missing & ~final.table.missing
        assert work.weights is None
        assert np.array_equal(work.wanted, hidden[work.table.gaps])
        assert np.isnan(work.panel.readings.T[hidden]).all()
        assert np.isfinite(work.predictions["wide regression"].mean[work.wanted]).all()


def test_a_failed_candidate_is_named_and_the_others_stand_in(truth, gappy, monkeypatch):
    class Singular(Sawtooth):
        @classmethod
        def fit(cls, work, previous):
            raise np.linalg.LinAlgError

    monkeypatch.setitem(CANDIDATES, "autoregression", Singular)
    with pytest.warns(FillWarning, match="The autoregression failed"):
        result = fastimpute.impute(gappy, random_state=0)
    assert (result.filled - truth).b.abs().max() < 1
