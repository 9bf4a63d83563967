"""Tables that lie on their side: positions or dates across the top, and a series in each row."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.parsing import words
from fastimpute.files.parsing.cells import Kind, kind_of, text_of
from fastimpute.files.parsing.dates import read_dates, stamp_kind
from fastimpute.files.parsing.grid import Grid, unique_names
from fastimpute.files.parsing.positions import position_of, positions_of
from fastimpute.files.record import Field
from fastimpute.files.wording import refusal
from fastimpute.messages import Option


class Turned(NamedTuple):
    """`grid` has a column per row of the file, and `headers` the header cell of each position."""

    grid: Grid
    index: pd.Index
    headers: list[Any]


def turn(grid: Grid) -> Turned | None:
    """Transpose the table if it lies on its side."""
    stated = grid.options.layout
    if stated not in (None, "across") or (not stated and (grid.options.axis or grid.options.long)):
        return None
    headers = [field.header for field in grid.fields]
    heads_series = (kind_of(c) is Kind.DATE or position_of(c) is not None for c in headers)
    lead = next((j for j, is_head in enumerate(heads_series) if is_head), len(headers))
    cells = pd.Series(headers[lead:], range(lead + 1, len(headers) + 1), object, "the header")
    cells.index.name = "column"
    positions = positions_of(headers[lead:], 2 if stated else 5)
    index: pd.Index
    if positions is not None and (stated or _is_profile(grid, lead, positions)):
        corner = text_of(headers[0]) if lead else ""
        is_named = corner in words.POSITION or corner in words.DEPTH
        index = pd.Index(positions, name=corner if is_named else "position")
    elif len(cells) > 1 and all(kind_of(cell) is Kind.DATE for cell in cells):
        if not stated and not _lists_sensors(grid, lead):
            return None
        index = read_dates(cells, grid).rename("date")
    elif stated:
        raise refusal(
            Option("layout", "across"),
            " needs a header of dates, or of positions in order, after the "
            "columns that label the rows. Name its line with ",
            Option("header"),
            ".",
        )
    else:
        return None
    grid.log.how["Layout"] = "across: a series in each row"
    return Turned(_transposed(grid, lead, cells.index, str(index.name)), index, headers[lead:])


def _is_profile(grid: Grid, lead: int, positions: np.ndarray) -> bool:
    """A thermistor string logged for years is a table of sensors; a fibre is a profile."""
    rows, corner = len(grid.body), grid.fields[0].name
    is_numbering = positions[0] in (0, 1) and (np.diff(positions) == 1).all()
    is_years = positions.min() >= 1900 and positions.max() <= 2100 and (positions % 1 == 0).all()
    first = grid.body.iloc[:, 0]
    if lead and (corner in words.POSITION or corner in words.DEPTH):
        # The corner names either the column under it or the positions beside it.
        return kind_of(first.iloc[0]) is not Kind.NUMBER
    if lead and stamp_kind(first):
        return len(positions) > max(rows, 99 if is_numbering or is_years else 0)
    return len(positions) > max(rows, 19 if is_numbering or is_years else 0)


def _lists_sensors(grid: Grid, lead: int) -> bool:
    """Under a header of dates, rows are sensors unless a column gives their positions."""
    if lead > 1 and kind_of(grid.body.iloc[0, 0]) is Kind.TEXT and grid.body.iloc[:, 0].is_unique:
        return True
    for name in grid.body.columns[:lead]:
        is_number = kind_of(grid.body[name].iloc[0]) is Kind.NUMBER
        if is_number and not any(
            name in w for w in (words.IDENTIFIER, words.COUNTER, words.SENSOR)
        ):
            return lead > 1 and name not in words.POSITION and name not in words.DEPTH
    return lead > 0


def _transposed(grid: Grid, lead: int, places: pd.Index, axis_name: str) -> Grid:
    body = grid.body
    body = body[body.notna().to_numpy().any(axis=1)]
    labels, corner = body.iloc[:, :lead], [field.header for field in grid.fields[:lead]]
    if not lead:
        labels, corner = pd.DataFrame([f"profile {k + 1}" for k in range(len(body))]), [axis_name]
    telling = [n for n in labels if labels[n].nunique() > 1] or [labels.columns[0]]
    alone = [n for n in telling if labels[n].is_unique and kind_of(labels[n].iloc[0]) is Kind.TEXT]
    given = labels[alone[:1] or telling].to_numpy(object)
    names = unique_names(
        " ".join(filter(None, map(text_of, row))) or f"profile {k}"
        for k, row in enumerate(given, 1)
    )
    cells = labels.astype(object).where(labels.notna(), "").to_numpy()
    fields = [Field(axis_name, corner[0], tuple(corner[1:]), "axis")]
    fields += [Field(name, row[0], tuple(row[1:])) for name, row in zip(names, cells, strict=True)]
    turned = pd.DataFrame(body.iloc[:, lead:].to_numpy().T, places, names)
    return dataclasses.replace(grid, fields=fields, body=turned, key=None)
