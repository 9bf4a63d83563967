"""`linear` and `mean` in one call, on generated tables from small to long."""

import pickle

import numpy as np
import pandas as pd
import polars
import pytest
from sklearn.impute import SimpleImputer

from fastimpute import impute

PEERS = {
    "linear": ("pandas", lambda table: table.interpolate(limit_direction="both")),
    "mean": ("SimpleImputer", lambda table: SimpleImputer().fit_transform(table)),
}


def gappy(rows, columns):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, columns)).cumsum(axis=0)
    table = pd.DataFrame(values, pd.date_range("2000", periods=rows, freq="h")).add_prefix("s")
    return table.mask(rng.random(table.shape) < 0.15)


@pytest.mark.parametrize("is_ours", [True, False])
@pytest.mark.parametrize("shape", [(127, 6), (1461, 30), (100_000, 10)])
@pytest.mark.parametrize("method", PEERS)
def test_one_call(race, is_ours, method, shape):
    table, (peer, by_peer) = gappy(*shape), PEERS[method]
    work = f"`{method}`, {shape[0]:,} × {shape[1]}"
    if is_ours:
        race(work, "fastimpute", lambda: impute(table, method).filled)
    else:
        race(work, peer, lambda: by_peer(table), target=1, aim=3)


@pytest.mark.parametrize("side", ["fastimpute", "the same from pandas"])
@pytest.mark.parametrize("form", ["Polars", "an unpickled frame"])
def test_other_frames(race, side, form):
    table = gappy(1461, 30).reset_index()
    if side == "fastimpute":
        table = polars.from_pandas(table) if form == "Polars" else pickle.loads(pickle.dumps(table))
    race(f"`linear` from {form}, 1,461 × 30", side, lambda: impute(table, "linear").filled)
