"""Writing a filled table as CSV or a workbook, and reading a sheet with one far cell."""

import time

import numpy as np
import pandas as pd
import pytest

from fastimpute import impute, read_table
from fastimpute.files.writing import write_result
from fastimpute.filling.one_file import FileJob, fill_file
from fastimpute.filling.request import Request

_WRITING = "Write 50,000 × 20 as CSV, with every digit"
_WORKBOOK = "Write 50,000 × 20 as a workbook; ours has its sources and gaps too"
_FAR_CELL = "Read a 300-row sheet with a cell in row 19,000, column 1,000"


def generated(rows):
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, 20)).cumsum(axis=0).round(3)
    stamps = pd.date_range("2020-01-01", periods=rows, freq="10min", name="time")
    return pd.DataFrame(values, stamps).add_prefix("P").mask(random.random(values.shape) < 0.1)


@pytest.fixture(scope="module")
def result():
    return impute(generated(50_000), "linear")


def test_write_result(race, result, tmp_path):
    race(_WRITING, "fastimpute", lambda: write_result(result, tmp_path / "out.csv"), rounds=3)


def test_to_csv(race, result, tmp_path):
    path = tmp_path / "out.csv"
    race(_WRITING, "DataFrame.to_csv", lambda: result.filled.to_csv(path), target=1, rounds=3)


def test_write_workbook(race, result, tmp_path):
    race(_WORKBOOK, "fastimpute", lambda: write_result(result, tmp_path / "out.xlsx"), rounds=1)


def test_to_excel(race, result, tmp_path):
    write = lambda: result.filled.to_excel(tmp_path / "out.xlsx", engine="xlsxwriter")  # noqa: E731
    race(_WORKBOOK, "DataFrame.to_excel", write, target=1, rounds=1)


def test_fill_to_a_workbook_and_a_report(figure, tmp_path):
    source, request = tmp_path / "in.csv", Request(jobs=1)
    job = FileJob(source, tmp_path / "out.xlsx", tmp_path / "report.html")
    generated(500).to_csv(source)
    fill_file(job, request)  # loads the kernels and the fonts
    generated(50_000).to_csv(source)
    times = [("Starting", time.perf_counter())]
    fill_file(job, request, lambda activity, *_: times.append((activity, time.perf_counter())))
    end, fitted = time.perf_counter(), next(at for name, at in times if name.startswith("Trying"))
    figure(
        "`fill` of 50,000 × 20 to a workbook and a report, one thread, one run",
        f"{end - times[0][1]:.1f} s, of which {end - fitted:.1f} s after the fill",
    )


@pytest.fixture(scope="module")
def far_cell(tmp_path_factory):
    path = tmp_path_factory.mktemp("far") / "book.xlsx"
    with pd.ExcelWriter(path, engine="xlsxwriter") as writer:
        generated(300).to_excel(writer, sheet_name="Data")
        writer.sheets["Data"].write(18_999, 999, "checked")
    return path


def test_read_table(race, far_cell):
    assert read_table(far_cell).shape == (300, 20)
    race(_FAR_CELL, "fastimpute", lambda: read_table(far_cell), rounds=3)


def test_read_excel(race, far_cell):
    read = lambda: pd.read_excel(far_cell, engine="calamine")  # noqa: E731
    race(_FAR_CELL, "pandas.read_excel", read, target=1, rounds=1)
