"""The default method: against IterativeImputer, and as tables grow."""

import os
import time

import numpy as np
import pytest

from benchmarks import real_tables
from benchmarks.test_published_methods import panel, peak_bytes
from fastimpute import impute, samples

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def seconds(table, n_jobs=1):
    start = time.perf_counter()
    impute(table, random_state=0, n_jobs=n_jobs)
    return time.perf_counter() - start


@pytest.mark.parametrize("side", ["fastimpute", "IterativeImputer"])
@pytest.mark.parametrize("data", ["generated", "public"])
def test_against_iterative_imputer(race, side, data):
    if data == "generated":
        work, tables = "auto with bounds, a generated dam, 1,461 × 33", [samples.dam(gaps=True)]
    elif folder := os.environ.get("FASTIMPUTE_DATA"):
        work = "auto with bounds, seven public tables × four kinds of gap"
        tables = [
            table.mask(real_tables.hidden_cells(table, pattern, 0))
            for table in real_tables.tables(folder).values()
            for pattern in real_tables.PATTERNS
        ]
    else:
        pytest.skip("FASTIMPUTE_DATA names no folder of public tables")
    if side == "fastimpute":
        race(work, side, lambda: [impute(table, missing=[]) for table in tables], rounds=1)
    else:
        fill = real_tables.PEERS[side]
        race(work, side, lambda: [fill(table) for table in tables], target=1, aim=5, rounds=1)


def test_auto_on_a_long_table(figure):
    X = panel(1_000_000, 50)
    short = min(seconds(X[:100_000]) for _ in range(2))
    peak = peak_bytes(lambda: seconds(X, 2))
    one, two = np.min([(seconds(X), seconds(X, 2)) for _ in range(2)], axis=0)
    figure("auto, 1,000,000 × 50: time", f"{one:.1f} s")
    figure("The same: peak memory over the input's", f"{peak / X.nbytes:.1f}×", "8×, aim 4×")
    figure("The same: time against 100,000 rows", f"{one / short:.1f}×", "at most 12×")
    figure("The same: two threads against one", f"{one / two:.2f}×", "1.7×, aim 1.9×")


def test_auto_on_a_wide_table(figure):
    narrow, wide = min(seconds(panel(2000, 200)) for _ in range(2)), seconds(panel(2000, 2000))
    figure("auto, 2,000 rows: 2,000 sensors against 200", f"{wide / narrow:.1f}×", "25×")
