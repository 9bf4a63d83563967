"""Workbooks and Parquet files."""

from datetime import date, datetime, time

import numpy as np
import pandas as pd
import pytest

from fastimpute import read_table
from fastimpute.files.reading import read_file

nan = np.nan
HEAD = ["Date", "P1", "P2"]
ROWS = [[date(2024, 3, 13 + k), k + 0.5, 10 - k] for k in range(4)]
INDEX = pd.date_range("2024-03-13", periods=4, name="Date", unit="us")
TABLE = pd.DataFrame({"P1": [0.5, 1.5, 2.5, 3.5], "P2": [10.0, 9, 8, 7]}, INDEX)


def same(found, expected=TABLE):
    pd.testing.assert_frame_equal(found, expected, check_freq=False)


@pytest.mark.parametrize(
    "rows",
    [
        [HEAD, *ROWS],
        [[], *([None, *row] for row in [HEAD, *ROWS])],
        [["Dam A"], ["Printed", date(2024, 5, 1)], [], HEAD, [None, "m", "kPa"], *ROWS],
        [HEAD, *ROWS[:2], [], *ROWS[2:], [], ["最大值", 3.5, 10], ["时间", ROWS[3][0], ROWS[0][0]]],
        [HEAD, *([str(cell).replace(".", ",") for cell in row] for row in ROWS)],
        [HEAD, *([45364 + k, *row[1:]] for k, row in enumerate(ROWS))],
        [HEAD, *ROWS[:2], ["15.03.2024", "2.5", 8], [45367, 3.5, " 7 "]],
    ],
)
def test_every_form_gives_the_clean_table(rows, workbook):
    same(read_file(workbook(Data=rows)).table)


def test_error_cells_and_markers_are_gaps_and_other_text_is_named(workbook):
    rows = [HEAD, [ROWS[0][0], "#DIV/0!", "--"], *ROWS[1:]]
    assert read_table(workbook(Data=rows)).iloc[0].isna().all()
    with pytest.raises(ValueError, match="row 5 has the text 'TRUE'"):
        read_table(workbook(Data=[[], HEAD, *ROWS[:2], [ROWS[2][0], True, 1], ROWS[3]]))


def test_sheets(workbook):
    level = [["Date", "Level"], *([row[0], 100.5] for row in ROWS)]
    path = workbook(Notes=[["Read weekly"], ["Version", 3]], Data=[HEAD, *ROWS], Level=level)
    same(read_table(path))
    assert list(read_table(path, sheet="level")) == list(read_table(path, sheet=3)) == ["Level"]
    assert list(read_table(path, join_sheet="Level")) == ["P1", "P2", "Level"]
    with pytest.raises(ValueError, match=r"no sheet 'Rain'.*'Notes', 'Data', 'Level'"):
        read_table(path, sheet="Rain")
    with pytest.raises(ValueError, match="empty"):
        read_table(workbook(Empty=[]))


def test_a_small_first_sheet_is_still_the_table(workbook):
    assert list(read_table(workbook(One=[["x"], [1.5], [2.5]], Data=[HEAD, *ROWS]))) == ["x"]


def test_merged_names_stand_for_their_rows(workbook):
    rows = [["Sensor", "Date", "Value"]]
    rows += [[name, row[0], row[j]] for j, name in enumerate(HEAD) if j for row in ROWS]

    def merge(sheet):
        sheet.merge_cells("A2:A5")
        sheet.merge_cells("A6:A9")

    same(read_table(workbook(merge, Data=rows)))


def test_time_cells(workbook):
    rows = [["Date", "Time", "a"], [date(2024, 3, 13), time(0), 1], [None, time(9, 30), 2]]
    assert list(read_table(workbook(Data=rows)).index.strftime("%d %H%M")) == ["13 0000", "13 0930"]
    rows = [["Time", "a"], [datetime(2024, 3, 13, 0, 59, 59, 999_000), 1]]
    assert read_table(workbook(Data=rows)).index[0] == pd.Timestamp("2024-03-13 01:00")


def test_dates_that_a_spreadsheet_half_swapped_are_refused(workbook):
    days = [date(2024, 11, 3), date(2024, 12, 3), "13/03/2024", "14/03/2024"]
    with pytest.raises(ValueError, match=r"swapped day and month.*row 2"):
        read_table(workbook(Data=[["Date", "a"], *([day, 1.5] for day in days)]))


def test_a_formula_without_a_value_is_not_a_gap(workbook):
    with pytest.raises(ValueError, match=r"Cell B6 .* formula but no saved value"):
        read_table(workbook(Data=[HEAD, *ROWS, [date(2024, 3, 17), "=B5+1", 6]]))


@pytest.mark.parametrize("name", ["bad.xlsx", "bad.xls", "bad.parquet"])
def test_corrupt_files(name, saved, workbook):
    whole = workbook(Data=[HEAD, *ROWS]).read_bytes()
    for content in (
        b"Date,a\n2024-03-13,1\n",
        whole[:2000],
        whole[:900] + bytes(900) + whole[1800:],
    ):
        with pytest.raises(ValueError, match=f"^{name}: .*damaged"):
            read_table(saved(content, name))


@pytest.mark.parametrize("index", [True, False])
def test_parquet(index, tmp_path):
    table = TABLE.tz_localize("Europe/Zurich").assign(rock=pd.Categorical(["a", "b", None, "a"]))
    stored = table.astype({"P1": "float32", "P2": "Int64"})
    (stored if index else stored.reset_index()).to_parquet(tmp_path / "t.parquet", index=index)
    found = read_table(tmp_path / "t.parquet")
    assert list(found.index) == list(table.index)
    same(found.reset_index(drop=True), table.reset_index(drop=True))
    found.iloc[0, 0] = nan
