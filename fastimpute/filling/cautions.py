"""What the counts of a fill do not tell its reader."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastimpute.files.every import absent_stamps
from fastimpute.files.filled import Filled
from fastimpute.files.marks import Mark
from fastimpute.files.parsing.grid import quoted
from fastimpute.files.survey import usual_step
from fastimpute.files.wording import counted

_FAR_ROWS = 10  # past the end of a record, from which a fill deserves a word


def _past_the_ends(filled: Filled) -> Iterator[str]:
    index = filled.reading.table.index
    order = slice(None) if index.is_monotonic_increasing else index.argsort()
    reach = {}
    for name in filled.sensors.index[filled.sensors["filled"] > _FAR_ROWS]:
        marks = filled.marks[name].to_numpy()[order]
        is_fill, is_reading = marks >= Mark.FALLBACK, marks == Mark.OBSERVED
        if is_reading.any():
            first, stop = np.argmax(is_reading), len(marks) - np.argmax(is_reading[::-1])
            reach[name] = int(max(is_fill[:first].sum(), is_fill[stop:].sum()))
    if far := [name for name, rows in reach.items() if rows > _FAR_ROWS]:
        yield (
            f"Fills reach up to {max(reach.values()):,} rows before the first reading or after the "
            f"last, in {quoted(far, 5)}. They are the least certain; --max-gap leaves them out."
        )


def _absent_rows(filled: Filled) -> Iterator[str]:
    index = filled.reading.table.index.unique().sort_values()
    if (step := usual_step(index)) is None:
        return
    try:
        absent = len(absent_stamps(index, step, 0))
    except ValueError:  # too many to add, so no advice to give
        return
    if absent:
        rows, them = counted(absent, "row"), "them" if absent > 1 else "it"
        yield f"The file skips {rows} at its usual step. --every {step} adds {them}."


def cautions(filled: Filled, max_gap: Any, ordered: bool) -> list[str]:
    """`ordered`: the file has a time or position axis."""
    found, reading = [], filled.reading
    if max_gap is not None and filled.totals["unfilled"]:
        unit = " rows" * str(max_gap).isdigit()
        found.append(f"Gaps longer than {max_gap}{unit} are left unfilled, as asked.")
    if ordered:
        found += _past_the_ends(filled)
        found += _absent_rows(filled) if reading.added is None else ()
    used = {*filled.result.sensors.index, *reading.joined}
    if passed := [name for name in reading.table if name not in used]:
        found.append(f"IDs and text pass through unused, blanks included: {quoted(passed, 5)}.")
    return found
