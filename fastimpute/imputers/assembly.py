"""From a method's estimate of the plain columns to a fill for each gap, in the user's units."""

from collections.abc import Callable

import numpy as np

from fastimpute.imputers.schema import Schema
from fastimpute.kernels.columns import blank, gap_cells
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.threads import over_rows
from fastimpute.kinds.base import Encoded, Kind, Variable
from fastimpute.methods.fallback import BY_FALLBACK, unmodelled
from fastimpute.tables.fills import FALLBACK, PLAIN_SOURCES, UNFILLED, Fills
from fastimpute.tables.normal import normal_quantile
from fastimpute.tables.table import Estimate, StandardTable


def _empty_fills(readings: Floats, table: StandardTable, estimate: Estimate, method: str) -> Fills:
    """`own` gets each fill's place among the estimate's, or -1, unless those are the same."""
    width, (rows, columns) = readings.shape[1], table.gaps
    gaps, own = table.gaps, None
    whole = len(table.origin) == width and (table.origin == np.arange(width)).all()
    if not whole or np.count_nonzero(np.isnan(readings)) != len(rows):
        gaps, cells = gap_cells(readings), rows * width + table.origin[columns]
        wanted, own = np.isnan(readings.ravel()[cells]), np.full(len(gaps[0]), -1)
        own[np.searchsorted(gaps[0] * width + gaps[1], cells[wanted])] = wanted.nonzero()[0]
    count, names = len(gaps[0]), (*PLAIN_SOURCES, *(estimate.names or [method]))
    fills = Fills(*gaps, blank(count), np.full(count, UNFILLED, np.int8), names, own)
    for name in ("lower", "upper", "confidence"):
        setattr(fills, name, None if getattr(estimate, name) is None else blank(count))
    if estimate.sd is not None:
        fills.sd, fills.weak = np.full(count, np.nan, np.float32), np.zeros(count, bool)
    if estimate.draws is not None:
        fills.draws = np.full((len(estimate.draws), count), np.nan)
    return fills


def _place_plain(fills: Fills, estimate: Estimate, table: StandardTable, schema: Schema) -> None:
    encoding = schema.encoding

    def place(cells: slice) -> None:
        own: slice | Ints = cells if fills.own is None else fills.own[cells]
        target: slice | Ints = cells
        usable = np.isfinite(estimate.values[own]) & (fills.own is None or fills.own[cells] >= 0)
        if not usable.all():
            target = cells.start + usable.nonzero()[0]
            own = target if fills.own is None else fills.own[target]
        columns = table.gaps[1][own]
        source = 0 if estimate.source is None else estimate.source[own]
        fills.source[target] = len(PLAIN_SOURCES) + source
        for name in ("values", "lower", "upper", "draws"):
            if (part := getattr(estimate, name)) is not None:
                getattr(fills, name)[..., target] = encoding.restored(part[..., own], columns)
        if estimate.sd is not None and fills.sd is not None:
            fills.sd[target] = estimate.sd[own] * encoding.scale[columns]
        for name in ("weak", "confidence"):
            if getattr(estimate, name) is not None and getattr(fills, name) is not None:
                getattr(fills, name)[target] = getattr(estimate, name)[own]

    if len(estimate.values):
        over_rows(place, fills.rows.shape)


def encoded_part(
    estimate: Estimate, rows: Ints, cells: Ints, plain: slice, schema: Schema, level: float
) -> Encoded:
    """The estimate's `cells`, as (plain columns, rows), in the units of those columns."""
    encoding, nothing = schema.encoding, np.full(cells.shape, np.nan)
    values, lower, upper = (
        nothing if part is None else encoding.restored(part[cells].T, plain).T
        for part in (estimate.values, estimate.lower, estimate.upper)
    )
    sd = (upper - lower) / (2 * normal_quantile(level))
    if estimate.sd is not None:
        sd = estimate.sd[cells] * encoding.scale[plain, None]
    sure = nothing if estimate.confidence is None else estimate.confidence[cells]
    return Encoded(rows, values, lower, upper, sd, sure)


def _place_kind(
    fills: Fills,
    estimate: Estimate,
    table: StandardTable,
    schema: Schema,
    j: int,
    variable: Variable,
    level: float,
) -> None:
    kind, target = schema.kinds[j], (fills.columns == j).nonzero()[0]
    plain = schema.encoding.places.get(j, slice(0, 0))
    if plain.stop:
        cells = np.array(
            [(table.gaps[1] == k).nonzero()[0] for k in range(plain.start, plain.stop)]
        )
        encoded = encoded_part(estimate, table.gaps[0][cells[0]], cells, plain, schema, level)
    elif kind.cumulative:  # it can do without a model of its rate
        encoded = Encoded(target[:0], *np.empty((5, 1, 0)))
        fills.source[target] = FALLBACK
    else:
        return
    decoded = kind.decode(variable, encoded, level)
    if decoded.confidence is not None and fills.confidence is None:
        fills.confidence = blank(len(fills.rows))
    for name, part in decoded._asdict().items():
        if part is not None and (whole := getattr(fills, name)) is not None:
            whole[target] = part | whole[target] if name == "weak" else part
    fills.source[target[np.isnan(decoded.values)]] = UNFILLED
    if fills.draws is not None and estimate.draws is not None:
        for whole, draw in zip(fills.draws, estimate.draws, strict=True):
            drawn = schema.encoding.restored(draw[cells].T, plain).T if plain.stop else encoded[1]
            whole[target] = kind.draw(variable, encoded, drawn)


def assemble(
    levelled: Floats,
    table: StandardTable,
    estimate: Estimate,
    schema: Schema,
    variable: Callable[[int], Variable],
    lifted: list[int],
    method: str,
    level: float,
) -> Fills:
    """A fill for each gap of `levelled`. The kinds of the `lifted` columns do not apply."""
    fills = _empty_fills(levelled, table, estimate, method)
    _place_plain(fills, estimate, table, schema)
    has_gaps = np.bincount(fills.columns, minlength=len(schema.columns)) > 0
    for j in (j for j in schema.special if has_gaps[j]):
        if j not in lifted:
            _place_kind(fills, estimate, table, schema, j, variable(j), level)
        elif not schema.kinds[j].keeps_model:
            fills.source[fills.columns == j] = UNFILLED
    if len(left := (fills.source == UNFILLED).nonzero()[0]):
        for j in np.unique(fills.columns[left]).tolist():
            _place_unmodelled(fills, schema, j, variable(j), level)
    return fills


def _place_unmodelled(
    fills: Fills, schema: Schema, j: int, variable: Variable, level: float
) -> None:
    target = (fills.columns == j).nonzero()[0]
    left = fills.source[target] == UNFILLED
    if not schema.is_sensor[j] or not (len(variable.rows) or schema.readings[j]):
        fills.leave(target[left])
        return
    values, sd = (part[left] for part in unmodelled(variable.y, variable.axis, schema, j, level))
    target, margin = target[left], normal_quantile(level) * sd
    fills.values[target], fills.source[target] = values, len(PLAIN_SOURCES) + BY_FALLBACK
    parts = {"lower": values - margin, "upper": values + margin, "sd": sd, "draws": values}
    for name, part in parts.items():
        if (whole := getattr(fills, name)) is not None:
            whole[..., target] = part


def tuned_kinds(
    schema: Schema, table: StandardTable, estimate: Estimate, variable: Callable[[int], Variable]
) -> list[Kind]:
    """The kinds, with their ways back fitted to the readings that the method hid from itself."""
    kinds, held_out = list(schema.kinds), estimate.held_out
    for j in schema.special:
        plain = schema.encoding.places.get(j)
        if not held_out or not plain or kinds[j].width > 1:
            continue
        hidden = Estimate(held_out.values, sd=held_out.sd)
        parts = []
        for said, (rows, columns) in ((hidden, held_out[:2]), (estimate, table.gaps)):
            cells = (columns == plain.start).nonzero()[0]
            parts.append(encoded_part(said, rows[cells], cells[None], plain, schema, 0.5))
        if len(parts[0].rows):
            kinds[j] = kinds[j].tuned(variable(j), *parts)
    return kinds


def completed(estimate: Estimate, has_bounds: bool) -> Estimate:
    """With room for bounds, if the method has any but gave none."""
    if has_bounds and estimate.lower is None:
        estimate.lower, estimate.upper = blank(len(estimate.values)), blank(len(estimate.values))
    return estimate
