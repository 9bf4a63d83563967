"""The faults of a table, and the way between its levels and those that the models know."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fastimpute.faults.sensor import Fault, Step
from fastimpute.kernels.faults.thresholds import Thresholds
from fastimpute.kernels.policy import Floats, Ints


class Unconfirmed(NamedTuple):
    """A column was down from `start` to `end`, and may have risen by `size` with a neighbour.

    It is `likely` to have, if the neighbours that were read did.
    """

    column: int
    start: float
    end: float
    size: float
    likely: bool = False


class Findings(NamedTuple):
    """`faults` are in order of column and row. `steps` are those to level, on the axis `at`."""

    at: Floats
    faults: list[Fault]
    steps: Sequence[Step] = ()
    unconfirmed: Sequence[Unconfirmed] = ()

    def level(self, values: Floats) -> None:
        """Take the steps out of `values` (rows, columns), in place."""
        for j, steps in _by_column(self.steps).items():
            values[:, j] -= _shifts(steps, self.at)[0]

    def restore(self, rows: Ints, columns: Ints) -> tuple[Floats, Floats]:
        """What to add to the fills of these cells, and to their variances.

        Where two levels are possible, a third of the squared distance lets 95% bounds reach both.
        """
        shift, variance = np.zeros((2, len(rows)))
        for j, steps in _by_column(self.steps).items():
            cells = np.flatnonzero(columns == j)
            shift[cells], variance[cells] = _shifts(steps, self.at[rows[cells]])
        rises, counts, largest = np.zeros((3, len(rows)))
        cells_of = cache(lambda j: np.flatnonzero(columns == j))
        for j, start, end, size, likely in self.unconfirmed:
            at = self.at[rows[cells_of(j)]]
            cells = cells_of(j)[(start < at) & (at < end)]
            rises[cells] += size * likely
            counts[cells] += likely
            largest[cells] = np.maximum(largest[cells], abs(size))
        return shift + rises / np.maximum(counts, 1), variance + largest**2 / 3


def _by_column(steps: Sequence[Step]) -> dict[int, list[Step]]:
    columns: dict[int, list[Step]] = {}
    for step in sorted(steps):
        columns.setdefault(step.column, []).append(step)
    return columns


def _shifts(steps: list[Step], at: Floats) -> tuple[Floats, Floats]:
    """One column's height above the level that the models know, and its variance inside a step."""
    before, after, size, past = np.array([step[1:5] for step in steps]).T
    k = np.maximum(np.searchsorted(before, at) - 1, 0)
    passed = np.clip((at - before[k]) / (after - before)[k], 0, 1)
    shift = (size.cumsum() - size - size @ past)[k] + passed * size[k]
    distance = (passed > 0) * (passed < 1) * size[k] * np.maximum(passed, 1 - passed)
    # Steps that cancel must leave the readings after them exactly as they were.
    return np.where(abs(shift) > 1e-12 * abs(size).sum(), shift, 0), distance**2 / 3


def unconfirmed_by(
    steps: Sequence[Step], usual: Thresholds, values: Floats, at: Floats
) -> list[Unconfirmed]:
    """Where the neighbours of these steps were down, and have not shown whether they moved."""
    found = []
    for step in (step for step in steps if step.unconfirmed_for):
        j, end, later = step.column, step.after + step.unconfirmed_for, at >= step.after
        for k, response in zip(usual.neighbours[j].tolist(), usual.responses[j], strict=True):
            read = ~np.isnan(values[:, k]) if end == np.inf else later & False
            if response and not read[later].any():
                found.append(Unconfirmed(k, step.before, end, step.size * response, step.shared))
            elif response and not read[~later].any():
                found.append(Unconfirmed(k, -np.inf, step.after, step.size * response))
    return found
