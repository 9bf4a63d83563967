import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastimpute import PLSImputer, impute, samples
from fastimpute.methods.factors import learn_factors
from tests.imputers.scoring import coverage, error, points, runs
from tests.methods.test_factors import table_of
from tests.reference import regressions as twin

DRIVERS = list(samples.DAM_DRIVERS)
PUBLISHED = {"drivers": DRIVERS, "anchor": False, "rounds": "published"}


@pytest.fixture(scope="module")
def dam():
    return samples.dam(sensors=12)


def hide_sensors(dam, hide):
    return hide(dam.drop(columns=DRIVERS)).join(dam[DRIVERS])


@pytest.fixture(scope="module")
def one(dam):
    return hide_sensors(dam[["PL1", *DRIVERS]], lambda frame: runs(frame, 150))


@pytest.mark.parametrize("rounds", [1, 4])
def test_published_rounds_match_refits_on_the_rows(one, rounds):
    result = impute(one, "pls", n_components=2, max_rounds=rounds, target_r2=1, **PUBLISHED)
    X, y = learn_factors(table_of(one))[1], one.PL1.to_numpy()
    assert_allclose(result.filled.PL1, twin.iterated_pls(X, y, 2, rounds), atol=1e-7)
    account = result.sensors.loc["PL1"]
    assert (account.components, account.rounds) == (2, rounds)
    assert account.r2_held_out < account.r2 < account.r2_with_fills


def test_r2_is_on_real_readings_and_q2_picks_the_components(one):
    account = impute(one, "pls", n_components="q2", max_rounds=1, **PUBLISHED).sensors.loc["PL1"]
    X, y = learn_factors(table_of(one))[1][one.PL1.notna()], one.PL1.dropna().to_numpy()
    count = int(account.components)
    assert twin.cross_validity(X, y, count, 10) >= 0.0975 > twin.cross_validity(X, y, count + 1, 10)
    coef, intercept = twin.nipals(X, y, count)
    assert account.r2 == pytest.approx(1 - np.var(X @ coef + intercept - y) / y.var())


def test_rounds_stop_at_the_target_and_a_checked_one_never_hurts(dam):
    gappy = hide_sensors(dam, lambda frame: runs(frame, 200))

    def account(**options):
        return impute(gappy, "pls", n_components=2, **PUBLISHED | options).sensors.dropna()[:12]

    plain, checked = account(max_rounds=1), account(rounds="checked", target_r2=1)
    assert (checked.r2_held_out >= plain.r2_held_out).all()
    assert (account(target_r2=1).r2_held_out < plain.r2_held_out).any()
    assert "r2_with_fills" not in checked
    assert (account(target_r2=0.1).rounds == 1).all()


@pytest.mark.parametrize("drivers", [DRIVERS, None])
def test_fills_beat_a_line_and_bounds_cover_and_widen(dam, drivers):
    truth, widths = dam.drop(columns=DRIVERS), []
    for hide in (points, lambda frame: runs(frame, 60)):
        gappy = hide(dam)
        result = impute(gappy, "pls", drivers=drivers)
        line = impute(gappy, "linear").filled
        assert error(result.filled, truth, gappy) < error(line, truth, gappy)
        assert 0.91 < coverage(result, truth, gappy) < 0.99
        assert result.lower.rain[result.source.rain == "pls"].min() == 0
        widths.append((result.upper - result.lower).where(gappy.isna()).mean()[truth.columns])
    assert (widths[1] > widths[0]).all()


def test_a_lost_driver_widens_the_bounds(dam):
    gappy = dam.assign(PZ1=runs(dam[["PZ1"]], 30, 15).PZ1)
    blind = gappy.assign(level=gappy.level.where(gappy.PZ1.notna()))
    sure, unsure = (impute(table, "pls", drivers=DRIVERS) for table in (gappy, blind))
    assert (unsure.upper - unsure.lower).PZ1.sum() > 1.3 * (sure.upper - sure.lower).PZ1.sum()
    assert coverage(unsure, dam[["PZ1"]], blind) > 0.88


def test_a_single_series_is_filled_by_its_season(dam):
    gappy = dam[["temperature"]].copy()
    gappy.loc["2020-03":"2020-11"] = np.nan
    assert error(impute(gappy, "pls").filled, dam[["temperature"]], gappy) < 0.4


def test_a_flow_that_nearly_dries_up_is_not_filled_below_zero(dam):
    flow = (dam.level - dam.level.median()).clip(lower=0.01).rename("flow")
    gappy = dam[["level"]].join(flow.where(flow.index.year != 2020))
    assert impute(gappy, "pls", drivers="level", n_components=1).filled.flow.min() == 0.01


def test_twins_that_fail_together_are_filled_from_the_rest(dam):
    truth = dam.drop(columns=DRIVERS).assign(twin=dam.PL1 * 3)
    gappy = truth.copy()
    gappy.loc["2020-03":"2020-11", ["PL1", "twin"]] = np.nan
    assert error(impute(gappy, "pls").filled, truth, gappy) < 0.2


@pytest.mark.parametrize(
    "option", [{"n_components": "all"}, {"max_rounds": 0}, {"rounds": 3}, {"target_r2": 95}]
)
def test_a_bad_option_is_named(gappy, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        PLSImputer(**option).fit(gappy)
