"""How far a gap is from the readings learnt from, for methods that take rows as independent.

In a series they are not: a model errs more deep in a long gap, or after the end of the record.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.columns import gap_ends
from fastimpute.kernels.policy import Floats
from fastimpute.tables.table import Table


class Extent(NamedTuple):
    """The rows at `fit`: their number, and their ends on the axis."""

    rows: int
    start: float
    end: float

    def remoteness(self, table: Table) -> Floats:
        """Per gap: 0 next to a reading, rising to 1 at a twentieth of the record or outside it."""
        rows, at = table.gaps[0], table.axis.at
        if table.axis.kind == "rows" and len(at) != self.rows:
            return np.ones(len(rows))
        before, after = gap_ends(table.values)
        depth = np.minimum(
            np.where(before < 0, np.inf, rows - before), np.where(after < 0, np.inf, after - rows)
        )
        depth[(at[rows] < self.start) | (at[rows] > self.end)] = np.inf
        return np.asarray(np.minimum(np.log(depth) / np.log(max(self.rows / 20, 2)), 1))


def extent_of(table: Table) -> Extent:
    return Extent(len(table.values), float(table.axis.at[0]), float(table.axis.at[-1]))
