"""Bounds from the variance of each fill's error."""

import numpy as np

from fastimpute.imputers.assembly import normal_quantile
from fastimpute.imputers.schema import Schema
from fastimpute.kernels.policy import Floats
from fastimpute.tables.table import Estimate, Table


def floors_of(schema: Schema) -> Floats:
    """Zero, standardised, for each column that seems unable to go below it.

    That is one whose lowest reading is zero, such as rain, or whose readings crowd just above
    zero, such as seepage.
    """
    used = schema.used
    low, high = schema.history[-2:, used]
    crowded = (low > 0) & (low < 0.02 * high) & (schema.center[used] < 0.4 * high)
    at_zero = schema.is_number[used] & ((low == 0) | crowded)
    return np.where(at_zero, -schema.center[used] / schema.scale[used], -np.inf)


def normal_estimate(
    table: Table, schema: Schema, values: Floats, variances: Floats, level: float
) -> Estimate:
    """Normal bounds around the values. `variances` is used up."""
    margins = np.sqrt(variances, out=variances)
    margins *= normal_quantile(level)
    parts = values, values - margins, np.add(values, margins, out=margins)
    floors = floors_of(schema)
    if np.isfinite(floors).any():
        floors[(table.values < floors - 1e-9).any(axis=0)] = -np.inf
        for part in parts:
            np.maximum(part, floors[table.gaps[1]], out=part)
    return Estimate(*parts)
