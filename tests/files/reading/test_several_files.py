"""Several files as one table, repeated stamps, and the channels of a scan."""

import numpy as np
import pandas as pd
import pytest

from fastimpute.files.reading import read_file

HOURS = pd.date_range("2024-03-13", periods=12, freq="h", name="time", unit="us")
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)).round(3), HOURS, list("abc"))


def same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_freq=False)


def long(table):
    return table.reset_index().melt("time", var_name="sensor").set_index("time")


@pytest.fixture
def merged(saved):
    def merge(*tables, **options):
        paths = [saved(table.to_csv(), f"{k}.csv") for k, table in enumerate(tables, 1)]
        return read_file(paths, **options)

    return merge


@pytest.mark.parametrize("form", [lambda table: table, long])
def test_overlapping_downloads_and_another_logger(merged, form):
    parts = TABLE.iloc[5:, :2], TABLE.iloc[:8, :2]
    same(merged(*map(form, parts), TABLE[["c"]]).table, TABLE)


def test_differing_repeats_name_both_files_and_the_way_out(merged):
    revised = TABLE[6:].assign(b=TABLE["b"] + 1)
    with pytest.raises(ValueError, match=r"06:00:00 .* 'b', at 1.csv and 2.csv.*'first'.*'last'"):
        merged(TABLE[:8], revised)
    same(merged(TABLE[:8], revised, repeats="first").table, pd.concat([TABLE[:8], revised[2:]]))
    last = merged(TABLE[:8], revised, repeats="last")
    same(last.table, pd.concat([TABLE[:6], revised]))
    assert "leaves out 2 readings" in last.cautions[0]


@pytest.mark.parametrize("form", [lambda table: table, long])
def test_repeats_within_a_file_are_settled_alike(read, form):
    text = form(pd.concat([TABLE, TABLE[3:4] + 1])).to_csv()
    same(read(text, repeats="first"), TABLE)
    np.testing.assert_array_equal(read(text, repeats="last").iloc[3], TABLE.iloc[3] + 1)


def test_a_corrected_reading_does_not_inherit_the_flag_of_the_old_one(merged):
    old = TABLE[["a"]].assign(a_flag=["BAD"] + ["ok"] * 11)
    new = TABLE[["a"]][:2].assign(a=[7.5, TABLE["a"].iloc[1]], a_flag=[None, "ok"])
    first = merged(old, new, repeats="last").table.iloc[0]
    assert first["a"] == 7.5
    assert pd.isna(first["a_flag"])


def test_files_from_either_side_of_a_clock_change_keep_their_offsets(merged):
    winter, summer = TABLE[:6].tz_localize("+01:00"), TABLE[6:].shift(30, "D").tz_localize("+02:00")
    found = merged(winter, summer)
    assert list(found.lay_out(found.table).body[0]) == list(
        map(str, [*winter.index, *summer.index])
    )


def test_an_option_may_name_a_column_that_one_file_lacks(merged):
    assert merged(TABLE[["a"]], TABLE[["b", "c"]], labels="c").sensors == ["a", "b"]
    with pytest.raises(ValueError, match="labels names 'd'"):
        merged(TABLE[["a"]], TABLE[["b"]], labels="d")


def test_files_that_make_no_one_table(merged):
    with pytest.raises(ValueError, match=r"1.csv has dates and 2.csv has positions"):
        merged(TABLE, TABLE.set_axis(pd.Index(np.arange(12) / 2, name="depth")))
    with pytest.raises(ValueError, match="time zones"):
        merged(TABLE, TABLE.tz_localize("UTC"))


def test_every_joined_file_gives_drivers(saved):
    first, *others = (saved(TABLE[[name]].to_csv(), f"{name}.csv") for name in "abc")
    found = read_file(first, join=others)
    same(found.table, TABLE)
    assert found.joined == ["b", "c"]


def test_a_logger_whose_clock_is_seconds_early_shares_the_rows(merged):
    same(merged(TABLE[["a"]].shift(-7, "s"), TABLE[["b", "c"]]).table, TABLE)
    assert len(merged(TABLE[["a"]].shift(30, "min"), TABLE[["b", "c"]]).table) == 24


@pytest.mark.parametrize("form", [lambda table: table, lambda table: long(table).dropna()])
def test_channels_scanned_seconds_apart_share_a_row(reading, form):
    scans = pd.concat([TABLE[[name]].shift(2 * k, "s") for k, name in enumerate("abc")])
    text = form(scans.sort_index()).sort_index().to_csv()
    same(reading(text).table, TABLE)
    assert "up to 4 s apart" in reading(text).cautions[0]
    assert len(reading(text, scan=0).table) == 36


def test_a_sensor_read_twice_in_a_moment_keeps_both_readings(read):
    scans = pd.concat([TABLE[[name]].shift(2 * k, "s") for k, name in enumerate("abc")])
    scans.loc[HOURS[4] + pd.Timedelta("5s"), "a"] = 9.5
    assert read(scans.sort_index().to_csv()).count().tolist() == [13, 12, 12]


def test_stacked_sites_stay_stacked_and_each_gets_its_own_rows(reading):
    stacked = pd.concat([TABLE.drop(HOURS[3]).assign(well=1), (TABLE[:6] + 1).assign(well=2)])
    table = reading(stacked.to_csv(), groups="well", every="1h").table
    assert table["well"].tolist() == [1] * 12 + [2] * 6
    assert list(table.index) == [*HOURS, *HOURS[:6]]


def test_a_sensor_keeps_its_column_in_any_letter_case_but_not_in_another_unit(saved):
    def merge(unit):
        first = saved("Date,Level\n,m\n2024-03-13,1.5\n", "1.csv")
        return read_file([first, saved(f"Date,LEVEL\n,{unit}\n2024-03-14,2.5\n", "2.csv")]).table

    assert merge("[m]")["Level"].tolist() == [1.5, 2.5]
    with pytest.raises(ValueError, match=r"in m in 1.csv, and in ft in 2.csv"):
        merge("ft")


def test_the_hours_of_a_second_logger_are_written_beside_a_daily_one(saved):
    daily = saved("Year,Month,Day,d\n2024,3,13,1.5\n2024,3,14,2.5\n", "1.csv")
    found = read_file([daily, saved(TABLE.to_csv(), "2.csv")])
    assert found.lay_out(found.table).body[0].tolist()[:12] == list(HOURS)
