"""Other imputers, each as a function from a gappy frame to the filled one."""

import pandas as pd
from datafiller import MultivariateImputer, TimeSeriesImputer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from benchmarks import lightgbm_peers


def standardised(fill):
    """Peers do best on standardised numbers."""

    def scaled(gappy):
        numbers, table = gappy.select_dtypes("number"), gappy.copy()
        center, scale = numbers.mean(), numbers.std()
        table[numbers.columns] = (numbers - center) / scale
        filled = fill(table)
        filled[numbers.columns] = filled[numbers.columns] * scale + center
        return filled

    return scaled


def on_indicators(imputer):
    """scikit-learn's imputers get a label as indicators, of which the highest is chosen."""

    def fill(gappy):
        parts = {
            name: pd.get_dummies(y, dtype=float).where(y.notna(), axis=0)
            if y.dtype == "category"
            else y.to_frame()
            for name, y in gappy.items()
        }
        wide = pd.concat(parts, axis=1)
        wide.iloc[:] = imputer.fit_transform(wide.to_numpy())
        filled = gappy.copy()
        for name, y in gappy.items():
            filled[name] = wide[name].idxmax(axis=1) if y.dtype == "category" else wide[name][name]
        return filled

    return fill


def datafiller_series(gappy, interpolated=15):
    """It needs even dates, which a profile is given."""
    dated = isinstance(gappy.index, pd.DatetimeIndex)
    table = gappy if dated else gappy.set_axis(pd.date_range("2000", periods=len(gappy)))
    even = table.asfreq(table.index.diff().median())
    imputer = TimeSeriesImputer(
        lags=(-1, 1), interpolate_gaps_less_than=interpolated, add_time_features=dated, rng=0
    )
    inputs = min(20, 3 * table.shape[1])
    return imputer(even, n_nearest_features=inputs).loc[table.index].set_axis(gappy.index)


_SHARED = {
    "KNNImputer": on_indicators(KNNImputer()),
    "IterativeImputer": on_indicators(IterativeImputer()),
}
_FOREST = ExtraTreesRegressor(30, max_features=0.5, min_samples_leaf=2, random_state=0)
SERIES = {
    "linear": lambda gappy: gappy.interpolate("index", limit_direction="both"),
    **_SHARED,
    "datafiller": datafiller_series,
    "two-stage LightGBM": lightgbm_peers.two_stage,
}
ROWS = {
    **_SHARED,
    "extra trees": on_indicators(IterativeImputer(_FOREST, max_iter=3)),
    "datafiller": lambda gappy: MultivariateImputer(rng=0)(gappy),
    "LightGBM per column": lightgbm_peers.per_column,
}
SERIES, ROWS = ({name: standardised(fill) for name, fill in own.items()} for own in (SERIES, ROWS))
