"""The faults of a table, and the way between its levels and those that the models know."""

from dataclasses import dataclass, field

import numpy as np

from fastimpute.faults.sensor import Fault, Step
from fastimpute.kernels.policy import Floats, Ints


@dataclass(frozen=True)
class Findings:
    """`faults` are in order of column and row. `steps` are those to level, on the axis `at`.

    `unconfirmed` holds, for each step that no neighbour could confirm, what it would have added
    to each of them.
    """

    at: Floats
    faults: list[Fault] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    unconfirmed: list[Step] = field(default_factory=list)

    def level(self, values: Floats) -> None:
        """Take the steps out of `values` (rows, columns), in place."""
        for step in self.steps:
            values[:, step.column] -= step.size * (_passed(step, self.at) - step.past)

    def restore(self, rows: Ints, columns: Ints) -> tuple[Floats, Floats]:
        """What to add to the fills of these cells, and to their variances.

        A step may have come at any time in a gap, so 95% bounds there reach both levels.
        """
        shift, variance = np.zeros((2, len(rows)))
        for step in self.steps:
            cells = np.flatnonzero(columns == step.column)
            passed = _passed(step, self.at[rows[cells]])
            shift[cells] += step.size * (passed - step.past)
            inside = (passed > 0) & (passed < 1)
            variance[cells] += inside * (step.size * np.maximum(passed, 1 - passed)) ** 2 / 3
        for step in self.unconfirmed:
            cells = np.flatnonzero(columns == step.column)
            beyond = (self.at[rows[cells]] > step.before) != step.past
            variance[cells] += beyond * step.size**2 / 3
        return shift, variance


def _passed(step: Step, at: Floats) -> Floats:
    return np.clip((at - step.before) / (step.after - step.before), 0, 1)
