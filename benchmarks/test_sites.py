"""2,000 generated series of 48 × 5, beside interpolating each with pandas."""

import numpy as np
import pandas as pd
import pytest
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import fastimpute

SERIES, STEPS, SENSORS = 2000, 48, list("abcde")
WORK = "`auto` on 2,000 series of 48 × 5, stacked in a frame"


@pytest.fixture(scope="module")
def tables():
    """Each series has its own levels, and a random walk that its sensors follow unequally."""
    rng, each = np.random.default_rng(0), (SERIES, 1, len(SENSORS))
    walks = rng.normal(size=(SERIES, STEPS, 1)).cumsum(axis=1) * rng.uniform(0.7, 1.3, each)
    values = rng.normal(0, 20, each) + walks + rng.normal(0, 0.1, walks.shape)
    truth = pd.DataFrame(values.reshape(-1, len(SENSORS)), columns=SENSORS)
    gappy = truth.mask(rng.random(truth.shape) < 0.2)
    hours = pd.date_range("2024", periods=STEPS, freq="h")
    return truth, gappy.assign(site=np.arange(SERIES).repeat(STEPS), time=np.tile(hours, SERIES))


def ours(gappy):
    return fastimpute.impute(gappy, random_state=0).filled[SENSORS]


def grouped(gappy):
    by_site = gappy.groupby("site", sort=False)[SENSORS]
    return by_site.transform(lambda own: own.interpolate(limit_direction="both"))


@pytest.mark.parametrize("side", ["fastimpute", "pandas' groupby with interpolate"])
def test_many_short_series(race, tables, side):
    if side == "fastimpute":
        race(WORK, side, lambda: ours(tables[1]), rounds=7)
    else:
        race(WORK, side, lambda: grouped(tables[1]), target=1, rounds=7)


def test_their_error(figure, tables):
    truth, gappy = tables
    own, peer = ((fill(gappy) - truth).abs().to_numpy().sum() for fill in (ours, grouped))
    figure("Its mean absolute error, over that of interpolation", f"{own / peer:.2f}", "under 0.5")


@pytest.mark.parametrize("side", ["fastimpute", "IterativeImputer on the pooled rows"])
def test_correlation_on_short_sites(race, side):
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(2000, 48, 3)).cumsum(axis=1) @ rng.normal(size=(3, 5))
    sites = np.where(rng.random(walks.shape) < 0.2, np.nan, walks + rng.normal(size=walks.shape))
    work = "correlation on 2,000 sites of 48 × 5, 20% missing"
    if side == "fastimpute":
        race(work, side, lambda: fastimpute.impute(sites, "correlation").filled)
    else:
        race(work, side, lambda: IterativeImputer().fit_transform(sites.reshape(-1, 5)), rounds=2)
