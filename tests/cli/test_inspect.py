import numpy as np
import pandas as pd
import pytest

from fastimpute.cli import main


@pytest.fixture
def inspect(capsys, tmp_path):
    def run(text, *options, status=0):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        with pytest.raises(SystemExit) as stop:
            main(["inspect", str(tmp_path / "t.csv"), *options])
        assert stop.value.code == status
        printed = capsys.readouterr()
        return [" ".join(line.split()) for line in (printed.out + printed.err).splitlines()]

    return run


def test_it_shows_the_reading_and_what_is_missing(inspect):
    values = 10 + np.random.default_rng(0).normal(size=(62, 4)) / 10
    days = pd.date_range("2024-01-01", periods=62, name="Date")
    table = pd.DataFrame(values, days, ["points", "runs", "late", "zeros"])
    table.iloc[[5, 9, 15, 19, 25], 0] = np.nan
    table.iloc[30:38, 1] = -9999
    table.iloc[:12, 2] = np.nan
    table.iloc[3, 3] = 0
    table.iloc[50:52] = np.nan
    text = "Dam A\n" + table.drop(days[44:46]).to_csv(sep=";", decimal=",")
    lines = inspect(text)
    for expected in [
        "Separator semicolon",
        "Decimal mark comma",
        "Header line 2",
        "Rows 60, from 2024-01-01 to 2024-03-02",
        "points continuous 53 11.7% 6 1 2 points",
        "runs continuous 50 16.7% 2 5 8 runs",
        "late continuous 46 23.3% 2 7 12 runs, starts late",
        "Blackouts: 1, with no sensor read in 2 rows. Longest: 2024-02-20 to 2024-02-21",
        "Absent rows: 2 dates, first 2024-02-14, 2024-02-15. --every 1D adds them",
        "runs: -9999 in 8 cells, counted as missing",
        "zeros: 0 in 1 cell, far from the other readings, but kept; pass --missing 0 "
        "or --keep-zeros",
    ]:
        assert expected in lines
    assert "Absent rows: none at the usual step of 1D" in inspect(text, "--every", "1D")


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        (["0", "0.25", "0.5", "1"], "1 position, first 0.75. --every 0.25 adds them"),
        (["2023-01-01", "2023-02-01", "2023-03-01"], "none at the usual step of 1month"),
        (["10:00", "10:10", "10:20"], "none at the usual step of 10min"),
    ],
)
def test_the_usual_step(stamps, expected, inspect):
    assert f"Absent rows: {expected}" in inspect("time,a\n" + ",1.5\n".join([*stamps, ""]))


def test_a_table_without_an_axis(inspect):
    lines = inspect("rock,a,b\nshale,1.5,\ncoal,,\n")
    assert {"Not sensors 'rock'", "b continuous 0 100.0% 1 2 2 no readings"} <= set(lines)


def test_an_ambiguous_file_gets_one_line(inspect):
    (line,) = inspect("Date,a\n01/03/2024,1\n02/03/2024,2\n", status=2)
    assert "--dates dmy" in line
