"""Workbooks and Parquet files."""

import re
import tracemalloc
import zipfile
from datetime import date, datetime, time

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
import xlsxwriter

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


def test_an_uncomputed_formula_under_a_namespace_prefix(workbook, tmp_path):
    plain = workbook(Data=[HEAD, *ROWS, [date(2024, 3, 17), "=B5+1", 6]])
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(tmp_path / "x.xlsx", "w") as target:
        for part in source.namelist():
            text = source.read(part)
            if "sheet1" in part:
                text = re.sub(rb"<(/?)(?=\w)", rb"<\1x:", text).replace(b"xmlns=", b"xmlns:x=")
            target.writestr(part, text)
    with pytest.raises(ValueError, match=r"Cell B6 .* formula"):
        read_table(tmp_path / "x.xlsx")


def test_the_zero_that_stands_for_an_uncomputed_formula(tmp_path):
    def saved(values):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["raw", "level"])
            for row, value in enumerate(values, 1):
                sheet.write(row, 0, row + 0.5)
                sheet.write_formula(row, 1, f"=A{row + 1}-1.5", None, value)
            sheet.write_row(5, 0, ["Total", None, "=SUM(B2:B4)"])
        return tmp_path / "book.xlsx"

    with pytest.raises(ValueError, match=r"Cell B2 .* formula"):
        read_table(saved([0, 0, 0]))
    assert read_table(saved([0, 1, 2]))["level"].tolist() == [0, 1, 2]


def test_serials_follow_the_date_system_of_the_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "mac.xlsx", {"date_1904": True}) as book:
        sheet = book.add_worksheet()
        for k, row in enumerate([HEAD, *([43902 + k, *row[1:]] for k, row in enumerate(ROWS))]):
            sheet.write_row(k, 0, row)
    same(read_table(tmp_path / "mac.xlsx"))


def test_a_far_cell_costs_no_memory_and_rows_keep_their_numbers(workbook):
    def jot(sheet):
        sheet.cell(19_000, 1000, "checked")

    path = workbook(jot, Data=[HEAD, *ROWS])
    tracemalloc.start()
    same(read_table(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    with pytest.raises(ValueError, match="row 5006 has the text 'wet'"):
        read_table(workbook(jot, Data=[HEAD, *ROWS, *[[]] * 5000, [date(2024, 4, 1), "wet", 1]]))


@pytest.fixture
def open_document(tmp_path):
    """Save rows of text, numbers and ready-made cells as .ods."""

    def cell(value):
        if not isinstance(value, str):
            return f'<table:table-cell office:value-type="float" office:value="{value}"/>'
        text = f'<table:table-cell office:value-type="string"><text:p>{value}</text:p>'
        return value if value.startswith("<") else text + "</table:table-cell>"

    def save(rows, settings=""):
        names = " ".join(
            f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
            for name in ("office", "table", "text")
        )
        lines = "".join(f"<table:table-row>{''.join(map(cell, r))}</table:table-row>" for r in rows)
        with zipfile.ZipFile(tmp_path / "book.ods", "w") as book:
            book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            book.writestr("META-INF/manifest.xml", "<manifest/>")
            book.writestr(
                "content.xml",
                f"<office:document-content {names}><office:body><office:spreadsheet>{settings}"
                f'<table:table table:name="Data">{lines}</table:table>'
                "</office:spreadsheet></office:body></office:document-content>",
            )
        return tmp_path / "book.ods"

    return save


def test_open_document_merges_formulas_and_date_system(open_document):
    merged = (
        '<table:table-cell office:value-type="string" table:number-rows-spanned="4">'
        "<text:p>{}</text:p></table:table-cell>"
    )
    rows = [["Sensor", "Date", "Value"]] + [
        ["<table:covered-table-cell/>" if k else merged.format(name), 43902 + k, row[j]]
        for j, name in enumerate(HEAD[1:], 1)
        for k, row in enumerate(ROWS)
    ]
    same(read_table(open_document(rows, '<table:null-date table:date-value="1904-01-01"/>')))
    rows[3][2] = '<table:table-cell table:formula="of:=[.C3]+1"/>'
    with pytest.raises(ValueError, match=r"Cell C4 .* formula"):
        read_table(open_document(rows))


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


@pytest.mark.parametrize("index", [INDEX.date, INDEX.to_period("D"), INDEX], ids=str)
def test_parquet_keeps_an_unnamed_index_of_dates(index, tmp_path):
    TABLE.set_axis(pd.Index(index).rename(None)).to_parquet(tmp_path / "t.parquet")
    same(read_table(tmp_path / "t.parquet"), TABLE.rename_axis(None))


def test_parquet_keeps_an_unnamed_index_of_integers(tmp_path):
    TABLE.set_axis([17, 4, 230, 9]).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").iloc[:, 0].tolist() == [17, 4, 230, 9]


def test_parquet_saved_from_arrow_backed_columns(tmp_path):
    table = TABLE.assign(rock=list("abab")).reset_index().convert_dtypes(dtype_backend="pyarrow")
    table.to_parquet(tmp_path / "t.parquet")
    found = read_table(tmp_path / "t.parquet")
    same(found[["P1", "P2"]])
    assert found["rock"].tolist() == list("abab")


def test_parquet_keeps_large_integers_beside_a_blank_and_nanoseconds(tmp_path):
    stamps, serials = INDEX.as_unit("ns") + pd.Timedelta(7), [2**60 + 1, None, 2**60 + 3, 5]
    columns = {"Date": stamps, "logger": serials, "P1": TABLE["P1"].to_numpy()}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "t.parquet")
    found = read_table(tmp_path / "t.parquet")
    assert list(found.index) == list(stamps)
    assert found["logger"].dropna().tolist() == [2**60 + 1, 2**60 + 3, 5]
