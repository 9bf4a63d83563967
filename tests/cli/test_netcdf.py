import numpy as np
import pandas as pd
import pytest
import xarray

import fastimpute

TIME = pd.date_range("2024", periods=40)
RISE = np.arange(40.0)
GAPPY = np.where((RISE > 9) & (RISE < 13), np.nan, RISE)


@pytest.fixture
def tower():
    air = np.stack([GAPPY + 280, RISE + 290]).astype(np.float32)
    variables = {
        "air": (("station", "time"), air, {"units": "K"}),
        "level": ("time", GAPPY / 4, {"units": "m"}),
        "count": ("time", np.arange(40, dtype=np.int16) % 7),
        "period": ("time", GAPPY, {"units": "seconds"}),
        "state": ("time", np.array(["ok", "wet"] * 20, object)),
        "height": ("station", [2.0, np.nan]),
    }
    data = xarray.Dataset(variables, {"time": TIME, "station": ["Alp", "Bay"]}, {"title": "Tower"})
    data["level"].encoding = {"dtype": "int16", "scale_factor": 0.25, "_FillValue": -32767}
    return data


def load(path):
    return xarray.load_dataset(path, decode_timedelta=False)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_64BIT"])
def test_a_file_comes_back_as_it_was_but_for_its_gaps(tower, form, fill):
    tower.to_netcdf("in.nc", format=form)
    fill("in.nc -o out.nc -m linear")
    along = ["air", "level", "period"]
    expected = load("in.nc")
    expected = expected.assign(expected[along].interpolate_na("time", keep_attrs=True))
    filled = load("out.nc")
    xarray.testing.assert_identical(filled, expected)
    assert dict(filled.dtypes) == dict(load("in.nc").dtypes)
    assert filled["level"].encoding["scale_factor"] == 0.25
    assert open_head("out.nc") == open_head("in.nc")


def open_head(path):
    with open(path, "rb") as file:
        return file.read(4)


def test_bounds_sources_and_added_rows(tower, fill):
    tower["air"].encoding = {"dtype": "int8", "add_offset": 300.0, "_FillValue": -128}
    tower.drop_isel(time=20).to_netcdf("in.nc")
    fill("in.nc -o out.nc --details --every 1D")
    filled, lower, upper, source = (
        load(f"out{part}.nc")["air"] for part in ("", "_lower", "_upper", "_sources")
    )
    np.testing.assert_allclose(filled, [RISE + 280, RISE + 290], atol=1)
    assert (source != "observed").sum("time").values.tolist() == [4, 1]
    assert ((lower < upper) == (source != "observed")).all()
    assert (upper.attrs, upper.encoding["dtype"].kind) == ({"units": "K"}, "f")
    assert "air Alp" in load("out_gaps.nc")["sensor"]


@pytest.mark.parametrize("positions", [10, 90])
def test_a_field_of_time_by_position(positions, fill):
    truth = np.add.outer(RISE, np.arange(positions))
    coordinates = {"time": TIME, "x": np.arange(positions, dtype=np.float32) / 10}
    field = xarray.DataArray(truth.copy(), coordinates, attrs={"units": "µε"})
    field[5, 3] = field[20, 4:7] = np.nan
    xarray.Dataset({"strain": field, "reference": ("time", GAPPY)}).to_netcdf("in.nc")
    fill("in.nc -o out.nc -m linear --sheet strain")
    xarray.testing.assert_allclose(load("out.nc")["strain"], field.copy(data=truth))
    np.testing.assert_array_equal(load("out.nc")["reference"], GAPPY)


def test_several_files_and_other_formats(tower, dam, fill):
    tower.isel(time=slice(11)).to_netcdf("a.nc")
    tower.isel(time=slice(11, None)).to_netcdf("b.nc")
    fill("a.nc b.nc -o out.nc -m linear")
    np.testing.assert_allclose(load("out.nc")["air"], [RISE + 280, RISE + 290])
    assert load("out.nc")["state"].values.tolist() == ["ok", "wet"] * 20
    fill("out.nc -o out.csv -m linear")
    np.testing.assert_allclose(pd.read_csv("out.csv")["air Bay"], RISE + 290)
    fill("dam.csv -o dam.nc -m linear")
    table = fastimpute.read_table("dam.nc")
    assert list(table.index) == list(dam.index)
    np.testing.assert_allclose(table, fastimpute.impute(dam, "linear").filled)


def test_text_under_the_name_of_a_netcdf_file(run, tmp_path):
    (tmp_path / "dam.csv").rename("dam.nc")
    assert "no NetCDF file" in run("inspect dam.nc").err
