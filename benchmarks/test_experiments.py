"""The experiment runner: the fibre study's LS-SVM arm, workers, overhead, memory, and the SVM."""

import subprocess
import sys
import time

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit
from sklearn.svm import SVC

from fastimpute import compare, samples
from fastimpute.experiments import make_mask
from fastimpute.experiments.studies import classifiers, fibre

FIBRE_ARM = "LS-SVM arm of the fibre study: 6 profiles × 6 rates × 50 runs, tuned in each"
FIBRE_COLUMNS = "The same 1,800 tunings, with the profiles as the columns of one table"
SVM_SWEEP = "SVM sweep of the outburst study: 21 × 21 settings, 5 folds, 103 records"
PROFILES = {name: column.to_frame() for name, column in samples.fibre().items()}


@pytest.mark.parametrize(
    ("work", "tables", "calls"),
    [(FIBRE_ARM, PROFILES, 1800), (FIBRE_COLUMNS, samples.fibre(), 300)],
    ids=["apart", "as columns"],
)
def test_fibre_arm(race, work, tables, calls):
    def arm():
        result = compare(tables, fibre.LSSVM, patterns=fibre.MIXED, rates=fibre.MIXED_RATES)
        assert (len(result.runs), result.ranking["failed"][0]) == (calls, 0)

    race(work, "fastimpute", arm, rounds=2)


@pytest.mark.parametrize("work", [FIBRE_ARM, FIBRE_COLUMNS], ids=["apart", "as columns"])
def test_fibre_arm_by_grid_search(race, work):
    """All 1,800 runs would take over twenty minutes, and each costs about the same."""
    grid = {"alpha": np.logspace(-6, 0, 10), "gamma": np.logspace(-1, 3, 10)}
    folds = KFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(
        KernelRidge(kernel="rbf"), grid, cv=folds, scoring="neg_mean_squared_error"
    )

    sampled = [
        (table, make_mask(table, fibre.MIXED, rate, run=run)[:, 0])
        for table, rate in zip(PROFILES.values(), fibre.MIXED_RATES, strict=True)
        for run in range(2)
    ]

    def sample():
        start = time.perf_counter()
        for table, hidden in sampled:
            x, y = table.index.to_numpy()[:, None], table.to_numpy()[~hidden, 0]
            x = (x - x.mean()) / x.std()
            search.fit(x[~hidden], (y - y.mean()) / y.std()).predict(x[hidden])
        return (time.perf_counter() - start) * 1800 / len(sampled)

    race(
        work,
        f"GridSearchCV(KernelRidge), extrapolated from {len(sampled)} runs",
        sample,
        target=500,
        aim=1000,
        rounds=1,
        self_timed=True,
        warm_up=lambda: KernelRidge(kernel="rbf").fit(np.eye(5), np.arange(5)),
    )


@pytest.fixture(scope="module")
def records():
    table = samples.outburst(records=103)
    X, y = table.iloc[:, :5].to_numpy(), table["outcome"].cat.codes.to_numpy(np.int64)
    return (X - X.min(axis=0)) / np.ptp(X, axis=0), y, np.arange(103) % 5


def test_svm_sweep(race, records):
    race(SVM_SWEEP, "fastimpute", lambda: classifiers.cross_validate_svm(*records))


def test_svm_sweep_by_grid_search(race, records):
    X, y, folds = records
    grid = dict.fromkeys(["C", "gamma"], 2.0**classifiers.EXPONENTS)
    search = GridSearchCV(SVC(), grid, cv=PredefinedSplit(folds), refit=False)
    race(SVM_SWEEP, "GridSearchCV(SVC)", lambda: search.fit(X, y), rounds=1)


@pytest.mark.parametrize("pattern", ["points", "runs", "mixed"])
def test_runner_overhead(figure, tmp_path, pattern):
    """All but the fill itself: the mask, the copy, the scores, the journal and the statistics."""
    table = samples.fibre()
    compare(table, "linear", patterns=pattern, runs=2)
    start = time.perf_counter()
    runs = compare(table, "linear", patterns=pattern, runs=500, journal=tmp_path / "runs").runs
    added = (time.perf_counter() - start - runs["seconds"].sum()) / len(runs)
    figure(
        f"Time the runner adds to a run, 127 × 6, {pattern}", f"{1e3 * added:.2f} ms", "under 1 ms"
    )


@pytest.mark.parametrize("side", ["fastimpute", "a pandas loop"])
@pytest.mark.parametrize(
    "table", [samples.fibre(), samples.dam(days=1461, sensors=27)], ids=["127", "1461"]
)
def test_runs_of_linear(race, side, table):
    def loop():
        rng, truth = np.random.default_rng(0), table.to_numpy()
        for hidden in (rng.random(table.shape) < 0.1 for _ in range(50)):
            filled = table.mask(hidden).interpolate(limit_direction="both").to_numpy()
            np.sqrt(np.mean((filled - truth)[hidden] ** 2))

    work = "50 masks hidden, filled by a line and scored, {:,} × {}".format(*table.shape)
    if side == "fastimpute":
        race(work, side, lambda: compare(table, "linear", progress=False))
    else:
        race(work, side, loop, target=1, aim=3)


MEMORY = """
import re, numpy as np, fastimpute as f

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

def run(runs):
    return f.compare(table, dict.fromkeys("abcdefghij", np.nan_to_num), runs=runs).runs

table = np.random.default_rng(0).normal(size=(30, 1))
run(10)
before = peak()
rows = run(10_000)
print(peak() - before, rows.memory_usage(deep=True).sum())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_of_100_000_runs(figure):
    grown, rows = map(int, subprocess.check_output([sys.executable, "-c", MEMORY]).split())
    value = f"{grown / 1e6:.1f} MB, for result rows of {rows / 1e6:.1f} MB"
    figure("Growth of peak memory over 100,000 runs", value, "no more than the rows")


def test_two_workers(figure):
    """The two workers' time includes their start. One is timed on a sample, before and after."""
    table, sample = samples.dam(drivers=False), 200

    def seconds(runs, n_jobs):
        start = time.perf_counter()
        compare(table, "linear,correlation", patterns="points,runs", runs=runs, n_jobs=n_jobs)
        return time.perf_counter() - start

    seconds(1, 1)
    before = seconds(sample, 1)
    runs = round(60 * sample / before)
    two = seconds(runs, 2)
    one = (before + seconds(sample, 1)) / 2 * runs / sample
    basis = f"extrapolated from {2 * sample} of {runs} masks"
    value = f"{one / two:.2f}× ({one:.0f} s, {basis}, to {two:.0f} s)"
    figure("Two workers against one, on a suite of a minute", value, "1.7×")
