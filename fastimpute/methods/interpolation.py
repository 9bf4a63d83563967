"""Baselines that draw a curve through each column's own readings."""

import numpy as np

from fastimpute.imputers.base import Imputer
from fastimpute.tables.gaps import interpolate, spans_of
from fastimpute.tables.table import Estimate, StandardTable


class LinearImputer(Imputer):
    """A straight line along the axis across each gap, level past the ends."""

    method = "linear"
    needs_order = True

    def _estimate(self, table: StandardTable) -> Estimate:
        return Estimate(interpolate(table.values, table.axis.at, spans_of(table.values)))


class SplineImputer(Imputer):
    """A natural cubic spline along the axis. Past the ends, the fallback holds the level."""

    method = "spline"
    needs_order = True

    def _estimate(self, table: StandardTable) -> Estimate:
        from scipy.interpolate import CubicSpline

        at, fills = table.axis.at, np.full_like(table.values, np.nan)
        for j, missing in enumerate(table.missing.T):
            if missing.any() and np.count_nonzero(~missing) > 1:
                readings = table.values[~missing, j]
                spline = CubicSpline(at[~missing], readings, bc_type="natural", extrapolate=False)
                fills[missing, j] = spline(at[missing])
        return Estimate(fills[table.missing])


class MeanImputer(Imputer):
    """Each column's mean at `fit`."""

    method = "mean"
    uses_axis = False

    def _estimate(self, table: StandardTable) -> Estimate:
        return Estimate(np.zeros(np.count_nonzero(table.missing)))  # the table is centred
