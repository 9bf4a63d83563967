"""What MissForest and MCMC share: mixed types, several imputations, bounds and awkward tables."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fastimpute import impute, pool
from fastimpute.engine.notes import FillWarning
from fastimpute.imputers.estimators import make_imputer
from tests.reference.pooled_coverage import coverage

pytestmark = pytest.mark.filterwarnings("ignore:Column .* is categorical")


@pytest.fixture(params=["missforest", "mcmc"])
def method(request):
    return request.param


def fill(table, method, **options):
    return impute(table, method, random_state=0, **options)


def hide(table, rate=0.1):
    return table.mask(np.random.default_rng(1).random(table.shape) < rate)


def factor_table(rows, columns, noise, seed=0):
    rng = np.random.default_rng(seed)
    shared = rng.standard_normal((rows, 3)) @ rng.standard_normal((3, columns))
    return pd.DataFrame(shared + noise * rng.standard_normal((rows, columns)))


def covered(result, truth, gappy):
    inside = (result.lower <= truth) & (truth <= result.upper)
    return inside.to_numpy()[gappy.isna()].mean()


@pytest.fixture
def mixed():
    rng = np.random.default_rng(0)
    rock = rng.integers(3, size=240)
    strength, weight = np.array([[0, 4, 1], [3, 3, 0]])[:, rock] + rng.normal(0, 0.3, (2, 240))
    return pd.DataFrame(
        {
            "rock": pd.Categorical.from_codes(rock, ["coal", "granite", "shale"]),
            "name": np.array(["煤", "花岗岩", "页岩"], object)[rock],
            "hard": pd.array(rock == 1, "boolean"),
            "strength": strength,
            "weight": weight,
        }
    )


def test_labels_come_back_as_labels_and_inform_the_numbers(method, mixed):
    gappy = hide(mixed)
    result = fill(gappy, method, n_imputations=2)
    for table in (result.filled, *result.imputations):
        assert table.dtypes.equals(gappy.dtypes)
        assert (table.iloc[:, :3] != mixed.iloc[:, :3]).sum().sum() <= 3
    assert (result.filled.strength - mixed.strength)[gappy.strength.isna()].std() < 0.45
    assert result.lower.rock.isna().all()


def test_imputations_differ_only_in_the_gaps_and_repeat(method):
    gappy = hide(factor_table(100, 4, 0.5))
    result, again = (fill(gappy, method, n_imputations=7, n_jobs=n_jobs) for n_jobs in (1, 2))
    tables = np.array(result.imputations)
    np.testing.assert_array_equal(tables, again.imputations)
    assert len(tables) == 7
    np.testing.assert_array_equal(np.ptp(tables, axis=0) > 0, gappy.isna())


def test_fit_then_transform_equals_fit_transform_and_rows_stand_alone(method):
    gappy = hide(factor_table(100, 5, 0.5), 0.2)
    imputer = make_imputer(method, random_state=0)
    filled = imputer.fit_transform(gappy)
    assert_frame_equal(imputer.fit(gappy).transform(gappy), filled, check_exact=True)
    assert_frame_equal(imputer.transform(gappy.iloc[[40, 3, 17]]), filled.iloc[[40, 3, 17]])


@pytest.mark.parametrize(
    ("rows", "columns", "noise", "rate"), [(500, 8, 0.5, 0.1), (600, 5, 0.1, 0.3), (300, 8, 1, 0.4)]
)
def test_bounds_cover_also_where_related_columns_are_lost_together(
    method, rows, columns, noise, rate
):
    truth = factor_table(rows, columns, noise)
    gappy = hide(truth, rate)
    assert 0.92 < covered(fill(gappy, method), truth, gappy) < 0.98


def test_bounds_widen_deep_in_a_long_gap_of_a_drifting_series(method):
    walks = np.random.default_rng(0).standard_normal((600, 6)).cumsum(axis=0)
    truth = pd.DataFrame(walks, pd.date_range("2020-01-01", periods=600))
    gappy = truth.mask((np.arange(600)[:, None] - 30 - 90 * np.arange(6)) // 60 == 0)
    result = fill(gappy, method)
    assert covered(result, truth, gappy) > 0.85
    width = (result.upper - result.lower).to_numpy().T[gappy.isna().T].reshape(6, 60)
    assert width[:, 30].mean() > 1.15 * width[:, 0].mean()


@pytest.mark.parametrize(
    ("method", "runs", "least"), [("mcmc", 200, 0.91), ("missforest", 50, 0.87)]
)
def test_pooled_intervals_cover_a_mean_and_a_slope(method, runs, least):
    def complete(table, seed):
        return impute(table, method, n_imputations=5, random_state=seed, n_jobs=1).imputations

    shares = coverage(complete, pool, runs)
    assert least <= shares.min() <= shares.max() < 0.99


@pytest.mark.parametrize("shape", [(12, 40), (20, 21)])
def test_more_columns_than_rows(method, shape):
    truth = factor_table(*shape, 0.3)
    gappy = hide(truth)
    result = fill(gappy, method)
    error, of_mean = (((t - truth) ** 2).sum().sum() for t in (result.filled, gappy.fillna(0)))
    assert error < 0.7 * of_mean
    assert covered(result, truth, gappy) > 0.85


def test_twins_a_constant_and_a_single_class(method):
    truth = factor_table(200, 1, 1).assign(twin=lambda t: t[0], constant=4.2, kind="coal")
    gappy = truth.mask(np.arange(200)[:, None] % 20 == np.arange(4))
    filled = fill(gappy, method).filled
    assert (filled.kind == "coal").all()
    assert (filled.constant == 4.2).all()
    assert (filled[0] - filled.twin).abs().sum() / 20 < 0.3


@pytest.mark.parametrize("labels", [["a", "a", None, "a"], ["b", "a", None, "a"]])
def test_a_table_of_one_label_column(method, labels):
    result = fill(pd.DataFrame({"kind": labels}), method)
    assert (result.filled.kind[2], result.source.kind[2]) == ("a", "fallback")


def test_an_unseen_label_is_kept_and_says_nothing(method, mixed):
    imputer = make_imputer(method, random_state=0).fit(mixed)
    rows = mixed.iloc[:6].assign(name="basalt", strength=np.nan)
    filled = imputer.transform(rows)
    assert (filled.name == "basalt").all()
    assert filled.strength.equals(imputer.transform(rows.assign(name=None)).strength)
    assert (filled.strength - mixed.strength).abs().max() < 1


def test_an_identifier_is_named_and_left_out(method, mixed):
    gappy = hide(mixed)
    with pytest.warns(FillWarning, match="'case' looks like an identifier"):
        result = fill(gappy.assign(case=[f"no. {k}" for k in range(240)]), method)
    assert_frame_equal(result.filled.drop(columns="case"), fill(gappy, method).filled)


@pytest.mark.parametrize("method", ["missforest", "mcmc", "knn"])
@pytest.mark.parametrize("index", [np.arange(160) ** 1.1, np.arange(160)[::-1] * 5, range(160)])
def test_a_blank_row_is_interpolated_along_positions_and_marked(method, panel, index):
    table = panel.set_axis(index)
    table.iloc[20:23] = np.nan
    result = fill(table, method)
    assert set(result.cells.source) == {"fallback"}
    assert_frame_equal(result.filled, fill(table, "linear").filled)


@pytest.mark.parametrize("repeat", [1, 2])
def test_a_shuffled_or_repeated_integer_index_is_no_axis(method, panel, repeat):
    table = panel.set_axis(np.arange(160) // repeat).sample(frac=1, random_state=0)
    table.iloc[5] = np.nan
    result = fill(table, method)
    assert set(result.cells.source) == {"fallback"}
    assert_frame_equal(
        result.filled, fill(table.reset_index(drop=True), method).filled.set_axis(table.index)
    )
    assert ((result.filled.iloc[5] - table.mean()) / table.std()).abs().max() < 1


def test_a_series_is_filled_but_not_drawn_row_by_row(method, gappy):
    result = fill(gappy, method, n_imputations=3)
    assert result.filled.notna().all().all()
    with pytest.raises(ValueError, match=r"'a' is a series.*auto.*n_imputations"):
        _ = result.imputations
    assert len(fill(gappy, method, n_imputations=3, ordered=False).imputations) == 3


def test_dated_cases_are_drawn_and_spread_as_their_bounds_do_in_a_blank_row(method):
    cases = hide(factor_table(160, 4, 0.5)).set_axis(pd.date_range("2020", periods=160))
    cases.iloc[18:25] = np.nan
    result = fill(cases, method, n_imputations=20)
    spread = np.std(result.imputations, axis=0)[18:25].mean()
    assert spread == pytest.approx(
        (result.upper - result.lower)[18:25].mean().mean() / 3.92, rel=0.35
    )
