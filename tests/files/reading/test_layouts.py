"""Long tables, tables on their side, added rows and a second file."""

import numpy as np
import pandas as pd
import pytest

from fastimpute.files.reading import read_file

nan = np.nan
DAYS = pd.date_range("2024-03-13", periods=6, name="time", unit="us")
WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 3)), DAYS, ["A", "B", "C"])
LONG = WIDE.reset_index().melt("time", var_name="sensor")


def same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_freq=False, check_like=True)


@pytest.mark.parametrize(
    "long",
    [
        LONG,
        LONG.sample(frac=1, random_state=0),
        LONG[["value", "sensor", "time"]],
        LONG.rename(columns={"sensor": "what", "value": "mm"}),
        LONG.rename(columns={"sensor": "测点编号", "value": "测值"}),
        LONG.assign(unit="mm", flag=["ok", "checked"] * 9, battery=12.5),
        pd.concat([LONG, LONG[:1]]),
    ],
)
def test_long_tables(long, read):
    same(read(long.to_csv(index=False)), WIDE)


def test_long_tables_with_numbered_sensors_or_two_keys_or_two_values(read):
    numbered = LONG.assign(sensor=np.repeat([7, 8, 9], 6))
    same(read(numbered.to_csv(index=False)), WIDE.set_axis(["7", "8", "9"], axis=1))
    both = pd.concat([LONG.assign(what="x"), LONG.assign(what="y", value=-LONG["value"])])
    expected = pd.concat([WIDE.add_suffix(" x"), -WIDE.add_suffix(" y")], axis=1)
    same(read(both.to_csv(index=False)), expected)
    pair = LONG.assign(y=-LONG["value"]).rename(columns={"value": "x"})
    same(read(pair.to_csv(index=False)), expected)


def test_readings_taken_on_rounds(reading):
    rounds = LONG.assign(time=LONG["time"] + pd.to_timedelta(np.arange(18), "min"))
    rounds.loc[17, "sensor"] = "#N/A"
    found = reading(rounds.rename(columns={"sensor": "WellName"}).to_csv(index=False))
    assert found.table.count().to_dict() == {"A": 6, "B": 6, "C": 5}
    assert "1 reading with no name in 'WellName', first at line 19" in found.cautions[0]


def test_a_label_beside_one_sensor_is_not_a_long_table(read):
    assert list(read(WIDE[["A"]].assign(weather=["dry", "wet"] * 3).to_csv())) == ["A", "weather"]
    assert list(read(WIDE[["A"]].assign(sensor=list("xxxyyy")).to_csv())) == ["A", "sensor"]


def test_sensors_with_sensor_like_names_are_not_keys(read):
    table = WIDE.assign(**{"Dew point": [3.0, 4] * 3, "Sensor status": ["ok", "low"] * 3})
    assert list(read(table.to_csv())) == list(table)
    twice = pd.concat([WIDE, WIDE + 1]).assign(**{"Water depth": [*range(11), 0]})
    with pytest.raises(ValueError, match="is repeated"):
        read(twice.to_csv())


def test_a_long_table_can_be_stated_and_must_not_clash(read):
    text = LONG.assign(other=1.5).rename(columns={"value": "v"}).to_csv(index=False)
    same(read(text, long="sensor,v"), WIDE)
    with pytest.raises(ValueError, match=r"different readings of 'A', at line 2 and line 20"):
        read(pd.concat([LONG, LONG[:1].assign(value=9)]).to_csv(index=False))


POSITIONS = np.arange(12) * 0.5
PROFILES = np.random.default_rng(1).normal(size=(12, 2)).round(4)


def test_long_profiles(read):
    stamps, depths = np.repeat(DAYS[:2], 12), np.tile(POSITIONS, 2)
    long = pd.DataFrame({"time": stamps, "depth": depths, "T": PROFILES.T.ravel()})
    expected = pd.DataFrame(
        PROFILES, pd.Index(POSITIONS, name="depth"), ["2024-03-13", "2024-03-14"]
    )
    same(read(long.to_csv(index=False)), expected)
    named = long.assign(time=np.repeat(["a", "b"], 12)).rename(columns={"time": "scan"})
    same(read(named.to_csv(index=False)), expected.set_axis(["a", "b"], axis=1))


def across(corner, labels, spelling="{}"):
    rows = [[corner, *map(spelling.format, POSITIONS)]]
    rows += [[label, *values] for label, values in zip(labels, PROFILES.T, strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("title", ["", "Fibre 3\nGain,2\n\n"])
@pytest.mark.parametrize("spelling", ["{}", "{} m", "x={}"])
@pytest.mark.parametrize(
    ("corner", "labels"),
    [
        ("time", ["2024-03-13 08:00", "2024-03-14 08:00"]),
        ("", ["2024-03-13", "2024-03-14"]),
        ("depth", ["before", "after"]),
        ("", ["scan_1", "scan_2"]),
        ("epoch", ["1", "2"]),
    ],
)
def test_positions_across_the_top(corner, labels, spelling, title, reading):
    found = reading(title + across(corner, labels, spelling))
    np.testing.assert_array_equal(found.table.index, POSITIONS)
    np.testing.assert_array_equal(found.table, PROFILES)
    layout = found.lay_out(found.table)
    assert layout.header == [corner, *map(spelling.format, POSITIONS)]
    assert all(
        str(cell).startswith(label) for cell, label in zip(layout.body[0], labels, strict=True)
    )
    np.testing.assert_array_equal(layout.body.iloc[:, 1:], PROFILES.T)


def test_an_interrogator_export_with_gauge_names_and_tare(read):
    positions = np.arange(60) * 0.0026
    rows = [["Test Name:", "beam"], ["Gage Pitch (mm):", 2.6], ["-" * 20]]
    rows += [["Tare", "", "strain", *np.resize(PROFILES, 60)], ["x-axis", "", "", *positions]]
    rows += [[f"2024-03-13 08:00:0{k}", "measurement", "strain", *[k + 0.5] * 60] for k in range(3)]
    table = read("".join("\t".join(map(str, row)) + "\n" for row in rows))
    np.testing.assert_array_equal(table.index, positions)
    np.testing.assert_array_equal(table, [[0.5, 1.5, 2.5]] * 60)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
def test_a_long_fibre_across_the_top(options, read):
    values = np.random.default_rng(2).normal(size=(2, 2500))
    values[1, -3:] = nan
    table = read(pd.DataFrame(values, DAYS[:2], np.arange(2500) / 8).to_csv(**options))
    np.testing.assert_array_equal(table.reset_index(), np.c_[np.arange(2500) / 8, values.T])


def test_a_thermistor_string_stays_wide_unless_stated(read):
    text = pd.DataFrame(np.ones((6, 5)), DAYS, [0.25, 0.5, 1, 2, 4]).to_csv()
    assert list(read(text).index) == list(DAYS)
    assert list(read(text, layout="across").index) == [0.25, 0.5, 1, 2, 4]
    assert read(across("time", DAYS[:2]), layout="wide").shape == (2, 12)


def test_dates_across_the_top(read):
    same(read(WIDE.T.rename_axis("测点").to_csv()), WIDE.rename_axis("date"))
    placed = WIDE.T.set_index(pd.Index([175.5, 176, 177], name="高程"), append=True)
    same(read(placed.to_csv()), WIDE.rename_axis("date"))
    profile = pd.DataFrame(
        PROFILES, pd.Index(POSITIONS, name="depth"), ["2024-03-13", "2024-03-14"]
    )
    same(read(profile.to_csv()), profile)


@pytest.mark.parametrize(
    ("stamps", "every", "added"),
    [
        (["2024-03-01", "2024-03-04"], "1D", ["2024-03-02", "2024-03-03"]),
        (["2024-03-04", "2024-03-02", "2024-03-01"], "1d", ["2024-03-03"]),
        (["2024-03-01 08:00", "2024-03-02 21:00", "2024-03-04 08:00"], "1D", ["2024-03-03 08:00"]),
        (["2024-03-01 00:00", "2024-03-01 14:00", "2024-03-03 00:00"], "1D", ["2024-03-02"]),
        (
            ["2024-03-01 00:59:58", "2024-03-01 02:00:03", "2024-03-01 04:00:01"],
            "1H",
            ["2024-03-01 03:00"],
        ),
        (["2024-01-31", "2024-03-31", "2024-04-30"], "1month", ["2024-02-29"]),
        (["2024-01-15", "2024-03-15"], "MS", ["2024-02-15"]),
        (["2024-03-01", "2024-03-15"], pd.Timedelta("7D"), ["2024-03-08"]),
    ],
)
def test_every_adds_dates_and_moves_no_reading(stamps, every, added, reading):
    text = "Date,a\n" + "".join(f"{stamp},{k}.5\n" for k, stamp in enumerate(stamps))
    found = reading(text, every=every)
    same(found.table[~found.added], reading(text).table)
    assert list(found.table.index[found.added]) == list(map(pd.Timestamp, added))
    assert found.table[found.added].isna().all(axis=None)


def test_every_day_follows_the_local_clock(read):
    table = read("Date,a\n2024-03-30,1\n2024-04-02,2\n", every="1D", timezone="Europe/Paris")
    assert list(table.index) == list(pd.date_range("2024-03-30", periods=4, tz="Europe/Paris"))


def test_every_adds_positions(reading):
    found = reading("depth,a\n0.1,1\n0.2,2\n0.5,3\n", every=0.1)
    assert list(found.table.index) == [0.1, 0.2, 0.3, 0.4, 0.5]
    turned = reading(across("depth", ["a", "b"]), every="0.25")
    assert turned.lay_out(turned.table).header[:4] == ["depth", "0.0", 0.25, "0.5"]
    with pytest.raises(ValueError, match="needs dates or positions"):
        reading("a,b\n1.5,2\n", every="1D")


@pytest.fixture
def joined(saved):
    return lambda first, second, **options: read_file(
        saved(first), join=saved(second, "second.csv"), **options
    )


def test_daily_drivers_join_by_date(joined):
    first = "Date,a\n2024-03-13 09:30,1\n2024-03-15 10:00,2\n2024-03-20 10:00,3\n"
    found = joined(first, "Datum;Pegel;a\n13.03.2024;5,5;1\n14.03.2024;6;1\n15.03.2024;7;1\n")
    np.testing.assert_array_equal(found.table["Pegel"], [5.5, 7, nan])
    assert (found.sensors, found.joined) == (["a"], ["Pegel", "a (2)"])
    assert found.lay_out(found.table).header == ["Date", "a"]


def test_drivers_are_interpolated_but_not_across_their_gaps(joined):
    first = "Date,a\n2024-03-13 01:15,1\n2024-03-13 02:00,2\n2024-03-13 05:00,3\n"
    second = "Date,h\n" + "".join(f"2024-03-13 0{k}:00,{k * 4}\n" for k in (0, 1, 2, 3, 8))
    np.testing.assert_array_equal(joined(first, second).table["h"], [5, 8, nan])


@pytest.mark.parametrize(
    "layers",
    [
        "from,to,rock\n0,1,shale\n1,2,coal\n",
        "Gestein;von [m];bis [m]\ncoal;1;2\nshale;0;1\n",
        "岩性,层底深度\nshale,1\ncoal,2\n",
        "depth,rock\n0,shale\n1,coal\n",
        "top,rock\n0,shale\n1,coal\n",
    ],
)
def test_rock_layers_join_by_position(layers, joined):
    table = joined("depth,a\n0,1\n0.5,2\n1,3\n2,4\n", layers).table
    assert list(table.iloc[:, -1]) == ["shale", "shale", "coal", "coal"]


def test_unordered_tables_join_by_id(joined):
    assert list(joined("ID,a\nx,1.5\ny,2\n", "ID,b\ny,7.5\nx,8\n").table["b"]) == [8, 7.5]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("Date,a\n2024-03-13,1\n", "Date,b\n2020-03-13,1\n", "None of its rows"),
        ("Date,a\n2024-03-13,1\n", "depth,b\n1,1\n2,2\n", "needs dates"),
        ("Date,a\n2024-03-13,1\n", "Date,b\n2024-03-13T00:00Z,1\n", "timezone="),
        ("depth,a\n1,1\n2,2\n", "from,to,rock\n0,2,a\n1,3,b\n", "overlap at 1"),
        ("a\n1.5\n", "b\n2.5\n", "ID column"),
    ],
)
def test_files_that_do_not_join(first, second, message, joined):
    with pytest.raises(ValueError, match=f"^second.csv: .*{message}"):
        joined(first, second)
