import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastimpute
from fastimpute import samples
from fastimpute.files.formats import WRITERS


def read(path):
    return pd.read_csv(path, index_col=0, engine="pyarrow")  # it keeps the last digit


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("ending", WRITERS)
def test_what_is_written_reads_back_as_the_library_result(fill, dam, ending):
    fill(f"dam.csv -o out.{ending} -m linear --max-gap 5")
    expected = fastimpute.impute(dam, "linear", max_gap=5).filled
    back = fastimpute.read_table(f"out.{ending}")
    assert list(back.columns) == list(dam.columns)
    assert (back.index == dam.index).all()
    np.testing.assert_array_equal(back, expected)


def test_it_says_what_was_filled_by_what_and_what_was_left(fill):
    outcome = fill("dam.csv -o out.csv -m spline --max-gap 5D")
    assert "Filled 11 of 31 missing cells with spline; 20 left unfilled." in outcome.out
    assert "spline 9, fallback 2" in outcome.out
    assert ["PL2", "20", "0", "0", "20"] in [line.split() for line in outcome.out.splitlines()]
    assert outcome.err == ""
    assert fill("dam.csv -o out.csv -m linear --quiet") == (0, "", "")


def test_it_points_out_absent_dates_and_fills_far_past_a_record(fill, dam):
    assert "Note" not in fill("dam.csv -o out.csv -m linear").out
    dam.iloc[-30:, 0] = np.nan
    dam.drop(dam.index[70:73])[::-1].to_csv("dam.csv")
    printed = fill("dam.csv -o out.csv -m linear").out
    assert "up to 30 rows before the first reading or after the last, in 'PL1'." in printed
    assert "skips 3 dates" in printed
    assert "--every 1D adds them" in printed
    assert "skips" not in fill("dam.csv -o out.csv -m linear --every 1D").out
    assert len(read("out.csv")) == len(dam)


def test_the_default_is_auto_and_repeats(fill):
    assert "with auto" in fill("dam.csv -o a.csv").out
    fill("dam.csv -o b.csv --jobs 1")
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()
    assert read("a.csv").notna().all(axis=None)


def test_options_reach_the_method_and_bounds_are_written(fill, dam):
    drivers = "--drivers level --drivers 'rain, temperature'"
    fill(f"dam.csv -o out.csv -m pls {drivers} --level 0.8 --details")
    expected = fastimpute.impute(dam, "pls", drivers=samples.DAM_DRIVERS, level=0.8, random_state=0)
    for name, table in {
        "": expected.filled,
        "_lower": expected.lower,
        "_upper": expected.upper,
    }.items():
        np.testing.assert_array_equal(read(f"out{name}.csv"), table)
    fill("dam.csv -o knn.csv -m knn --option n-neighbors=1")
    np.testing.assert_array_equal(
        read("knn.csv"), fastimpute.impute(dam, "knn", n_neighbors=1).filled
    )


def test_the_recorded_command_repeats_the_run(run, fill, dam):
    dam.rename(columns={"level": "level, m"}).fillna(-7).to_csv("my dam.csv")
    fill("'my dam.csv' -o out.csv -m mcmc --drivers 'level, m' --missing=-7 --seed 3 --details")
    before = snapshot()
    command = read("out_notes.csv")["text"]["Command"]
    Path("out.csv").unlink()
    assert run(command.removeprefix("fastimpute ")).status == 0
    assert snapshot() == before
    fill("'my dam.csv' -o other.csv -m mcmc --drivers 'level, m' --missing=-7 --seed 4")
    assert not read("other.csv").equals(read("out.csv"))


@pytest.mark.parametrize("method", ["mcmc", "missforest"])
def test_several_imputations_differ_only_in_the_gaps(fill, method):
    cases = samples.outburst(gaps=True)
    cases.to_csv("cases.csv", index=False)
    fill(f"cases.csv -o out.csv -m {method} --imputations 3")
    tables = [pd.read_csv(f"out_imputation_{k}.csv") for k in (1, 2, 3)]
    for table in tables:
        assert table.notna().all(axis=None)
        assert ((table == cases.astype({"outcome": str})) == cases.notna()).all(axis=None)
    assert not tables[0].equals(tables[1])
    assert "out_imputation_3.csv" in fill(f"cases.csv -o out.csv -m {method} --imputations 2").err
    fill(f"cases.csv -o out.xlsx -m {method} --imputations 2")
    sheets = pd.read_excel("out.xlsx", sheet_name=None, engine="calamine")
    pd.testing.assert_frame_equal(sheets["Imputation 2"], pd.read_csv("out_imputation_2.csv"))


def test_classes_are_filled_but_remarks_and_events_pass_through(fill):
    cases = samples.outburst(gaps=True).astype({"outcome": object})
    cases.loc[:3, "outcome"] = None
    cases.loc[[5, 9, 11], "remark"] = ["checked", "=doubtful", "checked"]
    cases.to_csv("cases.csv", index=False)
    outcome = fill("cases.csv -o out.csv -m missforest")
    filled = pd.read_csv("out.csv")
    assert set(filled["outcome"]) == {"safe", "outburst"}
    assert filled["remark"].count() == 3
    assert "; 130 left unfilled. That counts 130 blanks" in outcome.out
    assert filled["remark"][9] == "'=doubtful"
    assert (
        "; 134 left unfilled. That counts 130 blanks" in fill("cases.csv -o out.csv -m linear").out
    )


def test_a_saved_model_fills_new_rows_and_knows_their_logger_codes(run, fill, dam):
    dam[:100].to_csv("history.csv")
    new = dam[102:103].copy()
    new.fillna(-9999).to_csv("new.csv")
    fill("history.csv -o out.csv -m correlation --save-model dam.npz")
    fill("new.csv -o out.csv --model dam.npz")
    expected = fastimpute.CorrelationImputer(random_state=0).fit(dam[:100]).transform(new)
    assert new.isna().any(axis=None)
    np.testing.assert_array_equal(read("out.csv"), expected)

    dam.drop(columns="PL1").to_csv("other.csv")
    Path("cut.npz").write_bytes(Path("dam.npz").read_bytes()[:500])
    for line, cause in {
        "other.csv -o x.csv --model dam.npz": "missing ['PL1']",
        "new.csv -o x.csv --model dam.npz -m pls": "--method was fixed",
        "new.csv -o x.csv --model dam.npz --save-model dam.npz": "never overwritten",
        "new.csv -o x.csv --model cut.npz": "cut.npz",
    }.items():
        assert cause in run(f"fill {line}").err
    assert not Path("x.csv").exists()


def test_a_model_knows_its_sensors_where_new_rows_look_like_record_numbers(fill, dam):
    dam.rename(columns={"rain": "count"}).to_csv("history.csv")
    dam[:40].drop(columns="rain").assign(count=range(1, 41)).to_csv("new.csv")
    assert fastimpute.read_table("new.csv")["count"].dtype == "category"
    fill("history.csv -o out.csv -m linear --save-model dam.npz")
    assert "; 0 left unfilled" in fill("new.csv -o out.csv --model dam.npz").out


BAD = {
    "absent.csv -o old.csv -m linear": "absent.csv",
    "empty.csv -o old.csv -m linear": "empty",
    "words.csv -o old.csv -m linear": "numeric",
    "dam.csv -o old.csv -m magic": "Unknown method 'magic'",
    "dam.csv -o old.csv -m linear --drivers depth": "Unknown driver 'depth'",
    "dam.csv -o old.csv -m linear --max-gap soon": "--max-gap must be",
    "dam.csv -o old.csv -m linear --level 95": "--level",
    "dam.csv -o old.csv -m linear --seed -1": "--seed",
    "dam.csv -o old.csv -m linear --jobs 0": "--jobs",
    "dam.csv -o old.csv -m linear --option core=svr": "no option 'core'",
    "dam.csv -o old.csv -m linear --option core": "NAME=VALUE",
    "dam.csv -o old.csv -m linear --option level=0.9": "--level",
    "dam.csv -o old.csv -m linear --imputations 3": "mcmc or missforest",
    "dam.csv -o old.csv -m linear --format csv": "for a folder",
    "dam.csv -o ./dam.csv -m linear": "never overwritten",
    "dam.csv -o link.csv -m linear": "never overwritten",
    "dam.csv -o twin.csv -m linear": "never overwritten",
    "dam.csv -o old.csv -m linear --join old.csv": "never overwritten",
    "old_gaps.csv -o old.csv -m linear --details": "never overwritten",
    "dam.csv -o old.csv -m linear --save-model old.csv": "two outputs",
    # The input is unreadable too, so these show that the destination is checked first.
    "empty.csv -o nowhere/out.csv -m linear": "no folder nowhere",
    "empty.csv -o out.xls -m linear": ".xlsx",
    "empty.csv -o folder.csv -m linear": "is a folder",
    "empty.csv -o old.csv -m linear --report out.pdf": ".html",
    "empty.csv -o old.csv -m linear --report nowhere/out.html": "no folder nowhere",
    ". -o . -m linear": "holds the inputs",
    ". -o old.csv -m linear": "is a file",
    ". -o new -m magic": "Unknown method",
    ". -o new -m linear --format pdf": "Unknown format",
    "folder.csv -o new -m linear": "has no file",
}


@pytest.mark.parametrize("line", BAD)
def test_bad_input_gets_one_line_and_changes_nothing(run, dam, line):
    Path("empty.csv").touch()
    Path("words.csv").write_text("name,colour\nash,grey\nelm,green\n")
    Path("old.csv").write_text("an earlier result")
    Path("folder.csv").mkdir()
    Path("link.csv").symlink_to("dam.csv")
    Path("twin.csv").hardlink_to("dam.csv")
    dam.to_csv("old_gaps.csv")
    before = snapshot()
    outcome = run(f"fill {line}")
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert BAD[line] in outcome.err
    assert snapshot() == before
    assert not Path("new").exists()


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failure_in_the_last_output_spares_all_the_old_ones(run, monkeypatch, error):
    def fail(result, path, **options):
        path.write_text("half a page")
        raise error

    monkeypatch.setattr("fastimpute.report.pages.write_fill_report", fail)
    Path("out.csv").write_text("an earlier result")
    before = snapshot()
    outcome = run("fill dam.csv -o out.csv -m linear --details --report out.html")
    assert outcome.status != 0
    assert snapshot() == before
    if isinstance(error, OSError):
        assert outcome.err == "Error: Cannot write out.html: No space left on device.\n"


def test_a_table_too_large_for_a_sheet_is_refused_before_the_fill(run, monkeypatch):
    Path("tall.csv").write_text("a\n" + "1.5\n" * 1_048_576)
    monkeypatch.setattr(fastimpute.LinearImputer, "fit_impute", None)
    assert "1,048,577 rows" in run("fill tall.csv -o out.xlsx -m linear").err


def test_headers_units_and_split_dates_come_back_as_they_were(fill):
    lines = [["Date", "Time", "=A1", "T", "T", "Site"], ["", "", "m", "°C", "°C", ""]]
    lines += [["2024-03-01", f"0{h}:00:00", f"{h}.5", f"2{h}.25", "7.5", "N"] for h in range(8)]
    saved = [list(line) for line in lines]
    saved[4][2] = "NAN"
    Path("in.csv").write_text("\n".join(map(";".join, saved)), encoding="utf-8")
    fill("in.csv -o out.csv -m linear")
    written = list(csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert float(written[4][2]) == pytest.approx(2.5)
    assert written[0][2] == "'=A1"
    written[4][2], written[0][2] = "2.5", "=A1"
    assert written == lines
    fill("in.csv -o out.xlsx -m linear")
    pd.testing.assert_frame_equal(
        *map(fastimpute.read_table, ["out.csv", "out.xlsx"]), check_index_type=False
    )


def test_a_second_file_gives_the_drivers_and_is_not_written(fill, dam):
    dam.drop(columns="level").to_csv("sensors.csv")
    dam[["level"]].to_csv("level.csv")
    fill("sensors.csv -o out.csv -m pls --join level.csv --details")
    assert list(read("out.csv")) == list(dam.drop(columns="level"))
    assert "drivers=['level']" in read("out_notes.csv")["text"]["Options"]


@pytest.mark.parametrize("ending", WRITERS)
def test_a_profile_across_the_columns_is_written_that_way(fill, ending):
    profile = samples.fibre(steps=3)
    profile.iloc[20:23, 1] = np.nan
    profile.T.to_csv("across.csv", index_label="step")
    fill(f"across.csv -o out.{ending} -m linear --layout across --details")
    expected = fastimpute.impute(profile, "linear").filled
    np.testing.assert_array_equal(fastimpute.read_table(f"out.{ending}", layout="across"), expected)


@pytest.fixture
def folder(dam):
    Path("in").mkdir()
    for name, table in {"a.csv": dam, "a.txt": dam[5:], "b.csv": dam * 2}.items():
        table.to_csv(f"in/{name}")
    Path("in/bad.csv").touch()
    Path("in/~$lock.xlsx").touch()
    Path("in/photo.png").touch()
    return {"a.csv": dam, "a.txt.csv": dam[5:], "b.csv": dam * 2}


def check_folder(outcome, folder):
    assert outcome.status == 1
    assert outcome.err.startswith("Error: bad.csv: ")
    assert outcome.err.count("\n") == 1
    assert "Filled 3 of 4 files" in outcome.out
    assert sorted(os.listdir("out/new")) == list(folder)
    for name, table in folder.items():
        expected = fastimpute.impute(table, "linear").filled
        np.testing.assert_array_equal(read(f"out/new/{name}"), expected)


@pytest.mark.parametrize("jobs", [1, 2])
def test_one_bad_file_does_not_stop_a_folder(run, folder, jobs):
    check_folder(run(f"fill in -o out/new -m linear --jobs {jobs}"), folder)


def test_a_file_that_kills_its_worker_does_not_stop_a_folder(run, folder, dam, monkeypatch):
    def dying_map(self, task, calls):
        for call in calls:
            if call[0].source.name == "bad.csv":
                raise OSError("A worker process died.")
            yield task(*call)

    pd.concat([dam] * 3).to_csv("in/bad.csv")  # the largest goes first
    monkeypatch.setattr("fastimpute.experiments.parallel.LocalWorkers.map", dying_map)
    check_folder(run("fill in -o out/new -m linear --jobs 2"), folder)


def test_a_folder_on_a_dask_cluster(run, folder):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        outcome = run(f"fill in -o out/new -m linear --scheduler {cluster.scheduler_address}")
    check_folder(outcome._replace(err=outcome.err[outcome.err.index("Error: ") :]), folder)


def test_a_folder_gets_a_model_for_each_file_and_one_format(fill, folder):
    Path("in/bad.csv").unlink()
    fill("in -o out -m mean --format parquet --save-model models --jobs 1")
    assert sorted(os.listdir("out")) == ["a.csv.parquet", "a.txt.parquet", "b.parquet"]
    assert fastimpute.load("models/b.npz").method == "mean"


def test_details_may_not_take_the_name_of_another_files_output(run, folder, dam):
    dam.to_csv("in/b_gaps.csv")
    assert "two files need this name" in run("fill in -o out -m linear --details").err


def test_piped_output_is_plain_and_heavy_libraries_stay_unloaded(dam):
    dam.rename(columns={"PL1": "水位\x1b[31m"}).to_csv("dam.csv")
    command = [sys.executable, "-X", "importtime", "-m", "fastimpute", "fill", "dam.csv"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [*command, "-o", "out.csv", "-m", "linear"], capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0
    assert "\\u6c34" in done.stdout
    assert "\x1b" not in done.stdout
    assert all(line.startswith("import time:") for line in done.stderr.splitlines())
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pandas" in loaded
    assert not loaded & {"matplotlib", "xlsxwriter", "distributed", "rich.progress"}


def test_help_has_examples(run):
    assert "fastimpute fill dam.xlsx -o filled.xlsx" in run("fill --help").out


def test_the_demo_says_its_data_are_generated_and_writes_everything(run):
    outcome = run("demo -o shown")
    assert outcome.status == 0, outcome.err
    assert "generated" in outcome.out.splitlines()[0]
    assert "; 0 left unfilled" in outcome.out
    assert "generated" in Path("shown/demo.html").read_text("utf-8")
    assert "7 of the 7" in outcome.out
    assert "intermittent" in Path("shown/station.html").read_text("utf-8")
    assert Path("shown/demo.png").read_bytes().startswith(b"\x89PNG")
    sheets = pd.read_excel("shown/demo.xlsx", sheet_name=None, index_col=0, engine="calamine")
    assert (sheets["Lower bounds"] <= sheets["Filled"]).all(axis=None)
    assert (sheets["Upper bounds"] >= sheets["Filled"]).all(axis=None)


def test_a_table_is_called_whole_only_if_nothing_looks_lost(fill):
    days = pd.date_range("2024", periods=60, name="day")
    table = pd.DataFrame({"level": 100 + np.sin(np.arange(60) / 5)}, days)
    table.to_csv("whole.csv")
    assert "no gaps" in fill("whole.csv -o out.csv -m linear").out
    table.iloc[30] = 0
    table.drop(days[[5, 9]]).to_csv("lost.csv")
    said = " ".join(fill("lost.csv -o out.csv -m linear").out.split())
    assert "the file skips 2 rows and 1 number may stand for lost readings" in said


def test_a_previous_folder_in_another_format_is_not_passed_over(run, dam):
    Path("in").mkdir()
    dam.to_csv("in/a.csv")
    run("fill in -o may -m linear --format tsv")
    assert "--format" in run("fill in -o june -m linear --previous may").err
    assert "Kept" in run("fill in -o june -m linear --previous may --format tsv").out
