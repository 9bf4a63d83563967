"""The last step of every fill: steps put back, then limits, relations, whole numbers and the gaps
that are to be left. No method applies any of these itself."""

from functools import cache

import numpy as np

from fastimpute.faults.detector import Findings
from fastimpute.imputers.schema import Schema
from fastimpute.kernels.limits import ColumnLimits, hold_within
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.threads import chunks, over_rows
from fastimpute.tables.axis import Axis
from fastimpute.tables.fills import Fills
from fastimpute.tables.gaps import GapLimit, Spans
from fastimpute.tables.limits import no_limits
from fastimpute.tables.normal import normal_quantile, truncated_quantiles

_NOTHING = np.empty(0)
_CELLS_AT_ONCE = 2**18


def restore_steps(fills: Fills, findings: Findings | None, level: float) -> None:
    if findings is None or not (findings.steps or findings.unconfirmed):
        return
    shift, variance = findings.restore(fills.rows, fills.columns)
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


def apply_limits(fills: Fills, limits: ColumnLimits, readings: Floats) -> Floats:
    """Returns how far the fills of each column then lie outside its readings."""
    if fills.draws is not None:
        _truncate_draws(fills, fills.draws, limits, readings)

    def hold(cells: slice) -> Floats:
        bounds = [_NOTHING if part is None else part[cells] for part in (fills.lower, fills.upper)]
        where, furthest = (fills.rows[cells], fills.columns[cells]), np.zeros(readings.shape[1])
        hold_within(limits, readings, *where, fills.values[cells], bounds[0], bounds[1], furthest)
        return furthest

    parts = over_rows(hold, fills.rows.shape)
    return parts[0] if len(parts) == 1 else np.max(parts, axis=0)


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


def relation_floors(schema: Schema) -> Floats:
    """No sum is met by making a share negative."""
    limits = schema.limits
    return np.maximum(np.where(limits.seen[0] >= 0, 0, -np.inf), limits.declared[0])


def apply_relations(fills: Fills, schema: Schema, readings: Floats) -> None:
    """The less sure of two fills gives way. Bounds only widen, since a relation may yet break."""
    if not (len(schema.relations.orders) or len(schema.relations.signs)) or not len(fills.rows):
        return
    holding = cache(lambda: schema.relations.unbroken(readings))
    for block in chunks(len(readings), _CELLS_AT_ONCE // readings.shape[1] + 1):
        cells = slice(*fills.rows.searchsorted((block.start, block.stop)))
        where = fills.rows[cells] - block.start, fills.columns[cells]
        for part in (fills.values, *(() if fills.draws is None else fills.draws)):
            values = readings[block].copy()
            values[where] = part[cells]
            if schema.relations.are_strained(values):
                freedom = np.zeros(values.shape)
                freedom[where] = _freedom(fills, cells, schema)
                holding().enforce(
                    values, freedom, relation_floors(schema), schema.limits.declared[1]
                )
                part[cells] = values[where]
                _surround(fills, cells)


def _freedom(fills: Fills, cells: slice, schema: Schema) -> Floats:
    """Each fill's variance. An intermittent column that is off moves only if nothing else can."""
    columns = fills.columns[cells]
    sd = schema.spread[columns] if fills.sd is None else np.nan_to_num(fills.sd[cells])
    is_off = np.array([kind.bounded for kind in schema.kinds])[columns] & (fills.values[cells] == 0)
    return np.asarray((sd + 1e-9 * schema.spread[columns]) ** 2 * np.where(is_off, 1e-9, 1))


def _surround(fills: Fills, cells: slice | Ints) -> None:
    if fills.lower is not None and fills.upper is not None:
        fills.lower[cells] = np.minimum(fills.lower[cells], fills.values[cells])
        fills.upper[cells] = np.maximum(fills.upper[cells], fills.values[cells])


def round_whole(fills: Fills, is_integer: Bools, declared: Floats) -> None:
    cells = is_integer[fills.columns].nonzero()[0]
    low, high = (
        np.ceil(declared[0, fills.columns[cells]]),
        np.floor(declared[1, fills.columns[cells]]),
    )
    for part in (fills.values, fills.draws):
        if part is not None:
            part[..., cells] = np.rint(part[..., cells]).clip(low, high) + 0.0
    _surround(fills, cells)


def too_long(spans: Spans, axis: Axis, schema: Schema, limit: GapLimit) -> Bools:
    """Which cells lie in a gap that passes the limit. One may have begun in the rows of the fit."""
    at, step = axis.at, schema.step
    opens, follows = spans.before < 0, schema.is_followed_by(axis)
    start = np.where(
        opens, schema.last_at[spans.columns] if follows else at[0] - step, at[spans.before]
    )
    end = np.where(spans.after >= 0, at[spans.after], at[-1] + step)
    rows = np.where(spans.after >= 0, spans.after, len(at)) - spans.before - 1
    rows += (opens & follows) * schema.rows_since[spans.columns]
    return limit.is_passed(rows, end - start - step, step)


def past_the_ends(fills: Fills, readings: Floats, schema: Schema, axis: Axis) -> Ints:
    """How many rows each fill lies before its column's first reading or after its last; else 0."""
    first, last = np.full(readings.shape[1], 0), np.full(readings.shape[1], len(readings) - 1)
    follows = schema.is_followed_by(axis)
    for j in (np.isnan(readings[0]) | np.isnan(readings[-1])).nonzero()[0].tolist():
        read = np.flatnonzero(~np.isnan(readings[:, j]))
        first[j] = read[0] if len(read) and not (follows and schema.readings[j]) else 0
        last[j] = read[-1] if len(read) else -1
    return np.maximum(first[fills.columns] - fills.rows, fills.rows - last[fills.columns]).clip(0)
