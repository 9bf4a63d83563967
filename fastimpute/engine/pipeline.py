"""The steps of every fill, in order. Rows go down the list, and fills come back up it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from fastimpute.engine.constraints import Levels, Limiting, OrdersAndSums, UserRules
from fastimpute.engine.encoding import ColumnKinds, Encoding
from fastimpute.engine.field import BothAxes, DeadEpochs
from fastimpute.engine.job import Job, Step
from fastimpute.engine.modelling import Modelling
from fastimpute.engine.schema import Schema
from fastimpute.engine.screening import Faults, Screening
from fastimpute.kernels.cell_rules import History
from fastimpute.kernels.policy import Ints
from fastimpute.methods.base import FillMethod
from fastimpute.tables.axis import Axis
from fastimpute.tables.fills import Fills, unfilled
from fastimpute.tables.table import Table

# On the whole table, which comes sorted and with its logger codes blanked.
TABLE_STEPS: tuple[type[Step], ...] = (
    Screening,  # down: review, limits and flags set readings aside; up: mark those replaced
    DeadEpochs,  # down: set aside the epochs of a field that carry no signal
    UserRules,  # up: declared limits, whole numbers, and the gaps to leave
)
# Then on the table if it is of one site, and otherwise on each layout of its sites.
SENSOR_STEPS: tuple[type[Step], ...] = (
    Faults,  # down: recognise kinds, set faults aside, take steps out
    ColumnKinds,  # down: learn each kind, or lift it; up: mark fills where a column was never read
    OrdersAndSums,  # up: relations between columns
    Limiting,  # up: floors and ceilings
    BothAxes,  # up: fill across columns that are in order
    Levels,  # up: put steps back
    Encoding,  # down: to plain, standardised columns; up: back to each kind's values
    Modelling,  # the method, the fallback, and draws
)

SomeStep = TypeVar("SomeStep", bound=Step)
_NO_FILLS = unfilled(np.empty(0, np.int64), np.empty(0, np.int64))


@dataclass(eq=False)
class Pipeline:
    """All that a fit learns: the columns, each site's state at the end, and the steps."""

    schema: Schema
    history: History
    steps: list[Step]

    @classmethod
    def fit(cls, job: Job, kinds: Sequence[type[Step]]) -> Self:
        """Fit each step in turn. A check for faults stops once they are found."""
        steps = []
        for kind in kinds:
            steps.append(kind.fit(job))
            if job.goal == "check" and kind is Faults:
                break
        return cls(job.schema, job.levelled.ending(), steps)

    def continued(self, table: Table, known: Ints) -> Table:
        """Later rows with their history. `known` has each site's number at `fit`, or -1.

        Only rows that come after a site's end continue it. Others just know its `last` values.
        """
        axis, earlier = table.axis, History._make(part.take(known, 0) for part in self.history)
        is_dated = "rows" not in (self.schema.axis_kind, axis.kind)
        follows = (known >= 0) & is_dated & (axis.at[axis.starts[:-1]] > earlier.end)
        if not follows.all():
            earlier.last_at[~follows] = np.nan
            earlier.rows_since[~follows] = 0
        if (is_new := known < 0).any():
            earlier.last[is_new] = np.nan
            earlier.step[is_new] = axis.site_steps[is_new]
        return table.along(axis, table.ordered, earlier)

    def forward(self, job: Job) -> None:
        for step in self.steps:
            step.forward(job)

    def backward(self, job: Job) -> Fills:
        fills = _NO_FILLS
        for step in reversed(self.steps):
            fills = step.backward(job, fills)
        return fills

    def redrawn(self, job: Job, draws: int, batch: int) -> Fills:
        """The job's fills again, with a batch of draws. What there is to say has been said."""
        return self.backward(replace(job, draws=draws, batch=batch, warnings=[], remarks=[]))

    def complete(self, method: FillMethod) -> bool:
        """Learn from an older file's last rows what it lacked. False if it lacked nothing."""
        faults, schema = self.step(Faults), self.schema
        rows, faults.last_rows = faults.last_rows, None
        if rows is None or faults.detector is not None:
            return False
        table = Table(rows.values, Axis(rows.at, schema.axis_kind), schema.columns, schema.ordered)
        job = Job(method, method, schema, table, "fit", schema.labels, schema.is_integer)
        job.kinds, job.limits = self.step(ColumnKinds).kinds, self.step(Limiting).limits
        faults.learn_from(rows, job)
        self.step(Encoding).forward(job)
        self.step(Modelling).learn_from_tail(job)
        return True

    def step(self, kind: type[SomeStep]) -> SomeStep:
        return next(step for step in self.steps if isinstance(step, kind))
