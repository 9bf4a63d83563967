"""`fastimpute fill` from start to exit, with a warm cache and with an empty one."""

import os
import subprocess
import sys
import time

import pytest

from fastimpute import samples

SCRIPT = """
import pandas as pd
from sklearn.experimental import enable_iterative_imputer
from sklearn.impute import IterativeImputer
table = pd.read_csv("in.csv", index_col=0, parse_dates=True)
table[:] = IterativeImputer().fit_transform(table)
table.to_csv("out.csv")
"""
FILL = ["-m", "fastimpute", "fill", "in.csv", "-o", "out.csv"]
TWO_THREADS = {"OMP_NUM_THREADS": "2"}  # which also caps the processes that compile


@pytest.fixture
def run(tmp_path):
    samples.dam(days=365, sensors=8, gaps=True).round(3).to_csv(tmp_path / "in.csv")
    # An installed package has its bytecode.
    settings = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "OMP_NUM_THREADS": "1"}

    def seconds(arguments, **more):
        start = time.perf_counter()
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=tmp_path, env=settings | more, check=True, capture_output=True)
        return time.perf_counter() - start

    return seconds


@pytest.mark.parametrize("side", ["fastimpute", "a script with pandas and IterativeImputer"])
def test_a_small_fill(race, run, side):
    work = "A whole process that fills a 365 × 11 CSV"
    if side == "fastimpute":
        race(work, side, lambda: run(FILL), rounds=7)
    else:
        race(work, side, lambda: run(["-c", SCRIPT]), target=1.3, aim=2, rounds=7)


def test_a_small_fill_with_an_empty_cache(figure, run, tmp_path):
    script = min(run(["-c", SCRIPT], **TWO_THREADS) for _ in range(5))
    first = run(FILL, NUMBA_CACHE_DIR=str(tmp_path / "cache"), **TWO_THREADS)
    work = "The same fill with an empty cache, two cores, against that script"
    figure(work, f"{first:.1f} s, {first / script:.1f} times as long", "at most 8, aim 4")


@pytest.mark.parametrize("method", ["auto", "lssvm", "correlation", "pls", "missforest", "mcmc"])
def test_the_first_fill(figure, run, tmp_path, method):
    """A table of the size of a dam's piezometer record. One cold run, and the best of two warm."""
    samples.dam(days=2391, sensors=17, gaps=True).round(3).to_csv(tmp_path / "in.csv")
    cold = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), **TWO_THREADS}
    first, *later = (run([*FILL, "--method", method], **cold) for _ in range(3))
    figure(
        f"First fill of 2,391 × 20 by {method}, empty cache, two cores",
        f"{first:.1f} s, {first / min(later):.1f} times the second",
        "at most 4 times, aim 2" * (method == "auto"),
    )


def test_warmup(figure, run, tmp_path):
    cold = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), **TWO_THREADS}
    seconds = run(["-m", "fastimpute", "warmup"], **cold)
    figure("`fastimpute warmup`, empty cache, two cores", f"{seconds:.0f} s")
