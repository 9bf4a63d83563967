from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fastimpute import pool

ESTIMATES, VARIANCES = [2.9, 3.4, 3.1, 2.7], [0.05, 0.07, 0.06, 0.08]


@pytest.mark.parametrize(
    ("df_complete", "from_mice"),
    [
        (10, [0.1764583333333, 2.203499880654, 1.714743589744, 0.7732222997013]),
        (np.inf, [0.1764583333333, 7.519353655341, 1.714743589744, 0.7016756008312]),
    ],
)
def test_pooling_agrees_with_pool_scalar_of_mice(df_complete, from_mice):
    pooled = pool(ESTIMATES, VARIANCES, df_complete, level=0.9)
    assert [pooled.variance, pooled.df, pooled.relative_increase, pooled.fmi] == pytest.approx(
        from_mice, rel=1e-10
    )
    interval = stats.t(from_mice[1], np.mean(ESTIMATES), from_mice[0] ** 0.5).interval(0.9)
    assert (pooled.lower, pooled.upper) == pytest.approx(interval)
    null = stats.t(from_mice[1], 0, from_mice[0] ** 0.5)
    assert pooled.p_value == pytest.approx(2 * null.sf(np.mean(ESTIMATES)))


def named(slopes, intercepts):
    """The order of the names differs from one imputation to the next."""
    rows = [pd.Series({"slope": a, "const": b}) for a, b in zip(slopes, intercepts, strict=True)]
    return [row[:: (-1) ** k] for k, row in enumerate(rows)]


@pytest.mark.parametrize("form", [list, pd.DataFrame, lambda rows: list(map(dict, rows))])
def test_quantities_are_matched_by_name(form):
    variances = [row[::-1] for row in named(VARIANCES, [4] * 4)]
    table = pool(form(named(ESTIMATES, [1] * 4)), form(variances)).to_frame()
    assert table.index.tolist() == ["slope", "const"]
    assert table.loc["slope"].tolist() == pytest.approx(list(pool(ESTIMATES, VARIANCES)))


def test_fitted_results_bring_their_errors_and_degrees_of_freedom():
    results = [
        SimpleNamespace(params=params, bse=variances**0.5, df_resid=10)
        for params, variances in zip(
            named(ESTIMATES, [1] * 4), named(VARIANCES, [4] * 4), strict=True
        )
    ]
    slope = pool(results).to_frame().loc["slope"]
    assert slope.tolist() == pytest.approx(list(pool(ESTIMATES, VARIANCES, 10)))
    assert pool(results, df_complete=np.inf).df["slope"] == pytest.approx(7.519353655341)


def test_several_quantities_are_pooled_each_alone():
    both = pool(np.column_stack([ESTIMATES, [1] * 4]), np.column_stack([VARIANCES, [4] * 4]))
    assert [field[0] for field in both] == pytest.approx(list(pool(ESTIMATES, VARIANCES)))
    assert (both.df[1], both.fmi[1], both.upper[1]) == pytest.approx((np.inf, 0, 1 + 2 * 1.959964))


@pytest.mark.parametrize("df_complete", [5, np.inf])
@pytest.mark.parametrize("estimates", [[1, 1], [1, 2], [0, 0]])
def test_no_variance_gives_no_nan(estimates, df_complete):
    assert not np.isnan(pool(estimates, [0, 0], df_complete)).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], [1]), "at least two"),
        (([1, 2],), "variances too"),
        (([{"a": 1}, {"b": 1}], [[1], [1]]), "only some of the analyses"),
        (([1, 2], [1, 1, 1]), "one variance per estimate"),
        (([1, 2], [1, -1]), "not negative"),
        (([1, np.nan], [1, 1]), "finite"),
        (([1, 2], [1, 1], 0), "df_complete"),
        (([1, 2], [1, 1], 9, 95), "level"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        pool(*arguments)
