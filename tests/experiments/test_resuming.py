import importlib
import signal
import subprocess
import sys

import pandas as pd
import pytest
from sklearn.impute import KNNImputer

from fastimpute import compare, samples
from fastimpute.experiments import runner
from fastimpute.experiments.fingerprints import method_digest

FIBRE = samples.fibre(steps=2)
METHOD = """
import os, signal

def fill(table):
    with open(os.environ["CALLS"], "a") as calls:
        calls.write("x")
    if os.path.getsize(os.environ["CALLS"]) == int(os.environ["STOP_AT"]):
        os.kill(os.getpid(), int(os.environ["SIGNAL"]))
    return table.ffill().bfill()
"""


def reused(result):
    notes = [note for note in result.notes if note.startswith("Resumed")]
    return int(notes[0].split()[1]) if notes else 0


@pytest.fixture
def counted(tmp_path, monkeypatch):
    (tmp_path / "counted.py").write_text(METHOD)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    monkeypatch.setenv("STOP_AT", "6")
    yield importlib.import_module("counted")
    del sys.modules["counted"]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_comparison_repeats_only_the_run_in_hand(counted, tmp_path, monkeypatch, stop):
    monkeypatch.setenv("SIGNAL", str(int(getattr(signal, stop))))
    script = (
        "import counted, fastimpute as f, signal;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "f.compare(f.samples.fibre(steps=2), [counted.fill], runs=10, journal='runs')"
    )
    stopped = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert stopped.returncode == -getattr(signal, stop), stopped.stderr
    resumed = compare(FIBRE, [counted.fill], runs=10, journal=tmp_path / "runs")
    assert reused(resumed) == 5
    assert len((tmp_path / "calls").read_text()) == 11
    whole = compare(FIBRE, [counted.fill], runs=10)
    pd.testing.assert_frame_equal(
        resumed.runs.drop(columns="seconds"), whole.runs.drop(columns="seconds"), check_exact=True
    )


def test_a_line_cut_short_costs_only_its_own_run(tmp_path):
    journal = tmp_path / "runs"
    compare(FIBRE, "linear", runs=4, journal=journal)
    journal.write_bytes(journal.read_bytes()[:-20])
    assert reused(compare(FIBRE, "linear", runs=4, journal=journal)) == 3
    assert reused(compare(FIBRE, "linear", runs=4, journal=journal)) == 4


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, 3),
        ({"runs": 5, "rates": [0.3, 0.1], "methods": ["mean", KNNImputer()], "metric": "mae"}, 3),
        ({"resume": False}, 0),
        ({"seed": 1}, 0),
        ({"rates": 0.11}, 0),
        ({"patterns": "points:mechanism=mnar"}, 0),
        ({"drivers": ["step_1"]}, 0),
        ({"hide": ["step_1"]}, 0),
        ({"methods": {"KNNImputer": KNNImputer(n_neighbors=2)}}, 0),
        ({"tables": FIBRE.replace(FIBRE.iloc[9, 0], FIBRE.iloc[9, 0] + 1e-12)}, 0),
        ({"tables": FIBRE.set_axis(FIBRE.index**2)}, 0),
    ],
)
def test_only_runs_of_the_same_data_and_settings_are_reused(tmp_path, change, expected):
    options = {"tables": FIBRE, "methods": [KNNImputer()], "runs": 3, "journal": tmp_path / "runs"}
    compare(**options)
    assert reused(compare(**options | change)) == expected


def test_other_code_is_never_reused(counted, tmp_path, monkeypatch):
    options = {"methods": ["linear", counted.fill], "runs": 1, "journal": tmp_path / "runs"}
    compare(FIBRE, **options)
    (tmp_path / "counted.py").write_text(METHOD.replace("ffill", "bfill"))
    assert reused(compare(FIBRE, **options)) == 1
    monkeypatch.setattr(runner, "code_version", lambda: "the next release")
    assert reused(compare(FIBRE, **options)) == 0


def test_functions_without_a_file_differ_by_code_closure_and_globals():
    def typed(source, **names):
        return method_digest(eval(source, {"__name__": "notebook", **names}))

    assert typed("lambda t: t.fillna(x)", x=1) == typed("lambda t: t.fillna(x)", x=1)
    variants = [
        typed("lambda t: t.fillna(x)", x=1),
        typed("lambda t: t.fillna(x)", x=2),
        typed("lambda t: t.fillna(-x)", x=1),
        typed("(lambda x: lambda t: t.fillna(x))(1)"),
        typed("(lambda x: lambda t: t.fillna(x))(2)"),
        typed("type('Mine', (), {'fit_transform': lambda self, t: t.ffill()})()"),
        typed("type('Mine', (), {'fit_transform': lambda self, t: t.bfill()})()"),
    ]
    assert len(set(variants)) == len(variants)


def test_a_method_that_raised_is_kept_but_lack_of_memory_is_tried_again(tmp_path):
    def raising(error):
        def fill(table):
            raise error

        return fill

    methods = {"bug": raising(KeyError), "memory": raising(MemoryError)}
    compare(FIBRE, methods, runs=2, journal=tmp_path / "runs")
    again = compare(FIBRE, methods, runs=2, journal=tmp_path / "runs")
    assert reused(again) == 2
    assert again.ranking["failed"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("content", "cause"), [("a,b\n1,2\n", "no journal"), ("fastimpute runs 2\n", "newer")]
)
def test_another_kind_of_file_is_left_alone(tmp_path, content, cause):
    (tmp_path / "runs").write_text(content)
    with pytest.raises(ValueError, match=cause):
        compare(FIBRE, "linear", runs=1, journal=tmp_path / "runs", resume=False)
    assert (tmp_path / "runs").read_text() == content
