import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fastimpute import MCMCImputer, samples
from fastimpute.engine.notes import FillWarning
from fastimpute.tables.normal import truncated_normal
from tests.reference import normals as twin


def fill(table, **options):
    return MCMCImputer(random_state=0, **options).fit_impute(table)


@pytest.mark.filterwarnings("ignore:Column .* has negative fills")
def test_em_estimates_are_in_the_users_units_and_fills_are_near_their_conditionals():
    table = samples.outburst(gaps=True).iloc[:, :5]
    imputer = MCMCImputer(ridge=0, random_state=0).fit(table)
    mean, covariance = twin.em(table.to_numpy(), 25)
    np.testing.assert_allclose(imputer.em_mean_, mean, rtol=1e-3)
    np.testing.assert_allclose(imputer.em_covariance_, covariance, rtol=1e-2)
    expected = table.to_numpy(copy=True)
    for row in expected:
        row[np.isnan(row)] = twin.conditional(mean, covariance, row)[0]
    assert ((imputer.transform(table) - expected) / table.std()).abs().max().max() < 0.1
    assert imputer.converged_
    assert max(imputer.r_hat_.values()) < 1.05


def test_limits_hold_for_fills_bounds_and_draws():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"gas": rng.exponential(size=200), "share": rng.uniform(size=200)})
    table = table.mask(rng.random(table.shape) < 0.2).set_axis(pd.date_range("2020", periods=200))
    result = fill(table, limits={"gas": (0, None), "share": (0, 1)})
    for part in (result.filled, result.lower, result.upper, *result.imputations):
        assert part.min().min() >= 0
        assert part.share.max() <= 1
    by_model = (result.source.gas == "mcmc").to_numpy()
    assert min(t.gas[by_model].min() for t in result.imputations) > 0  # drawn, not clipped


@pytest.mark.parametrize("ends", [(0, np.inf), (-np.inf, 2), (-1, 0.5), (80, np.inf), (-61, -60)])
def test_the_truncated_normal_matches_scipy(ends):
    expected = stats.truncnorm(*(np.subtract(ends, 1) / 2), loc=1, scale=2)
    got = truncated_normal(*np.array([[1.0], [2.0], [ends[0]], [ends[1]]]), 0.9)
    np.testing.assert_allclose(np.ravel(got), [expected.mean(), *expected.interval(0.9)])


@pytest.fixture
def nearly_empty():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 1)) + rng.normal(size=(400, 2)), columns=["a", "b"])
    return table.assign(b=table.b[:24])


def test_a_chain_that_has_not_converged_is_reported(nearly_empty):
    imputer = MCMCImputer(burn_in=0, n_steps=10, random_state=0)
    with pytest.warns(FillWarning, match=r"not converged after 10 steps: R-hat is .* column 'b'"):
        imputer.fit(nearly_empty)
    with pytest.warns(FillWarning, match="not converged"):
        result = imputer.impute(nearly_empty)
    assert not imputer.converged_
    assert result.sensors.r_hat["b"] > 1.1


def test_slow_chains_run_longer_by_default(nearly_empty):
    imputer = MCMCImputer(random_state=0).fit(nearly_empty)
    assert imputer.converged_
    assert imputer.n_iter_ > 250


def test_it_says_what_it_does_with_a_categorical_column():
    table = samples.outburst()
    table.iloc[0, -1] = np.nan
    with pytest.warns(FillWarning, match="'outcome' is categorical.*indicators.*missforest"):
        fill(table)


def test_a_table_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="up to 1,000 columns"):
        fill(np.random.default_rng(0).normal(size=(5, 1001)))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"limits": {"z": (0, 1)}}, "limits names 'z'"),
        ({"limits": {"a": (1, 0)}}, r"limits of column 'a' must be \(low, high\)"),
        ({"limits": 0}, "limits of all columns"),
        ({"n_imputations": 0}, "n_imputations"),
        ({"n_imputations": 100, "n_steps": 10}, "n_steps .* at least 25"),
        ({"ridge": -1}, "ridge"),
    ],
)
def test_a_bad_option_is_named(gappy, option, message):
    with pytest.raises(ValueError, match=message):
        fill(gappy, **option)


def test_bounds_hold_in_later_rows_whose_relations_have_shifted(panel):
    imputer = MCMCImputer(random_state=0).fit(panel.iloc[:100])
    later = panel.iloc[100:] + np.array([0.5, 0, 0, 0, 0])
    result = imputer.impute(later.assign(a=later.a.mask(np.arange(60) % 4 == 0)))
    assert ((result.lower.a <= later.a) & (later.a <= result.upper.a)).all()


def test_labels_seen_once_do_not_keep_the_chains_from_settling():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 1)) + rng.normal(size=(1500, 3)), columns=[*"abc"])
    table["site"] = rng.choice(["north", "south"], 1500)
    table.loc[:5, ["a", "site"]] = [(np.nan, f"camp {k}") for k in range(6)]
    imputer = MCMCImputer(random_state=0).fit(table)
    assert imputer.converged_
    assert imputer.n_iter_ == 250
