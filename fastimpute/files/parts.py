"""The tables that a fill writes: the filled one, its bounds and sources, and a summary."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.filled import Filled
from fastimpute.files.marks import LOOKS, Mark
from fastimpute.files.wording import shown
from fastimpute.files.writers.sheet import Sheet, plain_layout

Part = Callable[[Filled], Sheet]


def _as_in_file(filled: Filled, title: str, table: Any) -> Sheet:
    layout = filled.reading.lay_out(filled.whole(table))
    is_cell = ~np.array(layout.is_axis)
    marks = np.zeros(layout.body.shape, np.int8)
    marks[:, is_cell] = filled.reading.lay_out(filled.marks).body.loc[:, is_cell]
    return Sheet(title, layout, marks)


def _imputation(filled: Filled, number: int) -> Sheet:
    return _as_in_file(
        filled, f"Imputation {number}", (filled.result.imputations or [])[number - 1]
    )


def _plain_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Spell out the lists that a method may keep in a cell."""
    nested = [name for name, dtype in frame.dtypes.items() if pd.api.types.is_object_dtype(dtype)]
    spell = lambda cell: shown(cell) if isinstance(cell, list | tuple) else cell  # noqa: E731
    return frame.assign(**{name: frame[name].map(spell) for name in nested})


def _gaps(filled: Filled) -> Sheet:
    cells, index = filled.result.cells, filled.reading.table.index
    cells = _plain_cells(cells[cells["column"].isin(filled.sensors.index)])
    if numbered := index.equals(pd.RangeIndex(len(index))) and index.dtype.kind == "i":
        cells["row"] += 1
    layout = plain_layout(cells, label_columns=2)
    layout.header[:2] = [index.name or ("data row" if numbered else "row"), "sensor"]
    return Sheet("Gaps", layout)


def _summary(filled: Filled) -> Sheet:
    return Sheet("Summary", plain_layout(_plain_cells(filled.sensors.reset_index(names="sensor"))))


def _notes(filled: Filled) -> Sheet:
    level = filled.result.level
    bounds = (
        f"They should hold {level * 100:g}% of the true values."
        if level
        else "This method gives none."
    )
    key = [Mark.FILLED, Mark.FALLBACK, Mark.UNFILLED]
    rows = [
        ("Result", filled.headline),
        *((LOOKS[mark].name, LOOKS[mark].meaning) for mark in key),
        ("Bounds", bounds),
        ("Filled by", "; ".join(f"{name}: {cells:,}" for name, cells in filled.sources.items())),
        *(("Note", note) for note in filled.notes),
        *filled.settings.items(),
        *filled.reading.how.items(),
    ]
    # A file's name may hold bytes that are no text.
    rows = [(topic, text.encode(errors="backslashreplace").decode()) for topic, text in rows]
    marks = np.zeros((len(rows), 2), np.int8)
    marks[1 : 1 + len(key), 0] = key
    return Sheet("Notes", plain_layout(pd.DataFrame(rows, columns=["topic", "text"])), marks)


def parts_of(*, details: bool, bounds: bool, imputations: int) -> dict[str, Part]:
    """The tables to write, in order, by the name that ends the file name of each."""
    parts: dict[str, Part] = {"": lambda f: _as_in_file(f, "Filled", f.result.filled)}
    if details and bounds:
        parts["lower"] = lambda f: _as_in_file(f, "Lower bounds", f.result.lower)
        parts["upper"] = lambda f: _as_in_file(f, "Upper bounds", f.result.upper)
    if details:
        parts["sources"] = lambda f: _as_in_file(f, "Sources", f.result.source)
        parts |= {"gaps": _gaps, "summary": _summary, "notes": _notes}
    for number in range(1, imputations + 1):
        parts[f"imputation_{number}"] = partial(_imputation, number=number)
    return parts
