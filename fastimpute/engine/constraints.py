"""The steps that constrain fills on their way back. No method applies any of these itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from fastimpute.engine import notes
from fastimpute.engine.field import is_enclosed
from fastimpute.engine.job import Job, Step
from fastimpute.engine.schema import Schema
from fastimpute.faults.detector import Findings
from fastimpute.kernels.cell_rules import (
    ColumnLimits,
    DeclaredRules,
    hold_within,
    measure_gaps,
    settle_fills,
)
from fastimpute.kernels.policy import Bools, Floats, as_array
from fastimpute.kernels.threads import chunks, over_rows
from fastimpute.kinds.base import Kind
from fastimpute.kinds.relations import Relations, learn_relations
from fastimpute.methods.base import FillMethod
from fastimpute.tables.fills import UNFILLED, WEAK, Fills
from fastimpute.tables.gaps import gap_limit
from fastimpute.tables.limits import learn_limits, no_limits
from fastimpute.tables.normal import normal_quantile, truncated_quantiles

_NOTHING = np.empty(0)
_CELLS_AT_ONCE = 2**18


@dataclass
class UserRules(Step):
    """What the user declares comes last: limits, integer dtypes, `max_gap` and `edges`.

    Faults count as missing here, so a frozen run does not cut a long gap in two.
    """

    def forward(self, job: Job) -> None:
        gap_limit(job.method.max_gap, job.schema.axis_kind)  # refuses a bad one before the work

    def backward(self, job: Job, fills: Fills) -> Fills:
        table, method = job.sound, job.method
        rules = declared_rules(method, job.schema, _whole_columns(job))
        if rules.is_whole.any() or np.isfinite(rules.limits).any():
            settle_fills(rules, fills.columns, fills.values, *_bounds_of(fills))
            for draw in () if fills.draws is None else fills.draws:
                settled = as_array(draw)  # a copy, if the draws are not in C order
                settle_fills(rules, fills.columns, settled, _NOTHING, _NOTHING)
                draw[:] = settled
        if method.max_gap is None and not table.ordered:
            return fills

        too_long = np.empty(len(fills.rows), bool)
        reach = np.empty(len(fills.rows), np.int64)
        given = as_array(table.values), as_array(table.axis.at), table.starts, table.history()
        measure_gaps(rules, *given, fills.rows, fills.columns, too_long, reach)
        if job.schema.field is not None:  # a lost epoch between others is past no end
            reach[is_enclosed(job)[fills.columns]] = 0
        if method.max_gap is not None:
            fills.leave(too_long)
            job.remarks += notes.on_long_gaps(too_long, method.max_gap)
        if table.ordered:
            fills.extrapolated = reach > 0
            if rules.leaves_edges:
                fills.leave(fills.extrapolated)
            cells = (fills.extrapolated & (fills.source != UNFILLED)).nonzero()[0]
            furthest = np.zeros(len(table.columns), np.int64)
            np.maximum.at(furthest, fills.columns[cells], reach[cells])
            job.warnings += notes.on_ends(
                furthest * (job.table.summary.readings > 0), table.columns
            )
        return fills


def declared_rules(method: FillMethod, schema: Schema, is_whole: Bools) -> DeclaredRules:
    rows, days = gap_limit(method.max_gap, schema.axis_kind)
    leaves_edges = bool(method.edges == "leave" and schema.ordered)
    return DeclaredRules(schema.limits, is_whole, rows, days, leaves_edges)


def _whole_columns(job: Job) -> Bools:
    """A gap turns a column of integers into floats, so one that held integers at `fit` counts
    too, until a reading has a fraction."""
    is_whole = job.is_integer.copy()
    for j in (job.schema.is_integer > is_whole).nonzero()[0].tolist():
        is_whole[j] = not (job.sound.values[:, j] % 1 > 0).any()
    return is_whole


def _bounds_of(fills: Fills, cells: slice = slice(None)) -> tuple[Floats, Floats]:
    if fills.lower is None or fills.upper is None:
        return _NOTHING, _NOTHING
    return fills.lower[cells], fills.upper[cells]


@dataclass
class OrdersAndSums(Step):
    """Keep the relations that every read row obeys. The less certain of two fills gives way, and
    bounds only widen, since a relation may yet break. An order yields to fills that are sure."""

    relations: Relations

    @classmethod
    def fit(cls, job: Job) -> Self:
        if not job.method.infers or job.method.kinds == "continuous":
            return cls(Relations.none(len(job.kinds)))
        is_additive = [kind.additive for kind in job.kinds]
        related = job.schema.is_sensor & (job.schema.spread > 0) & is_additive
        if job.schema.field is not None:  # that one epoch lies above another is no rule
            related &= np.isnan(job.schema.field)
        return cls(learn_relations(job.sound.values, np.flatnonzero(related)))

    @property
    def has_any(self) -> bool:
        return len(self.relations.orders) + len(self.relations.signs) > 0

    def backward(self, job: Job, fills: Fills) -> Fills:
        if not self.has_any or not len(fills.rows):
            return fills
        readings = job.sound.values
        holding = cache(lambda: self.relations.unbroken(readings))
        for block in chunks(len(readings), _CELLS_AT_ONCE // readings.shape[1] + 1):
            cells = slice(*fills.rows.searchsorted((block.start, block.stop)))
            where = fills.rows[cells] - block.start, fills.columns[cells]
            for part in (fills.values, *(() if fills.draws is None else fills.draws)):
                values = readings[block].copy()
                values[where] = part[cells]
                if self.relations.are_strained(values):
                    sd = np.full(values.shape, np.nan)
                    sd[where] = (
                        job.schema.spread[where[1]]
                        if fills.sd is None
                        else np.nan_to_num(fills.sd[cells])
                    )
                    strained = holding().crossed(values)
                    enforce(holding(), values, sd, job.schema, job.kinds, job.limits.seen)
                    if part is fills.values:
                        yielded = holding().crossed(values)
                        job.remarks += notes.on_orders(
                            holding().orders, strained, yielded, job.schema
                        )
                    part[cells] = values[where]
        if fills.lower is not None and fills.upper is not None:
            np.minimum(fills.lower, fills.values, out=fills.lower)
            np.maximum(fills.upper, fills.values, out=fills.upper)
        return fills


def enforce(
    relations: Relations,
    values: Floats,
    sd: Floats,
    schema: Schema,
    kinds: Sequence[Kind],
    seen: Floats,
) -> None:
    """Move the fills among `values`, each by its variance. `sd` is NaN for a reading.

    An intermittent column that is off moves only if nothing else can, and no sum is met by making
    a share negative.
    """
    is_off = np.array([kind.bounded for kind in kinds]) & (values == 0)
    freedom = np.nan_to_num((sd + 1e-9 * schema.spread) ** 2 * np.where(is_off, 1e-9, 1))
    floors = np.maximum(np.where(seen[0] >= 0, 0, -np.inf), schema.limits[0])
    relations.enforce(values, np.nan_to_num(sd), freedom, np.array([floors, schema.limits[1]]))


@dataclass
class Limiting(Step):
    """Hold fills, bounds and draws within the limits: those declared, and those inferred."""

    limits: ColumnLimits

    @classmethod
    def fit(cls, job: Job) -> Self:
        is_free = job.schema.is_sensor & [not kind.bounded for kind in job.kinds]
        given = job.sound.values, job.sound.summary, job.schema.limits
        job.limits = learn_limits(*given, is_free, not job.is_sample)
        return cls(job.limits)

    def forward(self, job: Job) -> None:
        (low, high), summary = self.limits.seen, job.sound.summary
        seen = np.array([np.fmin(low, summary.low), np.fmax(high, summary.high)])
        job.limits = self.limits._replace(seen=seen)

    def backward(self, job: Job, fills: Fills) -> Fills:
        readings = job.sound.values
        if fills.draws is not None:
            _truncate_draws(fills, fills.draws, job.limits, readings)

        def hold(cells: slice) -> Floats:
            where = fills.rows[cells], fills.columns[cells]
            furthest = np.zeros(readings.shape[1])
            parts = fills.values[cells], *_bounds_of(fills, cells)
            hold_within(job.limits, readings, *where, *parts, furthest)
            return furthest

        furthest = over_rows(hold, fills.rows.shape)
        job.warnings += notes.on_far_fills(np.max(furthest, axis=0), job)
        job.warnings += notes.on_empty(fills, job)
        return fills


def _truncate_draws(fills: Fills, draws: Floats, limits: ColumnLimits, readings: Floats) -> None:
    """Draw again within the limits, from a normal distribution like the others. Clipping would
    pile draws on a limit, which is right only where the readings pile there too."""
    low, high = no_limits(len(fills.rows))
    where = fills.rows, fills.columns
    hold_within(
        limits, readings, *where, fills.values.copy(), low, high, np.zeros(len(limits.seen[0]))
    )
    which, cells = np.nonzero((draws < low) | (draws > high))
    if not len(cells):
        return
    drawn, low, high, columns = draws[which, cells], low[cells], high[cells], fills.columns[cells]
    mean, clipped = fills.values[cells], drawn.clip(low, high)
    is_piled = (clipped == limits.seen[:, columns]).any(axis=0)
    sd = np.sqrt(np.mean((draws[:, cells] - mean) ** 2, axis=0))
    shares = np.abs(drawn - clipped) / sd * 1e4 % 1  # as random as the draw itself
    draws[which, cells] = np.where(
        is_piled, clipped, truncated_quantiles(mean, sd, low, high, shares)
    )


@dataclass
class Levels(Step):
    """Put back the steps that were taken out for the models, and mark the weak fills."""

    def backward(self, job: Job, fills: Fills) -> Fills:
        fills = job.wanted(fills)
        if job.findings and (job.findings.steps or job.findings.doubts):
            _restore_steps(fills, job.findings, job.method.level)
        if fills.sd is not None and fills.weak is not None:
            fills.weak |= fills.sd > WEAK * job.schema.spread[fills.columns]
            job.remarks += notes.on_weak(fills, job.schema)
        return fills


def _restore_steps(fills: Fills, findings: Findings, level: float) -> None:
    shift, variance = findings.restore(fills.rows, fills.columns, fills.values)
    cells = np.flatnonzero((shift != 0) | (variance > 0))
    values, shift, sd = fills.values[cells], shift[cells], np.sqrt(variance[cells])
    for side, bound in ((-1, fills.lower), (1, fills.upper)):
        if bound is not None:
            margin = np.hypot(bound[cells] - values, normal_quantile(level) * sd)
            bound[cells] = values + shift + side * margin
    if fills.sd is not None:
        fills.sd[cells] = np.hypot(fills.sd[cells], sd)
    if fills.draws is not None:
        fills.draws[:, cells] += shift
    fills.values[cells] += shift
