import dask
import dask.dataframe
import numpy as np
import pandas as pd
import pyarrow.parquet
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


def test_the_default_is_close_to_the_fill_in_memory(table):
    """They differ most in the long gap, of whose rows each partition sees only some."""
    result = fastimpute.impute(partitioned(table, 4), random_state=0)
    whole = fastimpute.AutoImputer(random_state=0).fit(table).impute(table)
    width = whole.upper - whole.lower
    for name in ("filled", "upper"):
        apart = (getattr(result, name).compute() - getattr(whole, name)).abs() / width
        assert apart.max(axis=None) < 0.1
        assert apart.drop(columns="0").max(axis=None) < 0.02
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


def folder_of(parts, path, names=range(99)):
    for name, part in zip(names, parts, strict=False):
        (path / "in" / str(name)).parent.mkdir(parents=True, exist_ok=True)
        part = part if isinstance(part, pyarrow.Table) else pyarrow.table(part)
        pyarrow.parquet.write_table(part, path / "in" / f"{name}.parquet")
    return path / "in"


@pytest.fixture(scope="module")
def small():
    return sensors(900, 3)


@pytest.mark.parametrize("lacking", range(3))
@pytest.mark.parametrize("form", ["absent", "without a type"])
def test_a_sensor_that_some_files_lack(small, lacking, form, tmp_path):
    parts = [small[k : k + 300] for k in (0, 300, 600)]
    part = parts[lacking]
    parts[lacking] = part.drop(columns="2") if form == "absent" else part.assign(**{"2": None})
    whole = small.copy()
    whole.loc[part.index, "2"] = np.nan
    filled = fastimpute.impute(folder_of(parts, tmp_path), "linear").filled.compute()
    assert_frame_equal(filled, fastimpute.impute(whole, "linear").filled, check_freq=False)


def test_sites_named_by_their_folders(small, tmp_path):
    parts = [small.reset_index(), (small + 100).drop(columns="2").reset_index()]
    path = folder_of(parts, tmp_path, ["well=A/0", "well=B/0"])
    filled = fastimpute.impute(path, "linear", groups="well").filled.compute()
    assert filled["well"].tolist() == ["A"] * 900 + ["B"] * 900
    np.testing.assert_allclose(filled["0"][900:], filled["0"][:900] + 100)


@pytest.mark.parametrize("filesystem", ["fsspec", "arrow"])
@pytest.mark.parametrize(
    "choose",
    [
        lambda t: t[["0"]],
        lambda t: t["0"],
        lambda t: t.drop(columns="1"),
        lambda t: t.loc[:, ["1"]],
    ],
)
def test_frames_whose_partitions_dask_would_merge(small, filesystem, choose, tmp_path):
    path = folder_of((small[k : k + 100] for k in range(0, 900, 100)), tmp_path)
    in_order = {"calculate_divisions": filesystem == "arrow"}  # Arrow lists the files in any order
    frame = choose(dask.dataframe.read_parquet(path, filesystem=filesystem, **in_order))
    filled = fastimpute.impute(frame, "linear").filled.compute()
    np.testing.assert_allclose(filled, fastimpute.impute(choose(small), "linear").filled)


@pytest.mark.parametrize("fitted_rows", [300, 900])
def test_integers_with_gaps_in_one_file_are_written(small, fitted_rows, tmp_path):
    table = small.reset_index().assign(n=pd.array(np.arange(900) * 7 % 50, "Int64"))
    table.loc[[450, 460, 461, 462], "n"] = pd.NA
    parts = (pyarrow.table(table[k : k + 300]).replace_schema_metadata() for k in (0, 300, 600))
    path = folder_of(parts, tmp_path)
    whole = pd.read_parquet(path)
    history = whole if fitted_rows == 900 else pd.read_parquet(path / "0.parquet")
    imputer = fastimpute.LinearImputer(max_gap=1).fit(history)
    imputer.transform(path).to_parquet(tmp_path / "out")
    written = pd.read_parquet(tmp_path / "out")["n"].astype(float)
    np.testing.assert_array_equal(written, imputer.transform(whole)["n"])
    assert written.isna().sum() == 3


def test_files_of_sites_out_of_order_are_refused(small, tmp_path):
    stacked = pd.concat([small.assign(well=well) for well in "AB"]).sort_index().reset_index()
    parts = (stacked[k : k + 600] for k in (0, 600, 1200))
    path = folder_of(parts, tmp_path, ["Jan", "Feb", "Mar"])
    with pytest.raises(ValueError, match="do not follow one another"):
        fastimpute.impute(path, "linear").filled.compute()


def test_set_output_leaves_a_dask_frame_lazy(small):
    imputer = fastimpute.LinearImputer().set_output(transform="pandas")
    for filled in (
        imputer.fit_transform(partitioned(small)),
        imputer.transform(partitioned(small)),
    ):
        assert_frame_equal(filled.compute(), imputer.transform(small), check_freq=False)


def test_a_path_must_hold_parquet(tmp_path):
    with pytest.raises(ValueError, match="no Parquet file"):
        fastimpute.impute(tmp_path / "readings.csv")
