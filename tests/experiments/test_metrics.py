import numpy as np
import pytest
from sklearn import metrics

from fastimpute.experiments.preparation import Dataset
from fastimpute.experiments.scoring import SCORES, Scorer

RNG = np.random.default_rng(0)
TABLE = RNG.normal(5, [1, 30], (60, 2))
HIDDEN = RNG.random(TABLE.shape) < 0.3
NOISE = RNG.normal(0, 0.5, TABLE.shape)


def score(table, hidden, *tables):
    scorer = Scorer(Dataset(table), hidden)
    return dict(zip(SCORES, scorer(*tables), strict=True))


def test_metrics_agree_with_scikit_learn():
    table, hidden = TABLE[:, :1], HIDDEN[:, :1]
    fills = table + NOISE[:, :1]
    truth, guess = table[hidden], fills[hidden]
    assert score(table, hidden, fills, fills - 0.4, fills + 0.4) == pytest.approx(
        {
            "hidden": hidden.sum(),
            "unfilled": 0,
            "nrmse": metrics.root_mean_squared_error(truth, guess) / table.std(),
            "rmse": metrics.root_mean_squared_error(truth, guess),
            "mae": metrics.mean_absolute_error(truth, guess),
            "mde": metrics.max_error(truth, guess),
            "nmape": np.abs(truth - guess).sum() / np.abs(truth).sum(),
            "mre": metrics.mean_absolute_percentage_error(truth, guess),
            "r2": metrics.r2_score(truth, guess),
            "pfc": np.nan,
            "interval_score": 40
            * sum(
                metrics.mean_pinball_loss(truth, guess + end, alpha=alpha)
                for end, alpha in ((-0.4, 0.025), (0.4, 0.975))
            )
            / table.std(),
            "coverage": np.mean(np.abs(truth - guess) <= 0.4),
            "width": 0.8 / table.std(),
        },
        nan_ok=True,
    )


def test_scale_free_metrics_ignore_each_sensors_unit():
    tables = [TABLE, TABLE + NOISE, TABLE + NOISE - 1, TABLE + NOISE + 1]
    plain = score(tables[0], HIDDEN, *tables[1:])
    tables = [table * [1e-3, 1e4] + [10.85, -1e7] for table in tables]
    rescaled = score(tables[0], HIDDEN, *tables[1:])
    for name in ("nrmse", "r2", "coverage", "width", "interval_score"):
        assert rescaled[name] == pytest.approx(plain[name])


@pytest.mark.parametrize("nothing", [np.nan, np.inf])
def test_an_unfilled_cell_scores_worse_than_any_guess_in_range(nothing):
    cell = tuple(np.argwhere(HIDDEN)[0])
    fills = TABLE + NOISE
    fills[cell] = nothing
    unfilled = score(TABLE, HIDDEN, fills, TABLE - 1, TABLE + 1)
    assert (unfilled["unfilled"], unfilled["hidden"]) == (1, HIDDEN.sum())
    assert unfilled["coverage"] == 1 - 1 / HIDDEN.sum()
    bounded = score(TABLE, HIDDEN, TABLE + NOISE, TABLE - 1, TABLE + 1)
    assert unfilled["interval_score"] > bounded["interval_score"]
    for guess in np.quantile(TABLE[:, cell[1]], [0.01, 0.5, 0.99]):
        fills[cell] = guess
        guessed = score(TABLE, HIDDEN, fills)
        assert all(guessed[name] < unfilled[name] for name in ("nrmse", "mae", "nmape", "mre"))


def test_undefined_scores_are_nan():
    table = np.array([[0.0], [0.0], [1.0], [2.0], [4.0]])
    scores = score(table, table == 0, table + 1)
    assert scores["mae"] == 1
    assert np.isnan([scores[name] for name in ("nmape", "mre", "r2", "coverage", "width")]).all()
