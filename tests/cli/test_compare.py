import shlex
from pathlib import Path

import pandas as pd
import pytest

from fastimpute import compare, samples
from fastimpute.cli import main

DAM = samples.dam(days=150, sensors=4)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DAM.to_csv("dam.csv")

    def run(words):
        with pytest.raises(SystemExit) as end:
            main(["compare", *shlex.split(words)])
        return end.value.code, *capsys.readouterr()

    return run


def test_it_writes_the_librarys_rows_and_resumes(run):
    words = "dam.csv --methods mean,linear --pattern runs --rate 0.1 --runs 3 --seed 4 -o runs.csv"
    status, out, err = run(words)
    assert (status, err) == (0, "")
    assert "linear beats every other" in out
    first = pd.read_csv("runs.csv")
    expected = compare(DAM, "mean,linear", patterns="runs", runs=3, seed=4).runs
    assert first["nrmse"].tolist() == pytest.approx(expected["nrmse"].tolist())
    assert "Resumed: 6 of 6" in run(words)[1]
    pd.testing.assert_frame_equal(pd.read_csv("runs.csv"), first)
    assert "Resumed" not in run(f"{words} --fresh")[1]


def test_many_tables_patterns_and_rates_with_a_report(run):
    DAM.iloc[:100].to_csv("short.csv")
    status, out, _ = run(
        "dam.csv short.csv -m linear,sklearn.impute.KNNImputer:n_neighbors=2 --runs 2 "
        "--pattern points,runs --length 4 --concentrate few --given level --rate 5%,0.1 "
        "--drivers level,rain -o runs.csv --report page.html"
    )
    runs = pd.read_csv("runs.csv")
    assert (status, len(runs)) == (0, 2 * 2 * 2 * 2 * 2)
    assert runs["pattern"].iloc[-1] == "runs:length=4:concentrate=true:mechanism=mar:given=level"
    assert "short" in out
    assert "fastimpute compare dam.csv short.csv" in Path("page.html").read_text(encoding="utf-8")


def test_stacked_sites_with_joined_drivers_and_a_declared_kind(run):
    wells = pd.concat({"A": DAM[["PL1"]] % 360, "B": DAM[["PL1"]] + 100}, names=["hole"])
    wells.reset_index("hole").to_csv("wells.csv")
    DAM[["level"]].to_csv("level.csv")
    words = "--groups hole --join level.csv --kind PL1=angle -m linear --runs 2 -o runs.csv"
    assert run(f"wells.csv {words}")[0] == 0
    expected = compare(wells, "linear", kinds={"PL1": "angle"}, runs=20).runs["mae"]
    assert pd.read_csv("runs.csv")["mae"].between(expected.min() / 2, expected.max() * 2).all()


def test_an_own_function_a_downstream_score_and_the_tables_of_a_paper(run):
    Path("near_the_data.py").write_text("def fill(table): return table.ffill().bfill()")
    words = (
        "dam.csv -m linear,near_the_data.fill --runs 2 --target PL1 --test-size 0.3 -o runs.csv "
        "--model sklearn.linear_model.Ridge:alpha=2 --metric downstream "
        "--markdown t.md --latex t.tex"
    )
    status, out, _ = run(words)
    assert status == 0
    assert "cannot resume, since your code may change. Give --version-key," in out
    assert Path("t.md").read_text().startswith("| downstream | dam |")
    assert r"near\_the\_data.fill &" in Path("t.tex").read_text()
    run(f"{words} --version-key 1")
    assert "Resumed: 4 of 4" in run(f"{words} --version-key 1")[1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--rate 1.5", "between 0 and 1"),
        ("--rate lots", "not 'lots'"),
        ("--pattern runs --length 999", "too long"),
        ("--length 5", "--length needs a pattern with runs"),
        ("--pattern holes", "Unknown pattern"),
        ("--concentrate some", "concentrate must be"),
        ("-m lineer", "Unknown method"),
        ("--hide PL9", "no column 'PL9' for --hide"),
        ("--scheduler nowhere", "looks like tcp://"),
        ("-o dam.csv", "never overwritten"),
        ("-o runs.doc", "end its name"),
        ("--report no/page.html", "no folder"),
        ("absent.csv", "absent.csv"),
        ("dam.csv", "given twice"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_file(run, words, cause):
    status, out, err = run(f"dam.csv -m linear -o runs.csv {words}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert [path.name for path in Path().iterdir()] == ["dam.csv"]


def test_it_fails_if_every_run_does(run):
    status, _, err = run("dam.csv -m sklearn.impute.KNNImputer:n_neighbors=-1 --runs 1")
    assert status == 2
    assert "Every run failed" in err
