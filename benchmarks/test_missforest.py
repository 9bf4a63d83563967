"""MissForest beside R's missForest (on ranger) and scikit-learn."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks.unordered_cases import TABLES, errors, hide, r_missforest, run_r
from fastimpute import MissForestImputer, impute
from fastimpute.kernels.threads import run_tasks

SWEEPS, LEAF = 3, 5  # R's leaf size
WHOLE_SWEEPS = {"max_iter": SWEEPS, "sweep_estimators": None, "random_state": 0}
MASKS = 20
TIMED = {"133 × 5": "outburst (generated)", "569 × 30": "breast cancer"}


def r_seconds(table, options=""):
    """R's time for one fill, after a small one that loads its code."""
    script = (
        "invisible(missForest(x[1:30, 1:3], maxiter = 1, num.threads = 1)); "
        f"out <- data.frame(seconds = system.time(missForest(x, {options}num.threads = 1))[3])"
    )
    return run_r("missForest", script, table).seconds.item()


@pytest.mark.parametrize("side", ["fastimpute", "R missForest"])
@pytest.mark.parametrize("name", ["outburst (generated)", "wine", "breast cancer"])
def test_speed_at_the_defaults(race, name, side):
    """Ours includes bounds. `test_error_against_r` compares the errors at these settings."""
    table = hide(TABLES[name](), 0)
    work = f"MissForest, {len(table)} × {table.shape[1]}, 10% missing, each side's defaults"
    if side == "fastimpute":
        race(work, side, lambda: MissForestImputer(random_state=0).fit_transform(table))
    else:
        options = {"target": 20, "aim": 40, "rounds": 3 if table.size < 5000 else 1}
        race(work, side, lambda: r_seconds(table), self_timed=True, **options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("side", ["fastimpute", "R missForest", "IterativeImputer(RandomForest)"])
@pytest.mark.parametrize("size", TIMED)
def test_speed_on_the_same_trees(race, size, side):
    table = hide(TABLES[TIMED[size]](), 0)
    work = f"MissForest, {size}, 10% missing, 100 trees in each of {SWEEPS} sweeps"
    if side == "fastimpute":
        imputer = MissForestImputer(min_samples_leaf=LEAF, **WHOLE_SWEEPS)
        assert imputer.fit(table).n_iter_ == SWEEPS
        race(work, side, lambda: imputer.fit_transform(table))
    elif side == "R missForest":
        options = {"target": 10, "aim": 25, "rounds": 3 if table.size < 1000 else 1}
        race(
            work,
            side,
            lambda: r_seconds(table, f"maxiter = {SWEEPS}, "),
            self_timed=True,
            **options,
        )
    else:
        tries = int(table.shape[1] ** 0.5)
        forest = RandomForestRegressor(max_features=tries, min_samples_leaf=LEAF, random_state=0)
        fill = IterativeImputer(forest, max_iter=SWEEPS, tol=0).fit_transform
        options = {"target": 30, "aim": 100, "warm_up": lambda: fill(table.iloc[:30, :2])}
        race(work, side, lambda: fill(table), rounds=1, **options)


@pytest.mark.skipif(not os.environ.get("FASTIMPUTE_SLOW"), reason="R takes five minutes")
@pytest.mark.parametrize("name", ["wine", "breast cancer", "rockburst", "diabetes with categories"])
def test_error_against_r(figure, name):
    truth = TABLES[name]()
    tables = [hide(truth, seed) for seed in range(MASKS)]
    theirs = r_missforest(tables)
    ours = [impute(t, "missforest", random_state=seed).filled for seed, t in enumerate(tables)]
    own, peer = (
        np.mean([errors(truth, *pair) for pair in zip(tables, filled, strict=True)], axis=0)
        for filled in (ours, theirs)
    )
    for measure, a, b in zip(
        ("standardised RMSE", "share of wrong labels"), own, peer, strict=True
    ):
        if np.isfinite(b):
            figure(
                f"MissForest's {measure} on {name}, {MASKS} masks of 10%, against R",
                f"{a:.3f} against {b:.3f} ({a / b - 1:+.1%})",
                "within 2%",
            )


def test_two_threads(figure):
    """Virtual cores may share one core's units, so two separate fits show what they can give."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5000, 3)) @ rng.normal(size=(3, 10)) + rng.normal(size=(5000, 10))
    values[rng.random(values.shape) < 0.1] = np.nan
    seconds, filled = {(1,): [], (2,): [], (1, 1): []}, {}

    def fill(n_jobs):
        imputer = MissForestImputer(n_jobs=n_jobs, **WHOLE_SWEEPS)
        filled[n_jobs] = imputer.fit_transform(values)

    for fits in list(seconds) * 3:
        start = time.perf_counter()
        run_tasks(fill, fits, len(fits))
        seconds[fits].append(time.perf_counter() - start)
    np.testing.assert_array_equal(filled[1], filled[2])
    one, two, apart = map(min, seconds.values())
    figure(
        "MissForest on two threads, 5,000 × 10, the same trees, identical output",
        f"{one / two:.2f}× (two separate fits at once: {2 * one / apart:.2f}×)",
        "1.7×",
    )


LARGE = """
import pathlib, re, sys, time
import numpy as np
from fastimpute import impute

rng, rows = np.random.default_rng(0), int(sys.argv[1])
values = rng.normal(size=(rows, 4)) @ rng.normal(size=(4, 20)) + rng.normal(size=(rows, 20))
values[rng.random(values.shape) < 0.1] = np.nan
impute(values[:50], "missforest")
start = time.perf_counter()
assert np.isfinite(impute(values, "missforest", random_state=0).filled).all()
# getrusage would report the peak of the parent process, which a child inherits.
status = pathlib.Path("/proc/self/status").read_text()
print(int(re.search("VmHWM:.*?([0-9]+)", status)[1]) * 1024, time.perf_counter() - start)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("rows", [20_000, 100_000])
def test_long_tables(figure, rows):
    done = subprocess.run([sys.executable, "-c", LARGE, str(rows)], capture_output=True, check=True)
    peak, seconds = map(float, done.stdout.split())
    figure(
        f"MissForest at its defaults on {rows:,} × 20, all cores; peak memory of the process",
        f"{seconds:.1f} s; {peak / 1e9:.2f} GB",
        "under 2 GB",
    )
