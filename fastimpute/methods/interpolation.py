"""The baselines that use one column at a time: a line, a spline and the mean."""

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.methods.base import FillMethod, RowFiller
from fastimpute.tables.fills import Fills
from fastimpute.tables.gaps import interpolate
from fastimpute.tables.table import StandardTable, Table


class _Stateless(FillMethod[None]):
    def learn(self, table: StandardTable) -> None:
        return None


class Linear(_Stateless):
    """A straight line along the axis across each gap, level past the ends."""

    name = "linear"
    is_direct = True
    learns = False
    needs_order = True

    def estimate(self, fitted: None, table: StandardTable) -> Fills:
        return Fills(*table.gaps, self.fill_directly(table))

    def fill_directly(self, table: Table) -> Floats:
        return interpolate(table.values, table.axis.at, table.spans)


class Spline(_Stateless):
    """A natural cubic spline along the axis. Past the ends, the fallback holds the level."""

    name = "spline"
    needs_order = True

    def estimate(self, fitted: None, table: StandardTable) -> Fills:
        """One tridiagonal system gives the curvature at the readings of every column and site."""
        from scipy.linalg.lapack import dptsv

        is_read, fills = ~table.missing.T, np.full(len(table.gaps[0]), np.nan)
        inner = (table.spans.before >= 0) & (table.spans.after >= 0)
        if not inner.any():
            return Fills(*table.gaps, fills)
        columns, rows = is_read.nonzero()
        x, y = table.axis.at[rows], table.values.T[is_read]
        is_joined = (np.diff(columns) == 0) & (np.diff(table.axis.site_of[rows]) == 0)
        h = np.where(is_joined, np.diff(x), 1.0)
        bends = np.r_[False, is_joined[:-1] & is_joined[1:], False]  # the ends are straight
        diagonal, turns = np.r_[1, 2 * (h[:-1] + h[1:]), 1], np.r_[0, np.diff(np.diff(y) / h), 0]
        curvature = dptsv(diagonal, h * (bends[:-1] & bends[1:]), turns * bends)[2]
        rows, columns = table.gaps[0][inner], table.gaps[1][inner]
        i = is_read.cumsum().reshape(is_read.shape)[columns, rows] - 1  # the reading before
        b = (table.axis.at[rows] - x[i]) / h[i]
        bow = (1 - b) * b * ((2 - b) * curvature[i] + (1 + b) * curvature[i + 1]) * h[i] ** 2
        fills[inner] = y[i] + b * (y[i + 1] - y[i]) - bow
        return Fills(*table.gaps, fills)


class Mean(_Stateless):
    """Each column's mean at `fit`."""

    name = "mean"
    is_direct = True
    uses_axis = False

    def estimate(self, fitted: None, table: StandardTable) -> Fills:
        return Fills(*table.gaps, np.zeros(len(table.gaps[0])))  # the table is centred

    def fill_directly(self, table: Table) -> Floats:
        return table.summary.mean[table.gaps[1]]

    def row_filler(self, fitted: None) -> RowFiller:
        return _write_means


def _write_means(row: Floats, out: Floats) -> None:
    out[0] = 0.0
