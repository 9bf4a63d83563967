"""A file's cells under their header, less the blank rows, statistics and remarks among them."""

from collections.abc import Iterable, Iterator, Sequence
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

    def named(self, option: str) -> list[str]:
        """The columns that an option lists, by name in any case or by number from 1."""
        is_optional = self.is_one_of_several and option in ("sensors", "labels")
        return find_columns(getattr(self.options, option), list(self.body), option, is_optional)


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
        _drop_other_rows(raw)
    # Such a formula would pass for a gap or a zero. In a dropped row it does no harm.
    if rows := raw.body.index.intersection(list(raw.uncomputed)).tolist():
        raise ValueError(
            f"{raw.uncomputed[min(rows)]} has a formula but no saved value. Open the workbook in "
            "a spreadsheet, and save it again."
        )
    if raw.body.empty:
        raise ValueError(NO_ROWS)


def _drop_other_rows(raw: RawTable) -> None:
    body = raw.body
    noun = str(body.index.name)
    end = _footer_start(raw, body.iloc[: raw.end])
    if labels := list(filter(None, map(_label, body.iloc[end:].to_numpy(object)))):
        count = counted(len(labels), noun)
        raw.log.notes.append(f"Skipped {count} below the table: {quoted(labels, 3)}.")
    if strays := _strays(raw, body.iloc[:end]):
        raw.log.caution(
            f"Skipped {counted(len(strays), noun)} of headers, statistics or remarks within the "
            f"table, first {quoted([_label(body.iloc[strays[0]].tolist())])} at "
            f"{place(body, strays[0])}."
        )
    if dropped := [*body.index[end:], *body.index[strays], *raw.spacers]:
        body = body[~body.index.isin(dropped)]
    # Only a footer or a remark may have reached into a nameless column.
    nameless = [f.name for f in raw.fields if f.name.startswith("column ") and not any(f.units)]
    unused = {name for name in nameless if not has_cells(body[name])}
    raw.fields = [item for item in raw.fields if item.name not in unused]
    raw.body = body.drop(columns=list(unused)) if unused else body


def _label(row: Row) -> str:
    return next((text_of(cell) for cell in row if not is_blank(cell)), "")


def _is_statistic(row: Row) -> bool:
    label = _label(row)
    return kind_of(label) is CellType.TEXT and len(label) < 40 and label in words.STATISTIC


def _footer_start(raw: RawTable, body: pd.DataFrame) -> int:
    if raw.key and kind_of(body[raw.key[0]].iloc[-1]) is raw.key[1]:
        last = body.iloc[-1].tolist()
        if sum(kind_of(cell) is not CellType.EMPTY for cell in last) > 1:
            return len(body)
    tail = body.iloc[-_LONGEST_FOOTER:].to_numpy(object)
    empty = [all(map(is_blank, row)) for row in tail]
    if raw.key:
        starts = _opens_keyed_footer(tail, empty, list(body).index(raw.key[0]), raw.key[1])
    else:
        starts = _opens_unkeyed_footer(tail, empty)
    return len(body) - len(tail) + min([len(tail), *starts, *_opens_percentiles(tail)])


def _opens_percentiles(tail: np.ndarray) -> Iterator[int]:
    """The statistics that only others and percentiles follow. `25%` alone would be a reading."""
    has_percentile = False
    for k in reversed(range(len(tail))):
        if _label(tail[k]).endswith("%"):
            has_percentile = True
        elif not _is_statistic(tail[k]):
            break
        elif has_percentile:
            yield k


def _opens_keyed_footer(
    tail: np.ndarray, empty: list[bool], j: int, kind: CellType
) -> Iterator[int]:
    """The rows after the last sure reading at which a footer may begin. Column `j` is the key."""
    for k in reversed(range(len(tail))):
        key_type = kind_of(tail[k, j])
        others = set(map(kind_of, np.delete(tail[k], j)))
        has_numbers = CellType.NUMBER in others
        if key_type is kind and (has_numbers or not others):
            break
        label = _label(tail[k])
        is_slip = label[:1].isdigit() and key_type is not CellType.EMPTY  # which is refused later
        if key_type is kind or is_slip or {key_type, *others} == {CellType.EMPTY}:
            continue
        is_titled = key_type is CellType.TEXT and label == text_of(tail[k, j])
        if kind is CellType.DATE:
            opens = is_titled or not has_numbers or (k and empty[k - 1])
        else:
            opens = key_type is CellType.TEXT and not has_numbers
        if opens or _is_statistic(tail[k]):
            yield k


def _opens_unkeyed_footer(tail: np.ndarray, empty: list[bool]) -> Iterator[int]:
    """The rows at which a footer may begin, told by their wording alone as there is no key."""
    labels = list(map(_label, tail))
    sure = 0
    unsure = 0
    for k in (k for k in reversed(range(1, len(tail))) if not empty[k]):
        is_prose = empty[k - 1] or len(labels[k]) > 20 or not labels[k].replace(" ", "").isalnum()
        is_lone = sum(not is_blank(cell) for cell in tail[k]) == 1
        is_remark = is_lone and is_prose and kind_of(labels[k]) is not CellType.NUMBER
        if is_remark or (_is_statistic(tail[k]) and labels.count(labels[k]) == 1):
            if (sure := sure + 1) > unsure:
                yield k
        elif (unsure := unsure + 1) > 3:
            break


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
        if texts and texts in above:
            strays.append(int(k))
        elif kind in (CellType.TEXT, kinds[j]) or CellType.TEXT not in kinds or len(row) == 1:
            continue  # a row of readings
        elif text_of(row[j]) == name and len(texts) > 1:
            raise ValueError(
                f"A second table with other columns begins at {place(body, k)}. Give each table "
                "its own file or sheet."
            )
        elif _is_statistic(row) or (len(texts) == 1 and kinds[j] is CellType.TEXT):
            strays.append(int(k))
    return strays
