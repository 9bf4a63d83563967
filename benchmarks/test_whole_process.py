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
        race(work, side, lambda: run(["-c", SCRIPT]), target=1, rounds=7)


@pytest.mark.parametrize("method", ["auto", "lssvm", "correlation", "pls", "missforest", "mcmc"])
def test_the_first_fill(figure, run, tmp_path, method):
    arguments, cache = [*FILL, "--method", method], str(tmp_path / "cache")
    cold, warm = (run(arguments, NUMBA_CACHE_DIR=cache) for _ in range(2))
    figure(f"Compiling at the first fill by {method}", f"{cold - warm:.1f} s", "30 s, aim 10 s")
