"""Single instruments with their inputs, as the regression study takes them."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from fastimpute.experiments.dataset import Dataset
from fastimpute.experiments.studies.protocol import evenly
from fastimpute.tables.axis import axis_of

_MOST_SERIES = 6
_YEAR = 365.25
_TRENDING_SHARE, _PERIODIC_SHARE = 0.5, 0.25
_PERSISTENT = 0.8


def kind_of(series: pd.Series) -> str:
    """Name a series by the shares of its variance in a quadratic trend and a yearly cycle."""
    series = series.dropna()
    days, values = axis_of(series.index).at, series.to_numpy() - series.mean()
    time, angle = (days - days.mean()) / days.std(), 2 * np.pi * days / _YEAR
    waves = [wave(k * angle) for k in (1, 2) for wave in (np.sin, np.cos)]
    factors = np.column_stack([np.ones(len(days)), time, time**2, *waves])
    parts = factors * np.linalg.lstsq(factors, values)[0]
    trend, season = (part.sum(axis=1).var() / values.var() for part in np.hsplit(parts, [3]))
    if season > max(trend, _PERIODIC_SHARE):
        return "periodic"
    return "trending" if trend > _TRENDING_SHARE else "irregular"


def _at_readings(table: pd.DataFrame, name: Hashable, inputs: list[Hashable]) -> pd.DataFrame:
    """The rows in which the instrument was read, so that only hidden readings are filled.

    Of an input such as rain, one day says little about a week, so its mean since the last
    reading is taken.
    """
    read = table[name].notna().to_numpy()
    series = table.loc[read, [name, *inputs]]
    since = table[inputs].select_dtypes("number").groupby(read.cumsum() - read).mean()
    since = since.iloc[: len(series)].set_axis(series.index)
    with np.errstate(all="ignore"):
        fleeting = since.columns[since.corrwith(series[since.columns]) < _PERSISTENT]
    series[fleeting] = since[fleeting]
    return series


def instrument_series(
    dataset: Dataset, table: pd.DataFrame, *, every: bool
) -> dict[Hashable, pd.DataFrame]:
    """Six sensors, or `every` one, each beside the drivers or else beside the other columns."""
    if axis_of(dataset.index).kind != "time":
        raise ValueError("The regression study needs dates, for the season and the elapsed time.")
    names = list(dataset.columns[dataset.sensors])
    return {
        name: _at_readings(table, name, dataset.drivers or list(dataset.columns.drop([name])))
        for name in (names if every else evenly(names, _MOST_SERIES))
    }
