"""One call of `linear` or `mean` skips the pipeline where it can, and nobody can tell."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fastimpute
from fastimpute.imputers.estimators import make_imputer


def table_with_surprises(rng):
    rows = int(rng.integers(30, 90))
    table = pd.DataFrame(50 + rng.normal(size=(rows, 3)).cumsum(axis=0), columns=list("abc"))
    table.index = pd.date_range("2024", periods=rows, freq="h")
    surprises = {
        "rain": np.maximum(rng.normal(size=rows), 0),
        "zeros": np.where(rng.random(rows) < 0.1, 0, table.a),
        "code": np.where(rng.random(rows) < 0.1, -9999, table.b),
        "constant": 2.5,
        "empty": np.nan,
        "late": np.where(np.arange(rows) < 15, np.nan, table.c),
        "hour": table.index.hour,
        "a_flag": (rng.random(rows) < 0.1) * 1,
        "count": pd.array(rng.integers(0, 90, rows), "Int64"),
        "remark": rng.choice(["dry", "wet"], rows),
    }
    table = table.assign(**{name: x for name, x in surprises.items() if rng.random() < 0.15})
    table = table.mask(rng.random(table.shape) < rng.choice([0.1, 0.7]))
    return table.sample(frac=1, random_state=0) if rng.random() < 0.3 else table


@pytest.mark.parametrize("method", ["linear", "mean"])
@pytest.mark.parametrize("seed", range(25))
def test_the_function_gives_what_the_imputer_gives(method, seed):
    table = table_with_surprises(np.random.default_rng(seed))
    with warnings.catch_warnings(record=True, action="always") as said:
        direct = pickle.loads(pickle.dumps(fastimpute.impute(table, method)))
    with warnings.catch_warnings(record=True, action="always") as expected:
        whole = make_imputer(method).fit_impute(table)
    assert [str(note.message) for note in said] == [str(note.message) for note in expected]
    assert direct.notes == whole.notes
    for name in ("filled", "source", "cells", "sensors", "faults"):
        assert_frame_equal(getattr(direct, name), getattr(whole, name), rtol=1e-12, atol=1e-12)
