import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray
from pandas.testing import assert_frame_equal

from fastimpute.tables.opening import open_container

LARGE = 2**60 + 1


def restored(table, fill, **options):
    container = open_container(table, {})
    return container.restore(np.nan_to_num(container.values, nan=fill), **options)


def test_a_frame_of_every_dtype_comes_back_as_it_came_and_shares_nothing():
    table = pd.DataFrame(
        {
            "double": [1.5, 2.5],
            "single": np.float32([1.1, 2.2]),
            "nullable": pd.array([1.5, 2], "Float32"),
            "whole": np.uint8([1, 2]),
            "flag": [True, False],
            "text": ["a", "b"],
            "objects": pd.Series(["a", "b"], dtype=object),
            "class": pd.Categorical(["x", "y"], ["y", "x"], ordered=True),
            "date": pd.date_range("2020", periods=2, tz="UTC"),
        }
    )
    table.attrs["unit"], before = "m", table.copy()
    container = open_container(table, {})
    first = container.restore(container.values.copy())
    assert_frame_equal(first, before)
    assert first.attrs == table.attrs
    first.iloc[0] = first.iloc[1]
    table.iloc[1] = table.iloc[0]
    assert_frame_equal(container.restore(container.values.copy()), before)


@pytest.mark.parametrize(
    ("dtype", "fill", "expected"),
    [
        ("Int8", 3, "Int8"),
        ("Int8", 300, "Int16"),
        ("UInt8", -1, "Int16"),
        ("Int8", 2.5, "Float64"),
        ("int16[pyarrow]", 3, "int16[pyarrow]"),
        ("int16[pyarrow]", 2.5, "double[pyarrow]"),
    ],
)
def test_integers_widen_only_for_a_fill_that_does_not_fit(dtype, fill, expected):
    column = pd.Series([1, None, 5], dtype=dtype)
    pd.testing.assert_series_equal(restored(column, fill), pd.Series([1, fill, 5], dtype=expected))
    assert restored(column, fill, numbers_only=True).dtype == np.float64


@pytest.mark.parametrize(
    "make",
    [
        lambda cells: pd.DataFrame({"a": pd.array(cells, "Int64")}),
        lambda cells: pl.DataFrame({"a": cells}),
        lambda cells: pl.LazyFrame({"a": cells}),
        lambda cells: pa.table({"a": cells}),
    ],
)
@pytest.mark.parametrize("fill", [7, np.nan])
def test_large_integers_keep_their_digits(make, fill):
    table = make([LARGE, None, None])
    container = open_container(table, {})
    assert container.is_integer.all()
    container.values[1:, 0] = 4, fill
    filled, expected = (
        container.restore(container.values),
        make([LARGE, 4, 7 if fill == 7 else None]),
    )
    assert type(filled) is type(table)
    if isinstance(table, pl.LazyFrame):
        filled, expected = filled.collect(), expected.collect()
    assert filled.equals(expected)


def test_an_integer_array_stays_one():
    array = np.ma.masked_array([[LARGE], [0]], [[False], [True]])
    assert restored(array, 3).tolist() == [[LARGE], [3]]
    assert restored(array, 3.5).dtype == restored(array, 3, numbers_only=True).dtype == np.float64


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table, pa.record_batch])
def test_floats_of_other_libraries_keep_their_types_and_names_and_get_nulls(library):
    given = {"^a.*$": np.array([1, np.nan]), "b": np.array([2, np.nan], "f4"), "*": ["x", "y"]}
    container = open_container(table := library(given), {})
    back = container.restore(container.values)
    assert (type(back), back.schema) == (type(table), table.schema)
    cells = back.to_dict(as_series=False) if library is pl.DataFrame else back.to_pydict()
    assert cells == {"^a.*$": [1, None], "b": [2, None], "*": ["x", "y"]}


def test_an_arrow_table_from_pandas_goes_back_to_pandas():
    frame = pd.DataFrame({"a": pd.array([1, None, 3], "Int64")}, [4, 9, 11])
    table = pa.Table.from_pandas(frame)
    assert_frame_equal(restored(table, 2).to_pandas(), frame.fillna(2))
    assert restored(table, 2.5).to_pandas()["a"].tolist() == [1, 2.5, 3]


@pytest.mark.parametrize(
    "cells",
    [
        ["1601", "347082", "113781", "PC 17599"],
        ["007", "12", "13", "none"],
        ["101", "102"],
        ["250.01", "428", "414.1", "V57"],
        ["<30", ">30", "NO"],
        ["<30", ">30"],
    ],
)
def test_codes_in_text_are_labels(cells):
    assert open_container(pd.DataFrame({"code": cells}), {}).labels == {"code": cells}


@pytest.mark.parametrize(
    ("word", "said"), [("ERR", "has the text 'ERR'"), ("E1", "text"), ("ND", "not detected")]
)
@pytest.mark.parametrize("step", [1, 0.25])
def test_a_word_among_readings_is_refused(word, said, step):
    with pytest.raises(ValueError, match=said):
        open_container(pd.DataFrame({"a": [*(np.arange(40) * step).astype(str), word]}), {})


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_censored_cells_are_known_by_their_limit_and_stay_as_written(frame):
    table = frame({"pH": [7.0] * 5, "a": ["0.10", "<0.05", None, "> 100", "3"]})
    container = open_container(table, {})
    assert [part.tolist() for part in container.censored] == [[1, 3], [1, 1], [0.05, 100], [-1, 1]]
    np.testing.assert_array_equal(container.values[:, 1], [0.1, np.nan, np.nan, np.nan, 3])
    expected = frame({"pH": [7.0] * 5, "a": ["0.10", "<0.05", "0.2", "> 100", "3"]})
    assert restored(table, 0.2).equals(expected)


def test_a_censored_cell_among_floats_leaves_them_floats():
    assert restored(pd.Series([0.1, "<0.05", None]), 0.2).tolist() == [0.1, "<0.05", 0.2]


def test_a_lone_censored_cell_is_no_label():
    assert open_container(pd.DataFrame({"a": ["<0.05"]}), {}).censored.limits.tolist() == [0.05]


def test_a_record_batch_comes_back_as_one():
    batch = pa.record_batch({"a": [1.0, None, 3.0], "n": [1, None, None]})
    container = open_container(batch, {})
    values = np.array([[1, 1], [2, 5], [3, np.nan]])
    assert container.restore(values).equals(pa.record_batch({"a": [1.0, 2, 3], "n": [1, 5, None]}))


@pytest.mark.parametrize("label", ["CET", "CEST", "Logger time"])
def test_the_label_of_a_fixed_offset_brings_no_summer_time(label):
    zone = datetime.timezone(datetime.timedelta(hours=1), label)
    frame = pd.DataFrame({"a": 1.0}, pd.date_range("2024", periods=12, freq="MS", tz=zone))
    axis = open_container(frame, {}).axis()
    np.testing.assert_allclose(axis.local - axis.at, 1 / 24)


@pytest.mark.parametrize("key", ["_FillValue", "missing_value"])
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_a_gap_mark_among_the_attributes_of_a_variable(key, dtype):
    array = xarray.DataArray(np.array([18, 19.1, 22]).astype(dtype), attrs={key: 19.1})
    for data in (array, array.to_dataset(name="a")):
        np.testing.assert_array_equal(open_container(data, {}).values[:, 0], [18, np.nan, 22])


@pytest.mark.parametrize(
    ("fill", "are_bounds", "stays_packed"),
    [(2.5, False, True), (2.55, True, False), (20, False, False), (-12.8, False, False)],
)
def test_a_variable_stays_packed_only_where_that_loses_nothing(
    fill, are_bounds, stays_packed, tmp_path
):
    data = xarray.Dataset({"a": ("time", [1.0, np.nan, 3.0], {"units": "K"})})
    data["a"].encoding = {"dtype": "int8", "scale_factor": 0.1, "_FillValue": -128}
    values = np.array([[1], [fill], [3]])
    open_container(data, {}).restore(values, numbers_only=are_bounds).to_netcdf(tmp_path / "a.nc")
    saved = xarray.load_dataset(tmp_path / "a.nc")["a"]
    np.testing.assert_allclose(saved, values[:, 0], rtol=1e-6)
    assert (saved.encoding["dtype"] == "int8", saved.attrs) == (stays_packed, {"units": "K"})
