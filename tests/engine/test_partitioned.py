import dask
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fastimpute
from fastimpute.engine import partitions as frames

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def _serial():
    with dask.config.set(scheduler="synchronous"):
        yield


def sensors(rows, count=40):
    """Of 40 sensors, a partition borrows its fewest rows. A blackout lies over a partition's edge,
    and one gap over several whole partitions."""
    rng = np.random.default_rng(0)
    walk = rng.normal(size=(rows, 1)).cumsum(axis=0) + rng.normal(0, 0.1, (rows, count))
    dates = pd.date_range("2020", periods=rows, freq="h", name="time")
    table = pd.DataFrame(walk, dates).rename(columns=str).mask(rng.random(walk.shape) < 0.02)
    table.iloc[3990:4010] = table.iloc[6500:15000, 0] = np.nan
    return table


@pytest.fixture(scope="module")
def table():
    return sensors(20_000)


def partitioned(table, count=10):
    return dask.dataframe.from_pandas(table, npartitions=count, sort=False)


@pytest.mark.parametrize("max_gap", [None, 15, 9000, "8000h"])
def test_lines_and_limits_reach_across_any_number_of_partitions(table, max_gap):
    imputer = fastimpute.LinearImputer(max_gap=max_gap).fit(table)
    filled = imputer.transform(partitioned(table)).compute()
    assert_frame_equal(filled, imputer.transform(table), check_freq=False)


def test_the_default_matches_the_fill_in_memory(monkeypatch):
    rng = np.random.default_rng(0)
    walk = rng.normal(size=(2000, 1)).cumsum(axis=0) + rng.normal(0, 0.1, (2000, 3))
    dates = pd.date_range("2020", periods=2000, freq="h", name="time")
    table = pd.DataFrame(walk, dates, list("abc")).mask(rng.random(walk.shape) < 0.1)
    table.iloc[390:410] = table.iloc[650:1500, 0] = np.nan
    monkeypatch.setattr(frames, "_MARGIN", 400)
    monkeypatch.setattr(frames, "_MARGIN_CELLS", 0)
    monkeypatch.setattr(frames, "_PIECE_CELLS", 1500)
    result = fastimpute.impute(partitioned(table, 4), random_state=0)
    whole = fastimpute.AutoImputer(random_state=0).fit(table).impute(table)
    width = whole.upper - whole.lower + 1e-9
    assert ((result.filled.compute() - whole.filled).abs() < 0.1 * width).all(axis=None)
    assert ((result.upper.compute() - whole.upper).abs() < 0.25 * width).all(axis=None)
    assert (result.source.compute() == "observed").equals(table.notna())
    with pytest.raises(AttributeError, match="rows of interest"):
        _ = result.cells


def test_transform_computes_nothing(table):
    imputer = fastimpute.LinearImputer(add_indicator=True).fit(table)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        filled = imputer.transform(partitioned(table))
    assert filled.columns.tolist() == imputer.get_feature_names_out().tolist()
    assert_frame_equal(filled.compute(), imputer.transform(table), check_freq=False)


@pytest.mark.parametrize("dated", [True, False])
def test_a_folder_whose_files_each_count_their_rows(table, dated, tmp_path):
    table = table.reset_index(drop=not dated)
    for k, start in enumerate(range(0, len(table), 1500)):
        table.iloc[start : start + 1500].to_parquet(tmp_path / f"{k}.parquet", index=False)
    table.iloc[:0].to_parquet(tmp_path / "5b.parquet", index=False)
    filled = fastimpute.LinearImputer().fit_transform(tmp_path).compute()
    assert_frame_equal(filled.reset_index(drop=True), fastimpute.impute(table, "linear").filled)


def test_a_large_table_is_learnt_in_windows_and_filled_in_pieces():
    table = sensors(80_000)
    windows = frames.windows_of(partitioned(table))
    assert_frame_equal(windows, table.loc[windows.index])
    assert (len(windows), *windows.index[[0, -1]]) == (50_000, *table.index[[0, -1]])
    imputer = fastimpute.LinearImputer().fit(table)
    filled = imputer.transform(partitioned(table, 1)).compute()
    assert_frame_equal(filled, imputer.transform(table), check_freq=False)


def test_stacked_sites_keep_apart(table):
    stacked = pd.concat([(table + 100 * k).assign(well=f"W{k}") for k in range(2)]).reset_index()
    for rows in (stacked, stacked.sort_values("time", ignore_index=True)):
        imputer = fastimpute.LinearImputer().fit(rows)
        filled = imputer.transform(partitioned(rows, 7)).compute()
        assert_frame_equal(filled, imputer.transform(rows), check_dtype=False)


def test_partitions_out_of_order_are_refused(table):
    imputer = fastimpute.LinearImputer().fit(table)
    with pytest.raises(ValueError, match="do not follow one another"):
        imputer.transform(partitioned(table).partitions[[0, 2, 1, 3]]).compute()


def test_a_path_must_hold_parquet(tmp_path):
    with pytest.raises(ValueError, match="no Parquet file"):
        fastimpute.impute(tmp_path / "readings.csv")
