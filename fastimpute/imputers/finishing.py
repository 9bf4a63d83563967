"""From a method's estimate to the result: the gaps that are left after all, and the notes."""

from functools import partial

import numpy as np

from fastimpute.engine import notes
from fastimpute.engine.result import Imputation
from fastimpute.engine.review import REPLACED
from fastimpute.imputers import constraints
from fastimpute.imputers.explanation import Explanation
from fastimpute.imputers.job import Job
from fastimpute.kinds.recognition import Kinds
from fastimpute.methods.error_paths import ErrorPaths
from fastimpute.tables.fills import UNFILLED, Fills
from fastimpute.tables.gaps import MaxGap, gap_limit, spans_of
from fastimpute.tables.table import Estimate


def _leave_long_gaps(job: Job, fills: Fills, max_gap: MaxGap) -> list[str]:
    """A faulty reading bridges no gap."""
    schema, spans = job.schema, spans_of(job.screened.readings)
    width = len(schema.columns)
    spans = spans.take(np.searchsorted(spans.rows * width + spans.columns, fills.cells(width)))
    too_long = constraints.too_long(
        spans, job.intake.axis, schema, gap_limit(max_gap, schema.axis_kind)
    )
    fills.leave(too_long)
    return list(notes.on_long_gaps(too_long, max_gap))


def _mark_edges(job: Job, fills: Fills, edges: str) -> list[str]:
    reach = constraints.past_the_ends(fills, job.screened.readings, job.schema, job.intake.axis)
    fills.extrapolated = reach > 0
    if edges == "leave":
        fills.leave(fills.extrapolated)
    return list(notes.on_ends(fills, reach, job.schema, job.intake.summary.readings))


def _marked_as_replaced(job: Job, fills: Fills) -> Fills:
    """A faulty reading that got no fill stays."""
    is_reading, is_filled = job.is_reading(fills), fills.source != UNFILLED
    fills.source[is_reading], fills.names = len(fills.names), (*fills.names, REPLACED)
    return fills.take(~is_reading | is_filled)


def finish(
    job: Job,
    estimate: Estimate,
    errors: ErrorPaths | None,
    max_gap: MaxGap,
    edges: str,
    kinds: Kinds,
) -> Imputation:
    intake, screened, schema = job.intake, job.screened, job.schema
    fills, furthest = job.fills(estimate)
    estimate.lower = estimate.upper = estimate.draws = None  # the fills hold them now
    warned = [*intake.notes, *estimate.notes, *notes.on_lifted(job.lifted, schema)]
    warned += notes.on_faults(screened.faults, schema, job.replaces_faults)
    warned += notes.on_far_fills(furthest, job.limits.seen, schema)
    warned += notes.on_empty(fills, schema, intake.summary.readings)
    asked = [] if max_gap is None else _leave_long_gaps(job, fills, max_gap)
    if schema.ordered:
        warned += _mark_edges(job, fills, edges)
    if job.replaces_faults and screened.readings is not intake.values:
        fills = _marked_as_replaced(job, fills)
    notes.warn_of(warned)
    explanation = Explanation(
        intake=intake,
        schema=schema,
        lifted=job.lifted,
        found=screened.faults,
        replaced=job.replaces_faults,
        untested=(screened, kinds) if screened.findings is None else None,
        by_method=estimate.per_column,
        usual_sd=estimate.usual_sd,
        per_gap=estimate.per_gap,
        no_draws=estimate.no_draws,
        redrawn=None if errors is None else partial(job.redrawn, estimate, errors),
    )
    said = [*warned, *asked, *notes.on_weak(fills, schema), *notes.on_unused(schema)]
    said += notes.on_skipped_rows(intake.axis)
    return Imputation(intake, fills, explanation, job.method, job.level, said)
