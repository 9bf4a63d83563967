"""A file's cells under their header, on the way to becoming a table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import Kind, Row, text_of, tidy
from fastimpute.files.read_options import Names, ReadOptions
from fastimpute.files.record import Field
from fastimpute.files.wording import listed, refusal
from fastimpute.messages import Option

DAY_ZERO = np.datetime64("1899-12-30")  # of serial dates, unless a workbook names another


@dataclass
class Log:
    """How a file was read. `cautions` are the notes on readings that were changed or left out."""

    how: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    def caution(self, sentence: str) -> None:
        self.notes.append(sentence)
        self.cautions.append(sentence)


@dataclass
class Grid:
    """What a file format gives.

    `body` has a column per field, named alike. A column is numbers or dates where the format
    could tell, and cells as written otherwise. Its index numbers the rows as the user's editor
    does, and is named after them ("line" or "row").

    `key` is the column that tells rows of readings from other rows, with the kind of its cells.
    `above` are the rows over the data. `spacers` are the empty rows that are just layout; any
    other empty row is a row of gaps. `marks` are the decimal marks that the file is seen to use.
    A format that `is_bare` can hold nothing but the table, so every row is kept. `offsets` is
    as in `Reading`, once the dates are read. `uncomputed` names, by row, a cell whose formula has
    no value.
    """

    fields: list[Field]
    body: pd.DataFrame
    options: ReadOptions
    log: Log
    key: tuple[str, Kind] | None = None
    above: Sequence[Row] = ()
    spacers: Any = ()
    marks: frozenset[str] = frozenset()
    separator: str = ""
    is_bare: bool = False
    is_one_of_several: bool = False
    offsets: pd.Series | None = None
    day_zero: np.datetime64 = DAY_ZERO
    uncomputed: dict[int, str] = field(default_factory=dict)

    def headless(self) -> set[str]:
        """The columns that the header, if the file has one, leaves without a name."""
        found = {f.name for f in self.fields if not text_of(f.header)}
        found = {name for name in found if str(name).startswith("column ")}
        return found if len(found) < len(self.fields) else set()

    def named(self, names: Names | None, option: str) -> list[str]:
        """The columns that an option lists, by name in any case or by number from 1."""
        columns = list(self.body.columns)
        is_optional = self.is_one_of_several and option in ("sensors", "labels")
        return find_columns(names, columns, option, is_optional)


def find_columns(
    names: Names | None, columns: list[str], option: str, is_optional: bool = False
) -> list[str]:
    if isinstance(names, str):
        names = [names] if names in columns else names.split(",")
    found = []
    for name in map(str, names or ()):
        alike = [column for column in columns if tidy(column).casefold() == tidy(name).casefold()]
        if name in columns or len(alike) == 1:
            found.append(name if name in columns else alike[0])
        elif name.strip().isdecimal() and 1 <= int(name) <= len(columns):
            found.append(columns[int(name) - 1])
        elif not is_optional:
            fact = f" names {name!r}, but the columns are {quoted(columns, 20)}."
            raise refusal(Option(option), fact)
    return found


def place(cells: pd.Series | pd.DataFrame, row: Any) -> str:
    """Where the user finds the row at this position, such as "line 12"."""
    return f"{cells.index.name} {cells.index[row]}"


def quoted(texts: Iterable[Any], most: int | None = None) -> str:
    """
    >>> quoted(["a", "b", "c"], 2)
    "'a', 'b' and 1 more"
    """
    return listed([repr(str(text)[:60]) for text in texts], most)


def unique_names(names: Iterable[str]) -> list[str]:
    """Number the repeats, without taking a name that another column has.

    >>> unique_names(["T", "T", "T (2)"])
    ['T', 'T (3)', 'T (2)']
    """
    names = list(names)
    taken, copies, result = set(names), dict.fromkeys(names, 0), []
    for name in names:
        copies[name] += 1
        while copies[name] > 1 and f"{name} ({copies[name]})" in taken:
            copies[name] += 1
        result.append(f"{name} ({copies[name]})" if copies[name] > 1 else name)
    return result
