"""The rules that look along a site's own rows: its counters, its ends and the longest gap."""

from typing import Annotated, NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.tables.fills import Fills
from fastimpute.tables.gaps import GapLimit
from fastimpute.tables.stack import Stack


class Ends(NamedTuple):
    """Where each site `end`s and its `step`; each column's last reading, and the rows since."""

    end: Annotated[Floats, "sites"]
    step: Annotated[Floats, "sites"]
    last_at: Annotated[Floats, "sites given"]
    rows_since: Annotated[Ints, "sites given", "0 <= ."]


def ends_of(stack: Stack) -> Ends:
    starts, final = stack.starts[:-1], stack.starts[1:] - 1
    last = stack.summary.last
    since = final[:, None] - np.maximum(last, starts[:, None] - 1)
    return Ends(stack.at[final], stack.steps, np.where(last < 0, np.nan, stack.at[last]), since)


def earlier_ends(fitted: Ends, known: Ints, stack: Stack, dated: bool) -> Ends:
    """The ends at `fit` for each of these sites, which is the fit's site `known`, or -1.

    They are blank unless the site's rows come after them.
    """
    ends = Ends._make(part[known] for part in fitted)
    follows = (known >= 0) & dated & (stack.at[stack.starts[:-1]] > ends.end)
    last_at = np.where(follows[:, None], ends.last_at, np.nan)
    step = np.where(known >= 0, ends.step, stack.steps)
    return Ends(ends.end, step, last_at, ends.rows_since * follows[:, None])


def too_long(stack: Stack, earlier: Ends, limit: GapLimit) -> Bools:
    """Which gaps pass the limit. One may have begun in the rows of the fit."""
    (_, _, before, after), (sites, columns), at = stack.spans, stack.gap_places, stack.at
    top, bottom, step = stack.starts[sites], stack.starts[sites + 1], earlier.step[sites]
    opened = np.fmin(earlier.last_at[sites, columns], at[top] - step)
    start = np.where(before >= 0, at[before], opened)
    end = np.where(after >= 0, at[after], at[bottom - 1] + step)
    first = np.where(before >= 0, before + 1, top - earlier.rows_since[sites, columns])
    rows = np.where(after >= 0, after, bottom) - first
    return limit.is_passed(rows, end - start - step, step)  # type: ignore[arg-type]


def past_the_ends(stack: Stack, earlier: Ends) -> Bools:
    """Which gaps lie before their site's first reading or after its last."""
    is_first = stack.spans.before < 0
    is_first[is_first] = np.isnan(earlier.last_at[tuple(x[is_first] for x in stack.gap_places)])
    return is_first | (stack.spans.after < 0)


def keep_counting(fills: Fills, cells: Ints, stack: Stack) -> None:
    """Make some fills of one counter rise between the readings around them.

    Where it was reset in the gap, each holds the nearer reading, and may be anything from zero up.
    """
    if not len(cells):
        return
    spans = stack.spans.take(cells)
    y, (back, ahead) = stack.values[:, spans.columns[0]], spans.distances(stack.at)
    start, end = (
        np.where(back < np.inf, y[spans.before], 0.0),
        np.where(ahead < np.inf, y[spans.after], np.inf),
    )
    is_reset, held = end < start, np.where(back <= ahead, start, end)
    is_new = np.diff(spans.rows, prepend=-2) > 1
    gap = (is_new | (spans.rows == stack.starts[stack.series[spans.rows]])).cumsum()
    for part in (fills.values, *(() if fills.draws is None else fills.draws)):
        values = np.where(is_reset, held, np.minimum(np.maximum(part[cells], start), end))
        part[cells] = np.where(is_reset, held, values[np.lexsort((values, gap))])
    values = fills.values[cells]
    if fills.lower is not None and fills.upper is not None:
        lower, upper = fills.lower[cells], fills.upper[cells]
        fills.lower[cells] = np.where(is_reset, 0.0, np.minimum(np.maximum(lower, start), values))
        within = np.maximum(np.minimum(upper, end), values)
        fills.upper[cells] = np.where(is_reset, np.maximum(upper, start + end), within)
    if fills.weak is not None:
        fills.weak[cells] |= is_reset
