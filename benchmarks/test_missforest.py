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
MASKS = 20
TIMED = {"133 × 5": "outburst (generated)", "569 × 30": "breast cancer"}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("side", ["fastimpute", "R missForest", "IterativeImputer(RandomForest)"])
@pytest.mark.parametrize("size", TIMED)
def test_speed(race, size, side):
    table = hide(TABLES[TIMED[size]](), 0)
    work = f"MissForest, {size}, 10% missing, 100 trees, {SWEEPS} sweeps"
    if side == "fastimpute":
        imputer = MissForestImputer(max_iter=SWEEPS, min_samples_leaf=LEAF, random_state=0)
        assert imputer.fit(table).n_iter_ == SWEEPS
        race(work, side, lambda: imputer.fit_transform(table))
    elif side == "R missForest":
        script = (
            "invisible(missForest(x[1:30, 1:3], maxiter = 1, num.threads = 1)); "
            f"seconds <- replicate({3 if table.size < 1000 else 1}, "
            f"system.time(missForest(x, maxiter = {SWEEPS}, num.threads = 1))[3]); "
            "out <- data.frame(seconds)"
        )

        def seconds():
            return run_r("missForest", script, table).seconds.min()

        race(work, side, seconds, target=10, aim=25, rounds=1, self_timed=True)
    else:
        tries = int(table.shape[1] ** 0.5)
        forest = RandomForestRegressor(max_features=tries, min_samples_leaf=LEAF, random_state=0)
        peer = IterativeImputer(forest, max_iter=1)

        def seconds():  # every sweep is the same work, so one is timed
            start = time.perf_counter()
            peer.fit_transform(table)
            return SWEEPS * (time.perf_counter() - start)

        race(work, side, seconds, target=30, aim=100, rounds=1, self_timed=True)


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
        imputer = MissForestImputer(max_iter=SWEEPS, n_jobs=n_jobs, random_state=0)
        filled[n_jobs] = imputer.fit_transform(values)

    for fits in list(seconds) * 4:
        start = time.perf_counter()
        run_tasks(fill, fits, len(fits))
        seconds[fits].append(time.perf_counter() - start)
    np.testing.assert_array_equal(filled[1], filled[2])
    one, two, apart = map(min, seconds.values())
    figure(
        "MissForest on two threads, 5,000 × 10, identical output",
        f"{one / two:.2f}× (two separate fits at once: {2 * one / apart:.2f}×)",
        "1.7×",
    )


LARGE = """
import pathlib, re, time
import numpy as np
from fastimpute import impute

rng = np.random.default_rng(0)
values = rng.normal(size=(100_000, 4)) @ rng.normal(size=(4, 20)) + rng.normal(size=(100_000, 20))
values[rng.random(values.shape) < 0.1] = np.nan
start = time.perf_counter()
assert np.isfinite(impute(values, "missforest", max_iter=2, random_state=0).filled).all()
# getrusage would report the peak of the parent process, which a child inherits.
status = pathlib.Path("/proc/self/status").read_text()
print(int(re.search("VmHWM:.*?([0-9]+)", status)[1]) * 1024, time.perf_counter() - start)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory(figure):
    """Two sweeps reach the peak, because no more than two sweeps' forests are ever held."""
    done = subprocess.run([sys.executable, "-c", LARGE], capture_output=True, check=True)
    peak, seconds = map(float, done.stdout.split())
    figure(
        "MissForest on 100,000 × 20, peak memory of the process",
        f"{peak / 1e9:.2f} GB ({seconds:.0f} s for two sweeps on all cores)",
        "under 2 GB",
    )
