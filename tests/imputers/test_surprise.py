"""`correlation` and `pls` where readings stop behaving as they did at the fit."""

import numpy as np
import pandas as pd
import pytest

from fastimpute import CorrelationImputer, PLSImputer
from tests.imputers.scoring import coverage
from tests.imputers.test_anchored_streams import streamed

NOISE = 0.05
pytestmark = pytest.mark.filterwarnings("ignore::fastimpute.engine.notes.FillWarning")


@pytest.fixture(params=[CorrelationImputer, PLSImputer])
def imputer(request):
    return request.param()


@pytest.fixture
def table():
    """Five hourly sensors that share two slow signals."""
    rng, t = np.random.default_rng(0), np.arange(1000)
    signals = np.column_stack([np.sin(t / 31), np.cos(t / 77)])
    values = 10 + signals @ rng.uniform(0.5, 2, (2, 5)) + rng.normal(0, NOISE, (1000, 5))
    return pd.DataFrame(values, pd.date_range("2022", periods=1000, freq="h"), list("abcde"))


def without(table, rows, column="a"):
    return table.assign(**{column: table[column].mask(np.isin(np.arange(len(table)), rows))})


def errors(result, truth, gappy):
    return (result.filled - truth).abs().to_numpy()[gappy.isna()]


CHANGES = {
    "drift": lambda a, t: a + 0.02 * t,
    "step": lambda a, t: a - 4,
    "small step": lambda a, t: a + 2 * NOISE,
    "gain": lambda a, t: 10 + 1.3 * (a - 10),
    "noise": lambda a, t: a + np.random.default_rng(1).normal(0, 2 * NOISE, len(t)),
}


@pytest.mark.parametrize("lost", ["a", "b"])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("live", [False, True])
def test_later_rows_follow_a_sensor_or_an_input_that_changed(imputer, table, live, change, lost):
    later, t = table[600:], np.arange(400)
    later = later.assign(a=CHANGES[change](later.a, t))
    gappy = without(later, t[(t > 15) & (t % 15 < 3)], lost)
    imputer.fit(table[:600])
    result = streamed(imputer, gappy) if live else imputer.impute(gappy)
    assert errors(result, later, gappy).mean() < 3.5 * NOISE
    assert coverage(result, later, gappy) > 0.85
    assert np.median((result.upper - result.lower).to_numpy()[gappy.isna()]) < 20 * NOISE


@pytest.mark.parametrize("row", [501, 502, 507, 513])
def test_a_gap_inside_a_short_event_follows_it(imputer, table, row):
    table.iloc[500:515, 0] += 3
    gappy = without(table, [row])
    for result in (imputer.fit_impute(gappy), imputer.fit(table[:450]).impute(gappy)):
        assert errors(result, table, gappy) < 6 * NOISE


def test_bounds_cover_both_sides_of_a_step_inside_the_gap(imputer, table):
    imputer.fit(table[:450])
    table.iloc[503:, 0] += 3
    gappy = without(table, range(500, 506))
    assert coverage(imputer.impute(gappy), table, gappy) == 1


def test_a_lone_spike_beside_a_gap_is_not_followed(imputer, table):
    imputer.fit(table[:450])
    table.iloc[499, 0] += 1
    gappy = without(table, [500])
    assert errors(imputer.impute(gappy), table, gappy) < 4 * NOISE


@pytest.mark.parametrize("height", [-16, 16])
def test_a_first_frost_or_flood_that_the_others_see_is_followed(imputer, table, height):
    table[700:800] += height * np.sin(np.linspace(0, np.pi, 100))[:, None]
    twins = table.apply(
        lambda column: table.a + np.random.default_rng(ord(column.name)).normal(0, NOISE, 1000)
    )
    gappy = without(twins, range(700, 800))
    result = imputer.fit_impute(gappy)
    assert errors(result, twins, gappy).max() < 0.5
    assert coverage(result, twins, gappy) > 0.8


def test_the_published_fill_stays_and_its_bounds_cover(imputer, table):
    imputer.set_params(anchor=False).fit(table[:600])
    calm, shifted = table[600:], table[600:].assign(a=table.a + 2)
    results = [imputer.impute(without(rows, [50, 90, 91])) for rows in (calm, shifted)]
    assert results[0].cells.value.tolist() == pytest.approx(results[1].cells.value.tolist())
    assert coverage(results[1], shifted, without(shifted, [50, 90, 91])) == 1
