"""Generated readings in the layouts of loggers, weather services and monitoring sheets."""

import gzip
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from fastimpute import read_table
from fastimpute.files.reading import read_file
from fastimpute.files.survey import absent_rows

HOURS = pd.date_range("2019-12-30 05:00", periods=120, freq="h")
MINUTES = pd.date_range("2022-05-01 22:00", periods=120, freq="10min")
DAYS = pd.date_range("2020-02-10", periods=120)
MONTHS = pd.date_range("2001-03", periods=120, freq="MS")
LEVEL = (10 + 3 * np.sin(np.arange(120) / 9)).round(2)


def lines(stamps, pattern, separator=","):
    cells = zip(stamps.strftime(pattern), LEVEL, strict=True)
    return "".join(f"{stamp}{separator}{level:.2f}\n" for stamp, level in cells)


def plain(stamps):
    return pd.DataFrame({"level": np.sin(np.arange(len(stamps)))}, stamps.rename("time")).to_csv()


@pytest.mark.parametrize(
    ("head", "pattern", "stamps"),
    [
        ("#YY  MM DD hh mm WVHT\n#yr  mo dy hr mn m\n", "%Y %m %d %H %M", MINUTES),
        ("#YY  MM DD hh mm WVHT\n", "%Y %m %d %H %M", MINUTES[::-1]),
        ("YYYY MM DD hh mm WVHT\n", "%Y %m %d %H %M", HOURS + pd.Timedelta("50min")),
        ("YY MM DD hh WVHT\n", "%y %m %d %H", HOURS),
        ("", "%Y %m %d %H", HOURS),
        ("Rock Flat\n 36.6 -116.0\n", "%Y %j %m %d %H %M", MINUTES),
        ("", "101,%Y,%j,%H%M", MINUTES),
        ("Rok,Miesiac,Dzien,Poziom\n", "%Y,%m,%d", DAYS),
        ("Dia,Mes,Ano,Nivel\n", "%d,%m,%Y", DAYS),
        ("a,b,c,d,level\n", "%m,%d,%Y,%H", HOURS),
        ("Year,Month,Dia,level\n", "%Y,%m,%d", DAYS),
        ("Ano,Mes,Nivel\n", "%Y,%m", MONTHS),
        ("Year,Day,Hour,level\n", "%Y,%j,%H", HOURS),
        ("# Gauge 4\n# hourly means in metres\n", "%Y %m %d %H", HOURS),
        ("", "03047 %Y%m%d %H%M", MINUTES),
        ("year,yday,level\n", "%Y,%j", DAYS),
        ("测点,,,P1\n高程,,,101.5\n年,月,日,水位\n", "%Y,%m,%d", DAYS),
        ("time(UTC),G,T2m\n", "%Y%m%d:%H%M,0", HOURS),
        ("Fecha,Ora,Nivel\n", "%Y-%m-%d,%H", HOURS),
    ],
)
def test_the_parts_of_a_date_whatever_they_are_called(head, pattern, stamps, read):
    table = read(head + lines(stamps, pattern, "," if "," in pattern else " "))
    assert list(table.index) == list(stamps)
    np.testing.assert_array_equal(table.iloc[:, -1], LEVEL)


@pytest.mark.parametrize(
    ("pattern", "stamps", "axis", "first_year"),
    [
        ("%m,%d,%H", HOURS, None, 2001),
        ("%m,%d", DAYS, None, 2000),
        ("%j,%H%M", MINUTES, "1，2", 2001),
        ("%y,%j,%H%M", MINUTES, "1,2,3", 2022),
        ("%Y,%m,%d,%H", DAYS + pd.Timedelta("8h"), "1,2,3,4", 2020),
    ],
)
def test_stated_parts_and_dates_without_a_year(pattern, stamps, axis, first_year, reading):
    found = reading(lines(stamps, pattern), axis=axis)
    assert list(found.table.index) == list(
        stamps + pd.DateOffset(years=first_year - stamps[0].year)
    )
    assert any("no year" in note for note in found.notes) == ("y" not in pattern.lower())
    written = found.lay_out(found.table).body.iloc[:, -2]
    assert written.tolist() == [int(text.split(",")[-1]) for text in stamps.strftime(pattern)]


@pytest.mark.parametrize("factor", [1, 100])
def test_hours_that_count_to_24_are_written_so(factor, reading):
    cells = [[t.year, t.month, t.day, factor * (t.hour + 1), 1.5] for t in HOURS]
    found = reading(pd.DataFrame(cells).to_csv(header=False, index=False))
    assert list(found.table.index) == list(HOURS + pd.Timedelta("1h"))
    assert found.lay_out(found.table).body.to_numpy().tolist() == cells


@pytest.mark.parametrize(
    "levels",
    [
        {"year": [2019, 2020], "block": range(1, 5), "plot": range(1, 7)},
        {"year": range(2001, 2010), "plot": range(1, 10)},
        {"rpm": [2000], "trial": range(1, 40)},
        {"a": range(1, 6), "b": range(1, 6), "c": range(1, 6)},
    ],
)
def test_the_factors_of_an_experiment_are_no_date(levels, read):
    table = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    found = read(table.assign(crop=np.sin(table.index)).to_csv(index=False), layout="wide")
    assert found.index.dtype.kind != "M"


def test_counts_beside_the_date_stay_sensors(read):
    wet_days = np.random.default_rng(0).integers(1, 28, 120)
    table = pd.DataFrame({"Year": MONTHS.year, "Month": MONTHS.month, "wet": wet_days})
    assert list(read(table.to_csv(index=False))) == ["wet"]
    parts = {"Year": HOURS.year, "DoY": HOURS.day_of_year, "Hour": HOURS.hour}
    table = pd.DataFrame({**parts, "mm": wet_days, "min": LEVEL})
    assert list(read(table.to_csv(index=False))) == ["mm", "min"]


@pytest.mark.parametrize(
    "above",
    [
        "LOCATION,Hilltop,50.0,5.0,1.0,10.0,A,B\nGROUND,3,0.5,6.5,6.5,6.5,6.5,6.5,6.5\nNOTES,none\n",
        "GROUND,1,0.5,6.5,6.5\nNOTES,none\n",
        "47.3,8.5,450\n",
        "47.3,8.5,450\nYear,Month,Day,Hour,column 5\n",
    ],
)
@pytest.mark.parametrize("below", ["", "Records,120\n", "\nEvents\n2020,1,2,3,door open,1,2\n"])
def test_lines_of_another_shape_are_no_header_and_no_rows(above, below, read):
    table = read(above + lines(HOURS, "%Y,%m,%d,%H") + below)
    assert list(table.index) == list(HOURS)
    np.testing.assert_array_equal(table, LEVEL[:, None])


def test_a_sensor_that_is_added_later_makes_no_titles_of_the_first_rows(read):
    text = lines(HOURS, "%Y,%m,%d,%H").splitlines()
    table = read("\n".join(text[:30] + [line + ",1.5" for line in text[30:]]))
    assert table.count().tolist() == [120, 90]


def test_readings_of_another_shape_are_no_footer(read):
    with pytest.raises(ValueError, match="Line 124 has 3 cells"):
        read("Date,a\n" + lines(DAYS, "%F") + "\nNew program\n2021-01-01,1.5,2.5\n")


POINTS = ["测点编号", "UP1", "UP2", "UP3"]
HEIGHTS = ["高程(m)", 101.5, 98.2, 98.2]
STATIONS = ["桩号", "0+120", "0+140", "0+160"]


@pytest.mark.parametrize(
    ("heading", "names"),
    [
        ([POINTS, HEIGHTS, STATIONS], POINTS[1:]),
        ([STATIONS, HEIGHTS, POINTS], POINTS[1:]),
        ([["编号", 7, 8, 12], HEIGHTS, STATIONS], ["7", "8", "12"]),
        ([["Point no.", 7, 8, 12], HEIGHTS, STATIONS], ["7", "8", "12"]),
        ([POINTS, HEIGHTS, ["日期", "p", "p", "p"]], ["UP1 p", "UP2 p", "UP3 p"]),
        ([["测点", "A", "A", "B"], HEIGHTS, ["日期", "x", "y", "x"]], ["A x", "y", "B x"]),
        ([["", "Core", "", "Toe"], ["Date", "a", "b", "c"]], list("abc")),
        ([["Serial", 411, 412, 413], ["Date", "a", "b", "c"]], list("abc")),
    ],
)
def test_every_row_that_names_the_columns_is_kept(heading, names, workbook):
    titles = [["某水库渗压监测成果表"], ["工程名称：", "某水库", "单位：", "m"]]
    rows = [[day, 1.5, 2.5, 3.5] for day in DAYS[:9]]
    found = read_file(workbook(Data=[*titles, *heading, *rows]))
    assert (list(found.table), list(found.table.index)) == (names, list(DAYS[:9]))
    assert found.lay_out(found.table).heading == heading


def test_header_rows_are_kept_where_dates_run_across(workbook):
    heading = [["期次", *range(1, 7)], ["测点", *DAYS[:6].date]]
    found = read_file(workbook(Data=[*heading, *([name, *LEVEL[:6]] for name in "ABC")]), header=2)
    assert list(found.table.index) == list(DAYS[:6])
    assert found.lay_out(found.table).heading == heading


@pytest.mark.parametrize("name", ["STN", "Estacion", "区站号"])
@pytest.mark.parametrize("codes", [["00433"], ["10433", "00044", "03987"]])
def test_a_station_code_keeps_its_zeros(name, codes, read):
    text = f"Date,{name},level\n" + "".join(lines(DAYS, f"%F,{code}") for code in codes)
    assert list(read(text, groups=name)[name].unique()) == codes
    assert list(read(text)) == (codes if len(codes) > 1 else [name, "level"])


def test_a_code_whose_first_zero_comes_late_and_padded_readings(read):
    codes = [*map(str, range(10_000, 10_020)), "00044"]
    text = "".join(lines(DAYS, f"%F,{code},%d") for code in codes)
    table = read("Date,station,wind,level\n" + text, groups="station")
    assert (table["station"].iloc[-1], table["wind"].dtype) == ("00044", float)


@pytest.mark.parametrize("code", ["99.0", "999", "99.9"])
def test_a_column_of_nines_is_named(code, reading):
    found = reading("Date,gust,level\n" + lines(DAYS, f"%F,{code}"))
    assert any("'gust'" in note for note in found.notes)


def test_99_far_from_the_readings_is_a_gap(read):
    table = pd.DataFrame({"wave": np.where(DAYS.day % 6, 99, LEVEL / 5), "humidity": LEVEL + 86})
    found = read(table.round(0).set_axis(DAYS).to_csv())
    assert found.count().tolist() == [(DAYS.day % 6 == 0).sum(), 120]


@pytest.mark.parametrize(
    "text",
    ["仪器故障", "设备检修", "测点损坏", "因雨未测", "停电", "MM", "Sensor failure"],
)
def test_a_remark_on_a_lost_reading_is_a_gap(text, read):
    table = read(f"日期,水位\n2024-03-13,1.5\n2024-03-14,{text}\n2024-03-15,2.5\n")
    np.testing.assert_array_equal(table["水位"], [1.5, np.nan, 2.5])


def test_lists_take_the_chinese_comma(read):
    text = "日期,水位,班次,天气\n2024-03-13,干孔,1,2\n2024-03-14,0,0,3\n2024-03-15,冻结,2,1\n"
    table = read(text + "2024-03-16,1.5,1,1\n", labels="班次，天气", missing="干孔、冻结，水位=0")
    assert (table.count().tolist(), list(table.select_dtypes("number"))) == ([1, 4, 4], ["水位"])


@pytest.mark.parametrize("first", [0, 50, 116])
def test_a_reset_clock_is_named_and_brings_no_rows(first, reading):
    stamps = HOURS.to_series()
    stamps.iloc[first : first + 4] = pd.date_range("1970", periods=4, freq="h")
    text = plain(pd.Index(stamps).delete(30))
    assert "Check 4 dates far from the other rows, first 1970" in reading(text).cautions[0]
    count, advice = absent_rows(reading(text))
    assert (count, "every='auto'" in advice) == (1 + 4 * (first == 50), True)
    assert len(reading(text, every="auto").table) == 119 + count


def test_a_day_in_the_wrong_month_is_named(reading):
    stamps = pd.date_range("2020", "2020-12-31", freq="6h").to_series()
    stamps["2020-03-05"] += pd.Timedelta(days=61, minutes=1)
    assert "Check 4 dates" in reading(plain(pd.Index(stamps))).cautions[0]


def test_no_advice_to_add_many_times_the_rows(reading):
    _, advice = absent_rows(reading(plain(HOURS.append(HOURS + pd.Timedelta(days=900)))))
    assert "wrong dates" in advice
    assert "every" not in advice


@pytest.mark.parametrize(
    "stamps",
    [
        pd.bdate_range("2023-01-02", periods=60),
        pd.bdate_range("2023-01-02", periods=60, freq="C", weekmask="Sun Mon Tue Wed Thu"),
        pd.date_range("2023-01-02 09:00", periods=200, freq="bh"),
    ],
)
def test_auto_adds_no_days_or_hours_that_are_never_logged(stamps, reading):
    text = plain(stamps.delete([7, 31]))
    assert list(reading(text, every="auto").table.index) == list(stamps)
    assert re.match("2 dates.*every='auto'", absent_rows(reading(text))[1])


def test_one_lost_weekend_is_added(read):
    stamps = pd.date_range("2023-01-02", periods=24 * 11, freq="h")
    assert len(read(plain(stamps[stamps.day_of_week < 5]), every="auto")) == len(stamps)


def test_a_binary_file_is_not_told_to_try_an_encoding(saved, workbook):
    book = workbook(Data=[["a"], [1]]).read_bytes()
    for content in (gzip.compress(plain(DAYS).encode()), book, LEVEL.tobytes()):
        with pytest.raises(ValueError, match="binary") as refused:
            read_table(saved(content))
        assert "gbk" not in str(refused.value)
    with pytest.raises(ValueError, match="zero bytes"):
        read_table(saved(plain(DAYS) + "\0" * 40))


@pytest.mark.parametrize("unplaced", [rb' r="[A-Z]+\d+"', rb' r="[A-Z]*\d+"'])
def test_cells_without_references(unplaced, workbook, tmp_path, monkeypatch):
    def stripped(rows):
        path = tmp_path / "bare.xlsx"
        with zipfile.ZipFile(workbook(Data=rows)) as source, zipfile.ZipFile(path, "w") as target:
            for part in source.namelist():
                target.writestr(part, re.sub(unplaced, b"", source.read(part)))
        return path

    rows = [["a", "b"], [1.5, 2.5], [3.5, 4.5]]
    np.testing.assert_array_equal(read_table(stripped(rows)), rows[1:])
    with pytest.raises(ValueError, match=r"Cell B4 .* formula"):
        read_table(stripped([*rows, [5.5, "=A4+1"]]))
    monkeypatch.setattr("fastimpute.files.formats.workbook_reader.MAX_SHEET_CELLS", 5)
    with pytest.raises(ValueError, match="reaches to B3"):
        read_table(stripped(rows))
