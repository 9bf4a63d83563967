"""Input past a limit is refused before its memory is asked for."""

import subprocess
import sys
import zipfile

import pytest

from fastimpute import read_table
from fastimpute.files.read_options import MAX_FILE_BYTES, MAX_LINE_CHARACTERS, MAX_UNPACKED_BYTES

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
from fastimpute import read_table
for case in sys.argv[1:]:
    path, _, every = case.partition("@")
    try:
        read_table(path, every=every or None)
        print("read")
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_refusals_fit_in_two_gigabytes(saved, workbook, tmp_path):
    huge = saved("a,b\n1,2\n", "huge.csv")
    with huge.open("r+b") as stream:
        stream.truncate(MAX_FILE_BYTES + 1)
    with (
        zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb,
        bomb.open("xl/sharedStrings.xml", "w") as part,
    ):
        for _ in range(MAX_UNPACKED_BYTES // 10**7 + 1):
            part.write(bytes(10**7))
    long = "time,sensor,value\n" + "".join(
        f"{1.6e9 + k:.0f},s{k % 4000},1.5\n" for k in range(20000)
    )
    cases = [
        huge,
        tmp_path / "bomb.xlsx",
        workbook(lambda sheet: sheet.cell(1_048_576, 16_384, "x"), Data=[["a"], [1]]),
        saved("1," * MAX_LINE_CHARACTERS, "line.csv"),
        saved("a," * 100_000 + "\n" + "1," * 100_000 + "\n" * 20_000, "sparse.csv"),
        saved(long, "long.csv"),
        str(saved("Date,a\n1950-01-01,1\n2050-01-01,2\n", "dates.csv")) + "@1s",
        str(saved("depth,a\n0,1\n5000,2\n", "depths.csv")) + "@1e-9",
    ]
    command = [sys.executable, "-c", CAPPED, *map(str, cases)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [line for line in lines if "past the limit" not in line] == []
    assert len(lines) == len(cases)


def test_formatting_far_from_the_table_is_no_reason_to_refuse(workbook):
    def paint(sheet):
        sheet.cell(1_048_576, 16_384).number_format = "0.0"

    assert read_table(workbook(paint, Data=[["a"], [1.5]])).shape == (1, 1)
