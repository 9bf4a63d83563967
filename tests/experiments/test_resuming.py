import functools
import importlib
import json
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fastimpute import compare, samples
from fastimpute.experiments import Method
from fastimpute.experiments import journal as journal_module
from fastimpute.experiments.journal import fingerprint

FIBRE = samples.fibre(steps=2)
TIMES = ["seconds", "cpu_seconds"]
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
        "f.compare(f.samples.fibre(steps=2), [counted.fill], runs=10, journal='runs',"
        "version_key=1)"
    )
    stopped = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert stopped.returncode == -getattr(signal, stop), stopped.stderr
    resumed = compare(FIBRE, [counted.fill], runs=10, journal=tmp_path / "runs", version_key=1)
    assert reused(resumed) == 5
    assert len((tmp_path / "calls").read_text()) == 11
    whole = compare(FIBRE, [counted.fill], runs=10)
    pd.testing.assert_frame_equal(
        resumed.runs.drop(columns=TIMES), whole.runs.drop(columns=TIMES), check_exact=True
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
        ({"level": 0.9}, 0),
        ({"test_size": 0.3}, 0),
        ({"metric": lambda truth, fills: 1.0, "version_key": 1}, 0),
        ({"methods": [Method(KNNImputer(), labels=True)]}, 0),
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


@pytest.mark.parametrize("place", [1, 2, 3])
def test_an_altered_line_is_run_again(tmp_path, place):
    journal = tmp_path / "runs"
    first = compare(FIBRE, "linear", runs=3, journal=journal)
    *lines, last = journal.read_text().split("\n")
    entry = json.loads(last)
    entry[place] = {1: 0, 2: [value / 2 for value in entry[2]], 3: "failed"}[place]
    journal.write_text("\n".join([*lines, json.dumps(entry)]))
    again = compare(FIBRE, "linear", runs=3, journal=journal)
    assert reused(again) == 2
    assert again.runs.drop(columns=TIMES).equals(first.runs.drop(columns=TIMES))


def test_own_code_resumes_only_under_the_same_version_key(tmp_path, monkeypatch):
    def run(**options):
        methods = {"ours": "linear", "a": lambda t: t.ffill(), "b": lambda t: t.bfill()}
        return compare(FIBRE, methods, runs=1, journal=tmp_path / "runs", **options)

    assert "Runs of a, b cannot resume" in run().notes[-1]
    assert reused(run()) == 1
    first = run(version_key=1)
    again = run(version_key=1)
    assert (reused(first), reused(again)) == (1, 3)
    assert again.runs.equals(first.runs)
    assert reused(run(version_key={"a": 1, "b": 2})) == 2
    monkeypatch.setattr(journal_module, "code_version", lambda: "the next release")
    assert reused(run(version_key=1)) == 0


def test_own_metrics_and_masks_are_own_code_too(tmp_path):
    def times_reused(**options):
        compare(FIBRE, "linear", runs=1, journal=tmp_path / "runs", **options)
        return reused(compare(FIBRE, "linear", runs=1, journal=tmp_path / "runs", **options))

    assert times_reused(metric=lambda truth, fills: 0.0) == 0
    assert times_reused(patterns=lambda table, rate, rng: rng.random(table.shape) < rate) == 0
    assert times_reused(patterns=FIBRE.quantile(0.9) < FIBRE) == 1


class Mine(KNNImputer):
    pass


def test_only_released_estimators_with_plain_parameters_are_known(counted):
    def piped(function):
        return make_pipeline(FunctionTransformer(function), KNNImputer())

    known = [KNNImputer(), KNNImputer(n_neighbors=2), piped(np.log), piped(np.sqrt)]
    assert len({fingerprint(one, "m", None) for one in known} - {None}) == len(known)
    own = [
        counted.fill,
        Mine(),
        Mine(n_neighbors=2),
        piped(counted.fill),
        KNNImputer(weights=lambda distances: distances),
        Mine().fit_transform,
        FrozenEstimator(KNNImputer().fit(FIBRE)),
        functools.wraps(np.log)(lambda table: table),
        functools.partial(counted.fill, limit=1),
        functools.partial(counted.fill, limit=2),
    ]
    assert {fingerprint(one, "m", None) for one in own} == {None}
    assert len({fingerprint(one, "m", "v1") for one in own} - {None}) == len(own)


def test_an_estimator_of_an_installed_package_is_known_by_its_version(tmp_path, monkeypatch):
    release = tmp_path / "filler-1.0.dist-info"
    release.mkdir()
    (release / "METADATA").write_text("Name: filler\nVersion: 1.0\n")
    (release / "RECORD").write_text("filler.py,,\n")
    (tmp_path / "filler.py").write_text("import sklearn.impute as i\nclass F(i.KNNImputer): pass")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(journal_module, "_distributions", lambda: {"filler": ["filler"]})
    estimator = importlib.import_module("filler").F()
    first = fingerprint(estimator, "m", None)
    (release / "METADATA").write_text("Name: filler\nVersion: 1.1\n")
    assert len({None, first, fingerprint(estimator, "m", None)}) == 3
    (release / "direct_url.json").write_text("{}")  # as after `pip install .`
    assert fingerprint(estimator, "m", None) is None


def test_a_method_that_raised_is_kept_but_lack_of_memory_is_tried_again(tmp_path):
    def raising(error):
        def fill(table):
            raise error

        return fill

    methods = {"bug": raising(KeyError), "memory": raising(MemoryError)}
    compare(FIBRE, methods, runs=2, journal=tmp_path / "runs", version_key=1)
    again = compare(FIBRE, methods, runs=2, journal=tmp_path / "runs", version_key=1)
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
