import numpy as np
import pandas as pd
import pytest

from fastimpute import MissForestImputer, samples
from fastimpute.methods.missforest import sweeps as missforest
from fastimpute.methods.missforest.sweeps import Settings, learn_missforest
from tests.generating import fitted_state
from tests.imputers.scoring import error


def fill(table, **options):
    return MissForestImputer(random_state=0, **options).fit_impute(table)


@pytest.mark.parametrize(
    ("changes", "run", "kept"),
    [
        ([(9, 0), (4, 0), (5, 0)], 3, 2),
        ([(9, 9), (4, 9), (5, 8), (6, 8)], 4, 3),
        ([(9, 0), (8, 0), (7, 0), (6, 0), (5, 0)], 5, 5),
    ],
)
def test_the_sweep_before_the_change_grows_is_kept(monkeypatch, gappy, changes, run, kept):
    real, sweeps = missforest._Sweeper.sweep, []

    def scripted(self, columns, n_trees):
        sweeps.append(real(self, columns, n_trees)[0])
        return sweeps[-1], np.array([*changes, (0, 0)][len(sweeps) - 1])

    monkeypatch.setattr(missforest._Sweeper, "sweep", scripted)
    model = learn_missforest(gappy.to_numpy(), np.zeros(5, int), Settings(3, max_sweeps=5), 0)
    assert model.sweeps == run
    for j, (forest, _) in sweeps[kept - 1].items():
        np.testing.assert_array_equal(model.forests[j].trees.values, forest.trees.values)
    assert (np.diff(gappy.isna().sum().iloc[list(sweeps[0])]) >= 0).all()


def test_sweeps_with_few_trees_end_in_whole_forests_that_fill_as_well(panel, gappy):
    quick, published = (
        MissForestImputer(sweep_estimators=count, random_state=0).fit(gappy) for count in (10, None)
    )
    assert {len(forest.trees.starts) - 1 for forest in fitted_state(quick).model.forests} == {100}
    errors = [error(imputer.transform(gappy), panel, gappy) for imputer in (quick, published)]
    assert errors[0] < 1.05 * errors[1]


def test_out_of_bag_errors_foretell_the_real_ones():
    truth = samples.outburst(records=1500)
    gappy = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.15)
    result, numbers = fill(gappy, n_estimators=50), truth.columns[:5]
    real = ((result.filled[numbers] - truth[numbers]).where(gappy.isna()) ** 2).mean() ** 0.5
    np.testing.assert_allclose(result.sensors.oob_error[numbers], real, rtol=0.25)
    wrong = (result.filled.outcome != truth.outcome)[gappy.outcome.isna()].to_numpy()
    assert result.sensors.oob_error["outcome"] == pytest.approx(wrong.mean(), abs=0.06)
    confidence = result.cells.query("column == 'outcome'").confidence.to_numpy()
    assert confidence[wrong].mean() < confidence[~wrong].mean() - 0.05
    assert result.lower[numbers].min().min() >= 0


@pytest.mark.parametrize("as_label", [False, True])
def test_many_labels_are_cut_by_their_effect_not_their_code(as_label):
    rng = np.random.default_rng(0)
    site, effect = rng.integers(60, size=900), rng.integers(2, size=60)
    truth = pd.Series(effect[site], dtype="category" if as_label else float)
    table = pd.DataFrame({"site": pd.Categorical(site), "y": truth.mask(truth.index % 9 == 0)})
    imputer = MissForestImputer(n_estimators=10, random_state=0)
    np.testing.assert_allclose(imputer.fit_transform(table).y.astype(float), effect[site], atol=0.3)
    assert np.diff(fitted_state(imputer).model.forests[1].trees.starts).max() < 15


def test_curved_relations_reach_fills_and_draws_which_are_real_readings():
    x = np.random.default_rng(0).uniform(-3, 3, 400)
    table = pd.DataFrame({"x": x, "y": np.round(x**2, 1)})
    table.iloc[::8, 1] = np.nan
    result = fill(table, n_imputations=3)
    assert (result.filled.y - x**2).abs().max() < 0.4
    for completed in result.imputations:
        assert (completed.y - x**2)[::8].std() < 0.3
        assert completed.y.round(12).isin(table.y).all()
    assert fill(table).imputations is None


def test_threads_and_blocks_of_rows_change_nothing():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4000, 1)) + rng.normal(size=(4000, 3))
    values[rng.random(values.shape) < 0.4] = np.nan
    one, two = (fill(values, max_iter=2, n_imputations=1, n_jobs=n_jobs) for n_jobs in (1, 2))
    np.testing.assert_array_equal([one.upper, *one.imputations], [two.upper, *two.imputations])


@pytest.mark.parametrize(
    "option",
    [{"n_estimators": 0}, {"max_features": "all"}, {"max_features": 1.5}, {"n_imputations": 0}],
)
def test_a_bad_option_is_named(gappy, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        fill(gappy, **option)


def test_draws_carry_the_uncertainty_of_the_model_and_keep_dry_days_dry():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(1200)
    table = pd.DataFrame({"x": x, "y": x + rng.standard_normal(1200)})
    table["rain"] = np.where(rng.random(1200) < 0.6, 0, rng.exponential(size=1200))
    table.iloc[100:, 1] = table.iloc[800:, 2] = np.nan
    tables = fill(table, n_imputations=30, n_estimators=30, ordered=False).imputations
    # A slope from 100 readings with unit noise has a standard error of 0.1, whatever is drawn.
    assert 0.08 < np.std([np.polyfit(x, completed.y, 1)[0] for completed in tables]) < 0.2
    dry = np.mean([completed.rain[800:] == 0 for completed in tables])
    assert dry == pytest.approx(0.6, abs=0.06)
