"""Keep the rows of readings: drop blank rows, statistics, remarks and repeated headers."""

import numpy as np
import pandas as pd

from fastimpute.files.parsing import words
from fastimpute.files.parsing.cells import Kind, Row, is_blank, kind_of, text_of
from fastimpute.files.parsing.framing import has_cells
from fastimpute.files.parsing.grid import Grid, place, quoted
from fastimpute.files.parsing.header import NO_ROWS
from fastimpute.files.wording import counted

_LONGEST_FOOTER = 200


def keep_readings(grid: Grid) -> None:
    if not grid.is_bare and not grid.body.empty:
        grid.body = _readings(grid)
        _drop_unused_columns(grid)
    # Such a formula would pass for a gap or a zero. Among the statistics it does no harm.
    if rows := grid.body.index.intersection(list(grid.uncomputed)).tolist():
        raise ValueError(
            f"{grid.uncomputed[min(rows)]} has a formula but no saved value. Open the workbook in "
            "a spreadsheet, and save it again."
        )
    if grid.body.empty:
        raise ValueError(NO_ROWS)


def _readings(grid: Grid) -> pd.DataFrame:
    body, noun = grid.body, str(grid.body.index.name)
    end = _footer_start(grid)
    if labels := [label for row in body.iloc[end:].to_numpy(object) if (label := _label(row))]:
        grid.log.notes.append(
            f"Skipped {counted(len(labels), noun)} below the table: {quoted(labels, 3)}."
        )
    body = body.iloc[:end] if end < len(body) else body
    strays = _strays(grid, body)
    if strays:
        grid.log.caution(
            f"Skipped {counted(len(strays), noun)} of headers, statistics or remarks within the "
            f"table, first {quoted([_label(body.iloc[strays[0]].tolist())])} at "
            f"{place(body, strays[0])}."
        )
    if strays or len(grid.spacers):
        body = body[~body.index.isin([*body.index[strays], *grid.spacers])]
    return body


def _drop_unused_columns(grid: Grid) -> None:
    """Drop the nameless columns that only a footer or a remark reached into."""
    nameless = [
        field
        for field in grid.fields
        if not text_of(field.header) and not any(map(text_of, field.units))
    ]
    if unused := {field.name for field in nameless if not has_cells(grid.body[field.name])}:
        grid.fields = [field for field in grid.fields if field.name not in unused]
        grid.body = grid.body.drop(columns=list(unused))


def _label(row: Row) -> str:
    return next((text_of(cell) for cell in row if not is_blank(cell)), "")


def _has_numbers(row: Row) -> bool:
    return any(kind_of(cell) is Kind.NUMBER for cell in row)


def _is_statistic(row: Row) -> bool:
    label = _label(row)
    return kind_of(label) is Kind.TEXT and len(label) < 40 and label in words.STATISTIC


def _footer_start(grid: Grid) -> int:
    body = grid.body
    offset = max(len(body) - _LONGEST_FOOTER, 0)
    if grid.key and kind_of(body[grid.key[0]].iloc[-1]) is grid.key[1]:
        last = body.iloc[-1].tolist()
        if sum(kind_of(cell) is not Kind.EMPTY for cell in last) > 1:
            return len(body)
    tail = body.iloc[offset:].to_numpy(object)
    empty = [all(map(is_blank, row)) for row in tail]
    opens = (
        _opens_keyed_footer(grid, tail, empty) if grid.key else _opens_unkeyed_footer(tail, empty)
    )
    start = next(iter(opens), len(tail))
    return offset + start


def _opens_keyed_footer(grid: Grid, tail: np.ndarray, empty: list[bool]) -> list[int]:
    """The rows after the last sure reading at which a footer may begin."""
    assert grid.key is not None
    j, kind = list(grid.body.columns).index(grid.key[0]), grid.key[1]
    starts = []
    for k in reversed(range(len(tail))):
        row, own = tail[k], kind_of(tail[k][j])
        others = [kind_of(cell) for cell in np.delete(row, j)]
        if own is kind and (not others or Kind.NUMBER in others):
            break
        if own is kind or (own is Kind.EMPTY and set(others) <= {Kind.EMPTY}):
            continue
        label = _label(row)
        if label[:1].isdigit() and own is not Kind.EMPTY:
            continue  # a slip in a date or a number, which gets its own message
        is_titled = kind is Kind.DATE and own is Kind.TEXT and label == text_of(row[j])
        is_text = not _has_numbers(row) and (own is Kind.TEXT or kind is Kind.DATE)
        if _is_statistic(row) or is_titled or is_text or (k and empty[k - 1] and kind is Kind.DATE):
            starts.append(k)
    return starts[::-1]


def _opens_unkeyed_footer(tail: np.ndarray, empty: list[bool]) -> list[int]:
    """Where rows begin with a name, only the wording tells statistics from cases."""
    labels = [_label(row) for row in tail]
    starts, sure, unsure = [], 0, 0
    for k in reversed(range(1, len(tail))):
        if empty[k]:
            continue
        is_prose = empty[k - 1] or len(labels[k]) > 20 or not labels[k].replace(" ", "").isalnum()
        is_lone = sum(not is_blank(cell) for cell in tail[k]) == 1 and not _has_numbers(tail[k])
        if (_is_statistic(tail[k]) and labels.count(labels[k]) == 1) or (is_lone and is_prose):
            sure += 1
            starts += [k] if sure > unsure else []
        elif (unsure := unsure + 1) > 3:
            break
    return starts[::-1]


def _strays(grid: Grid, body: pd.DataFrame) -> list[int]:
    """The positions of rows within the table that hold no readings."""
    name, kind = grid.key or (body.columns[0], Kind.TEXT)
    cells, j = body[name], list(body.columns).index(name)
    above = {tuple(filter(None, map(text_of, row))) for row in grid.above}
    if kind is Kind.TEXT:
        odd = cells.isin([grid.fields[j].header]).to_numpy()
    elif cells.dtype.kind != "O":
        odd = cells.isna().to_numpy() & (kind is Kind.DATE)
    else:
        odd = ~cells.astype(str).str.match(r"[-+ ]?\d", na=False).to_numpy(bool)
        odd &= cells.notna().to_numpy() | (kind is Kind.DATE)
    strays = []
    for k, row in zip(np.flatnonzero(odd), body[odd].to_numpy(object), strict=True):
        kinds = [kind_of(cell) for cell in row]
        texts = tuple(filter(None, map(text_of, row)))
        if texts and texts in above:
            strays.append(int(k))
        elif kind is Kind.TEXT or kinds[j] is kind or Kind.TEXT not in kinds or len(row) == 1:
            continue
        elif text_of(row[j]) == name and len(texts) > 1:
            raise ValueError(
                f"A second table with other columns begins at {place(body, k)}. Give each table "
                "its own file or sheet."
            )
        elif _is_statistic(row) or (len(texts) == 1 and kinds[j] is Kind.TEXT):
            strays.append(int(k))
    return strays
