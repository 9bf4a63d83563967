"""What a reader of the fills must know, a sentence each."""

import inspect
import itertools
import traceback
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fastimpute.engine.job import Job
from fastimpute.engine.review import BREAK, DEAD_EPOCH, STRAY_ZERO
from fastimpute.engine.schema import Schema
from fastimpute.faults.detector import Fault
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.metadata import LABEL
from fastimpute.messages import Message, Option, shortened, some_of
from fastimpute.tables.axis import Axis
from fastimpute.tables.fills import UNFILLED, WEAK, Fills
from fastimpute.tables.gaps import MaxGap, skipped_places

FAR_ROWS = 10  # past the end of a record, from which a fill deserves a word
MOST_ADDED = 3  # absent rows for each row of a table, past which adding them is no good advice
_INNER = ("fastimpute.", "sklearn.", "joblib.")  # a warning points at the first line outside these


class FillWarning(UserWarning):
    """Warns of changed readings or doubtful fills. The result's `notes` repeat the text."""

    def __init__(self, note: str) -> None:
        super().__init__(str(note))  # plain text, which any test runner can send between processes
        self.note = note


class SkippedRows(str):
    """A note that the command words itself, since it can add the rows."""


def warn_of(notes: Iterable[str]) -> None:
    for note in notes:
        frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
        is_inner = (frame.f_globals.get("__name__", "").startswith(_INNER) for frame in frames)
        levels = sum(itertools.takewhile(bool, is_inner))
        warnings.warn(FillWarning(shortened(note)), stacklevel=levels + 1)


def _names(columns: Iterable[int], schema: Schema) -> str:
    return some_of([schema.columns[j] for j in dict.fromkeys(columns)], None)


def _summed_up(faults: Sequence[Fault], schema: Schema) -> str:
    parts = (
        (f.name, f.start, f.reason if f.name in (DEAD_EPOCH, BREAK) else f.column) for f in faults
    )
    events = Counter(name for name, *_ in dict.fromkeys(parts))
    counts = ", ".join(f"{name} ({n:,})" for name, n in events.items())
    return f"{_names((fault.column for fault in faults), schema)}: {counts}"


def on_faults(faults: Sequence[Fault], schema: Schema, replaced: bool) -> Iterator[str]:
    fate = "were replaced" if replaced else "stay in the output, but steer no fill"
    if zeros := [fault.column for fault in faults if fault.name == STRAY_ZERO]:
        fact = f"Zeros lie far outside the other readings of {_names(zeros, schema)}. They {fate}. "
        remedies = Option("missing", [0]), " if they are lost readings, or ", Option("missing", [])
        yield Message(fact, "Pass ", *remedies, " if they are real.")
    if void := [fault for fault in faults if fault.void and fault.name != STRAY_ZERO]:
        remedy = () if replaced else (" Pass ", Option("faults", "replace"), " to fill them.")
        yield Message(f"Faulty readings in {_summed_up(void, schema)}. They {fate}.", *remedy)
    if followed := [fault for fault in faults if not fault.void]:
        yield f"Changes of level in {_summed_up(followed, schema)}. The fills follow them."


def on_constants(job: Job) -> Iterator[str]:
    summary, is_sensor = job.table.summary, job.schema.is_sensor
    is_still = is_sensor & (summary.low == summary.high) & (summary.readings > FAR_ROWS)
    is_still &= summary.readings < len(job.table.values)
    if is_still.any() and (is_sensor & (summary.low < summary.high)).any():
        names = _names(is_still.nonzero()[0], job.schema)
        yield f"The readings of {names} never change, so nor do the fills. Check the instrument."


def on_lifted(lifted: Sequence[int], schema: Schema) -> Iterator[str]:
    for j in lifted:
        yield (
            f"Column {schema.columns[j]!r} was of the kind {schema.roles[j]} at fit, but these "
            "readings contradict that, so it is filled as a continuous one. Fit again."
        )


def on_orders(orders: Ints, strained: Bools, yielded: Bools, schema: Schema) -> Iterator[str]:
    for pairs, fact in (
        (orders[strained & ~yielded], "Fills were moved to keep an order of all readings"),
        (orders[yielded], "The other sensors show that fills break an order of all readings"),
    ):
        if len(pairs):
            named = [f"{schema.columns[a]} ≤ {schema.columns[b]}" for a, b in pairs.tolist()]
            yield f"{fact}: {some_of(named, None)}."


def on_far_fills(furthest: Floats, job: Job) -> Iterator[str]:
    """Far is further from the readings than they are wide."""
    seen, schema = job.limits.seen, job.schema
    for j in ((furthest > seen[1] - seen[0]) & (seen[1] > seen[0])).nonzero()[0].tolist():
        if job.kinds[j].width == 1:
            yield (
                f"Column {schema.columns[j]!r} has fills up to {furthest[j]:.3g} outside its "
                f"readings, which run from {seen[0, j]:.6g} to {seen[1, j]:.6g}. Check them, and "
                "the stamps and other readings of their rows."
            )


def on_ends(reach: Ints, columns: Sequence[Any]) -> Iterator[str]:
    """`reach` has the most rows by which a fill of each column lies past an end of its record."""
    if len(far := (reach > FAR_ROWS).nonzero()[0]):
        fact = (
            f"Fills reach up to {reach.max():,} rows before the first reading or after the last, "
            f"in {some_of([columns[j] for j in far.tolist()], None)}. "
        )
        yield Message(
            fact, "They are the least certain; ", Option("edges", "leave"), " leaves them out."
        )


def on_long_gaps(too_long: Bools, max_gap: MaxGap) -> Iterator[str]:
    if too_long.any():
        limit = Option("max_gap", max_gap)
        yield Message("Gaps longer than ", limit, " are left unfilled, as asked.")


def on_empty(fills: Fills, job: Job) -> Iterator[str]:
    schema, counts = job.schema, job.table.summary.readings
    left = fills.columns[fills.source == UNFILLED]
    for j in np.unique(left).tolist() if len(left) else ():
        if counts[j] == 0 and (schema.is_sensor[j] or schema.roles[j] == LABEL):
            yield f"Column {schema.columns[j]!r} has no reading, so it stays empty."


def on_skipped_rows(axis: Axis) -> Iterator[str]:
    if axis.kind != "time" or len(axis.at) <= FAR_ROWS or len(axis.seams):
        return
    before, _, too_many = skipped_places(axis)
    if count := len(before) + round((np.diff(axis.at)[too_many] / axis.step - 1).sum()):
        is_few = count <= MOST_ADDED * len(axis.at)
        advice = "To have those filled, add their rows." if is_few else "Look for wrong dates."
        yield SkippedRows(f"The dates skip {count:,} of their usual steps. {advice}")


def on_weak(fills: Fills, schema: Schema) -> Iterator[str]:
    if fills.sd is None or fills.weak is None or not fills.weak.any():
        return
    known = fills.sd == fills.sd
    columns, width = fills.columns[known], len(schema.columns)
    squares, counts = (np.bincount(columns, w, width) for w in (fills.sd[known] ** 2, None))
    if (weak := squares > counts * (WEAK * schema.spread) ** 2).any():
        yield f"The fills of {_names(weak.nonzero()[0], schema)} are little better than a guess."


def on_unused(schema: Schema, used: Ints) -> Iterator[str]:
    unused = ~schema.is_sensor & [role != "time" for role in schema.roles]
    unused[used] = False
    if unused.any():
        names = _names(np.flatnonzero(unused), schema)
        yield f"Flags, codes and text pass through unused, blanks included: {names}."
