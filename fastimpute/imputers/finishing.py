"""From a method's estimate to the result."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastimpute.imputers import constraints, notes
from fastimpute.imputers.assembly import assemble, completed
from fastimpute.imputers.explanation import Explanation
from fastimpute.imputers.fallback import fall_back
from fastimpute.imputers.review import REPLACED
from fastimpute.imputers.schema import Schema
from fastimpute.imputers.screening import Screened
from fastimpute.kernels.columns import summarise
from fastimpute.kernels.limits import ColumnLimits
from fastimpute.kernels.policy import Bools
from fastimpute.kinds.base import Variable
from fastimpute.messages import Message, Option
from fastimpute.tables.fills import UNFILLED, Fills
from fastimpute.tables.gaps import Spans, gap_limit, spans_of
from fastimpute.tables.intake import Intake
from fastimpute.tables.result import Imputation
from fastimpute.tables.table import Estimate, Table

if TYPE_CHECKING:
    from fastimpute.imputers.base import Imputer


class Job(NamedTuple):
    """Some rows on their way through an imputer. The kinds of `lifted` columns do not hold here."""

    intake: Intake
    screened: Screened
    table: Table
    variable: Callable[[int], Variable]
    lifted: list[int]
    is_fit: bool


def _limits_for(job: Job, schema: Schema) -> ColumnLimits:
    """Those of the fit, having seen these readings too."""
    if job.is_fit:
        return schema.limits
    readings, seen = job.screened.readings, schema.limits.seen
    summary = job.intake.summary if readings is job.intake.values else summarise(readings)
    seen = np.array([np.fmin(seen[0], summary.low), np.fmax(seen[1], summary.high)])
    return schema.limits._replace(seen=seen)


def _is_reading(fills: Fills, intake: Intake) -> Bools:
    return ~np.isnan(intake.values[fills.rows, fills.columns])


def _marked_as_replaced(fills: Fills, intake: Intake) -> Fills:
    """A faulty reading that got no fill stays."""
    is_reading, is_filled = _is_reading(fills, intake), fills.source != UNFILLED
    fills.source[is_reading], fills.names = len(fills.names), (*fills.names, REPLACED)
    return fills.take(~is_reading | is_filled)


def _leave_gaps(imputer: "Imputer", job: Job, fills: Fills) -> list[str]:
    """Apply `max_gap` and `edges`, and say what was left."""
    schema, axis, said = imputer.schema_, job.intake.axis, []
    if imputer.max_gap is not None:
        # A faulty reading bridges no gap.
        spans, width = spans_of(job.screened.readings), len(schema.columns)
        own = np.searchsorted(
            spans.rows * width + spans.columns, fills.rows * width + fills.columns
        )
        limit = gap_limit(imputer.max_gap, schema.axis_kind)
        if (cells := constraints.too_long(Spans.take(spans, own), axis, schema, limit)).any():
            fills.leave(cells)
            said.append(
                Message("Gaps longer than ", Option("max_gap", imputer.max_gap), " are left.")
            )
    return said


def finish(imputer: "Imputer", job: Job, estimate: Estimate) -> Imputation:
    schema, level, replace = imputer.schema_, imputer.level, imputer.faults == "replace"
    intake, screened, table = job.intake, job.screened, job.table
    readings, counts = screened.readings, intake.summary.readings
    estimate = completed(estimate, imputer.has_bounds)
    fall_back(estimate, table, schema, level)
    fills = assemble(
        screened.levelled, table, estimate, schema, job.variable, job.lifted, imputer.method, level
    )
    constraints.restore_steps(fills, screened.findings, level)
    if readings is not intake.values and not replace:
        fills = fills.take(~_is_reading(fills, intake))
    limits = _limits_for(job, schema)
    furthest = constraints.apply_limits(fills, limits, readings)
    constraints.apply_relations(fills, schema.relations, schema, readings)
    if intake.is_integer.any():
        constraints.round_whole(fills, intake.is_integer, limits.declared)
    warned = [*intake.notes, *estimate.notes, *notes.on_lifted(job.lifted, schema)]
    warned += notes.on_faults(screened.faults, schema, replace)
    warned += notes.on_far_fills(furthest, limits.seen, schema)
    if not counts.all():
        warned += notes.on_empty(fills, schema, counts)
    asked = _leave_gaps(imputer, job, fills)
    if schema.ordered and (len(readings) > notes.FAR_ROWS or imputer.edges == "leave"):
        reach = constraints.past_the_ends(fills, readings, schema, intake.axis)
        if imputer.edges == "leave":
            fills.leave(reach > 0)
        fills.extrapolated = reach > 0
        warned += notes.on_ends(fills, reach, schema, counts)
    if readings is not intake.values and replace:
        fills = _marked_as_replaced(fills, intake)
    notes.warn_of(warned)
    explanation = Explanation(
        intake,
        schema,
        job.lifted,
        screened.faults,
        replace,
        (screened, imputer.kinds) if screened.findings is None else None,
        estimate.per_column,
        estimate.usual_sd,
        estimate.per_gap,
        estimate.no_draws,
    )
    said = [*warned, *asked, *notes.on_unused(schema)]
    return Imputation(intake, fills, explanation, imputer.method, level, said)
