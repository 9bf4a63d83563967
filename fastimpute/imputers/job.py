"""Some rows on their way through an imputer, and the way from an estimate to their fills."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fastimpute.engine.screening import Screened
from fastimpute.imputers import constraints
from fastimpute.imputers.assembly import assemble
from fastimpute.imputers.draws import draws_around
from fastimpute.imputers.schema import Schema, contradicted
from fastimpute.kernels.columns import summarise
from fastimpute.kernels.limits import ColumnLimits
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.kinds.base import Variable
from fastimpute.methods.error_paths import ErrorPaths
from fastimpute.tables.fills import Fills
from fastimpute.tables.intake import Intake
from fastimpute.tables.table import Estimate, StandardTable

# Draws behind the bounds of a total: fewer on a large table, and a few million cells at a time.
_MOST_DRAWS, _FEWEST_DRAWS, _CELLS_IN_ALL, _CELLS_AT_ONCE = 400, 80, 2**25, 2**21


@dataclass
class Job:
    """`fitted` is the table that the method learnt from, if these are its rows."""

    intake: Intake
    screened: Screened
    schema: Schema
    method: str
    level: float
    replaces_faults: bool
    fitted: StandardTable | None = None
    _variables: dict[int, Variable] = field(default_factory=dict)

    def variable(self, j: int) -> Variable:
        if j not in self._variables:
            self._variables[j] = self.schema.variable(self.screened.levelled, self.intake.axis, j)
        return self._variables[j]

    @cached_property
    def lifted(self) -> list[int]:
        """The columns whose readings contradict their inferred kind."""
        schema, lifted = self.schema, []
        for j in () if self.fitted else schema.refutable:
            if (row := schema.kinds[j].contradiction(self.variable(j))) is not None:
                if schema.is_declared[j]:
                    stamp = self.intake.sorted_stamps()[row]
                    raise contradicted(schema.kinds[j], self.variable(j), row, stamp)
                lifted.append(j)
        return lifted

    @cached_property
    def table(self) -> StandardTable:
        if self.fitted:
            return self.fitted
        schema, kinds = self.schema, self.schema.kinds
        encoded = {j: kinds[j].encode(self.variable(j)) for j in schema.special if kinds[j].encoded}
        standard = schema.encoding.standardised(self.screened.levelled, encoded)
        return schema.table(standard, self.intake.axis)

    @cached_property
    def limits(self) -> ColumnLimits:
        """Those of the fit, having seen these readings too."""
        readings, limits = self.screened.readings, self.schema.limits
        if self.fitted:
            return limits
        summary = self.intake.summary if readings is self.intake.values else summarise(readings)
        seen = np.fmin(limits.seen[0], summary.low), np.fmax(limits.seen[1], summary.high)
        return limits._replace(seen=np.array(seen))

    def is_reading(self, fills: Fills) -> Bools:
        return ~np.isnan(self.intake.values[fills.rows, fills.columns])

    def fills(self, estimate: Estimate) -> tuple[Fills, Floats]:
        """Also returns how far those of each column lie outside its readings."""
        intake, screened, schema = self.intake, self.screened, self.schema
        given = screened.levelled, self.table, estimate, schema, self.variable, self.lifted
        fills = assemble(*given, self.method, self.level)
        if (absent := intake.container.absent) is not None:
            fills = fills.take(~absent[fills.rows, fills.columns])
        constraints.restore_steps(fills, screened.findings, self.level)
        if screened.readings is not intake.values and not self.replaces_faults:
            fills = fills.take(~self.is_reading(fills))
        furthest = constraints.apply_limits(fills, self.limits, screened.readings)
        constraints.apply_relations(fills, schema, screened.readings)
        if intake.is_integer.any():
            constraints.round_whole(fills, intake.is_integer, self.limits.declared)
        return fills, furthest

    def redrawn(self, estimate: Estimate, errors: ErrorPaths, kept: Fills) -> Iterator[Floats]:
        """Batches of draws for the `kept` fills, around them wherever they were overruled."""
        cells, width = max(len(estimate.values), 1), len(self.schema.columns)
        count = int(np.clip(_CELLS_IN_ALL // cells, _FEWEST_DRAWS, _MOST_DRAWS))
        size = int(np.clip(_CELLS_AT_ONCE // cells, 1, count))
        for batch in range(1, 1 + -(-count // size)):
            draws = draws_around(estimate, self.table, errors, size, batch)
            fills = self.fills(replace(estimate, draws=draws))[0]
            own = np.searchsorted(fills.cells(width), kept.cells(width))
            assert fills.draws is not None
            yield fills.draws[:, own] + (kept.values - fills.values[own])
