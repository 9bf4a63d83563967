"""Of a large table, the pipeline holds each copy only while it is in use."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fastimpute
from fastimpute.engine import job

pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.FillWarning")


def with_a_spike(rows):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, 1)).cumsum(axis=0) + rng.normal(0, 0.1, (rows, 6))
    values[rng.random(values.shape) < 0.02] = np.nan
    values[50, :2] = 900, np.nan
    return pd.DataFrame(values, pd.date_range("2020", periods=rows, freq="h"), list("abcdef"))


@pytest.mark.parametrize("sites", [1, 2])
def test_a_result_says_the_same_from_copies_that_are_made_again(monkeypatch, sites):
    table = pd.concat([(with_a_spike(200) + k).assign(site=f"S{k}") for k in range(sites)])
    options = {"random_state": 0, "effort": "fast", "n_imputations": 2, "faults": "replace"}
    expected = fastimpute.impute(table, **options)
    monkeypatch.setattr(job, "_LARGE", 0)
    result = pickle.loads(pickle.dumps(fastimpute.impute(table, **options)))
    assert "spike" in result.faults["fault"].tolist()
    for name in ("filled", "upper", "cells", "faults", "expected"):
        assert_frame_equal(getattr(result, name), getattr(expected, name), check_exact=True)
    cell = "b", table.index[50], "S0" if sites > 1 else None
    assert_frame_equal(result.explain(*cell), expected.explain(*cell))
    assert_frame_equal(result.aggregate("D").upper, expected.aggregate("D").upper)


def test_a_result_holds_only_the_readings_and_the_filled_table(monkeypatch):
    monkeypatch.setattr(job, "_LARGE", 0)
    table = with_a_spike(100_000).to_numpy()
    fastimpute.impute(table[:300], "mean", limits=(-800, 800))
    tracemalloc.start()
    result = fastimpute.impute(table, "mean", limits=(-800, 800))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert result.filled[50, 0] == 900
    assert held < 2.7 * table.nbytes
