import csv
import datetime
import json

import netCDF4
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

import fastimpute
from fastimpute.files.formats import WRITERS, format_of
from fastimpute.files.marks import LOOKS, Mark
from fastimpute.files.parsing.raw_table import Field
from fastimpute.files.sheet import Sheet
from fastimpute.files.writing import write_list, write_result

AWKWARD = ["=A1", "+1", "@x", "{=SUM(A1)}", "水位", "a,b", 'say "x"', "007", " pad ", "<r>a</r>"]
AWKWARD += ["https://example.com", "two\nlines", "_x0041_", "a<b&c\x07", "T", "T"]


def write(path, header, body, units=False):
    fields = [Field(name, name, (name,) * units) for name in header]
    format_of(path)([Sheet(fields, body, "Table")], path)


def cells_of(path):
    """The rows of a file, through readers that share no code with the writers."""
    if path.suffix == ".xlsx":
        from python_calamine import CalamineWorkbook

        book = CalamineWorkbook.from_path(path)
        return book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    if path.suffix == ".parquet":
        table = parquet.read_table(path)
        header = json.loads(table.schema.metadata[b"fastimpute"])["header"]
        return [header, *map(list, zip(*(c.to_pylist() for c in table.columns), strict=True))]
    if path.suffix == ".nc":
        with netCDF4.Dataset(path) as file:
            variables = file.variables.values()
            columns = [[column.long_name, *np.asarray(column[:])] for column in variables]
        return list(map(list, zip(*columns, strict=True)))
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


@pytest.fixture
def result():
    table = pd.DataFrame(
        {"a": [1.25, np.nan, 3.0, 0.1 + 0.2], "b": [np.nan, 2.0, 3.0, 5.0], "dead": np.nan},
        pd.date_range("2024-03-01", periods=4, name="date"),
    )
    with pytest.warns(UserWarning, match="no reading"):
        return fastimpute.impute(table, "spline")


@pytest.mark.parametrize("ending", WRITERS)
@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30))
def test_every_digit_survives(tmp_path_factory, ending, numbers):
    numbers = [*numbers, 0.1 + 0.2, 15.019999999999982]
    path = tmp_path_factory.mktemp("digits") / f"table.{ending}"
    write_list(pd.DataFrame({"x": numbers}), path, "Table")
    assert [float(row[0]) for row in cells_of(path)[1:]] == numbers


@pytest.mark.parametrize("ending", WRITERS)
def test_text_survives_exactly_in_headers_and_cells(tmp_path, ending):
    path = tmp_path / f"table.{ending}"
    body = pd.DataFrame([AWKWARD]).astype("category")
    write(path, AWKWARD, body)
    guarded = {"=A1": "'=A1", "@x": "'@x"} if ending in ("csv", "tsv") else {}
    assert cells_of(path) == [[guarded.get(text, text) for text in AWKWARD]] * 2


def test_text_that_arrow_holds_is_quoted_and_guarded_too(tmp_path):
    table = pd.DataFrame({"note": ["a,b", "=A1", "é"]}).convert_dtypes(dtype_backend="pyarrow")
    write_list(table, path := tmp_path / "out.csv", "Notes")
    assert path.read_text("utf-8") == '\ufeffnote\n"a,b"\n\'=A1\né\n'


def test_the_reader_takes_the_guard_off_text_that_a_spreadsheet_would_evaluate(tmp_path):
    texts = ["=A1", "+1+A1", "-x", "@x", "'=A1", "'quoted'", "one\rtwo"]
    table = pd.DataFrame({"=a": [1.5, np.nan, *[-2.5] * 5], "-5": 1.5, "note": texts})
    write_result(fastimpute.impute(table, "linear"), path := tmp_path / "out.csv")
    assert not {cell[0] for cell in [*cells_of(path)[0][:1], *(r[2] for r in cells_of(path))]} & {
        *"=+-@"
    }
    back = fastimpute.read_table(path)
    assert (list(back), list(back["note"])) == (list(table), texts)


@pytest.mark.parametrize("ending", WRITERS)
def test_times_without_dates_read_back(tmp_path, ending):
    times = pd.to_timedelta([23, 23.5, 24, 49.2501], "h").rename("Time")
    result = fastimpute.impute(pd.DataFrame({"a": [1.5, np.nan, 2, 3]}, times), "linear")
    write_result(result, path := tmp_path / f"out.{ending}")
    assert list(fastimpute.read_table(path).index) == list(times)


def test_a_workbook_holds_no_formula_or_link(tmp_path):
    path = tmp_path / "table.xlsx"
    write(path, AWKWARD, pd.DataFrame([AWKWARD]), units=True)
    page = openpyxl.load_workbook(path).active
    assert {(c.data_type, c.hyperlink) for row in page.iter_rows() for c in row} == {("s", None)}


def test_a_workbook_keeps_types_and_spells_what_it_cannot_hold(tmp_path):
    noon = datetime.datetime(2024, 3, 1, 12, 0, 1, 500_000)
    frame = pd.DataFrame(
        {
            "stamp": [noon],
            "clock": [datetime.time(7, 30)],
            "flag": [True],
            "zoned": [pd.Timestamp("2024-03-01 12:00", tz="Europe/Zurich")],
            "old": [datetime.datetime(1880, 5, 1)],
            "serial": [2**60 + 1],
        }
    )
    write_list(frame, path := tmp_path / "table.xlsx", "Table")
    assert [cell.value for cell in openpyxl.load_workbook(path).active[2]] == [
        noon,
        datetime.time(7, 30),
        True,
        "2024-03-01 12:00:00+01:00",
        "1880-05-01 00:00:00",
        str(2**60 + 1),
    ]


def test_text_too_long_for_a_cell_is_refused_not_cut(tmp_path):
    with pytest.raises(ValueError, match="too long for a workbook"):
        write(tmp_path / "table.xlsx", ["x"], pd.DataFrame(["a" * 40_000]))


def test_a_workbook_shades_each_kind_of_cell_on_every_sheet(tmp_path, result):
    write_result(result, path := tmp_path / "filled.xlsx")
    book = openpyxl.load_workbook(path)
    assert book.sheetnames == ["Filled", "Sources", "Gaps", "Outages", "Summary", "Notes"]
    expected = {"B3": Mark.FILLED, "C2": Mark.FALLBACK} | {f"D{r}": Mark.UNFILLED for r in "2345"}
    for name in ("Filled", "Sources"):
        cells = [cell for row in book[name].iter_rows(min_row=2) for cell in row]
        shaded = {c.coordinate: c.fill.fgColor.rgb[2:] for c in cells if c.fill.patternType}
        assert shaded == {place: LOOKS[mark].tint[1:].upper() for place, mark in expected.items()}
    assert book["Filled"]["B3"].value == result.filled.iloc[1, 0]
    assert [cell.value for cell in book["Sources"][2]][1:] == ["observed", "fallback", "unfilled"]
    assert [cell.value for cell in book["Summary"][4]] == ["dead", 0, 4, 0, 0, 4, "continuous"]
    assert book["Filled"].freeze_panes == "B2"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("faults", "spike"), [("keep", Mark.FAULTY), ("replace", Mark.REPLACED)])
def test_faults_and_doubtful_fills_get_their_own_colours(tmp_path, faults, spike):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"level": np.sin(np.arange(300) / 20).round(2), "noise": rng.integers(0, 99, 300) * 1.0},
        pd.date_range("2024-01-01", periods=300, name="day"),
    )
    table.iloc[[0, 50], 0] = table.iloc[60, 1] = np.nan
    table.iloc[100, 0] = 9
    result = fastimpute.impute(table[::-1], faults=faults, random_state=0)
    write_result(result, path := tmp_path / "out.xlsx")
    book = openpyxl.load_workbook(path)
    cells = [cell for row in book["Filled"].iter_rows(min_row=2) for cell in row]
    shaded = {(301 - c.row, c.column - 2): c for c in cells if c.fill.patternType}
    expected = {
        (0, 0): Mark.EXTRAPOLATED,
        (50, 0): Mark.FILLED,
        (60, 1): Mark.WEAK,
        (100, 0): spike,
    }
    assert {place: "#" + cell.fill.fgColor.rgb[2:].lower() for place, cell in shaded.items()} == {
        place: LOOKS[mark].tint for place, mark in expected.items()
    }
    assert (shaded[50, 0].number_format, shaded[60, 1].number_format) == ("0.00", "0")
    shown = {row[1].value: row[2].number_format for row in book["Gaps"].iter_rows(min_row=2)}
    assert shown == {"level": "0.00", "noise": "0"}
    assert book["Faults"]["D2"].value == "spike"
    assert [cell.value for cell in book["Summary"][2]][:4] == [
        "level",
        298 - (faults != "keep"),
        2,
        2,
    ]


def test_an_outage_ends_with_its_site(tmp_path):
    days = [*pd.date_range("2024-01-01", periods=4)] * 2
    heads = [1.0, 2, None, None, None, 7, 8, 9]
    table = pd.DataFrame({"well": [*"AAAABBBB"], "day": days, "head": heads})
    result = fastimpute.impute(table, "linear", groups="well")
    write_result(result, tmp_path / "out.csv", details=True)
    assert [row[:5] for row in cells_of(tmp_path / "out_outages.csv")[1:]] == [
        ["A", "head", "2024-01-03", "2024-01-04", "2"],
        ["B", "head", "2024-01-01", "2024-01-01", "1"],
    ]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_details_go_in_files_beside_the_table(tmp_path, result, ending):
    written = write_result(result, tmp_path / f"out.{ending}", details=True)
    assert sorted(written) == sorted(tmp_path.iterdir())
    stems = ["out", "out_sources", "out_gaps", "out_outages", "out_summary", "out_notes"]
    assert [path.stem for path in written] == stems
    gaps = cells_of(written[2])
    assert gaps[0][:4] == ["date", "sensor", "value", "source"]
    assert [(row[1], row[3]) for row in gaps[1:4]] == [
        ("b", "fallback"),
        ("dead", "unfilled"),
        ("a", "spline"),
    ]


def test_csv_keeps_counts_whole_and_marks_utf8_only_where_excel_needs_it(tmp_path):
    table = pd.DataFrame({"count": [1, np.nan, 2], "level": [90.0, 90.5, 91.0]})
    write_result(fastimpute.impute(table, "linear"), path := tmp_path / "out.csv")
    assert path.read_bytes() == b"count,level\n1,90.0\n1.5,90.5\n2,91.0\n"
    write_result(fastimpute.impute(table.rename(columns={"level": "水位"}), "linear"), path)
    assert path.read_bytes().startswith("\ufeffcount,水位\n".encode())


def test_all_rows_of_a_long_csv_spell_the_time_alike(tmp_path):
    stamps = pd.to_datetime(["2024-03-01 00:00", "2024-03-01 06:00"]).repeat([300_000, 1])
    write_list(pd.DataFrame({"t": stamps}), path := tmp_path / "out.csv", "Times")
    assert set(path.read_text().splitlines()) == {"t", "2024-03-01 00:00:00", "2024-03-01 06:00:00"}


def test_parquet_names_twin_headers_apart(tmp_path):
    path = tmp_path / "table.parquet"
    write(path, ["T", "T", 101.0], pd.DataFrame([[1.0, 2.0, 3.0]]))
    assert pd.read_parquet(path).iloc[0].to_dict() == {"T": 1, "T (2)": 2, "101": 3}


def test_a_list_too_long_for_a_sheet_continues_on_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr("fastimpute.files.formats.workbook_writer.EXCEL_ROWS", 4)
    write_list(pd.DataFrame({"x": range(5)}), path := tmp_path / "out.xlsx", "Gaps")
    pages = {
        page.title: [cell.value for cell in page["A"]] for page in openpyxl.load_workbook(path)
    }
    assert pages == {"Gaps 1": ["x", 0, 1, 2], "Gaps 2": ["x", 3, 4]}


@pytest.mark.parametrize("kind", ["array", "vector", "series", "polars", "xarray"])
def test_the_result_of_any_container_can_be_written(tmp_path, kind):
    values = np.array([1.0, np.nan, 3.0])
    if kind == "polars":
        import polars

        days = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
        table = polars.DataFrame({"day": days, "x": values})
    elif kind == "xarray":
        import xarray

        table = xarray.DataArray(values, {"day": pd.date_range("2024-01-01", periods=3)}, name="x")
    else:
        table = {"array": values[:, None], "vector": values, "series": pd.Series(values)}[kind]
    write_result(fastimpute.impute(table, "linear"), path := tmp_path / "out.xlsx")
    rows = cells_of(path)
    assert [row[-1] for row in rows[1:]] == pytest.approx([1, 2, 3])
    assert len(rows[0]) == 1 + (kind in ("polars", "xarray"))


def test_a_polars_time_zone_is_written(tmp_path):
    import polars

    stamps = pd.date_range("2024-03-31 01:00", periods=3, freq="h", tz="Europe/Zurich")
    table = polars.from_pandas(pd.DataFrame({"t": stamps, "x": [1.5, None, 3.5]}))
    write_result(fastimpute.impute(table, "linear"), path := tmp_path / "out.csv")
    assert [row[0] for row in cells_of(path)[1:]] == list(map(str, stamps))


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_each_level_of_an_index_gets_a_column_and_of_a_header_a_row(tmp_path, ending):
    rows = pd.MultiIndex.from_product([["W1"], ["2024-03-13", "2024-03-14"]], names=["well", "day"])
    columns = pd.MultiIndex.from_product([["P1"], ["level", "T"]])
    result = fastimpute.impute(pd.DataFrame([[1.5, 2.5], [None, 3.5]], rows, columns), "mean")
    cells = cells_of(write_result(result, tmp_path / f"out.{ending}", details=True)[0])
    assert cells[:2] == [["well", "day", "P1", "P1"], ["", "", "level", "T"]]
    assert list(map(str, cells[3])) == ["W1", "2024-03-14", "1.5", "3.5"]


def test_a_series_that_its_method_will_not_draw_is_still_written(tmp_path):
    table = fastimpute.samples.dam(days=120, sensors=3)
    table.iloc[40:50, 0] = np.nan
    written = write_result(fastimpute.impute(table, "mcmc"), tmp_path / "out.csv")
    assert pd.read_csv(written[0]).notna().all(axis=None)
