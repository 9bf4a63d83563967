"""The tests for faults, against a Hampel filter and SaQC, and as a share of `auto`."""

import timeit

import numpy as np
import pandas as pd
import pytest

from fastimpute import impute, samples
from fastimpute.faults.detector import Readings, learn_detector
from fastimpute.faults.failures import far_values, still_stretches
from fastimpute.faults.jumps import jumps
from fastimpute.faults.search import Search
from fastimpute.kinds.recognition import inferred_roles
from fastimpute.tables.axis import row_axis
from fastimpute.tables.table import Table

pytest.importorskip("saqc")
from benchmarks import faults as peers

# work: our test, and SaQC's with its setting
TESTS = {
    "spikes": (jumps, peers.offsets, 6),
    "steps": (jumps, peers.jumps, 13),
    "frozen runs": (still_stretches, peers.constants, 12),
    "far values": (far_values, peers.z_scores, 7),
}


@pytest.fixture(scope="module")
def series():
    y = samples.station(days=1700).soil_temp_10cm.to_numpy(copy=True)
    y[np.random.default_rng(0).integers(len(y), size=14)] += 9
    y[7000:7050], y[21000:21040] = y[7000], 85
    y[30000:] -= 9
    return pd.Series(y)


@pytest.mark.parametrize(
    ("name", "side"),
    [*((name, side) for name in TESTS for side in ("fastimpute", "SaQC")), ("spikes", "Hampel")],
)
def test_one_test(race, series, name, side):
    ours, theirs, setting = TESTS[name]
    work = f"Finding {name} in {len(series):,} readings, with thresholds given"
    table = Readings(series.to_numpy(copy=True)[:, None], row_axis(len(series)), ["continuous"])
    usual = learn_detector(table)[0].usual
    if side == "fastimpute":
        race(work, side, lambda: ours(Search(table, usual)))
    else:
        peer = peers.hampel if side == "Hampel" else theirs
        race(work, side, lambda: peer(series, setting), target=10, rounds=3)


def test_share_of_auto(figure):
    table = samples.dam(days=2400, sensors=20, gaps=True).iloc[:, :20]
    readings = Readings(np.ascontiguousarray(table), row_axis(len(table)), ["continuous"] * 20)

    def guesses_and_faults():
        whole = Table(readings.values, readings.axis, list(table))
        inferred_roles(whole, readings.kinds, np.zeros(20, bool))
        learn_detector(readings)

    def fastest(call):
        return min(timeit.repeat(call, number=1, repeat=7))

    faults, fill = (
        fastest(guesses_and_faults),
        fastest(lambda: impute(table, n_jobs=1)),
    )
    share = f"{1000 * faults:.1f} ms, {faults / fill:.0%}"
    work = "Guesses and faults in a generated dam, 2,400 × 20: time, and share of auto"
    figure(work, share, "under 20%")
