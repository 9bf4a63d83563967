"""Bounds from the variance of each fill's error."""

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.tables.normal import normal_quantile
from fastimpute.tables.table import Estimate


def normal_estimate(values: Floats, variances: Floats, level: float) -> Estimate:
    """Normal bounds around the values. `variances` is used up."""
    margins = np.sqrt(variances, out=variances)
    margins *= normal_quantile(level)
    return Estimate(values, values - margins, np.add(values, margins, out=margins))
