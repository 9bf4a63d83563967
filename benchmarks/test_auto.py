"""The default method: against its peers, on threads, and as tables grow."""

import functools
import os
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.impute import SimpleImputer

from benchmarks import peers, real_tables
from benchmarks.test_published_methods import panel, peak_bytes
from fastimpute import AutoImputer, impute, samples

pytestmark = pytest.mark.filterwarnings("ignore")
WORK = {
    "generated": "a generated dam, 1,461 × 33",
    "small": "twenty generated tables of 50 × 5",
    "public": "seven public tables × four kinds of gap",
}
PEERS = {
    "IterativeImputer": peers.SERIES["IterativeImputer"],
    "datafiller": functools.partial(peers.datafiller_series, interpolated=None),
    "datafiller, interpolating gaps under 15 rows": peers.datafiller_series,
}


def seconds(table, n_jobs=1):
    start = time.perf_counter()
    impute(table, random_state=0, n_jobs=n_jobs)
    return time.perf_counter() - start


@functools.cache
def public_tables():
    if not (folder := os.environ.get("FASTIMPUTE_DATA")):
        pytest.skip("FASTIMPUTE_DATA names no folder of public tables")
    return [
        table.mask(real_tables.hidden_cells(table, pattern, 0))
        for table in real_tables.tables(folder).values()
        for pattern in real_tables.PATTERNS
    ]


def small_tables():
    rng, hours = np.random.default_rng(0), pd.date_range("2000", periods=50, freq="h")
    walks = rng.normal(size=(20, 50, 3)).cumsum(axis=1) @ rng.normal(size=(20, 3, 5))
    noisy = walks + rng.normal(size=walks.shape)
    return [pd.DataFrame(values, hours).mask(rng.random((50, 5)) < 0.1) for values in noisy]


TABLES = {
    "generated": lambda: [samples.dam(gaps=True)],
    "small": small_tables,
    "public": public_tables,
}


@pytest.mark.parametrize("ours", [True, False])
@pytest.mark.parametrize(
    ("data", "effort", "peer", "target", "aim"),
    [
        ("generated", "standard", "IterativeImputer", 2, 10),
        ("small", "standard", "IterativeImputer", 2, 5),
        ("public", "standard", "IterativeImputer", 6, 10),
        ("public", "thorough", "IterativeImputer", 1.5, 3),
        ("public", "fast", "datafiller", 1.3, 3),
        ("public", "fast", "datafiller, interpolating gaps under 15 rows", 1.3, 3),
    ],
)
def test_against_a_peer(race, ours, data, effort, peer, target, aim):
    tables = TABLES[data]()
    work = f"auto{f' ({effort})' * (effort != 'standard')} with bounds, {WORK[data]}"
    fill = functools.partial(impute, effort=effort) if ours else PEERS[peer]
    goal = {} if ours else {"target": target, "aim": aim}
    race(
        work,
        "fastimpute" if ours else peer,
        lambda: [fill(table) for table in tables],
        rounds=2 if ours else 1,
        warm_up=lambda: fill(tables[0]),
        **goal,
    )


def test_auto_on_two_threads(figure):
    times = [[seconds(table, jobs) for jobs in (1, 2, 1, 2)] for table in public_tables()]
    one, two = np.reshape(times, (-1, 2, 2)).min(axis=1).sum(axis=0)
    figure(f"auto, {WORK['public']}: two threads against one", f"{one / two:.2f}×", "1.6×")


def test_auto_on_sparse_counts(figure):
    rng, rows = np.random.default_rng(0), np.arange(2700)[:, None]
    counts = rng.poisson(np.exp(np.sin(rows / 17)) * rng.uniform(20, 200, 80)).astype(float)
    dense, sparse = (
        np.where(rng.random(counts.shape) < lost, np.nan, counts) for lost in (0.3, 0.9)
    )
    ratio = min(seconds(sparse) for _ in range(2)) / min(seconds(dense) for _ in range(2))
    figure("auto, 2,700 × 80 generated counts: time at 90% missing against 30%", f"{ratio:.1f}×")


def test_auto_on_a_long_table(figure):
    X = panel(1_000_000, 50)
    short = min(seconds(X[:100_000]) for _ in range(2))
    peak = peak_bytes(lambda: seconds(X, 2))
    one, two = np.min([(seconds(X), seconds(X, 2)) for _ in range(2)], axis=0)
    figure("auto, 1,000,000 × 50: time", f"{one:.1f} s")
    figure("The same: peak memory over the input's", f"{peak / X.nbytes:.1f}×", "4×, aim 3×")
    figure("The same: time against 100,000 rows", f"{one / short:.1f}×", "at most 12×")
    figure("The same: two threads against one", f"{one / two:.2f}×", "1.7×, aim 1.9×")


def test_auto_on_a_wide_table(figure):
    narrow, wide = min(seconds(panel(2000, 200)) for _ in range(2)), seconds(panel(2000, 2000))
    figure("auto, 2,000 rows: 2,000 sensors against 200", f"{wide / narrow:.1f}×", "25×")


@pytest.mark.parametrize("side", ["fastimpute", "SimpleImputer"])
@pytest.mark.parametrize(("form", "target"), [("frame", 5), ("array", 2)])
@pytest.mark.parametrize("data", ["a generated dam", "shuffled wine"])
def test_one_row(race, side, form, target, data):
    table = samples.dam(days=730, sensors=10)
    if data == "shuffled wine":
        table = load_wine(as_frame=True).data.sample(frac=1, random_state=0)
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    table.iloc[-1, [4, 7]] = np.nan
    table = table if form == "frame" else table.to_numpy()
    imputer = AutoImputer(random_state=0) if side == "fastimpute" else SimpleImputer()
    transform = functools.partial(imputer.fit(table[:-1]).transform, table[-1:])
    race(f"auto's transform of one row of 13, {data}, {form}", side, transform, target=target)
