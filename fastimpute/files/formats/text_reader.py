"""CSV, TSV and logger text files.

The first lines tell the separator, the header and the columns of plain numbers. pandas then reads
the whole body in one call, and only the other columns are kept as text. Last, the cells of each
line are counted, to find those with too many or too few.
"""

import contextlib
import csv
import dataclasses
import io
import itertools
import re
import statistics
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import BLANKS, CellType, kind_of, spread, text_of, unguarded
from fastimpute.files.parsing.column_types import MARK_NAMES, marks_in, reads_as_decimal
from fastimpute.files.parsing.header import NO_ROWS, Header, find_header
from fastimpute.files.parsing.raw_table import Log, RawTable, frame
from fastimpute.files.read_options import MAX_CELLS, MAX_LINE_CHARACTERS, ReadOptions, check_shape
from fastimpute.files.wording import advice, counted, refusal
from fastimpute.tables.words import CODE, SITE

_SPACE = " "
_SEPARATOR_NAMES = {
    "\t": "tab",
    ";": "semicolon",
    ",": "comma",
    "|": "bar",
    "，": "full-width comma",
    _SPACE: "space",
}
_NO_SEPARATOR = "\x1f"  # stands in for the separator of a single column
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_LAYOUT_OPTIONS = advice("{separator} or {header}.")
_HEAD_CHARACTERS = 48_000
# Up to this size, every line is looked at. In a larger file, only if something looks odd.
_SMALL_BYTES = 4_000_000
_LONE_RETURN = re.compile(r"\r(?![\r\n]|$)")
_MARKERS = BLANKS | {"-", "--", "---", "ERR", "#DIV/0!", "#VALUE!"}
_PLAIN = r"(?: *(?:[-+]?(?:0|[1-9]\d{{0,14}}|\d+(?={0}))(?:{0}\d+)?(?:[eE][-+]?\d+)? *)\n)*+"
# Text has no control codes, unless it is UTF-16, which then begins with a byte order mark.
_BINARY = re.compile(rb"(?s)(?!\xff\xfe|\xfe\xff)(?:.*?[\x01-\x08\x0e-\x19]){3}")
_IS_BINARY = (
    ", but binary. Give a workbook, Parquet or NetCDF file its usual extension, unpack an archive, "
    "or export a logger's own file as CSV."
)
_ZERO_BYTES = ", as it has zero bytes. Delete any that a power cut left, or pass {encoding:utf-16}."
_OTHER_ENCODING = (
    ". Pass {encoding:gbk} for Chinese Windows, cp1252 for Western Windows or utf-16 for Excel's "
    "Unicode text."
)
_HUNDREDS = re.compile(r"^ *-?\d{3,} *$", re.MULTILINE)
_INFERRED = re.compile(
    r"^ *(?:[-+]?[\d.,]+(?:e[-+]?\d+)?|true|false) *$", re.MULTILINE | re.IGNORECASE
)
# Before 3.1, pandas' default parser can be wrong in the last digit.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_EXACT: dict[str, Any] = {} if _IS_EXACT else {"float_precision": "round_trip"}
# pandas spends as long on a column as on a thousand cells, so wider files are read by rows.
_WIDE_COLUMNS = 2000


def _split_lines(lines: Iterable[str], separator: str, padded: bool = True) -> Iterator[list[str]]:
    """The rows of cells. `padded` allows spaces before an opening quote."""
    if separator == _SPACE:
        return ([quoted or bare for quoted, bare in _WORD.findall(line)] for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=padded)


def _find_separator(lines: list[str]) -> str:
    """The separator with which the largest share of the text reads as numbers and dates."""
    filled = [line[:4000] for line in lines if line.strip()]
    best = _best_for(spread(filled[len(filled) // 3 :], 20))
    if best == _NO_SEPARATOR and len(filled) > 4:  # a few rows under many lines of details
        best = _best_for(filled[-2:])
        if best == _SPACE or not all(best in line for line in filled[-2:]):
            return _NO_SEPARATOR
    return _NO_SEPARATOR if _is_one_column(filled, best) else best


def _best_for(sample: list[str]) -> str:
    best = _NO_SEPARATOR
    best_share = -1.0
    for separator in _SEPARATOR_NAMES:
        rows = [next(_split_lines([line], separator)) for line in sample if separator in line]
        if sum(len(row) > 1 for row in rows) * 2 < max(len(sample), 1):
            continue
        sizes: Counter[bool] = Counter()
        for cell in itertools.chain(*rows):
            kind = kind_of(cell)
            # Split at spaces, "2020-01-05,12.50 m" would pass for a date with a time.
            is_cut = separator == _SPACE and "," in (cell if kind is CellType.DATE else cell[-1:])
            sizes[kind in (CellType.NUMBER, CellType.DATE) and not is_cut] += len(cell.strip())
        share = sizes[True] / max(sizes.total(), 1)
        if separator == _SPACE and best != _NO_SEPARATOR:
            share -= 0.1 if best == "," else 1  # spaces also stand within names, dates and text
        if share > best_share + 0.02:
            best = separator
            best_share = share
    return best


def _is_one_column(lines: list[str], separator: str) -> bool:
    """Whether the file has one column, in which "1,5" and "1 234" are each one number."""
    if separator not in (",", _SPACE):
        return False
    kinds = [kind_of(line.strip()) for line in lines[:200]]
    if CellType.NUMBER not in kinds[: max(len(kinds) - 1, 2)]:  # a last line may be cut off
        return False
    first = kinds.index(CellType.NUMBER)
    is_whole = kinds[first:].count(CellType.TEXT) <= 0.1 * len(kinds)
    return first > 0 and is_whole and (separator == _SPACE or "," not in lines[first - 1])


def _join_words(line: str, width: int) -> list[str] | None:
    """Split a header over `width` space-separated columns whose names may hold spaces too."""
    line = re.sub(r"^(?:#|~A\w*)", "", line.strip()).strip()
    by_gaps = re.split(r"\s{2,}", line)
    by_brackets = re.findall(r"[^\s(\[]+(?:\s*[(\[][^)\]]*[)\]])?", line)
    options = (next(_split_lines([line], _SPACE)), by_gaps, by_brackets)
    return next((cells for cells in options if len(cells) == width), None)


def _check_size(rows: float, columns: int) -> None:
    check_shape(rows, columns, MAX_CELLS, "It has about", "Split it by period or sensor.")


class TextFile:
    """A file of text. `head` has its first lines, and `rows` their cells."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.encoding = options.encoding or "utf-8"
        self.is_small = path.stat().st_size <= _SMALL_BYTES
        self.mended: str | None = None
        self.head = self._first_lines()
        self.separator = options.separator_character or _find_separator(self.head)
        text = "".join(self.head)
        if self.is_small or _LONE_RETURN.search(text):
            self._mend_returns()
        self.padded = f'{self.separator} "' in text
        rows = _split_lines(self.head, self.separator, self.padded)
        self.rows = [list(map(unguarded, row)) for row in rows] if "'" in text else list(rows)
        swallowed = re.compile(rf"[\r\n]\d[^\r\n]*{re.escape(self.separator)}")
        for k, row in enumerate(self.rows, 1) if len(self.rows) < len(self.head) else ():
            if any(map(swallowed.search, row)):
                raise ValueError(f"A quote opens in line {k} and is not closed there. Remove it.")

    def open(self) -> TextIO:
        if self.mended is not None:
            return io.StringIO(self.mended, newline="")
        return self.path.open(encoding=self.encoding, newline="")

    def _first_lines(self) -> list[str]:
        lines: list[str] = []
        size = 0
        with self.open() as stream:
            while line := stream.readline(MAX_LINE_CHARACTERS + 1):
                if "\0" in line:
                    raise UnicodeError
                if len(line) > MAX_LINE_CHARACTERS:
                    raise ValueError(
                        f"Line {len(lines) + 1} is past the limit of {MAX_LINE_CHARACTERS:,} "
                        "characters, so this is not a table."
                    )
                lines.append(line if lines else line.removeprefix("\ufeff"))
                size += len(line)
                if size >= (_HEAD_CHARACTERS if len(lines) >= 80 else MAX_LINE_CHARACTERS):
                    break
        return lines

    def _mend_returns(self) -> None:
        """A lone carriage return is a space in a line with the usual number of cells, and ends
        the lines of a file that has no line feed."""
        with self.open() as stream:
            text = stream.read()
        if _LONE_RETURN.search(text):
            lines = text.split("\n" if "\n" in text else "\r")
            counts = [line.count(self.separator) for line in lines if line.strip()]
            usual = statistics.mode(counts or [0])
            for k, line in enumerate(lines):
                if usual and line.count(self.separator) == usual and '"' not in line:
                    lines[k] = _LONE_RETURN.sub(" ", line)
            self.mended = "\n".join(lines)
            self.head = self._first_lines()

    @cached_property
    def lines(self) -> tuple[np.ndarray, np.ndarray]:
        """How many cells each line has, and whether any is written in."""
        with self.open() as stream:
            rows = _split_lines(stream, self.separator, self.padded)
            signed = (len(row) if any(map(str.strip, row)) else -len(row) for row in rows)
            counts = np.fromiter(signed, int)
        return np.abs(counts), counts > 0

    def is_ended(self) -> bool:
        with self.path.open("rb") as raw:
            raw.seek(-min(self.path.stat().st_size, 4), 2)
            return raw.read().rstrip(b"\0").endswith((b"\n", b"\r"))


def _mend_header(file: TextFile, header: Header) -> Header:
    """Give the header of a space-separated file a cell per column, or refuse it."""
    body = list(filter(None, file.rows[header.start :]))
    if not header.rows or not body:
        return header
    width = statistics.mode(map(len, body))
    top = header.rows[0]
    names = _join_words(file.head[top], width)
    has_stamp = [kind_of(cell) for cell in body[0][:2]] == [CellType.DATE, CellType.DATE]
    if names is None and has_stamp and (names := _join_words(file.head[top], width - 1)):
        names.insert(1, "")  # one name over a date and its time
    if names is None and file.head[top].lstrip()[0] in "#%":  # a comment, not a header
        return header._replace(rows=[], names=[], above=range(0))
    if names is None:
        raise refusal(
            f"Spaces separate the cells, and the header in line {top + 1} has {len(file.rows[top])}"
            f" words for {counted(width, 'column')}. Quote the names, or pass ",
            _LAYOUT_OPTIONS,
        )
    file.rows[top] = names
    return header._replace(names=[text_of(name) for name in names])


def _check_lines(file: TextFile, header: Header, body: pd.DataFrame, log: Log) -> tuple[Any, int]:
    """Refuse the lines whose cells may have shifted. Returns `RawTable.spacers` and `end`."""
    counts, is_written = (part[header.start :] for part in file.lines)
    if len(counts) != len(body):
        raise ValueError("Its lines cannot be told apart; look for a quote that is never closed.")
    usual = int(np.bincount(counts[is_written], minlength=1).argmax())
    width = max(len(file.rows[k]) for k in header.rows) if header.rows else usual

    def holds_readings(row: int) -> bool:
        kinds = [kind_of(cell) for cell in body.iloc[row, : counts[row]]]
        if header.key and header.key[0] < len(kinds) and kinds[header.key[0]] is header.key[1]:
            return True
        return CellType.NUMBER in kinds and (not header.key or kinds[0] is not CellType.TEXT)

    last = np.flatnonzero((counts == usual) | (width == 1)).max(initial=0)
    end = next((row for row in range(last + 1, len(body)) if not holds_readings(row)), len(body))
    numeric = [kind_of(cell) is CellType.NUMBER for cell in body.iloc[last]]
    for row in filter(holds_readings, range(end, len(body))):
        if CellType.TEXT not in map(kind_of, body.iloc[row, numeric]):
            end = len(body)  # the readings go on, so these lines are no footer
            break
    beyond = body.iloc[:end, width:].dropna(how="all")
    for line, cells in zip(beyond.index, beyond.to_numpy(object), strict=True):
        if any(map(text_of, cells)) and holds_readings(row := line - header.start - 1):
            raise refusal(
                f"Line {line} has {counts[row]} cells, but the table has {width} columns. Look for "
                "a decimal comma or a separator within a cell, or pass ",
                _LAYOUT_OPTIONS,
            )
    named = len(header.names) - next((k for k, n in enumerate(header.names[::-1]) if n), 0)
    short = np.flatnonzero(is_written & (counts < (named or usual)))
    short = short[short < end]
    first = next((row for row in short.tolist() if holds_readings(row)), None)
    if first is not None:
        fact = f"Line {body.index[first]} has only {counts[first]} of {named or usual} cells"
        if file.separator == _SPACE:
            cause = "spaces do not show which is missing. Write NA in the gap"
            raise ValueError(f"{fact}, and {cause}.")
        if first == len(body) - 1 and first > 0 and not file.is_ended():
            raise ValueError(f"{fact} and no end, so the file was cut off. Delete that line.")
        log.caution(
            f"{fact} ({counted(len(short), 'short line')} in all). The last columns count as "
            "missing there."
        )
    # Within the table, a line of bare separators is a row of gaps, and so is a blank line in a
    # single column. Below the table neither is, except for the `""` that stands for one gap.
    is_row = is_written | (counts == 1) if width == 1 else is_written
    is_below = np.arange(len(counts)) > np.max(np.flatnonzero(is_row), initial=-1)
    return body.index.to_numpy()[is_below | (~is_written & (counts <= 1) & (width > 1))], end


def read_text(path: Path, options: ReadOptions) -> RawTable:
    if options.sheet is not None:
        raise ValueError("Only a workbook has sheets, and this is read as text.")
    try:
        return _read(TextFile(path, options), options)
    except UnicodeError as error:
        with path.open("rb") as stream:
            is_binary = _BINARY.match(stream.read(4096))
        cause = _IS_BINARY if is_binary else _OTHER_ENCODING if error.args else _ZERO_BYTES
        raise refusal(f"It is not {options.encoding or 'UTF-8'} text", advice(cause)) from None
    except (csv.Error, pd.errors.ParserError) as error:
        if "out of memory" in str(error):
            raise MemoryError from None
        raise ValueError(
            f"It cannot be split into cells; look for a quote that is never closed ({error})."
        ) from None


def _read(file: TextFile, options: ReadOptions) -> RawTable:
    separator = file.separator
    width = max(map(len, file.rows))
    lines = len(file.rows) * file.path.stat().st_size / max(sum(map(len, file.head)), 1)
    if width > 500:  # a few long lines say little about how many follow
        with file.open() as stream:
            lines = sum(1 for _ in stream)
    _check_size(lines, width)
    header = find_header(file.rows, options.header)
    header = _mend_header(file, header) if separator == _SPACE else header
    if not any(sample := file.rows[header.start :]):
        raise ValueError(NO_ROWS)
    cells = [cell for row in spread(sample, 60) for cell in row[:100]]
    marks = marks_in(cells)
    decimal = options.decimal_mark or (min(marks) if len(marks) == 1 else ".")
    if not options.decimal and not marks and separator == ";":
        decimal = "," if any(re.fullmatch(r"\s*-?\d+,\d+\s*", cell) for cell in cells) else "."
    is_sure = bool(options.decimal) or reads_as_decimal(decimal, marks, separator, True)
    body = _read_body(file, header, decimal, is_sure)
    body.index = pd.RangeIndex(header.start + 1, header.start + 1 + len(body), name="line")
    log = Log(how={"Format": f"text, {options.encoding or 'UTF-8'}"})
    log.how["Separator"] = (_SEPARATOR_NAMES | {_NO_SEPARATOR: "none"}).get(separator, separator)
    log.how["Decimal mark"] = MARK_NAMES[decimal]
    is_plain = not file.is_small and separator != _SPACE and _looks_whole(file, header, body)
    spacers, end = ((), None) if is_plain else _check_lines(file, header, body, log)
    raw = frame(file.rows, header, body, options, log)
    if raw.key and raw.key[1] is CellType.DATE and options.axis is None and not options.dates:
        _cast_iso_dates(raw.body, raw.key[0])
    for name in [name for name, dtype in raw.body.dtypes.items() if dtype.kind == "O"]:
        if raw.body[name].astype(str).str.startswith("'").any():
            raw.body[name] = raw.body[name].map(unguarded)
    return dataclasses.replace(raw, marks=marks, separator=separator, spacers=spacers, end=end)


def _looks_whole(file: TextFile, header: Header, body: pd.DataFrame) -> bool:
    """Whether no line is too long or empty, and the last one cannot be cut off."""
    has_empty = body[0].hasnans and body[body[0].isna()].isna().all(axis=1).any()
    may_be_cut = pd.isna(body.iloc[-1, -1]) and not file.is_ended()
    return not (body.shape[1] > len(header.names) > 0 or has_empty or may_be_cut)


def _cast_iso_dates(body: pd.DataFrame, name: str) -> None:
    """Arrow reads ISO dates many times faster than anything else, where pandas has it."""
    if getattr(body[name].dtype, "storage", "") == "pyarrow":
        with contextlib.suppress(ValueError):
            texts = body[name]
            first = str(body[name].iloc[0])
            if re.match(r"\d{4}/", first):
                texts = texts.str.replace("/", "-", regex=False)
            unit = "ns" if re.search(r"\.\d{7}", first) else "us"
            stamps = texts.astype(f"timestamp[{unit}][pyarrow]").to_numpy(f"M8[{unit}]")
            if stamps.min() > np.datetime64("1700") and stamps.max() < np.datetime64("2250"):
                body[name] = stamps


def _read_body(file: TextFile, header: Header, decimal: str, is_sure: bool) -> pd.DataFrame:
    """The lines under the header. If `is_sure`, the `decimal` mark never separates thousands."""
    plain = re.compile(_PLAIN.format(re.escape(decimal)), re.ASCII)
    start = header.start
    sample = file.rows[start:]
    # The first lines need not show that some station's code begins with a zero.
    codes = {j for j, name in enumerate(header.names[:20]) if name in CODE or name in SITE}
    texts = {}
    width = max(map(len, sample))
    for j, column in enumerate(itertools.zip_longest(*sample, fillvalue="")):
        cells = "\n".join([*set(column) - _MARKERS, ""])
        is_open = not is_sure and decimal in cells and _HUNDREDS.search(cells)
        if is_open or j in codes or not plain.fullmatch(cells):
            texts[j] = cells
    if width > _WIDE_COLUMNS and start and (lead := max(texts, default=-1) + 1) <= 20:
        with contextlib.suppress(ValueError):  # something but numbers follows the labels
            return _by_rows(file, start, width, lead, decimal)
    try:
        return _by_pandas(file, start, width, texts, decimal)
    except pd.errors.ParserError as error:
        if "Expected" not in str(error):
            raise
    counts = file.lines[0][start:]
    _check_size(len(counts), int(counts.max()))
    return _by_pandas(file, start, int(counts.max()), texts, decimal)


def _by_pandas(
    file: TextFile, start: int, width: int, texts: dict[int, str], decimal: str
) -> pd.DataFrame:
    # Naming a type slows pandas down, so it is named only where inference could do harm.
    forced = {j: str for j, cells in texts.items() if _INFERRED.search(cells)}
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(
            file.path if file.mended is None else file.open(),
            sep=r"\s+" if file.separator == _SPACE else file.separator,
            encoding=file.encoding,
            compression=None,
            header=None,
            names=range(width),
            skiprows=start,
            skip_blank_lines=False,
            skipinitialspace=file.padded,
            decimal=decimal if decimal != file.separator else ".",
            dtype=forced or None,
            keep_default_na=False,
            na_values=dict.fromkeys(range(width), _MARKERS) | dict.fromkeys(texts, BLANKS),
            **(_EXACT if file.separator.isascii() else {"engine": "python"}),
        )


def _by_rows(file: TextFile, start: int, width: int, lead: int, decimal: str) -> pd.DataFrame:
    """Read a very wide table into `lead` columns of labels and one block of numbers."""
    labels = []
    blocks = []
    with file.open() as stream:
        for row in itertools.islice(_split_lines(stream, file.separator, file.padded), start, None):
            cells = ["nan" if cell in _MARKERS else cell for cell in row[lead:]]
            if decimal == ",":
                cells = [cell.replace(".", "?").replace(",", ".") for cell in cells]
            blocks.append(np.full(width - lead, np.nan))
            blocks[-1][: len(cells)] = list(map(float, cells))
            labels.append([None if cell in BLANKS else cell for cell in row[:lead]])
    parts = [pd.DataFrame(labels, columns=range(lead)), pd.DataFrame(np.array(blocks), copy=False)]
    return pd.concat(parts, axis=1, ignore_index=True)
