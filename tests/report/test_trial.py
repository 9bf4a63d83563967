import numpy as np
import pandas as pd
import pytest

import fastimpute
from fastimpute.engine.filler import Filler
from fastimpute.files.filled import FilledTable
from fastimpute.report import trial
from fastimpute.tables.gaps import runs_of
from fastimpute.tables.masks import shift_gaps_to_share


def noise(rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 2)), np.arange(rows) / 2, ["a", "b"])
    return table.mask(rng.random(table.shape) < 0.05)


def test_no_hidden_reading_reaches_a_fit_and_a_long_table_is_cut(monkeypatch):
    table, imputer, seen = noise(90_000), fastimpute.MeanImputer(), []
    filled, fit = FilledTable.of(imputer.fit_impute(table)), Filler.fit_impute
    monkeypatch.setattr(Filler, "fit_impute", lambda me, X: seen.append(X) or fit(me, X))
    found = trial.run_trial(filled, imputer)
    (given,) = seen
    assert len(given) == found.rows == 75_000
    assert len(found.cells) == pytest.approx(0.1 * 0.95 * given.size, rel=0.05)
    assert not np.isin(found.cells["reading"], given).any()
    assert np.isin(given.dropna(), table).all()  # nor does a fill
    rows, sensors = found.cells[["row", "sensor"]].to_numpy().T
    np.testing.assert_array_equal(table.to_numpy()[rows, sensors], found.cells["reading"])


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_the_coverage_is_that_of_the_bounds(level):
    imputer = fastimpute.MCMCImputer(level=level, ordered=False, random_state=0)
    found = trial.run_trial(FilledTable.of(imputer.fit_impute(noise(2_000))), imputer)
    assert found.scores["coverage"].tolist() == pytest.approx([level] * 2, abs=0.06)


def test_each_sensor_is_tried_on_gaps_like_its_own():
    gaps = np.zeros((5_000, 4), bool)
    gaps[100:150, :2] = gaps[::400, 2] = True
    hidden = shift_gaps_to_share(gaps, ~gaps, 0.1, np.random.default_rng(0))
    assert not (hidden & gaps).any()
    np.testing.assert_array_equal(hidden[:, 0], hidden[:, 1])
    assert [np.median(runs_of(hidden[:, j]).lengths) for j in (0, 2)] == [50, 1]
    assert hidden.sum(axis=0).tolist() == [495, 495, 498, 0]
