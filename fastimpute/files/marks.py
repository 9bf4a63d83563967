"""The kinds of cell in a filled table, and the colours that show them everywhere."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd


class Mark(IntEnum):
    OBSERVED = 0
    UNFILLED = 1
    FALLBACK = 2
    FILLED = 3
    REPLACED = 4


class Look(NamedTuple):
    """`ink` is for lines, and `tint` for the background of a cell."""

    name: str
    meaning: str
    ink: str
    tint: str


LOOKS = {
    Mark.OBSERVED: Look("Reading", "A reading, exactly as it was read.", "#24466b", "#dfe6ee"),
    Mark.FILLED: Look("Filled", "Estimated by the method.", "#e07b00", "#ffdfa8"),
    Mark.FALLBACK: Look(
        "Fallback",
        "Filled by interpolation, because the method could not apply.",
        "#9a4fc4",
        "#e3cdf3",
    ),
    Mark.REPLACED: Look("Replaced", "A faulty reading, replaced by a fill.", "#c0263c", "#f7c3ca"),
    Mark.UNFILLED: Look("Left empty", "A gap that was not filled.", "#4a4a4a", "#cfcfcf"),
}
_PLAIN = {"observed": Mark.OBSERVED, "unfilled": Mark.UNFILLED, "fallback": Mark.FALLBACK}


def _mark_of(source: str) -> Mark:
    return Mark.REPLACED if source.startswith("replaced") else _PLAIN.get(source, Mark.FILLED)


def marks_of(source: pd.DataFrame) -> pd.DataFrame:
    """The `Mark` of each cell, from the names in a result's `source`."""
    marks = np.empty(source.shape, np.int8, order="F")
    for j, (_, column) in enumerate(source.items()):
        names = pd.Categorical(column)
        by_code = np.array(list(map(_mark_of, names.categories)), np.int8)
        marks[:, j] = by_code[names.codes]
    return pd.DataFrame(marks, source.index, source.columns, copy=False)
