"""LS-SVM, correlation tiers, PLS and KNN as imputers: against a peer, and as tables grow."""

import time
import tracemalloc

import numpy as np
import pytest
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks.test_kernels import best_time
from fastimpute import (
    AutoImputer,
    CorrelationImputer,
    KNNImputer,
    LSSVMImputer,
    PLSImputer,
    samples,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def hidden(values, share=0.1):
    return np.where(np.random.default_rng(0).random(values.shape) < share, np.nan, values)


def panel(rows, sensors):
    """Sensors that mix eight slow signals, with noise and 10% missing."""
    rng = np.random.default_rng(0)
    signals = np.cumsum(rng.standard_normal((rows + 500, 8)), axis=0)
    values = (signals[500:] - signals[:-500]) @ rng.standard_normal((8, sensors))
    return hidden(values + 2 * rng.standard_normal(values.shape))


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("side", ["fastimpute", "IterativeImputer"])
def test_correlation_imputer(race, side):
    X = hidden(samples.dam(drivers=False).to_numpy())
    work = "CorrelationImputer, 1,461 × 30, 10% missing"
    if side == "fastimpute":
        race(work, side, lambda: CorrelationImputer().fit_transform(X))
    else:
        race(work, side, lambda: IterativeImputer().fit_transform(X), target=15, aim=50)


@pytest.mark.parametrize("side", ["fastimpute", "IterativeImputer.transform"])
@pytest.mark.parametrize("imputer", [AutoImputer, CorrelationImputer, PLSImputer])
def test_one_live_row(race, side, imputer):
    """The mean over a new stream's first 1,000 rows, each with other gaps; the peer's over 50."""
    values = samples.dam(days=2461, drivers=False).to_numpy()
    history, rows = hidden(values[:1461]), values[1461:].copy()
    np.put_along_axis(rows, np.random.default_rng(0).random(rows.shape).argsort()[:, :3], np.nan, 1)
    work = f"One 30-sensor row with 3 gaps, {imputer.method} stream"

    def each(push, count):
        start = time.perf_counter()
        for row in rows[:count]:
            push(row)
        return (time.perf_counter() - start) / count

    if side == "fastimpute":
        fitted = imputer().fit(history)
        race(work, side, lambda: each(fitted.stream().push, 1000), rounds=3, self_timed=True)
    else:
        peer = IterativeImputer().fit(history)
        options = {"target": 50, "aim": 300, "rounds": 2, "self_timed": True}
        peer.transform(rows[:1])
        race(work, side, lambda: each(lambda row: peer.transform(row[None]), 50), **options)


def test_a_whole_fibre(figure):
    profile = hidden(samples.fibre(positions=75_000, steps=1).to_numpy(), 0.2)
    fill = LSSVMImputer(n_jobs=1).fit_transform
    short, long = (best_time(lambda n=n: fill(profile[:n]), 3) for n in (7500, 75_000))
    figure("LS-SVM on 75,000 points, 20% missing: time", f"{long:.2f} s")
    figure("The same: time against 7,500 points", f"{long / short:.1f}×", "at most 15×")
    figure("The same: peak memory", f"{peak_bytes(lambda: fill(profile)) / 1e6:.0f} MB", "1 GB")


def seconds(X, n_jobs=1, repeats=2):
    return best_time(lambda: CorrelationImputer(n_jobs=n_jobs).fit_transform(X), repeats)


def test_correlation_on_a_long_table(figure):
    X = panel(1_000_000, 50)
    short = seconds(X[:100_000], repeats=3)
    peak = peak_bytes(lambda: seconds(X, 2, 1))
    one, two = np.min([(seconds(X), seconds(X, 2)) for _ in range(2)], axis=0)
    figure("correlation, 1,000,000 × 50: time", f"{one:.1f} s")
    figure("The same: peak memory over the input's", f"{peak / X.nbytes:.1f}×", "8×, aim 4×")
    figure("The same: time against 100,000 rows", f"{one / short:.1f}×", "at most 12×")
    figure("The same: two threads against one", f"{one / two:.2f}×", "1.7×, aim 1.9×")


def test_correlation_on_a_wide_table(figure):
    narrow, wide = seconds(panel(2000, 200), repeats=3), seconds(panel(2000, 2000))
    figure("correlation, 2,000 rows: 2,000 sensors against 200", f"{wide / narrow:.1f}×", "25×")


def test_knn_on_a_long_table(figure):
    X, fill = panel(80_000, 20), KNNImputer(n_jobs=1).fit_transform
    fill(X[:100])
    short, long = (best_time(lambda n=n: fill(X[:n]), 1) for n in (20_000, 80_000))
    figure("knn, 80,000 × 20, one run: time", f"{long:.1f} s")
    figure("The same: time against 20,000 rows", f"{long / short:.1f}×", "at most 6×")
