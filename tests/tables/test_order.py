import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine

from fastimpute.tables.intake import take_in
from fastimpute.tables.opening import open_container
from tests.generating import fill, wander


def is_series(table, **options):
    return take_in(open_container(table, {}), **options).table.ordered


def thinned(values, share):
    return np.where(np.random.default_rng(0).random(values.shape) < share, np.nan, values)


@pytest.mark.parametrize(("rows", "lost"), [(300, 0), (300, 0.4), (3000, 0.9), (20_000, 0.1)])
def test_wandering_columns_are_a_series(rows, lost):
    rng = np.random.default_rng(rows)
    assert is_series(thinned(np.column_stack([wander(rng, rows) for _ in range(6)]), lost))


@pytest.mark.parametrize("lost", [0, 0.4])
def test_rows_sorted_by_a_class_or_a_number_are_none(lost):
    rng = np.random.default_rng(0)
    classes, size = np.sort(rng.integers(7, size=2000)), np.sort(rng.normal(size=(900, 1)), axis=0)
    blobs = rng.normal(0, 3, (7, 5))[classes] + rng.normal(size=(2000, 5))
    graded = np.hstack([size, size + rng.normal(0, 0.5, (900, 4))])
    for values in (load_wine().data, load_iris().data, blobs, graded):
        assert not is_series(thinned(values, lost))


def test_the_axis_and_the_option_outrank_the_values():
    rng = np.random.default_rng(0)
    smooth, white = pd.DataFrame(wander(rng, 300)), pd.DataFrame(rng.normal(size=300))
    assert is_series(white.set_axis(pd.date_range("2020", periods=300)))
    assert is_series(white, ordered=True)
    assert not is_series(smooth, ordered=False)
    assert not is_series(smooth.set_axis(rng.permutation(300)))
    assert is_series(pd.concat([smooth[:150], smooth[150:].reset_index(drop=True)]))


@pytest.mark.parametrize("method", ["auto", "correlation", "pls", "linear", "missforest"])
def test_rows_declared_unordered_give_nothing_away_through_their_order(method):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": np.linspace(0, 10, 200), "b": rng.normal(size=200)})
    lost = np.arange(200) % 5 == 2
    fills = fill(table.assign(a=table.a.mask(lost)), method, ordered=False).filled.a[lost]
    assert (fills - table.a[lost]).abs().mean() > 2


@pytest.mark.parametrize("held", [3, 6])
def test_cases_in_groups_are_no_series_but_held_readings_are(held):
    rng = np.random.default_rng(0)
    mixes = rng.normal(size=(200, 5)).repeat(rng.integers(1, held + 1, 200), axis=0)
    assert not is_series(thinned(mixes, 0.1))
    assert is_series(np.column_stack([wander(rng, 200) for _ in range(5)]).repeat(held, axis=0))
