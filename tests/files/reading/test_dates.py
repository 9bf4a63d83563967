import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


def table_of(stamps, head="Date"):
    return f"{head};P1\n" + "".join(f"{stamp};{k}.5\n" for k, stamp in enumerate(stamps))


def stamps_of(table):
    return [str(stamp).removesuffix(" 00:00:00") for stamp in table.index]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, "2020-01-25")
            for text in [
                *("2020-01-25", "2020/1/25", "2020.01.25", "2020年1月25日", "20200125", "43855"),
                *("25/01/2020", "1/25/2020", "25.01.2020", "25. 1. 2020", "25-Jan-20", "25JAN2020"),
                *("25. Januar 2020", "25 janv. 2020", "January 25th, 2020", "Sat, 25 Jan 2020"),
                *("２０２０－０１－２５", "2020-01-24 24:00", "samedi 25 janvier 2020"),
            ]
        ),
        *(
            (text, "2020-01-25 14:30:00")
            for text in [
                *("2020-01-25T14:30", "2020-01-25 14:30:00.000", "1/25/2020 2:30:00 PM"),
                *("2020年1月25日14时30分", "2020/1/25 下午 2:30:00", "25/01/2020 14h30"),
                *("25.01.2020, 14.30 Uhr", "202001251430", "20200125143000", "20200125T143000"),
                *("43855.60417", "2020-01-25_14-30-00", "2020-01-25 143000"),
            ]
        ),
        ("1/25/2020 12:05 AM", "2020-01-25 00:05:00"),
        ("2020-01-25 14:30:00,25", "2020-01-25 14:30:00.250000"),
        ("5 März 2020", "2020-03-05"),
        ("mars 2020", "2020-03-01"),
        ("1er août 2020", "2020-08-01"),
        ("2020-03", "2020-03-01"),
        ("2020年3月", "2020-03-01"),
        ("01.03.2024", "2024-03-01"),
        ("2020-01-25T14:30:00Z", "2020-01-25 14:30:00+00:00"),
        ("2020-01-25 14:30+08:00", "2020-01-25 14:30:00+08:00"),
        ("25.01.2020 14:30 MEZ", "2020-01-25 14:30:00+01:00"),
        ("1579962600", "2020-01-25 14:30:00+00:00"),
        ("1579962600000", "2020-01-25 14:30:00+00:00"),
    ],
)
def test_spellings(text, expected, read):
    assert stamps_of(read(table_of([text]))) == [expected]


@pytest.mark.parametrize(
    "stamps",
    [
        ["01/03/2024", "02/03/2024", "03/03/2024", "04/03/2024", "05/03/2024", "07/03/2024"],
        ["01/03/2024 08:00", "01/03/2024 09:00", "01/03/2024 10:00", "01/03/2024 11:00"],
        ["01/03/2024 08:00", "01/03/2024 09:00", "01/04/2024 08:00", "01/04/2024 09:00"],
    ],
)
def test_an_open_order_is_asked_for(stamps, read):
    with pytest.raises(
        ValueError, match=r"line 2.*dates='dmy' for 2024-03-01.*'mdy' for 2024-01-03"
    ):
        read(table_of(stamps))
    assert read(table_of(stamps), dates="dmy").index[0].month == 3
    assert read(table_of(stamps), dates="mdy").index[0].month == 1


def test_a_stated_order_leaves_iso_dates_alone(read):
    table = read(table_of(["2024-03-01", "02/03/2024"]), dates="dmy")
    assert stamps_of(table) == ["2024-03-01", "2024-03-02"]


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%y.%m.%d %H:%M"])
@pytest.mark.parametrize("step", ["2h", "MS"])
def test_rows_that_follow_on_settle_the_order(pattern, step, read):
    index = pd.date_range("2021-04-08", periods=30, freq=step)
    assert list(read(table_of(index.strftime(pattern))).index) == list(index)


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    start=st.dates(pd.Timestamp("1995").date(), pd.Timestamp("2030").date()),
    step=st.sampled_from(["10min", "6h", "1D", "7D", "MS"]),
    rows=st.integers(1, 40),
    pattern=st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%y-%m-%d"]),
    backwards=st.booleans(),
)
def test_dates_are_right_or_refused(start, step, rows, pattern, backwards, read):
    index = pd.date_range(start, periods=rows, freq=step)[:: -1 if backwards else 1]
    try:
        found = list(read(table_of(index.strftime(pattern + " %H:%M"))).index)
    except ValueError as error:
        found = str(error)
    assert found == list(index) or "dates=" in found


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        (["13/01/2024", "01/14/2024"], "not all in one order.*line 2.*line 3"),
        (["13/01/2024", "14/01/2024", "31/02/2024"], "'31/02/2024' at line 4"),
        (["20240113", "20240114", "20240115", "20240116", "20240132"], "'20240132' at line 6"),
        (["2024-01-13 10:00", "2024-01-13 25:00", "2024-01-14 10:00"], "25:00' at line 3"),
        (["2024-01-13 10:00Z", "2024-01-13 11:00"], "zone, but none at line 3"),
        (["240113", "240114"], "dates="),
        (["2024W01", "2024W02"], "dates="),
    ],
)
def test_bad_dates(stamps, message, read):
    with pytest.raises(ValueError, match=message):
        read(table_of(stamps))


def test_a_pattern(read):
    assert stamps_of(read(table_of(["05012020"]), dates="%d%m%Y")) == ["2020-01-05"]
    assert stamps_of(read(table_of(["Jan-20"]), dates="%b-%y")) == ["2020-01-01"]


@pytest.mark.parametrize(
    ("head", "cells"),
    [
        ("Datum;Uhrzeit", ["25.01.2020;09:30", "25.01.2020;23:00", "26.01.2020;00:00"]),
        ("Heure;Date", ["9h30;25/01/2020", "23h;25/01/2020", "0h00;26/01/2020"]),
        ("日期;时间", ["2020年1月25日;9:30", ";23:00", "2020年1月26日;0:00"]),
        ("Date;Time", ["20200125;930", "20200125;2300", "20200125;2400"]),
        ("Date;Time", ["20200125;093000", "20200125;230000", "20200126;000000"]),
        ("Date;Time", ["43855;0.395833", "43855;0.958333", "43856;0"]),
        ("Date;Hour;Minute", ["2020-01-25;9;30", "2020-01-25;23;0", "2020-01-26;0;0"]),
        ("年;月;日;时;分", ["2020;1;25;9;30", "2020;1;25;23;0", "2020;1;26;0;0"]),
        ("Year;DOY;Hour", ["2020;25;930", "2020;25;2300", "2020;26;0"]),
        ("Year;Month;Day;Time", ["2020;1;25;9:30", "2020;1;25;23:00", "2020;1;26;0:00"]),
    ],
)
def test_split_dates_and_times(head, cells, reading):
    found = reading(table_of(cells, head))
    assert stamps_of(found.table) == ["2020-01-25 09:30:00", "2020-01-25 23:00:00", "2020-01-26"]
    assert list(found.table) == ["P1"]
    assert found.lay_out(found.table).header == [*head.split(";"), "P1"]


def test_a_date_column_named_after_its_pattern(read):
    table = read("STN,YYYYMMDD,HH,T\n260,20200125,23,1.5\n260,20200125,24,2.5\n")
    assert stamps_of(table) == ["2020-01-25 23:00:00", "2020-01-26"]


def test_decimal_hours_are_read_and_written_back(reading):
    found = reading(table_of(["2020;25;9", "2020;25;9.5"], "Year;DoY;Hour"))
    assert stamps_of(found.table) == ["2020-01-25 09:00:00", "2020-01-25 09:30:00"]
    assert found.lay_out(found.table).body[2].tolist() == [9, 9.5]


def test_a_date_and_time_under_one_name_in_a_spaced_file(read):
    table = read("Time P1\n2020-01-25 09:30 1.5\n2020-01-25 10:30 2.5\n")
    assert stamps_of(table) == ["2020-01-25 09:30:00", "2020-01-25 10:30:00"]


def test_times_alone_run_past_midnight(read):
    index = read(table_of(["23:00:00", "23:30:00", "00:00:00"], "Time")).index
    assert list(index) == list(pd.to_timedelta([23, 23.5, 24], "h"))


def test_elapsed_seconds_are_not_serial_dates(read):
    assert list(read(table_of([43855, 43856, 43857], "Time (s)")).index) == [43855, 43856, 43857]


def test_a_clock_change_loses_no_reading(read):
    index = pd.date_range("2023-10-29 01:00", periods=8, freq="30min", tz="Europe/Zurich")
    local = table_of(index.strftime("%Y-%m-%d %H:%M"))
    with pytest.raises(ValueError, match="timezone="):
        read(local)
    assert list(read(local, timezone="Europe/Zurich").index) == list(index)
    assert list(read(table_of(index)).index) == list(index)
    with pytest.raises(ValueError, match="does not exist"):
        read(table_of(["2023-03-26 02:30"]), timezone="Europe/Zurich")


def test_several_offsets_are_written_back(reading):
    stamps = ["2023-10-29 02:00:00+02:00", "2023-10-29 02:00:00+01:00", "2023-10-29 04:00:00+01:00"]
    found = reading(table_of(stamps), every="1h")
    stamps.insert(2, "2023-10-29 03:00:00+01:00")
    assert list(found.lay_out(found.table).body[0]) == stamps


def test_rows_keep_their_order_and_agreeing_repeats(read):
    table = read("Date,P1\n2020-01-03,3\n2020-01-01,1\n2020-01-03,3\n2020-01-01,\n")
    np.testing.assert_array_equal(table["P1"], [3, 1, 3, np.nan])
