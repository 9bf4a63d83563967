"""The fills of the parts, put together."""

from collections.abc import Iterator
from dataclasses import fields
from typing import TYPE_CHECKING

import numpy as np

from fastimpute.engine import notes
from fastimpute.engine.result import WEAK
from fastimpute.engine.review import REPLACED
from fastimpute.faults.detector import Fault
from fastimpute.imputers.sites import constraints
from fastimpute.imputers.sites.constraints import Ends
from fastimpute.imputers.sites.explanation import Filled, SiteExplanation
from fastimpute.imputers.sites.parts import SharedPart
from fastimpute.imputers.sites.result import SiteImputation
from fastimpute.imputers.sites.run import Run
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.messages import some_of
from fastimpute.methods.shared.method import guesses_levels
from fastimpute.tables.fills import PLAIN_SOURCES, UNFILLED, Fills
from fastimpute.tables.gaps import gap_limit
from fastimpute.tables.stack import Stack
from fastimpute.tables.stacking import Stacked

if TYPE_CHECKING:
    from fastimpute.imputers.base import Imputer


def _merged(table: Stacked, filled: list[Filled]) -> Fills:
    """A fill for every gap of the table; `own` counts through the fills of all the parts."""
    values, parts = table.stack.values, [result._fills for _, result in filled]
    located = (part.cells(result._fills.rows, result._fills.columns) for part, result in filled)
    places = [rows * values.shape[1] + columns for rows, columns in located]
    is_gap = np.isnan(values).ravel()
    for place in places:
        is_gap[place] = True
    cells, rank = np.flatnonzero(is_gap), np.empty(values.size, np.int64)
    rank[cells] = np.arange(len(cells))
    names = tuple(dict.fromkeys([*PLAIN_SOURCES, *(name for own in parts for name in own.names)]))
    source, count = np.full(len(cells), UNFILLED, np.int8), 0
    fills = Fills(*np.divmod(cells, values.shape[1]), np.full(len(cells), np.nan), source, names)
    fills.own = np.full(len(cells), -1)
    for (_, result), own, place in zip(filled, parts, places, strict=True):
        target = rank[place]
        for name in (field.name for field in fields(Fills)):
            part = getattr(own, name)
            if isinstance(part, np.ndarray) and part.dtype.kind in "fb":
                if getattr(fills, name) is None:
                    blank = np.nan if part.dtype.kind == "f" else False
                    setattr(fills, name, np.full((*part.shape[:-1], len(cells)), blank, part.dtype))
                getattr(fills, name)[..., target] = part
        source[target] = np.array([names.index(name) for name in own.names], np.int8)[own.source]
        fills.own[target], count = count + np.arange(len(target)), count + len(target)
        if fills.weak is not None and own.sd is not None:
            fills.weak[target] |= own.sd > WEAK * result._explanation.spread[own.columns]
    return fills


def _with_gaps(stack: Stack, fills: Fills) -> Stack:
    """The stack whose gaps are just the cells of the fills."""
    values = stack.values.copy()
    values[fills.rows, fills.columns] = np.nan
    return stack.with_values(values)


def _settle_shared(
    imputer: "Imputer", part: SharedPart, fills: Fills, table: Stacked, stack: Stack, earlier: Ends
) -> Iterator[str]:
    """Apply the rules that the part could not, since it took its rows as in no order."""
    is_own = np.zeros(len(stack.at), bool)
    is_own[part.rows[part.rows >= 0]] = True
    is_own = is_own[fills.rows] & (fills.source != UNFILLED)
    for j in part.counters.tolist():
        constraints.keep_counting(fills, np.flatnonzero(is_own & (fills.columns == j)), stack)
    if (unread := is_own & part.is_unread(stack)).any():
        names = some_of([table.intake.columns[j] for j in np.unique(fills.columns[unread])], None)
        keys = table.sites.keys[np.unique(stack.series[fills.rows[unread]])]
        sites = some_of(keys.tolist(), None)
        is_guessed = guesses_levels(imputer)
        fate = "are guessed from the other sites" if is_guessed else "stay empty"
        yield f"Some sites ({sites}) have no reading in {names}. Those cells {fate}."
        fills.leave(unread & (not is_guessed))
    outside = is_own & constraints.past_the_ends(stack, earlier)
    fills.extrapolated = outside if fills.extrapolated is None else outside | fills.extrapolated
    if imputer.edges == "leave":
        fills.leave(outside)


def _settle_faults(fills: Fills, faults: list[Fault], values: Floats, replace: bool) -> Fills:
    """A faulty reading stays, unless it is to be replaced and got a fill."""
    is_void = np.zeros(values.shape, bool)
    for fault in (fault for fault in faults if fault.void):
        is_void[fault.start : fault.end + 1, fault.column] = True
    was_read = ~np.isnan(values[fills.rows, fills.columns])
    is_void = was_read & is_void[fills.rows, fills.columns]
    if not replace:
        return fills.take(~is_void)
    stays = was_read & (fills.source == UNFILLED)
    fills.names = tuple(dict.fromkeys([*fills.names, REPLACED]))
    fills.source[is_void] = fills.names.index(REPLACED)
    return fills.take(~stays)


def put_together(run: Run, filled: list[Filled], known: Ints | None = None) -> SiteImputation:
    """`known` is each site's number at an earlier fit, or -1."""
    imputer, table, faults, asked = run.imputer, run.table, run.faults, []
    fills, replace, kind = (
        _merged(table, filled),
        imputer.faults == "replace",
        table.sites.axis.kind,
    )
    stack, known = (
        _with_gaps(table.stack, fills),
        np.full(len(table.lengths), -1) if known is None else known,
    )
    earlier = constraints.earlier_ends(run.model.ends, known, stack, kind != "rows")
    warned = [*table.intake.notes, *notes.on_faults(faults, run.schema, replace)]
    for part in (part for part, _ in filled if isinstance(part, SharedPart)):
        warned += _settle_shared(imputer, part, fills, table, stack, earlier)
    if (max_gap := imputer.max_gap) is not None:
        fills.leave(too_long := constraints.too_long(stack, earlier, gap_limit(max_gap, kind)))
        asked = list(notes.on_long_gaps(too_long, max_gap))
    if faults or replace:
        fills = _settle_faults(fills, faults, table.stack.values, replace)
    notes.warn_of(warned)
    said = list(
        dict.fromkeys([*warned, *(note for _, own in filled for note in own.notes), *asked])
    )
    tests = replace, imputer.infers or replace, imputer.kinds
    explanation = SiteExplanation(table, run.schema.roles, faults, filled, *tests)
    return SiteImputation(table.intake, fills, explanation, imputer.method, imputer.level, said)
