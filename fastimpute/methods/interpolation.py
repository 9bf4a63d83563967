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
        from scipy.interpolate import CubicSpline

        at, fills = table.axis.at, np.full_like(table.values, np.nan)
        for j, missing in enumerate(table.missing.T):
            if missing.any() and np.count_nonzero(~missing) > 1:
                readings = table.values[~missing, j]
                spline = CubicSpline(at[~missing], readings, bc_type="natural", extrapolate=False)
                fills[missing, j] = spline(at[missing])
        return Fills(*table.gaps, fills[table.missing])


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
