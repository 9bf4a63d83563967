"""A table on its way through the pipeline, and what a step of the pipeline is."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from fastimpute.engine.schema import Schema
from fastimpute.faults.detector import Fault, Findings, Review
from fastimpute.kernels.cell_rules import ColumnLimits
from fastimpute.kernels.columns import copy_of
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.base import Kind, Variable
from fastimpute.methods.base import FillMethod, Model
from fastimpute.methods.error_paths import ErrorPaths
from fastimpute.tables.fills import Fills
from fastimpute.tables.sites import Sites
from fastimpute.tables.table import StandardTable, Table

Goal = Literal["check", "fit", "fill"]
_LARGE = 2**22  # cells, from which a copy of the table is held only while it is in use


@dataclass
class Job:
    """The `table`, what the user asks of it, and what the steps so far have made of it.

    `model` fills the standardised table: it is the `method`, unless many short sites share it.
    `labels` names the codes of each label column, and `is_integer` marks integer dtypes.
    `known` has each site's number at `fit`, or -1. Cells that are `absent` only pad the table,
    and rows that are `borrowed` belong to other partitions; neither needs a fill.
    `warnings` and `remarks` become the result's notes, and the first are also raised.
    """

    method: FillMethod
    model: Model
    schema: Schema
    table: Table
    goal: Goal
    labels: dict[Hashable, list[Any]]
    is_integer: Bools
    row_name: Callable[[int], str] = str
    review: Review = field(default_factory=Review)
    sites: Sites | None = None
    known: Ints | None = None
    absent: Bools | None = None
    borrowed: Bools | None = None
    warnings: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    # The table less the readings that were set aside; and less its steps too.
    sound: Table = None  # type: ignore[assignment]
    levelled: Table = None  # type: ignore[assignment]
    faults: list[Fault] = field(default_factory=list)
    findings: Findings | None = None
    # The kinds, and the columns whose readings contradict their inferred kind.
    kinds: list[Kind] = field(default_factory=list)
    lifted: Sequence[int] = ()
    limits: ColumnLimits = None  # type: ignore[assignment]
    # What the model sees and says, and how its errors go together.
    standard: StandardTable = None  # type: ignore[assignment]
    estimate: Fills = None  # type: ignore[assignment]
    errors: ErrorPaths | None = None
    field_weights: Floats | None = None
    # The parts of a table of sites.
    parts: list[Any] = field(default_factory=list)
    # How many tables to draw on the way back, and which batch of such tables.
    draws: int = 0
    batch: int = 0
    variables: dict[int, Variable] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.sound is None:
            self.sound = self.levelled = self.table

    @property
    def is_later(self) -> bool:
        """Whether the steps were fitted on other rows."""
        return self.table.earlier is not None

    @property
    def is_sample(self) -> bool:
        """Whether the rows stand for all that there could be, as those of one series do not."""
        return not self.table.ordered or len(self.table.axis.seams) > 0

    @property
    def is_large(self) -> bool:
        return self.table.values.size >= _LARGE

    def variable(self, j: int) -> Variable:
        """Column j as its kind sees it."""
        if j not in self.variables:
            self.variables[j] = Variable.of(self.levelled, j, self.borrowed)
        return self.variables[j]

    def set_aside(self, faults: Sequence[Fault]) -> None:
        """List these faults. Those that are void steer no fill from here on."""
        self.faults = sorted([*self.faults, *faults])
        self.sound = self.levelled = without_void(self.sound, faults)

    def shelve_sound(self) -> None:
        if self.is_large and self.sound is not self.table:
            self.sound.shelve(partial(_sound_values, self.table, self.faults))

    def is_reading(self, fills: Fills) -> Bools:
        return ~np.isnan(self.table.values[fills.rows, fills.columns])

    def wanted(self, fills: Fills) -> Fills:
        """Without the fills of padding, of borrowed rows and of faulty readings that are kept."""
        unwanted = []
        if self.absent is not None:
            unwanted.append(self.absent[fills.rows, fills.columns])
        if self.borrowed is not None:
            unwanted.append(self.borrowed[fills.rows])
        if self.sound is not self.table and self.method.faults == "keep":
            unwanted.append(self.is_reading(fills))
        return fills.take(~np.any(unwanted, axis=0)) if unwanted else fills


@dataclass
class Step:
    """One stage of a fill. Its fields are all that it learns at `fit`.

    Rows go `forward` through the steps to the model, and its fills come `backward` through them.
    """

    @classmethod
    def fit(cls, job: Job) -> Self:
        """Learn from the job, and take it forward."""
        step = cls()
        step.forward(job)
        return step

    def forward(self, job: Job) -> None:
        """Add this step's part to the job. Many threads may call this, so it changes no field."""

    def backward(self, job: Job, fills: Fills) -> Fills:
        """The `fills` of the later steps, with this one's rule applied. It may change them."""
        return fills


def sensor_jobs(job: Job) -> list[Job]:
    """The jobs that took the steps of one site: those of the parts, or else the job itself."""
    return [part.job for part in job.parts] or [job]


def without_void(table: Table, faults: Sequence[Fault]) -> Table:
    """The table less its void readings; the same table if there are none."""
    has_void = any(fault.void for fault in faults)
    return table.with_values(_sound_values(table, faults)) if has_void else table


def _sound_values(table: Table, faults: Sequence[Fault]) -> Floats:
    values = copy_of(table.values)
    for fault in faults:
        if fault.void:
            values[fault.start : fault.end + 1, fault.column] = np.nan
    return values
