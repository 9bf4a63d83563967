"""Draws of `auto`, and the totals whose bounds come from them."""

import pickle

import numpy as np
import pandas as pd
import pytest

import fastimpute
from tests.generating import dated, fill, gaps_of, wander, without

N = 24 * 200


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(0)
    shared = wander(rng, N, 0.97)
    return dated({name: shared + 0.6 * wander(rng, N, 0.9) for name in "abc"})


@pytest.mark.parametrize("columns", [["a"], ["a", "b", "c"]])
def test_paths_keep_roughness_and_links_and_totals_cover(truth, columns):
    lost = np.arange(N) // 24 % 3 == 1
    result = fill(without(truth, columns, lost), n_imputations=3)
    for draw in result.imputations:
        assert draw[~lost].equals(truth[~lost])
        changes, real = draw.diff()[lost], truth.diff()[lost]
        assert changes.a.std() == pytest.approx(real.a.std(), rel=0.2)
        assert changes.a.corr(changes.b) == pytest.approx(real.a.corr(real.b), abs=0.15)
    totals, real, days = result.aggregate("D", "sum"), truth.a.resample("D").sum(), lost[::24]
    assert real.between(totals.lower.a, totals.upper.a)[days].mean() > 0.85
    assert (totals.upper.a - totals.lower.a)[days].mean() < 5.5 * (totals.value.a - real)[
        days
    ].std()
    assert totals.lower.a[~days].equals(totals.upper.a[~days])
    assert pickle.loads(pickle.dumps(result)).aggregate("D", "sum").upper.equals(totals.upper)


def test_pooled_intervals_from_unordered_rows_cover():
    inside = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=120)
        table = pd.DataFrame(
            {"x": x, "y": np.where(np.arange(120) < 60, np.nan, x + rng.normal(size=120))}
        )
        draws = fill(table, n_imputations=10, effort="fast").imputations
        pooled = fastimpute.pool([t.y.mean() for t in draws], [t.y.var() / 120 for t in draws])
        inside.append(pooled.lower <= 0 <= pooled.upper)
    assert np.mean(inside) >= 0.875


def test_each_kind_has_its_own_total():
    rain, vane = np.tile([0, 0, 2.0, 1], 12), np.tile([350.0, 20], 24)
    table = dated({"rain": rain, "meter": 100 + rain.cumsum(), "vane": vane, "air": vane / 10})
    totals = fill(table, "linear", kinds={"meter": "counter", "vane": "angle"}).aggregate("D")
    assert totals.how.tolist() == ["sum", "rise", "mean direction", "mean"]
    np.testing.assert_allclose(totals.value, [[18, 18, 5, 18.5]] * 2)
    assert totals.lower is None


def test_other_methods_bound_a_total_by_its_cells_and_a_gap_left_has_none(truth):
    gappy = without(without(truth.iloc[:480], "a", gaps_of(480, 3, 24)), "b", slice(50, 60))
    result = fill(gappy, "correlation", max_gap=5)
    totals = result.aggregate("D", "mean")
    np.testing.assert_allclose(totals.upper.a, result.upper.a.resample("D").mean())
    assert totals.value.b.isna().tolist() == [day == 2 for day in range(20)]
    by_rows = fill(gappy.to_numpy(), "linear").aggregate(240)
    assert by_rows.value.index.tolist() == [0, 240]
    with pytest.raises(ValueError, match="no dates"):
        fill(gappy.to_numpy(), "linear").aggregate("D")
