"""One small dam table, saved in many ways, always reads the same."""

import numpy as np
import pandas as pd
import pytest

from fastimpute import read_table
from fastimpute.files.reading import read_file

nan = np.nan
HEAD = "Date,P1,Level\n"
BODY = "2024-03-13,1.5,1201.25\n2024-03-14,,1202.5\n2024-03-15,-2.25,1203\n2024-03-16,3,1204.75\n"
CLEAN = HEAD + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
VALUES = [[1.5, 1201.25], [nan, 1202.5], [-2.25, 1203], [3, 1204.75]]
TOA5 = '"TOA5","st","CR1000","1","v","p","2","T"\n' + HEAD + '"TS","kPa","m"\n"","Avg","Smp"\n'


def within(line):
    return CLEAN.replace("2024-03-15", line + "2024-03-15")


FORMS = {
    "clean": CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "old mac line ends under a title": ("Dam\n\n" + CLEAN).replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark before a quote": '\ufeff"Date"' + CLEAN[4:],
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "full-width commas": CLEAN.replace(",", "，"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "spaces under a comment": "# " + CLEAN.replace(",,", ",nan,").replace(",", " "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "padded quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.split()),
    "markdown": "|Date|P1|Level|\n|---|---|---|\n"
    + "".join(f"| {line.replace(',', ' | ')} |\n" for line in BODY.split()),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "thousands points": GERMAN.replace(";120", ";1.20"),
    "thousands spaces": GERMAN.replace(";120", ";1\u202f20"),
    "swiss thousands": CLEAN.replace(",", ";").replace(";120", ";1'20"),
    "thousands commas": CLEAN.replace(",", "\t").replace("\t120", "\t1,20"),
    "one typed comma": CLEAN.replace("1.5", '"1,5"'),
    "true minus": CLEAN.replace("-2.25", "−2.25"),
    "full-width digits": CLEAN.replace("1.5", "１．５"),
    "exponents": CLEAN.replace("1.5", "1.500E+00").replace("1203", "1.203D3"),
    "units in cells": HEAD + BODY.replace("\n", " m\n"),
    "trailing separator on data": HEAD + BODY.replace("\n", ",\n"),
    "trailing separator everywhere": CLEAN.replace("\n", ",\n"),
    "trailing separator on one row": CLEAN.replace("1203\n", "1203,,\n"),
    "leading empty column": "".join(f",{line}\n" for line in CLEAN.split()),
    "separator hint": "sep=;\n" + GERMAN,
    "title": "Dam A, monthly report\n\n" + CLEAN,
    "title with separators": "Dam A,,\n,,\n" + CLEAN,
    "title with an open quote": 'Casing 2" pipe\n' + CLEAN,
    "export details": "Site,Dam A\nSerial,40213\nExported,2024-05-01\nRate,1,day\n\n" + CLEAN,
    "export details without a blank": "Serial,40213\nDate,2024-05-01\n" + CLEAN,
    "export date alone": "2024-05-01 10:00\n" + CLEAN,
    "many details": "".join(f"key{k},{k}\n" for k in range(80)) + CLEAN,
    "details without separators": "Serial:\n1034567\nLEVEL\nUNIT: m\n" * 5 + CLEAN,
    "unit row": HEAD + ",kPa,m\n" + BODY,
    "bracketed unit row": HEAD + "[-],[kPa],[m ü. NN]\n" + BODY,
    "format and unit row": HEAD + "yyyy-mm-dd,kPa,m\n" + BODY,
    "elevation row": HEAD + "Elevation,101.5,99\n" + BODY,
    "group row": ",Core,Reservoir\n" + CLEAN,
    "campbell": TOA5 + BODY,
    "campbell twice": TOA5 + within(TOA5).removeprefix(HEAD),
    "blank under the header": HEAD + "\n" + BODY,
    "blank rows": within("\n   \n,,\n") + "\n,,\n",
    "repeated header": within(HEAD),
    "remark within": within("logger replaced\n"),
    "monthly mean within": within("月平均,1.5,1202\n"),
    "statistics": CLEAN + "\nMax,3,1204.75\nTime of max,2024-03-16,2024-03-16\nP95,2.9,1204\n",
    "german statistics": GERMAN + "Mittelwert;0,75;1202,9\n",
    "unlabelled statistics": CLEAN + "\n,0.75,1202.9\n",
    "signature": CLEAN + "Checked by: site office, north, 3, 4, 5\n2024-05-01\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "carriage return in a cell": CLEAN.replace("1.5,", "1.5\r,"),
    "logger code": CLEAN.replace(",,", ",-9999,"),
} | {
    f"marker {marker}": CLEAN.replace(",,", f",{marker},")
    for marker in [
        "NAN",
        "ERR",
        "--",
        "#N/A",
        "#WERT!",
        "n.d.",
        "k.A.",
        "缺测",
        "/",
        "—",
        " ",
        "***",
    ]
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(form, read):
    index = pd.date_range("2024-03-13", periods=4, name="Date", unit="us")
    expected = pd.DataFrame(VALUES, index, ["P1", "Level"])
    pd.testing.assert_frame_equal(read(FORMS[form]), expected, check_freq=False)


PROFILE = "Depth (m),Strain\n0,10.5\n0.5,\n1,11.5\n1.5,12\n"


@pytest.mark.parametrize(
    "text",
    [
        PROFILE,
        "Gauge length,0.5\nChannel,2\n\n" + PROFILE,
        "Sampling interval (m),0.5\nDate,2024-05-01\n" + PROFILE,
        PROFILE.replace("Strain\n", "Strain\nm,µε\n"),
        PROFILE + "Mean,11.3\n",
        PROFILE + "\nEnd of data\n",
        PROFILE.replace(",\n", ",NaN\n").replace(",", " "),
        PROFILE.replace(",", ";").replace(".", ","),
        PROFILE.replace("1,11", "\n,\n1,11"),
        "Strain,Depth (m)\n10.5,0\n,0.5\n11.5,1\n12,1.5\n",
    ],
)
def test_a_two_column_profile(text, read):
    index = pd.Index([0, 0.5, 1, 1.5], name="Depth (m)")
    pd.testing.assert_frame_equal(
        read(text), pd.DataFrame({"Strain": [10.5, nan, 11.5, 12]}, index)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1.5", "about 1.5"), r"'P1'.* line 2 .*'about 1.5'.*missing=.*labels="),
        (CLEAN.replace("-2.25", "~0.1"), "line 4 has the text '~0.1'"),
        (CLEAN.replace("-2.25", "INF"), "infinity at line 4.*missing='inf'"),
        (CLEAN.replace("-2.25", "-2,25"), "Line 4 has 4 cells.*decimal comma"),
        (HEAD + BODY.replace(".", ","), "Line 2 has 5 cells"),
        (CLEAN.replace(",3,1204.75\n", ",3"), "Line 5 .* cut off"),
        (CLEAN.replace("2024-03-15", ""), "no valid date or time in 'Date' at line 4"),
        (CLEAN.replace("2024-03-16", "2024-13-16"), "'2024-13-16' at line 5"),
        (CLEAN.replace("2024-03-13", "2024-03-l3"), "'2024-03-l3' at line 2"),
        (CLEAN.replace("2024-03-15", "2024-03-13"), "2024-03-13 is repeated.*line 2 and line 4"),
        (CLEAN.replace("1.5", "1.5 m").replace("-2.25", "-225 cm"), "mixes units"),
        (CLEAN.replace(",1202.5", ',"1202.5'), "quote"),
        (within("Date,P7,P8\n"), "second table .* line 4"),
        (CLEAN.replace(",", " "), "Line 3 has only 2 of 3 cells"),
        ("depth a\n0 1.5\n1 2.5\n2 3.5\n3", "Line 5 has only 1 of 2 cells"),
        (PROFILE.replace("0,10.5", "inf,10.5"), "infinity at line 2"),
        ("Date,a,Date,b\n2024-03-13,1,2024-03-13,2\n2024-03-14,1,2024-03-15,2\n", "side by side"),
        ("depth,a,depth,b\n0,1,0,2\n1,1,1,2\n2,1,2.5,2\n", "side by side"),
        ("", "empty"),
        ("\n \n", "empty"),
        ("\ufeff", "empty"),
        (HEAD, "no rows"),
        ("time,0.5,1,2\n", "no rows"),
        ("name,rock\na,shale\nb,coal\n", "No numeric column"),
        ("date,sensor\n2024-03-01,a\n2024-03-01,b\n", "No numeric column"),
        (bytes(range(256)), "not UTF-8"),
    ],
)
def test_bad_input_names_the_place(text, message, read):
    with pytest.raises(ValueError, match=f"^table.csv: .*({message})"):
        read(text)


@pytest.fixture(scope="module")
def long_head():
    """A header and 5 MB of clean rows. In a file so large, lines are counted only on suspicion."""
    days = pd.date_range("1800-01-01", periods=70_000).strftime("%Y-%m-%d")
    return HEAD + "".join(f"{day},1.5{'0' * 30},1201.25{'0' * 20}\n" for day in days)


@pytest.mark.parametrize(
    "form",
    [
        "no last line end",
        "trailing separator on one row",
        "blank rows",
        "repeated header",
        "remark within",
        "statistics",
        "unlabelled statistics",
        "signature",
        "marker #WERT!",
    ],
)
def test_the_end_of_a_large_file_reads_like_a_small_one(form, long_head, read):
    table = read(long_head + FORMS[form].removeprefix(HEAD))
    pd.testing.assert_frame_equal(table[70_000:], read(CLEAN), check_freq=False)


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (BODY.replace("-2.25", "-2,25"), "Line 70004 has 4 cells"),
        (BODY.replace(",3,1204.75\n", ",3"), "Line 70005 .* cut off"),
        (BODY.replace("-2.25", "~0.1"), "line 70004 has the text"),
        (BODY.replace(",1202.5", ',"1202.5'), "quote"),
        ("Date,P7,P8\n" + BODY, "second table .* line 70002"),
    ],
)
def test_bad_input_at_the_end_of_a_large_file_names_the_place(end, message, long_head, read):
    with pytest.raises(ValueError, match=message):
        read(long_head + end)


def test_the_time_of_a_minimum_is_no_second_table(reading):
    head = "TIMESTAMP,RECORD,T_Min,T_TMn,RH\nTS,RN,C,,%\n,,Min,TMn,Avg\n"
    rows = (f"2024-03-{d} 00:00,{d},1.5,2024-03-{d - 1} 05:{d},80.5\n" for d in range(13, 20))
    assert reading(head + "".join(rows)).sensors == ["T_Min", "RH"]


@pytest.mark.parametrize(("counts", "cells"), [("8, 3", "1.5, 2.5"), ("8, 2", "1.5"), ("8", "1.5")])
def test_a_line_of_counts_is_no_reading(counts, cells, read):
    table = read(f"{counts}\n" + "".join(f" 202403{day}, {cells}\n" for day in range(13, 21)))
    assert list(table.index) == list(pd.date_range("2024-03-13", periods=8))


def test_a_repeated_axis_column_is_no_sensor(reading):
    assert reading("depth,a,depth,b\n0,1,0,2\n1,1,1,2\n2,1,2,2\n").sensors == ["a", "b"]


def test_a_unit_in_the_cell_does_not_make_spaces_the_separator(read):
    assert list(read("Date,a\n2024-03-13,12.50 m\n2024-03-14,12.55 m\n")["a"]) == [12.5, 12.55]


def test_stated_markers_count_as_missing(read):
    text = CLEAN.replace(",,", ",Dry,").replace("-2.25", "-INF")
    np.testing.assert_array_equal(read(text, missing=["dry", "inf"])["P1"], [1.5, nan, nan, 3])


def test_a_short_line_is_padded_with_a_warning(saved):
    with pytest.warns(UserWarning, match="Line 4 has only 2 of 3 cells"):
        table = read_table(saved(CLEAN.replace(",1203", "")))
    np.testing.assert_array_equal(table["Level"], [1201.25, 1202.5, nan, 1204.75])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("depth;f\n1;10,851\n2;10,852\n", [10.851, 10.852]),
        ("depth;f\n1;10.851\n2;10.852\n", [10.851, 10.852]),
        ("depth\tf\n0,5\t10,851\n1\t10,852\n", [10.851, 10.852]),
        ('depth,f\n1,"10,851"\n2,"10,85"\n', [10.851, 10.85]),
        ('depth,f\n0.5,"1,851"\n1,987\n', [1851, 987]),
        ("depth;f\n0,5;1.851\n1;987\n", [1851, 987]),
        ("depth,f\n1,1.851\n2,987\n", [1.851, 987]),
        ('depth,f\n1,"838,261"\n2,838.4\n', [838.261, 838.4]),
    ],
)
def test_three_digits_after_a_mark_follow_the_evidence(text, expected, read):
    assert read(text)["f"].tolist() == expected


@pytest.mark.parametrize(
    "text",
    [
        'depth,f\n1,"10,851"\n2,"10,852"\n',
        'depth,f\n0.5,"10,851"\n1,"10,852"\n',
        "depth\tf\n1\t10,851\n2\t10,852\n",
        'depth,f\n1,"10,851"\n2,0.5\n3,150\n',
        "depth;f\n1;10,851\n2;987\n",
        "f\n10,851\n10,852\n",
    ],
)
def test_three_digits_after_a_mark_can_be_ambiguous(text, read):
    with pytest.raises(ValueError, match=r"'10,851' at line 2 is 10.851 with decimal='comma'"):
        read(text)
    assert read(text, decimal="point")["f"].iloc[0] == 10851


def test_a_stated_decimal_mark_is_kept_to(read):
    assert read("depth;f\n1;1.851\n2;987\n", decimal="comma")["f"].tolist() == [1851, 987]
    with pytest.raises(ValueError, match="does not fit decimal='comma'"):
        read(CLEAN, decimal="comma")


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("strain\n1.5\n\n2.5\n\n", "strain", [1.5, nan, 2.5]),
        ("strain\n\n1.5\n2.5\n", "strain", [nan, 1.5, 2.5]),
        ('strain\n""\n1.5\n""\n', "strain", [nan, 1.5, nan]),
        ("water level\n1,5\n\n2,25\nNAN\n", "water level", [1.5, nan, 2.25, nan]),
        ("1.5\n2.5\n", "column 1", [1.5, 2.5]),
    ],
)
def test_one_column(text, name, expected, read):
    pd.testing.assert_frame_equal(read(text), pd.DataFrame({name: expected}))


def test_a_row_of_bare_separators_is_a_blackout_where_rows_have_no_stamp(read):
    np.testing.assert_array_equal(read("a,b\n1.5,2\n,\n\n3,4\n"), [[1.5, 2], [nan, nan], [3, 4]])


def test_headers_survive_exactly(reading):
    found = reading('T,T,T.1," Level\n(m)",=A1\n°C,°C,°C,m,-\n1.5,2,3,4,5\n2.5,3,4,5,6\n')
    assert list(found.table) == ["T", "T (2)", "T.1", "Level (m)", "=A1"]
    layout = found.lay_out(found.table)
    assert layout.header == ["T", "T", "T.1", " Level\n(m)", "=A1"]
    assert layout.unit_rows == [["°C", "°C", "°C", "m", "-"]]


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ("日期,P1,,P2,\n,水位,温度,水位,温度\n", ["P1 水位", "P1 温度", "P2 水位", "P2 温度"]),
        (",P1,,P2,\nDate,x,y,x,y\n", ["P1 x", "P1 y", "P2 x", "P2 y"]),
        ("Date,Piezometers,,,\n,A,B,C,D\n", ["A", "B", "C", "D"]),
        ("Date,A,B,C,D\n,left,left,right,right\n", ["A", "B", "C", "D"]),
        ("Date,001,002,003,004\n", ["001", "002", "003", "004"]),
        (",0.5,1,2,4\n", ["0.5", "1", "2", "4"]),
        ("", ["column 2", "column 3", "column 4", "column 5"]),
    ],
)
def test_kinds_of_header(head, names, read):
    table = read(head + "".join(f"2024-03-{day},1.5,2,3,4\n" for day in range(13, 20)))
    assert (list(table), len(table)) == (names, 7)


def test_the_header_and_separator_can_be_stated(read):
    assert list(read("a~b\n7~8\n1.5~2\n", header=2, separator="~")) == ["7", "8"]
    assert read("0,1\n2,3\n", header=0).shape == (2, 2)
    assert read("0,1\n2,3\n").shape == (1, 2)


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1252", "T °C"), ("gbk", "温度"), ("utf-16", "µε")]
)
def test_an_encoding_is_never_guessed(encoding, name, saved):
    path = saved(CLEAN.replace("P1", name), encoding=encoding)
    with pytest.raises(ValueError, match="encoding="):
        read_table(path)
    np.testing.assert_array_equal(read_table(path, encoding=encoding)[[name, "Level"]], VALUES)


def test_numbers_survive_a_round_trip(tmp_path):
    random = np.random.default_rng(0)
    values = random.normal(size=(3000, 3)) * 10.0 ** random.integers(-20, 20, (3000, 3))
    for options in ({}, {"sep": ";", "decimal": ","}):
        pd.DataFrame(values, columns=list("abc")).to_csv(tmp_path / "t.csv", index=False, **options)
        table = read_table(tmp_path / "t.csv")
        np.testing.assert_array_equal(table, values)
        table.iloc[0, 0] = nan  # the caller owns the table


def test_surprises_far_below_the_first_lines(saved):
    stamps = pd.date_range("2020-01-01", periods=4000, freq="h")
    lines = [f"{stamp},{k}.5,7" for k, stamp in enumerate(stamps)]
    lines[3000] = f"{stamps[3000]},OVER,7,,"
    text = HEAD + "\n".join(lines) + "\n\nMean,2000,7\n"
    table = read_file(saved(text)).table
    np.testing.assert_array_equal(
        table["P1"], np.where(stamps == stamps[3000], nan, np.arange(4000) + 0.5)
    )
    with pytest.raises(ValueError, match="Line 3502 has 4 cells"):
        read_file(saved(text.replace("3500.5", "3500,5")))
    with pytest.raises(ValueError, match="encoding="):
        read_file(saved(text.replace("OVER", "°"), encoding="cp1252"))


@pytest.mark.parametrize(
    "options",
    [
        {"decimal": "x"},
        {"separator": "ab"},
        {"dates": "dym"},
        {"layout": "tall"},
        {"header": -1},
        {"header": 99},
        {"encoding": "klingon"},
        {"timezone": "Mars/Base"},
        {"axis": "When"},
        {"labels": "P9"},
        {"missing": "P9=0"},
        {"every": "fortnightly"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options, read):
    with pytest.raises(ValueError, match=rf"\b{next(iter(options))}( takes| names|=)"):
        read(CLEAN, **options)


def test_a_missing_file_or_a_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="no file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(OSError, match="a folder"):
        read_table(tmp_path)
