"""Put a body of cells under its header. Text files and workbooks share this."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from fastimpute.files.parsing.cells import Kind, Row, is_blank, kind_of, text_of
from fastimpute.files.parsing.grid import Grid, Log, quoted, unique_names
from fastimpute.files.parsing.header import Header
from fastimpute.files.read_options import ReadOptions
from fastimpute.files.record import Field
from fastimpute.files.wording import counted


def has_cells(column: pd.Series) -> bool:
    return not all(map(is_blank, column.dropna()))


def frame(
    rows: Sequence[Row], header: Header, body: pd.DataFrame, options: ReadOptions, log: Log
) -> Grid:
    """Name the columns of `body`, which are numbered from 0, and drop the unused ones."""
    width, noun = max(body.shape[1], len(header.names)), str(body.index.name)
    if width > body.shape[1]:
        body = body.reindex(columns=range(width))

    def cell(row: Row, j: int) -> Any:
        return row[j] if j < len(row) else ""

    used = [j for j in range(width) if cell(header.names, j) or has_cells(body[j])]
    given = [cell(header.names, j) or f"column {n}" for n, j in enumerate(used, 1)]
    names = unique_names(given)
    own = [rows[k] for k in header.rows]
    fields = [
        Field(name, cell(own[0], j) if own else name, tuple(cell(row, j) for row in own[1:]))
        for name, j in zip(names, used, strict=True)
    ]
    if len(used) < width:
        body = body[used]
    body.columns = pd.Index(names)
    if renamed := [new for old, new in zip(given, names, strict=True) if new != old]:
        log.notes.append(f"Repeated column names are told apart as {quoted(renamed)}.")
    _describe(rows, header, noun, log)
    key = header.key and (names[used.index(header.key[0])], header.key[1])
    return Grid(fields, body, options, log, key, rows[: header.start])


def _describe(rows: Sequence[Row], header: Header, noun: str, log: Log) -> None:
    top = header.rows[0] if header.rows else header.start
    log.how["Header"] = f"{noun} {top + 1}" if header.rows else "none"
    if len(header.rows) > 1:
        log.how["Header"] += f", with {counted(len(header.rows) - 1, noun)} of units or details"
    for k in header.rows[1:]:
        if any(kind_of(cell) is Kind.NUMBER for cell in rows[k]):
            log.caution(f"{noun.title()} {k + 1} counts as part of the header, not as readings.")
    titles = [text for row in rows[:top] if (text := " ".join(map(text_of, row)).strip())]
    if titles:
        log.notes.append(
            f"Skipped {counted(len(titles), noun)} above the table: {quoted(titles, 1)}."
        )
