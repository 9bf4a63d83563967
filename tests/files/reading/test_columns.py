"""Which columns are the axis, sensors or labels, and which numbers are no readings."""

import numpy as np
import pandas as pd
import pytest

from fastimpute import read_table, samples

nan = np.nan
NOISE = np.random.default_rng(0).normal(size=40).round(3)
DAYS = pd.date_range("2024-01-01", periods=40)


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("RECORD", np.arange(500, 540)),
        ("No.", [f"{k}#" if k % 9 == 1 else k for k in range(1, 41)]),
        ("序号", np.arange(1, 41)),
        ("Lfd. Nr.", np.arange(1, 41)),
        ("N°", np.arange(1, 41)),
        ("Sample ID", np.arange(40)[::-1] * 7),
        ("anything", np.arange(1, 41)),
        ("", np.arange(40)),
        ("code", [f"{k:04}" for k in range(40)]),
        ("barcode", [10**17 + 3 * k for k in range(40)]),
        ("Name", [f"case {k}" for k in range(40)]),
        ("Class", ["无", "大", "none", "-"] * 10),
        ("Checked", [True, False] * 20),
        ("Hole", [f"K1-{k}" for k in range(40)]),
    ],
)
def test_ids_and_text_pass_through(name, cells, reading):
    found = reading(csv(**{name: cells}, a=NOISE, b=NOISE[::-1]))
    assert found.sensors == ["a", "b"]
    assert isinstance(found.table.index, pd.RangeIndex)
    assert list(map(str, found.table.iloc[:, 0])) == list(map(str, cells))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("NO", np.abs(NOISE * 20).round()),
        ("N", np.abs(NOISE * 20).round() + 1),
        ("depth", np.abs(NOISE * 300).round(1) + 200),
        ("depth", np.sort(np.abs(NOISE * 3).round() * 100)),
        ("T", np.sort(NOISE)),
        ("P1", np.arange(40) * 0.5),
        ("Min", NOISE),
    ],
)
def test_features_are_not_taken_for_ids_or_an_axis(name, cells, reading):
    assert reading(csv(**{name: cells}, a=NOISE)).sensors == [name, "a"]


@pytest.mark.parametrize(
    "name", ["depth", "Position [m]", "Tiefe", "Profondeur (m)", "深度/m", "x", "Time (s)", "Fiber"]
)
def test_positions_are_the_axis(name, read):
    table = read(csv(No=np.arange(1, 41), **{name: np.arange(40) * 0.25}, a=NOISE))
    np.testing.assert_array_equal(table.index, np.arange(40) * 0.25)


def test_chainages_give_the_positions_and_stay_as_written(read):
    table = read("桩号,a\n0-020,1.5\nK0+120,\nK1+250.5,2\n")
    assert list(table.index) == [-20, 120, 1250.5]
    assert list(table["桩号"]) == ["0-020", "K0+120", "K1+250.5"]


def test_empty_rows_do_not_hide_the_chainages(read):
    assert list(read("桩号,a\nK0+020,1.5\n,\nK0+120,\nK1+250,2\n\n").index) == [20, 120, 1250]


def test_readings_with_an_unknown_unit_are_not_taken_for_text(read):
    with pytest.raises(ValueError, match="'a' holds numbers, but line 2"):
        read(csv(Date=DAYS, a=[f"{value} Tonnen" for value in NOISE], b=NOISE))


def test_a_survey_date_beside_a_profile_is_not_the_axis(reading):
    found = reading(csv(Date=["2024-05-01"] * 40, Depth=np.arange(40) / 2, a=NOISE))
    assert (found.table.index.name, found.sensors) == ("Depth", ["a"])


def test_a_profile_row_without_its_position_is_refused(read):
    with pytest.raises(ValueError, match=r"no position .* line 7"):
        read(csv(depth=np.where(np.arange(40) == 5, nan, np.arange(40) / 2), a=NOISE))


def test_statistics_under_named_cases(read):
    text = csv(Case=[f"c{k}" for k in range(40)], a=NOISE, b=NOISE)
    assert len(read(text + "Mean,0,0\nP95,1,1\nStd dev,1,1\n\nSource: site records\n")) == 40


def test_roles_can_be_stated(reading):
    text = csv(ID=np.arange(40), when=DAYS, grade=[1, 2] * 20, a=NOISE)
    found = reading(text, axis="none", sensors="id", labels=["grade"])
    assert found.sensors == ["ID", "a"]
    assert list(found.table["grade"].cat.categories) == [1, 2]
    assert reading(text, axis="a").table.index.name == "a"


def test_an_empty_sensor_stays_but_empty_remarks_are_no_sensor(reading):
    assert reading(csv(Date=DAYS, a=NOISE, b=nan, Remarks=nan)).sensors == ["a", "b"]


def test_a_sensor_that_is_mostly_one_word_is_not_taken_for_text(read):
    with pytest.raises(ValueError, match="missing='dry'"):
        read(csv(Date=DAYS, a=[*NOISE[:5], *["dry"] * 35], b=NOISE))


@pytest.mark.parametrize("make", [samples.dam, samples.fibre, samples.outburst])
def test_the_samples_read_back(make, tmp_path):
    table = make()
    table.to_csv(tmp_path / "sample.csv", index=table.index.name is not None)
    found = read_table(tmp_path / "sample.csv")
    assert (list(found), list(found.index)) == (list(table), list(table.index))
    np.testing.assert_array_equal(found.select_dtypes("number"), table.select_dtypes("number"))


@pytest.mark.parametrize("code", [-9999, -999, 7999, 1000000, -10000000, -99.99])
def test_logger_codes_count_as_missing_and_say_so(code, saved):
    path = saved(csv(Date=DAYS, a=[code, *NOISE[1:]]))
    with pytest.warns(
        UserWarning, match=rf"logger code {code} counts as missing in 'a' \(1 cell\)"
    ):
        np.testing.assert_array_equal(read_table(path)["a"], [nan, *NOISE[1:]])
    assert read_table(path, missing="none")["a"].iloc[0] == code


def test_far_zeros_are_listed_and_dry_days_are_not(reading):
    rain = NOISE.clip(0)
    text = csv(Date=DAYS, f=[0, *(10.85 + NOISE[1:] / 1000)], rain=rain, t=[-9999, *NOISE[1:]])
    assert reading(text).codes == [("f", 0, 1, False), ("t", -9999, 1, True)]
    assert reading(text).table.isna().sum().tolist() == [0, 0, 1]
    assert len(reading(text, keep_zeros=True).codes) == 1
    assert reading(text, missing="f=0").table.isna().sum().tolist() == [1, 0, 1]
    everywhere = reading(text, missing=0)
    assert everywhere.table.isna().sum().tolist() == [1, (rain == 0).sum(), 1]
    assert "zeros of 'rain' look like readings" in everywhere.cautions[-1]


LEAD = (np.abs(NOISE) + 0.1).round(2).tolist()


def test_readings_past_a_limit_stay_as_written(read):
    table = read(csv(Date=DAYS, a=["<0.05", "< 0.050", ">90", "", *LEAD[4:]]))
    assert table["a"].tolist()[:3] == ["<0.05", "< 0.050", ">90"]
    assert table["a"].tolist()[4:] == LEAD[4:]
    assert read("Datum;a\n13.03.2024;<0,05\n14.03.2024;0,2\n")["a"].tolist() == ["<0.05", 0.2]


def test_age_classes_are_no_readings_past_a_limit(reading):
    assert reading(csv(age=["<30", "30-60", ">60", "<30"] * 10, a=NOISE)).sensors == ["a"]


@pytest.mark.parametrize("word", ["ND", "n.d.", "BDL", "<LOQ"])
def test_not_detected_or_no_data_is_asked(read, word):
    text = csv(Date=DAYS, a=[word, *LEAD[1:]])
    with pytest.raises(ValueError, match=r"line 2.*not detected.*detection_limit=.*missing="):
        read(text)
    assert read(text, detection_limit="a=0.02")["a"].iloc[0] == "<0.02"
    assert np.isnan(read(text, missing=word)["a"].iloc[0])


def test_a_true_10000_and_a_top_code_are_kept(reading):
    found = reading(csv(Date=DAYS, pump=[0, 10000] * 20, sight=[*range(6000, 9900, 100), 9999]))
    assert found.table.notna().all(axis=None)
    assert "top code" in found.notes[0]


def test_percentiles_among_the_statistics_are_no_readings(read):
    cases = pd.DataFrame({"depth": np.arange(12) / 2, "stress": np.arange(12) % 5 + 0.5})
    summary = cases[["stress"]].describe().to_csv(header=False)
    assert len(read(cases.to_csv(index=False) + summary)) == 12
