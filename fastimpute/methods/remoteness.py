"""What a series means for the methods that take rows as independent.

Their models err more deep in a long gap or after the end of the record, and their draws lack the
memory that makes the mean of a gap uncertain.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.messages import Message, Option
from fastimpute.tables.table import StandardTable

# Below this correlation of successive rows, or this many standard errors of it, draws still cover.
_LEAST_MEMORY, _SIGNIFICANT = 0.2, 3.0


class Extent(NamedTuple):
    """The rows at `fit`: their number, and their ends on the axis."""

    rows: int
    start: float
    end: float

    def remoteness(self, table: StandardTable) -> Floats:
        """Per gap: 0 next to a reading, rising to 1 at a twentieth of the record or outside it."""
        if not table.ordered:
            return np.zeros(len(table.gaps[0]))
        (rows, _, before, after), at = table.spans, table.axis.at
        if table.axis.kind == "rows" and len(at) != self.rows:
            return np.ones(len(rows))
        depth = np.minimum(
            np.where(before < 0, np.inf, rows - before), np.where(after < 0, np.inf, after - rows)
        )
        depth[(at[rows] < self.start) | (at[rows] > self.end)] = np.inf
        return np.asarray(np.minimum(np.log(depth) / np.log(max(self.rows / 20, 2)), 1))

    def refusal_to_draw(self, table: StandardTable, method: str) -> Message | None:
        """Why these gaps must not be drawn row by row, if one is in a column with a memory."""
        memory = (1 - table.variogram.gamma[0]) * (table.n_labels == 0) * table.ordered
        is_serial = memory > max(_LEAST_MEMORY, _SIGNIFICANT / np.sqrt(max(self.rows, 1)))
        if not len(serial := np.flatnonzero(is_serial & table.missing.any(axis=0))):
            return None
        return Message(
            f"Column {table.columns[serial[0]]!r} is a series, but {method} draws each row alone, "
            "so intervals pooled from its imputations would be far too narrow. Use ",
            Option("method", "auto"),
            " with ",
            Option("n_imputations"),
            ", or pass ",
            Option("ordered", False),
            " if the rows are separate cases.",
        )


def extent_of(table: StandardTable) -> Extent:
    return Extent(len(table.values), float(table.axis.at[0]), float(table.axis.at[-1]))
