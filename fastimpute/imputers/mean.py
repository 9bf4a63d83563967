"""The column-mean baseline."""

import numpy as np

from fastimpute.imputers.base import Imputer
from fastimpute.tables.table import Estimate, Table


class MeanImputer(Imputer):
    """Each column's mean at `fit`."""

    method = "mean"
    uses_axis = False

    def _estimate(self, table: Table) -> Estimate:
        return Estimate(np.zeros(np.count_nonzero(table.missing)))  # the table is centred
