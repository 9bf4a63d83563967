"""Generated series and gaps for tests."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import fastimpute
from fastimpute.tables.table import StandardTable


def wander(rng, rows, memory=0.97):
    """A stationary autoregression with unit variance."""
    steps = rng.standard_normal(rows + 200) * np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], steps)[200:]


def dated(columns, step="h"):
    frame = pd.DataFrame(columns)
    return frame.set_axis(pd.date_range("2023-03-01", periods=len(frame), freq=step))


def gaps_of(rows, length, period):
    """One gap of `length` in the middle of each `period`."""
    return ((np.arange(rows) - period // 2) % period < length) & (np.arange(rows) < rows - length)


def without(table, columns, rows):
    hidden = pd.DataFrame(False, table.index, table.columns)
    hidden.loc[table.index[rows], columns] = True
    return table.mask(hidden)


def fill(table, method="auto", **options):
    return fastimpute.impute(table, method, random_state=0, **options)


def covered(result, truth, column):
    return truth[column].between(result.lower[column], result.upper[column])


def fitted_state(imputer):
    """What the method of an imputer has learnt from a table of one site."""
    return imputer.pipeline_.steps[-1].fitted


def standard_table(values, axis, columns, **given):
    """A table for a method, whose values are taken as they are."""
    width = len(columns)
    plain = {"center": np.zeros(width), "scale": np.ones(width), "n_labels": np.zeros(width, int)}
    plain |= {"is_driver": np.zeros(width, bool), "origin": np.arange(width)}
    return StandardTable(
        values, axis, columns, **plain | {"variogram": None, "limits": None} | given
    )
