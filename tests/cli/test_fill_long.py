"""The long output, and a fill that follows a published one."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ACCOUNT = ["lower", "upper", "source"]
METHOD = "-m correlation"


def read(path, **options):
    return pd.read_csv(path, engine="pyarrow", **options)  # it keeps the last digit


def melted(table):
    return table.reset_index().melt("date", var_name="sensor")


@pytest.fixture
def sensors(dam):
    return dam.iloc[:, :4].rename_axis("date")


def test_a_wide_file_gets_a_row_for_each_reading(fill, sensors):
    sensors.assign(remark="seen").to_csv("in.csv")
    fill(f"in.csv -o wide.csv {METHOD} --details")
    fill(f"in.csv -o long.csv {METHOD} --output-layout long")
    long = read("long.csv")
    assert list(long) == ["date", "remark", "sensor", "value", *ACCOUNT]
    for column, part in zip(["value", *ACCOUNT], ["", "_lower", "_upper", "_sources"], strict=True):
        assert (
            long[column].tolist()
            == read(f"wide{part}.csv")[list(sensors)].to_numpy().ravel().tolist()
        )


def test_a_long_file_keeps_its_rows_and_gains_the_absent_ones(fill, sensors):
    long = melted(sensors).assign(unit="mm", flag="GOOD").dropna()
    long.iloc[5:8, 2], long.iloc[5:8, -1] = 500, "BAD"
    long.to_csv("in.csv", index=False)
    fill(f"in.csv -o out.csv {METHOD} --output-layout long")
    out = read("out.csv")
    pd.testing.assert_frame_equal(out.iloc[: len(long), :5], read("in.csv"))
    added = out[len(long) :]
    assert len(added) == sensors.isna().sum().sum()
    assert set(added["unit"]) == {"mm"}
    assert added["flag"].isna().all()
    assert "observed" not in set(added["source"])
    assert added["value"].between(added["lower"], added["upper"]).all()
    assert added["value"].max() < 2 * sensors.max().max()


def test_a_long_file_with_two_quantities(fill, sensors):
    long = melted(sensors).rename(columns={"value": "x"}).eval("y = 2 * x")
    long.to_csv("in.csv", index=False)
    fill("in.csv -o out.csv -m linear --output-layout long")
    out = read("out.csv")
    assert list(out) == ["date", "sensor", "quantity", "value", *ACCOUNT]
    np.testing.assert_allclose(out["value"][1::2], 2 * out["value"][::2])


FORMS = {
    "wide": (lambda table: table, ""),
    "long": (lambda table: melted(table).set_index("date"), ""),
    "zoned": (lambda table: table.tz_localize("Europe/Zurich"), ""),
    "profile": (
        lambda table: table.set_axis(pd.Index(np.arange(len(table)) / 4, name="depth")),
        "",
    ),
    "rows": (lambda table: table.reset_index(drop=True), "--axis none --ordered"),
    "sites": (
        lambda t: pd.concat([t.assign(well="W1"), (t + 9).assign(well="W2")]),
        "--groups well",
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "old", ["old.xlsx", "old.csv --details", "old.parquet --output-layout long"]
)
def test_published_fills_and_bounds_stay(fill, sensors, form, old):
    shape, options = FORMS[form]
    earlier = sensors[:55].copy()
    earlier.iloc[20, 3] = np.nan
    shape(earlier).to_csv("may.csv")
    shape(sensors).to_csv("june.csv")
    options += f" {METHOD} --details"
    fill(f"may.csv -o {old} {options}")
    fill(f"may.csv -o first.csv {options}")
    fill(f"june.csv -o fresh.csv {options}")
    said = fill(f"june.csv -o new.csv {options} --previous {old.split()[0]}").out
    first, fresh, new = (read(f"{name}_gaps.csv") for name in ("first", "fresh", "new"))
    keys = list(first)[: list(first).index("value")]
    first, fresh, new = (t.set_index(keys)[["value", *ACCOUNT]] for t in (first, fresh, new))
    kept, later = new.index.intersection(first.index), new.index.difference(first.index)
    assert not fresh.loc[kept].equals(first.loc[kept])
    pd.testing.assert_frame_equal(new.loc[kept], first.loc[kept], check_exact=True)
    pd.testing.assert_frame_equal(new.loc[later], fresh.loc[later], check_exact=True)
    arrived = read("new_arrived.csv")
    assert arrived["reading"][0] == sensors.iloc[20, 3]
    assert arrived["published"].tolist() == first["value"].drop(kept).tolist()
    assert "have since arrived" in said


def test_a_bare_table_keeps_its_values_but_a_stale_list_of_gaps_is_refused(run, fill, sensors):
    sensors[:55].to_csv("may.csv")
    sensors.to_csv("june.csv")
    fill("may.csv -o old.csv -m linear")
    assert "no bounds" in fill(f"june.csv -o new.csv {METHOD} --previous old.csv --details").out
    pd.testing.assert_frame_equal(read("new.csv")[:55], read("old.csv"))
    assert set(read("new_sources.csv")["PL2"][40:55]) == {"previous"}
    Path("new_gaps.csv").rename("old_gaps.csv")
    fill("may.csv -o old.csv -m mean")
    assert "another run" in run("fill june.csv -o new.csv -m mean --previous old.csv").err


def test_a_saved_model_heeds_flags_that_were_all_good_at_its_fit(fill, sensors):
    long = melted(sensors).assign(flag="GOOD")
    long.to_csv("history.csv", index=False)
    long.iloc[9, 2:] = 500, "BAD"
    long.to_csv("new.csv", index=False)
    fill("history.csv -o out.csv -m linear --save-model model.npz")
    fill("new.csv -o out.csv --model model.npz")
    assert read("out.csv")["PL1"][10:13].max() < sensors["PL1"].max()
