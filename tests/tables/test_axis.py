import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastimpute
from fastimpute.tables.axis import axis_of
from fastimpute.tables.opening import open_container

STEPS = [0, 1, 12]
DATES = pd.Timestamp("2020-01-01") + pd.to_timedelta(STEPS, "D")
HOURS = pd.to_timedelta(STEPS, "h")
READINGS = [0.0, np.nan, 12]
INDEXES = {
    "arrow durations": pd.Index(HOURS, dtype=pd.ArrowDtype(pa.duration("s"))),
    "arrow dates": pd.Index(DATES.date, dtype=pd.ArrowDtype(pa.date32())),
    "object durations": pd.Index(list(HOURS), dtype=object),
    "object floats": pd.Index([0.0, 0.5, 6], dtype=object),
    "object integers": pd.Index(STEPS, dtype=object),
    "decimals": pd.Index([Decimal(k) / 10 for k in STEPS]),
    "text numbers": pd.Index(["0", "0.5", "6"]),
    "categorical dates": pd.CategoricalIndex(DATES, categories=DATES[::-1]),
    "periods": DATES.to_period("D"),
    "intervals": pd.IntervalIndex.from_arrays(np.array(STEPS), np.array(STEPS) + 1),
    "times of day": pd.Index([dt.time(hour) for hour in STEPS]),
    "times over midnight": pd.Index([dt.time(22), dt.time(23), dt.time(10)]),
    "text times": pd.Index(["0:00", "01:00", "12:00"]),
    "iso text": DATES.strftime("%Y-%m-%d"),
    "day-first text": DATES.strftime("%d/%m/%Y"),
    "one level of two": pd.MultiIndex.from_arrays([[7, 7, 7], DATES]),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_an_index_of_any_type_is_the_axis(index):
    filled = fastimpute.impute(pd.Series(READINGS, index), "linear").filled
    assert filled.iloc[1] == pytest.approx(1)
    assert filled.index.equals(index)


HOURLY = pd.date_range("2024-03-01 12:00", periods=40, freq="h")
TWICE_A_MONTH = pd.to_datetime([f"2024-{month}-{day}" for month in (1, 2, 3, 4) for day in (3, 9)])


@pytest.mark.parametrize(
    ("dates", "pattern"),
    [
        (HOURLY, "%d/%m/%Y %H:%M"),
        (HOURLY, "%m/%d/%Y %I:%M %p"),
        (HOURLY, "%d/%m/%Y %H%M"),
        (HOURLY, "%d-%b-%Y %I %p"),
        (HOURLY[:2], "%d.%m.%Y %H:%M"),
        (TWICE_A_MONTH, "%d-%m-%Y"),
        (TWICE_A_MONTH, "%d %b %Y"),
    ],
)
def test_text_dates_are_read_alike_in_a_frame_and_in_a_file(dates, pattern, tmp_path):
    table = pd.DataFrame({"a": 1.5}, dates.strftime(pattern).rename("date"))
    table.to_csv(tmp_path / "table.csv")
    assert list(fastimpute.read_table(tmp_path / "table.csv").index) == list(dates)
    np.testing.assert_array_equal(axis_of(table.index).at, axis_of(dates).at)


@pytest.mark.parametrize(
    ("clock", "hours"),
    [
        ("00:00 12:00 00:00 12:00", [0, 12, 24, 36]),
        ("22:00 21:00 23:00 01:00 02:00", [22, 21, 23, 25, 26]),
        ("23:00 01:00 09:00 07:00 15:00 12:00", [23, 1, 9, 7, 15, 12]),
    ],
)
def test_midnight_is_found_alike_in_a_frame_and_in_a_file(clock, hours, tmp_path):
    table = pd.DataFrame({"a": 1.5}, pd.Index(clock.split(), name="time"))
    table.to_csv(tmp_path / "table.csv")
    expected = pd.to_timedelta(hours, "h")
    assert list(fastimpute.read_table(tmp_path / "table.csv").index) == list(expected)
    np.testing.assert_array_equal(axis_of(table.index).at, axis_of(expected).at)


@pytest.mark.parametrize(
    "texts",
    [
        ["01/02/2020", "01/03/2020"],
        ["01/03/2020", "01/04/2020", "02/03/2020", "02/04/2020"],
        sorted(TWICE_A_MONTH.strftime("%d/%m/%Y")),  # as `groupby` leaves them
    ],
)
def test_text_dates_that_read_both_ways_are_refused(texts):
    with pytest.raises(ValueError, match="day or the month first"):
        axis_of(pd.Index(texts))


@pytest.mark.parametrize(
    "dates", [DATES, DATES.date, DATES.astype(str), pd.Categorical(DATES), DATES.to_period("D")]
)
def test_a_date_column_is_the_axis_and_comes_back(dates):
    table = pd.DataFrame({"date": dates, "a": READINGS}, [7, 3, 5])
    filled = fastimpute.impute(table, "linear").filled
    pd.testing.assert_frame_equal(filled, table.fillna({"a": 1.0}))
    assert open_container(table, {}, axis=False).axis().kind == "rows"


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_row_without_a_date_is_placed_and_noted(frame):
    dates = [*DATES[:2].to_pydatetime(), None, DATES[2].to_pydatetime()]
    container = open_container(frame({"date": dates, "a": [0.0, None, 5, 12]}), {})
    assert (container.axis().at - container.axis().at[0]).tolist() == [0, 1, 6.5, 12]
    assert "row 2" in container.notes[0]
    with pytest.raises(ValueError, match="Row 2 has no time"):
        open_container(frame({"date": dates, "a": [0.0, None, 5, 12]}), {}, "date").axis()


def test_dates_of_events_are_no_axis_and_a_note_says_so():
    container = open_container(pd.DataFrame({"sold": DATES[[0, 0, 1]], "price": [1.0, 2, 3]}), {})
    assert container.axis().kind == "rows"
    assert "groups" in container.notes[0]


def test_a_named_axis_is_no_sensor():
    table = pd.DataFrame({"depth": [12, 0, 1], "a": [12, 0, np.nan]})
    container = open_container(table, {}, "depth")
    assert container.axis().is_real
    assert container.axis().at.tolist() == [12, 0, 1]
    assert container.restore(container.values).equals(table)
    with pytest.raises(ValueError, match="axis='deep' names no column"):
        open_container(table, {}, "deep").axis()


@pytest.mark.parametrize(
    ("index", "kind", "is_real"),
    [
        ([2, 5, 9], "position", False),
        ([5, 2, 9], "rows", False),
        ([0, 1, 0], "rows", False),
        ([0.5, 0.0, 2.0], "position", True),
        (DATES, "time", True),
        (list("abc"), "rows", False),
    ],
)
def test_whole_numbers_only_number_the_rows(index, kind, is_real):
    axis = axis_of(pd.Index(index))
    assert (axis.kind, axis.is_real) == (kind, is_real)


@pytest.mark.parametrize(
    "zone", ["Europe/Berlin", "dateutil/Europe/Berlin", dt.timezone(dt.timedelta(hours=-3)), None]
)
def test_local_time_follows_the_zone_over_a_clock_change(zone):
    noons = pd.date_range("2024-03-29 12:00", periods=5, tz=zone)
    for index in (noons, noons.astype(object)):
        axis = axis_of(index)
        assert (axis.zone is None) == (zone is None)
        assert axis.local % 1 == pytest.approx(0.5)


def test_polars_keeps_its_zone():
    table = pl.DataFrame({"date": DATES.tz_localize("Asia/Shanghai"), "a": READINGS})
    axis = open_container(table, {}).axis()
    assert (axis.zone, axis.local[0] % 1) == ("Asia/Shanghai", 0)
