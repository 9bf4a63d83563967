import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from fastimpute import samples
from fastimpute.cli import main
from fastimpute.methods.interpolation import Linear

SUITE = """
methods = ["linear", "mean"]
runs = 2

[gate]
error = 0.02
time = 1000

[[case]]
file = "data/fibre.csv"
patterns = ["points", "runs:length=3-5"]

[[case]]
name = "my|dam"
sample = "dam"
options = { days = 100, sensors = 2 }
drivers = ["level"]
methods = { straight = "linear" }
metric = "r2"
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("ci/data").mkdir(parents=True)
    samples.fibre(steps=2).to_csv("ci/data/fibre.csv")

    def run(*words, suite=SUITE):
        Path("ci/suite.toml").write_text(suite)
        with pytest.raises(SystemExit) as end:
            main(["suite", "ci/suite.toml", *words])
        return end.value.code, *capsys.readouterr()

    return run


def change_linear(monkeypatch, change):
    fill = Linear.fill_directly
    monkeypatch.setattr(Linear, "fill_directly", lambda *given: change(fill(*given), given[1]))


def test_a_saved_baseline_passes(run):
    assert run("--save")[0] == 0
    status, out, _ = run("--json", "v.json", "--markdown", "v.md")
    verdict = json.loads(Path("v.json").read_text())
    assert (status, verdict["passed"], len(verdict["cases"])) == (0, True, 5)
    assert "all 5 checks passed" in out
    assert r"| my\|dam / points / 10% / straight | r2 |" in Path("v.md").read_text()
    assert not Path("ci/suite.toml.journal").exists()


def test_a_larger_error_fails_and_names_the_case(run, monkeypatch):
    def biased(fills, table):
        return fills + 0.3 * table.summary.sd[table.gaps[1]]

    run("--save")
    change_linear(monkeypatch, biased)
    status, out, _ = run("--json", "v.json", "--markdown", "v.md", "--junit", "v.xml")
    assert status == 1
    tests = ElementTree.parse("v.xml").find("testsuite")
    assert [tests.get(name) for name in ("tests", "failures", "errors")] == ["5", "3", "0"]
    assert (tests[4].get("classname"), tests[4][0].tag) == ("my|dam", "failure")
    assert "Regressed: fibre / runs:length=3-5 / 10% / linear: nrmse went from" in out
    assert "my|dam / points / 10% / straight: r2 went from" in out
    cases = json.loads(Path("v.json").read_text())["cases"]
    assert [case["passed"] for case in cases] == [False, True, False, True, False]
    assert Path("v.md").read_text().count("**regressed**") == 3
    assert run(suite=SUITE.replace("0.02", "1e4"))[0] == 0


OWN_MODULE = """
import os, time

def fill(table, limit=None):
    start = time.process_time()
    while time.process_time() - start < float(os.environ["WORK"]):
        pass
    time.sleep(float(os.environ["WAIT"]))
    return table.ffill(limit=limit).bfill()

def likeness(truth, fills):
    return 1 / (1 + abs(truth - fills).mean() + float(os.environ["HARM"]))

def tail(table, rate, rng):
    return table.rank(pct=True) > 1 - rate
"""
OWN_SUITE = """
runs = 2
metric = "beside.likeness"
patterns = "beside.tail"
methods = { plain = "beside:fill", few = { method = "beside.fill", grid = { limit = [1, 2] } } }
gate = { time = 3 }
case = [{ sample = "fibre" }]
"""


@pytest.fixture
def own(run, monkeypatch):
    Path("ci/beside.py").write_text(OWN_MODULE)

    def own(*words, work=0.002, wait=0, harm=0):
        for name, value in {"WORK": work, "WAIT": wait, "HARM": harm}.items():
            monkeypatch.setenv(name, str(value))
        return run(*words, suite=OWN_SUITE)

    yield own
    del sys.modules["beside"]


def test_a_suite_names_functions_in_a_module_beside_it(own):
    assert own("--save", harm=0.5)[0] == 0
    assert "all 3 checks passed" in own(harm=0)[1]
    assert "beside.tail / 10% / few:limit=2: beside.likeness went from" in own(harm=1)[1]
    assert str(Path("ci").absolute()) not in sys.path


@pytest.mark.skipif(sys.platform == "win32", reason="the gate uses the wall clock there")
def test_more_work_fails_and_waiting_for_a_core_does_not(own):
    own("--save")
    assert own(wait=0.05)[0] == 0
    status, out, _ = own(work=0.05)
    assert status == 1
    assert "plain: relative time went from" in out


def test_a_method_that_raises_fails_and_is_never_saved(run, monkeypatch):
    run("--save")
    saved = Path("ci/suite.baseline.json").read_bytes()
    change_linear(monkeypatch, lambda fills, table: 1 / 0)
    status, out, _ = run("--json", "v.json", "--junit", "v.xml")
    assert len(ElementTree.parse("v.xml").findall(".//error")) == 3
    assert status == 1
    assert "failed: ZeroDivisionError" in out
    assert "NaN" not in Path("v.json").read_text()
    assert "No baseline was saved" in run("--save")[2]
    assert Path("ci/suite.baseline.json").read_bytes() == saved


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("runs = 2", "runs = 3", "was saved with (nrmse, 2 runs"),
        ('"mean"]', '"mean", "spline"]', "spline is not in the baseline"),
        (', "mean"]', "]", "no longer in the suite"),
        ("time = 1000", 'reference = "mean"', "time by MeanImputer"),
    ],
)
def test_a_baseline_of_another_suite_is_refused(run, old, new, cause):
    run("--save")
    status, _, err = run(suite=SUITE.replace(old, new))
    assert status == 2
    assert cause in err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "Save one with --save"),
        ('{"format": "fastimpute base', "damaged"),
        ("[1]", "damaged"),
        ('{"format": "fastimpute baseline", "version": 2}', "newer fastimpute"),
    ],
)
def test_a_bad_baseline_is_refused(run, content, cause):
    if content:
        Path("ci/suite.baseline.json").write_text(content)
    status, _, err = run()
    assert status == 2
    assert cause in err


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("runs = 2", "runs 2", "line 3"),
        ("runs = 2", 'runs = "two"', "Case fibre: runs must be a whole number"),
        ("runs = 2", 'ordered = "no"', "ordered must be True or False"),
        ("0.02", '"2%"', "error in [gate] must be a number"),
        ("patterns", "pattern", "Unknown key 'pattern' in case 1. Did you mean 'patterns'?"),
        ("0.02", "-1", "at least 0"),
        ('"points"', '"holes"', "Case fibre: Unknown pattern"),
        ('metric = "r2"', "rates = [2]", "Case my|dam: A rate must lie"),
        ('"linear" }', "3 }", "must be a name"),
        ("data/fibre", "data/absent", "absent.csv"),
        ('sample = "dam"', "", "either a file or a sample"),
        ("days", "weeks", "Check its options"),
        ("my|dam", "fibre", "given twice"),
        ('methods = ["linear", "mean"]', "", "at least one method"),
        (SUITE, "runs = 2", "no [[case]]"),
        (SUITE, "case = [1]", "case 1 must be a table"),
    ],
)
def test_a_malformed_suite_is_one_line_and_runs_nothing(run, old, new, cause):
    status, out, err = run("--save", suite=SUITE.replace(old, new))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "suite.toml" in err
    assert cause in err
    assert sorted(path.name for path in Path("ci").iterdir()) == ["data", "suite.toml"]
