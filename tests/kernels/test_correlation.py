import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastimpute.kernels import add_reading, corr_from_sums, nan_corr, pair_sums


def gappy(rows, columns, most_missing=0.9):
    rng = np.random.default_rng(rows)
    X = rng.standard_normal((rows, columns)) + rng.standard_normal((rows, 1))
    return np.where(rng.random(X.shape) < rng.uniform(0, most_missing, columns), np.nan, X)


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.integers(0, 400), st.integers(1, 20), st.integers(1, 12))
def test_any_shape_matches_pandas(rows, columns, least):
    X = gappy(rows, columns)
    assert_allclose(nan_corr(X, least), pd.DataFrame(X).corr(min_periods=least), atol=1e-9)


def test_constants_gaps_and_infinity_match_pandas():
    X = gappy(300, 6, 0.2)
    X[:, 0], X[:, 1], X[5, 2] = 0.1, np.nan, np.inf
    X[:150, 3], X[150:, 4] = 7.0, np.nan  # constant on the rows that they share
    assert_allclose(nan_corr(X), pd.DataFrame(X).corr(), atol=1e-12)


def test_offsets_and_steps_do_not_cancel_the_digits():
    X = gappy(500, 3, 0.2)
    assert_allclose(nan_corr(X + 1e9), nan_corr(X), atol=1e-6)
    X[250:, 0] += 1e9
    X[250:, 1] = np.nan
    assert nan_corr(X)[0, 1] == pytest.approx(pd.DataFrame(X[:250]).corr().iloc[0, 1], abs=1e-12)


def test_masks_and_nulls_are_gaps():
    X = gappy(50, 3, 0.3)
    assert_array_equal(nan_corr(np.ma.array(np.nan_to_num(X), mask=np.isnan(X))), nan_corr(X))
    assert_array_equal(nan_corr(pd.DataFrame(X).astype("Float64")), nan_corr(X))


def test_threads_change_nothing():
    X = gappy(30_000, 130, 0.3)
    assert_array_equal(nan_corr(X, n_jobs=1), r := nan_corr(X, n_jobs=2))
    assert_allclose(r[-4:, -4:], pd.DataFrame(X[:, -4:]).corr(), atol=1e-12)


def test_added_readings_match_a_fresh_matrix():
    X, rng = gappy(60, 11, 0.6), np.random.default_rng(0)
    sums = pair_sums(X)
    for i, j in rng.permutation(np.argwhere(np.isnan(X)))[:120]:
        X[i, j] = rng.standard_normal()
        add_reading(sums, X[i], j)
    assert_allclose(corr_from_sums(sums, 5), pd.DataFrame(X).corr(min_periods=5), atol=1e-12)


@pytest.mark.parametrize(("row", "column"), [([1, 2], 0), ([1, 2, 3], 3), ([np.nan, 2, 3], 0)])
def test_a_bad_reading_is_refused(row, column):
    with pytest.raises(ValueError, match="row"):
        add_reading(pair_sums(gappy(9, 3)), row, column)
