"""A file's cells under their header, less the blank rows, statistics and remarks among them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import CellType, Row, is_blank, kind_of, text_of, tidy
from fastimpute.files.parsing.header import NO_ROWS, Header
from fastimpute.files.read_options import Names, ReadOptions
from fastimpute.files.wording import counted, quoted, refusal
from fastimpute.messages import Option
from fastimpute.options import split_names
from fastimpute.tables import words

DAY_ZERO = np.datetime64("1899-12-30")  # of serial dates, unless a workbook names another
_LONGEST_FOOTER = 200


class Field(NamedTuple):
    """One column of the file.

    `header` is its header cell exactly as read: text, or a number or date from a workbook.
    `units` are its cells in the header's further rows, and `above` those in its earlier rows.
    `part` is "column" for the table column `name`, and "axis" or else a part of the axis: "date",
    "time", "year", "month", "day", "day_of_year", "hour", "minute", "second" or "hhmm". Hours
    that end the day at midnight are "hour to 24" or "hhmm to 24".
    """

    name: Any
    header: Any
    units: tuple[Any, ...] = ()
    part: str = "column"
    above: tuple[Any, ...] = ()

    @property
    def is_axis(self) -> bool:
        return self.part != "column"


@dataclass(kw_only=True)
class Log:
    """How a file was read.

    `how` has facts by topic, such as "Separator": "semicolon". `notes` say what counted as missing,
    was skipped or was added. `cautions` are the notes on readings that were changed or left out.
    """

    how: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    def caution(self, *sentences: str) -> None:
        self.notes += sentences
        self.cautions += sentences


@dataclass
class RawTable:
    """What the reader of a file format returns.

    `body` has a column per field, named alike. A column is numbers or dates where the format
    could tell, and cells as written otherwise. Its index numbers the rows as the user's editor
    does, and is named after them ("line" or "row").

    `key` is the column that tells rows of readings from other rows, with the type of its cells.
    `above` are the rows over the data. `spacers` are the empty rows that are just layout; any
    other empty row is a row of gaps. Rows from the position `end` on have another shape. `marks`
    are the decimal marks that the file is seen to use. A format that `is_bare` can hold nothing but
    the table, so every row is kept. `offsets` is as in `Reading`, once the dates are read.
    `uncomputed` names, by row, a cell whose formula has no value.
    """

    fields: list[Field]
    body: pd.DataFrame
    options: ReadOptions
    log: Log
    key: tuple[str, CellType] | None = None
    above: Sequence[Row] = ()
    spacers: Any = ()
    end: int | None = None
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
        names = split_names([names], columns)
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


def unique_names(names: Iterable[str]) -> list[str]:
    """Number the repeats, without taking a name that another column has.

    >>> unique_names(["T", "T", "T (2)"])
    ['T', 'T (3)', 'T (2)']
    """
    names = list(names)
    taken = set(names)
    copies = dict.fromkeys(names, 0)
    result = []
    for name in names:
        copies[name] += 1
        while copies[name] > 1 and f"{name} ({copies[name]})" in taken:
            copies[name] += 1
        result.append(f"{name} ({copies[name]})" if copies[name] > 1 else name)
    return result


def has_cells(column: pd.Series) -> bool:
    return not all(map(is_blank, column.dropna()))


def frame(
    rows: Sequence[Row], header: Header, body: pd.DataFrame, options: ReadOptions, log: Log
) -> RawTable:
    """Name the columns of `body`, which are numbered from 0, and drop the unused ones."""
    width = max(body.shape[1], len(header.names))
    if width > body.shape[1]:
        body = body.reindex(columns=range(width))

    def cell(row: Row, j: int) -> Any:
        return row[j] if j < len(row) else ""

    used = [j for j in range(width) if cell(header.names, j) or has_cells(body[j])]
    given = [cell(header.names, j) or f"column {n}" for n, j in enumerate(used, 1)]
    names = unique_names(given)
    fields = []
    for name, j in zip(names, used, strict=True):
        title, *units = [cell(rows[k], j) for k in header.rows] or [name]
        above = tuple(cell(rows[k], j) for k in header.above)
        fields.append(Field(name, title, tuple(units), above=above))
    if len(used) < width:
        body = body[used]
    body.columns = pd.Index(names)
    if renamed := [new for old, new in zip(given, names, strict=True) if new != old]:
        log.notes.append(f"Repeated column names are told apart as {quoted(renamed)}.")
    _describe(rows, header, str(body.index.name), log)
    key = header.key and (names[used.index(header.key[0])], header.key[1])
    return RawTable(fields, body, options, log, key, rows[: header.start])


def bare_table(
    headers: list[Any], columns: list[pd.Series], options: ReadOptions, form: str
) -> RawTable:
    """The table of a format whose columns have types."""
    names = unique_names(text_of(h) or f"column {j}" for j, h in enumerate(headers, 1))
    body = pd.DataFrame(dict(zip(names, columns, strict=True)))
    body.index = pd.RangeIndex(1, len(body) + 1, name="row")
    fields = list(map(Field, names, headers))
    return RawTable(fields, body, options, Log(how={"Format": form}), is_bare=True)


def _describe(rows: Sequence[Row], header: Header, noun: str, log: Log) -> None:
    top = header.rows[0] if header.rows else header.start
    log.how["Header"] = f"{noun} {top + 1}" if header.rows else "none"
    if details := len(header.rows[1:]) + len(header.above):
        log.how["Header"] += f", with {counted(details, noun)} of units or details"
    for k in header.rows[1:]:
        if any(kind_of(cell) is CellType.NUMBER for cell in rows[k]):
            log.caution(f"{noun.title()} {k + 1} counts as part of the header, not as readings.")
    skipped = rows[: top - len(header.above)]
    if titles := [text for row in skipped if (text := " ".join(map(text_of, row)).strip())]:
        count = counted(len(titles), noun)
        log.notes.append(f"Skipped {count} above the table: {quoted(titles, 1)}.")


def keep_readings(raw: RawTable) -> None:
    """Drop the rows that hold no readings, and refuse formulas without a value."""
    if not raw.is_bare and not raw.body.empty:
        raw.body = _readings(raw)
        # Only a footer or a remark may have reached into a nameless column.
        nameless = [f for f in raw.fields if f.name.startswith("column ") and not any(f.units)]
        if unused := {field.name for field in nameless if not has_cells(raw.body[field.name])}:
            raw.fields = [field for field in raw.fields if field.name not in unused]
            raw.body = raw.body.drop(columns=list(unused))
    # Such a formula would pass for a gap or a zero. In a dropped row it does no harm.
    if rows := raw.body.index.intersection(list(raw.uncomputed)).tolist():
        raise ValueError(
            f"{raw.uncomputed[min(rows)]} has a formula but no saved value. Open the workbook in "
            "a spreadsheet, and save it again."
        )
    if raw.body.empty:
        raise ValueError(NO_ROWS)


def _readings(raw: RawTable) -> pd.DataFrame:
    body = raw.body
    noun = str(raw.body.index.name)
    end = _footer_start(raw, body.iloc[: raw.end])
    if labels := [label for row in body.iloc[end:].to_numpy(object) if (label := _label(row))]:
        count = counted(len(labels), noun)
        raw.log.notes.append(f"Skipped {count} below the table: {quoted(labels, 3)}.")
    body = body.iloc[:end] if end < len(body) else body
    if strays := _strays(raw, body):
        raw.log.caution(
            f"Skipped {counted(len(strays), noun)} of headers, statistics or remarks within the "
            f"table, first {quoted([_label(body.iloc[strays[0]].tolist())])} at "
            f"{place(body, strays[0])}."
        )
    if strays or len(raw.spacers):
        body = body[~body.index.isin([*body.index[strays], *raw.spacers])]
    return body


def _label(row: Row) -> str:
    return next((text_of(cell) for cell in row if not is_blank(cell)), "")


def _has_numbers(row: Row) -> bool:
    return any(kind_of(cell) is CellType.NUMBER for cell in row)


def _is_statistic(row: Row) -> bool:
    label = _label(row)
    return kind_of(label) is CellType.TEXT and len(label) < 40 and label in words.STATISTIC


def _footer_start(raw: RawTable, body: pd.DataFrame) -> int:
    offset = max(len(body) - _LONGEST_FOOTER, 0)
    if raw.key and kind_of(body[raw.key[0]].iloc[-1]) is raw.key[1]:
        last = body.iloc[-1].tolist()
        if sum(kind_of(cell) is not CellType.EMPTY for cell in last) > 1:
            return len(body)
    tail = body.iloc[offset:].to_numpy(object)
    empty = [all(map(is_blank, row)) for row in tail]
    if raw.key:
        starts = _opens_keyed_footer(tail, empty, list(body).index(raw.key[0]), raw.key[1])
    else:
        starts = _opens_unkeyed_footer(tail, empty)
    return offset + min(starts, default=len(tail))


def _opens_keyed_footer(tail: np.ndarray, empty: list[bool], j: int, kind: CellType) -> list[int]:
    """The rows after the last sure reading at which a footer may begin. Column `j` is the key."""
    starts = []
    for k in reversed(range(len(tail))):
        row = tail[k]
        key_type = kind_of(tail[k][j])
        others = [kind_of(cell) for cell in np.delete(row, j)]
        if key_type is kind and (not others or CellType.NUMBER in others):
            break
        if key_type is kind or (key_type is CellType.EMPTY and set(others) <= {CellType.EMPTY}):
            continue
        label = _label(row)
        if label[:1].isdigit() and key_type is not CellType.EMPTY:
            continue  # a mistyped date or number, which is refused later
        is_titled = kind is CellType.DATE and key_type is CellType.TEXT and label == text_of(row[j])
        is_text = not _has_numbers(row) and (key_type is CellType.TEXT or kind is CellType.DATE)
        is_apart = k and empty[k - 1] and kind is CellType.DATE
        if _is_statistic(row) or is_titled or is_text or is_apart:
            starts.append(k)
    return starts


def _opens_unkeyed_footer(tail: np.ndarray, empty: list[bool]) -> list[int]:
    """The rows at which a footer may begin, told by their wording alone as there is no key."""
    labels = [_label(row) for row in tail]
    starts = []
    sure = 0
    unsure = 0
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
    return starts


def _strays(raw: RawTable, body: pd.DataFrame) -> list[int]:
    """The positions of rows within the table that hold no readings."""
    name, kind = raw.key or (body.columns[0], CellType.TEXT)
    cells = body[name]
    j = list(body.columns).index(name)
    above = {tuple(filter(None, map(text_of, row))) for row in raw.above}
    if kind is CellType.TEXT:
        odd = cells.isin([raw.fields[j].header]).to_numpy()
    elif cells.dtype.kind != "O":
        odd = cells.isna().to_numpy() & (kind is CellType.DATE)
    else:
        odd = ~cells.astype(str).str.match(r"[-+ ]?\d", na=False).to_numpy(bool)
        odd &= cells.notna().to_numpy() | (kind is CellType.DATE)
    strays = []
    for k, row in zip(np.flatnonzero(odd), body[odd].to_numpy(object), strict=True):
        kinds = [kind_of(cell) for cell in row]
        texts = tuple(filter(None, map(text_of, row)))
        is_reading = (
            kind in (CellType.TEXT, kinds[j]) or CellType.TEXT not in kinds or len(row) == 1
        )
        if texts and texts in above:
            strays.append(int(k))
        elif is_reading:
            continue
        elif text_of(row[j]) == name and len(texts) > 1:
            raise ValueError(
                f"A second table with other columns begins at {place(body, k)}. Give each table "
                "its own file or sheet."
            )
        elif _is_statistic(row) or (len(texts) == 1 and kinds[j] is CellType.TEXT):
            strays.append(int(k))
    return strays
