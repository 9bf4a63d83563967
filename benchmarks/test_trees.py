"""The boosted-tree kernel, and the default method on curved and unordered tables, by LightGBM."""

import os
from functools import partial

import numpy as np
import pandas as pd
import pytest

from benchmarks import lightgbm_peers, peers, real_tables
from benchmarks.standings import timed
from fastimpute import impute
from fastimpute.kernels.boosting import Boosting, encode, learn_edges
from fastimpute.methods.auto.candidates.trees import learn_trees

INPUTS = 30
# LightGBM gets the trees, rows and inputs that we take, so that it does no more work.
ALIKE = {"num_leaves": 16, "bagging_fraction": 0.5, "bagging_freq": 1, "feature_fraction": 0.53}


def friedman(rows, seed):
    """Friedman's first function of five inputs among 30, with a tenth of the inputs missing."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, INPUTS))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5]
    return np.where(rng.random(X.shape) < 0.1, np.nan, X), y + rng.standard_normal(rows)


def our_trees(X, y):
    is_label, rows, how = np.zeros(INPUTS, bool), np.arange(len(y)), Boosting(150, rate=0.075)
    edges, rng = learn_edges(X.T, is_label, how.bins), np.random.default_rng(0)
    trees = learn_trees(encode(X.T, edges), is_label, y, rows, rows[:0], how, rng)
    return lambda X: trees.numbers(encode(X.T, edges))


def their_trees(X, y):
    return lightgbm_peers.trained(X, y, **ALIKE).predict


@pytest.mark.parametrize("side", ["fastimpute", "LightGBM"])
@pytest.mark.parametrize(("rows", "target", "aim"), [(5000, 2, 4), (100_000, 1, 2)])
def test_trees(race, side, rows, target, aim):
    (X, y), (new, truth) = friedman(rows, 0), friedman(20_000, 1)
    work = f"Boosted trees with no more error than the peer's, {rows:,} × {INPUTS}, generated"
    warm_up = partial(their_trees, X[:100], y[:100])
    if side == "fastimpute":
        errors = [np.std(fit(X, y)(new) - truth) for fit in (our_trees, their_trees)]
        assert errors[0] <= errors[1]
        race(work, side, lambda: our_trees(X, y), rounds=3)
    else:
        race(
            work, side, lambda: their_trees(X, y), target=target, aim=aim, rounds=3, warm_up=warm_up
        )


def gappy_tables(load, patterns, hide):
    if not (folder := os.environ.get("FASTIMPUTE_DATA")):
        pytest.skip("FASTIMPUTE_DATA names no folder of public tables")
    return [own.mask(hide(own, kind, 0)) for own in load(folder).values() for kind in patterns]


def run(race, work, side, tables, peer, effort="standard", **targets):
    if side == "fastimpute":
        race(work, side, lambda: [impute(t, missing=[], effort=effort) for t in tables], rounds=1)
    else:
        targets["warm_up"] = partial(peer, tables[0].iloc[:500])
        race(work, side, lambda: [peer(table) for table in tables], rounds=1, **targets)


@pytest.mark.parametrize("side", ["fastimpute", "two-stage LightGBM"])
def test_stations(race, side):
    tables = gappy_tables(real_tables.stations, ("points", "runs"), real_tables.hidden_cells)
    work = "auto with bounds, six stations × two kinds of gap"
    run(race, work, side, tables, peers.SERIES.get(side), target=10, aim=20)


@pytest.mark.parametrize("side", ["fastimpute", "LightGBM per column"])
@pytest.mark.parametrize(("effort", "target", "aim"), [("standard", 1, 2), ("fast", 5, 10)])
def test_rows(race, side, effort, target, aim):
    tables = gappy_tables(real_tables.unordered, ("random",), real_tables.hidden_in_rows)
    work = f"auto with bounds, {effort} effort, six unordered tables"
    run(race, work, side, tables, peers.ROWS.get(side), effort, target=target, aim=aim)


def test_a_wide_table_of_mixed_types(figure):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((2930, 6)) @ rng.standard_normal((6, 82))
    table = pd.DataFrame(values + rng.standard_normal(values.shape))
    for j in range(44):
        table[j] = pd.cut(table[j], 2 + j % 14, labels=False).astype("category")
    gappy = table.mask(rng.random(table.shape) < 0.1)
    impute(gappy.iloc[:100])
    figure("auto, 2,930 × 82 with 44 labels, generated", f"{timed(impute, gappy)[1]:.1f} s")
