import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression

from fastimpute import CorrelationImputer, impute, samples
from tests.imputers.scoring import coverage, error, points, runs
from tests.reference import regressions as twin


@pytest.fixture(scope="module")
def dam():
    return samples.dam(drivers=False)


def related(noise, rows=300):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((rows, 1)) + rng.standard_normal((rows, len(noise))) * noise
    return pd.DataFrame(values)


def test_without_anchors_it_is_the_published_method():
    gappy = points(related([0.1, 0.12, 0.15, 0.2, 0.3, 0.4, 0.55]), 0.15)
    expected, record = twin.tiers(gappy.to_numpy(), np.arange(95, 29, -5) / 100, 3, 4)
    cells = impute(gappy, "correlation", anchor=False, max_inputs=4).cells
    cells = cells.set_index(["row", "column"]).loc[list(record)]
    assert_allclose(cells.value, [expected[cell] for cell in record], atol=1e-6)
    inputs = [{int(name) for name in names.split(", ")} for names in cells.inputs]
    assert list(zip(cells.tier, inputs, strict=True)) == list(record.values())
    assert cells.tier.nunique() > 2
    assert cells.filled_inputs.max() > 0


@pytest.mark.parametrize("hide", [points, lambda frame: runs(frame, 40)])
def test_anchors_help_and_bounds_cover_either_way(dam, hide):
    gappy = hide(dam)
    anchored, published = (impute(gappy, "correlation", anchor=a) for a in (True, False))
    rivals = published.filled, impute(gappy, "linear").filled
    assert error(anchored.filled, dam, gappy) < 0.9 * min(error(r, dam, gappy) for r in rivals)
    assert 0.92 < coverage(anchored, dam, gappy) < 0.98
    assert 0.90 < coverage(published, dam, gappy) < 0.99


def test_bounds_widen_toward_the_middle_of_a_gap(dam):
    gappy = dam.copy()
    gappy.iloc[700:800, 0] = np.nan
    result = impute(gappy, "correlation")
    width = (result.upper - result.lower).iloc[:, 0].to_numpy()
    assert width[750] > 1.2 * max(width[700], width[799])


def test_a_handful_of_shared_rows_or_no_relation_is_not_trusted():
    table = related([0.0, 0.0, 1e3], 200)
    table.iloc[6:, 1] = table.iloc[3, 0] = table.iloc[9, 2] = np.nan
    assert (impute(table, "correlation").cells.source == "fallback").all()


def test_a_filled_input_in_doubt_does_not_spoil_a_short_gap():
    rng, t = np.random.default_rng(0), np.arange(900)
    truth = pd.DataFrame(
        np.sin(t / 50)[:, None] + rng.normal(0, [0.002, 0.001, 0.3, 0.3], (900, 4))
    )
    gappy = points(truth)
    gappy.iloc[600:, 1] = np.nan
    assert error(impute(gappy, "correlation").filled[600:], truth[[0]][600:], gappy[600:]) < 0.03


def test_any_regressor_can_be_the_core(gappy):
    ours, theirs = (
        impute(gappy, "correlation", core=c, max_inputs=3) for c in ("linear", LinearRegression())
    )
    assert_allclose(theirs.filled, ours.filled, atol=1e-5)


@pytest.mark.parametrize("core", ["svr", "mlp", "lssvm"])
def test_nonlinear_cores_follow_a_curve_and_repeat(core):
    truth = related([0.02] * 4).clip(-2, 2)
    truth[0] = np.exp(truth[0])
    gappy = points(truth[[0]]).join(truth[[1, 2, 3]])
    result, again = (impute(gappy, "correlation", core=core, random_state=0) for _ in range(2))
    linear = impute(gappy, "correlation")
    assert error(result.filled, truth, gappy) < 0.5 * error(linear.filled, truth, gappy)
    assert coverage(result, truth, gappy) > 0.9
    assert_frame_equal(result.filled, again.filled, check_exact=True)


def test_a_large_table_repeats_on_threads_and_finds_twins_among_many():
    rng = np.random.default_rng(0)
    truth = np.tile(rng.standard_normal((7000, 40)), 4) + rng.normal(0, 0.01, (7000, 160))
    gappy = points(pd.DataFrame(truth), 0.03).to_numpy()
    imputer = CorrelationImputer(n_jobs=2)
    filled = imputer.fit_transform(gappy)
    assert np.mean(np.abs(filled - truth)[np.isnan(gappy)] > 0.1) < 0.001
    assert_array_equal(imputer.set_params(n_jobs=1).fit(gappy).transform(gappy), filled)


@pytest.mark.parametrize(
    "option",
    [{"core": "tree"}, {"step": 0}, {"threshold": 95}, {"max_inputs": 2}, {"anchor": "no"}],
)
def test_a_bad_option_is_named(gappy, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        CorrelationImputer(**option).fit(gappy)
