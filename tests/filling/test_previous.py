"""Next month's fill keeps what was published. All tables are generated.

`released/` has, for each form of input, three months (`*.input.csv`), the outputs that the first
release made of the first two, and their list of gaps (`*.expected.csv`). Never write them again.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fastimpute.filling.one_file import FileJob, fill_file
from fastimpute.filling.request import Request
from tests.generating import dated, wander

RELEASED = Path(__file__).with_name("released")
OUTPUTS = {
    "wide": "x.xlsx xl.xlsx c.csv cl.csv p.parquet pl.parquet",
    "long": "c.csv pl.parquet",
    "sites": "p.parquet pl.parquet",
    "zoned": "cl.csv",
    "fibre": "c.csv pl.parquet",
    "rows": "c.csv pl.parquet",
}
OPTIONS = {"sites": {"groups": "well"}, "zoned": {"timezone": "Europe/Zurich"}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path):
    return pd.read_csv(
        path, engine="pyarrow", dtype={"date": str, "period": str}
    )  # to the last digit


def fill(source, output, previous=None, **request):
    job = FileJob(Path(source), Path(output), previous=previous and Path(previous))
    return " ".join(fill_file(job, Request(details=True, **request)).lines())


def last_month(form):
    table = pd.read_csv(RELEASED / f"{form}.input.csv", dtype=str)
    table[table["date"] >= ("2024-04-30" if form == "zoned" else "2024-03")].to_csv(
        "month.csv", index=False
    )
    return "month.csv"


@pytest.mark.parametrize(
    ("form", "output"), [(form, name) for form in OUTPUTS for name in OUTPUTS[form].split()]
)
def test_a_released_output_keeps_its_fills_and_supplies_the_history(form, output):
    expected = read(RELEASED / f"{form}.expected.csv")
    if output == "pl.parquet":  # it has no list of gaps
        expected = expected.loc[:, :"source"]
    keys = list(expected.loc[:, :"sensor"])
    sources = [RELEASED / f"{form}.input.csv"]
    tables = []
    for source in sources if form == "rows" else [*sources, last_month(form)]:
        request = {"reading": OPTIONS.get(form, {}), "settings": {"effort": "fast"}}
        said = fill(source, "new.csv", RELEASED / f"{form}.{output}", **request)
        found = expected[keys].merge(read("new_gaps.csv"), "left")[list(expected)]
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
        assert "published reading" not in said
        tables.append(read("new.csv").iloc[:, 1:])
    pd.testing.assert_frame_equal(tables[0], tables[-1])


@pytest.mark.parametrize("output", ["x.xlsx", "b.tsv", "p.parquet"])
def test_released_totals_stay(output):
    fill(last_month("wide"), "new.csv", RELEASED / f"wide.{output}", totals="MS")
    old, new = read(RELEASED / "wide.c_totals.csv"), read("new_totals.csv")
    pd.testing.assert_frame_equal(new.loc[: len(old) - 1, list(old)], old)
    assert len(new) == len(old) * 3 / 2


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    level = wander(rng, 122)
    table = dated({name: level + rng.normal(0, 0.1, 122) for name in "ab"}, "D").round(2)
    table.iloc[55:100, 0] = table.iloc[5:9, 1] = np.nan
    table[:"2023-05-20"].to_csv("may.csv")
    fill("may.csv", "old.csv", totals="MS")
    return table


def totals(path):
    return read(path).set_index(["sensor", "period"])[["value", "lower", "upper", "filled"]]


def test_only_a_period_whose_readings_changed_is_restated(table):
    table.loc["2023-03-20", "a"] += 0.31
    table.loc["2023-04-02", "b"] = np.nan
    table.to_csv("june.csv")
    said = fill("june.csv", "new.csv", "old.csv", totals="MS")
    assert "2 published readings, and counts instead: 'a' at 2023-03-20, 'b' at 2023-04-02" in said
    assert "Restated 2 published totals" in said
    assert read("new_arrived.csv")["source"].tolist() == ["observed"] * 2
    old, new = totals("old_totals.csv"), totals("new_totals.csv")
    is_same = (new.loc[old.index] == old).all(axis=1)
    assert list(old.index[is_same]) == [("b", "2023-03-01"), ("a", "2023-04-01")]
    assert (new - old)["value"]["a", "2023-03-01"] == pytest.approx(0.01)


def test_totals_of_another_period_are_not_taken_for_these(table):
    table.to_csv("june.csv")
    assert "other periods" in fill("june.csv", "new.csv", "old.csv", totals="YS")
    assert totals("new_totals.csv")["value"]["b"].item() == pytest.approx(read("new.csv").b.mean())


def test_totals_by_another_statistic_are_named(table):
    Path("instruments.csv").write_text("sensor,total\na,sum\n")
    settings = {"instruments": Path("instruments.csv")}
    said = fill("may.csv", "new.csv", "old.csv", totals="MS", settings=settings)
    assert "Restated the totals of 'a' by another statistic" in said


def test_the_history_passes_from_month_to_month_whatever_the_method(table):
    table["2023-05-21":"2023-05-31"].to_csv("rest.csv")
    table["2023-06":].to_csv("june.csv")
    fill("rest.csv", "second.xlsx", "old.csv", method="correlation")
    fill("june.csv", "third.csv", "second.xlsx")
    assert len(read("third.csv")) == len(table)
    old = read("old_gaps.csv")
    pd.testing.assert_frame_equal(read("third_gaps.csv")[: len(old)][list(old)], old)
    assert old["extrapolated"].any()


def test_columns_that_a_release_named_from_other_header_rows_are_the_same():
    fill(RELEASED / "header.input.csv", "new.csv", RELEASED / "header.c.csv", method="linear")
    old, new = read(RELEASED / "header.c_gaps.csv"), read("new_gaps.csv")
    assert new["sensor"][0] != old["sensor"][0]
    assert new["value"].equals(old["value"])


def test_a_long_output_with_a_slower_sensor_serves_with_its_list_of_gaps(table):
    table.assign(weekly=table["b"][::7]).to_csv("slow.csv")
    fill("slow.csv", "long.csv", method="linear", output_layout="long")
    fill("slow.csv", "new.csv", "long.csv", method="mean", output_layout="long")
    assert read("new.csv")["value"].equals(read("long.csv")["value"])


@pytest.mark.parametrize("reading", [{"timezone": "Asia/Shanghai"}, {"axis": "none"}], ids=str)
def test_a_netcdf_output_serves_for_zoned_times_and_for_rows_without_an_axis(table, reading):
    table.to_csv("june.csv", index="timezone" in reading)
    fill("june.csv", "old.nc", method="linear", reading=reading)
    fill("june.csv", "same.csv", method="linear", reading=reading)
    fill("june.csv", "new.csv", "old.nc", method="mean", reading=reading)
    pd.testing.assert_frame_equal(read("new.csv"), read("same.csv"))
