"""CSV, TSV and logger text files.

The first lines tell the separator, the header and the columns of plain numbers. pandas then reads
the whole body in one call, and only the other columns are kept as text.
"""

import contextlib
import csv
import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from fastimpute.files import limits
from fastimpute.files.parsing.cells import BLANKS, Kind, spread
from fastimpute.files.parsing.framing import frame
from fastimpute.files.parsing.grid import Grid, Log
from fastimpute.files.parsing.header import NO_ROWS, Header, find_header
from fastimpute.files.parsing.numbers import MARK_NAMES, marks_in, reads_as_decimal
from fastimpute.files.read_options import ReadOptions
from fastimpute.files.sources import separators
from fastimpute.files.sources.text_checks import Lines, check_lines, check_quotes, mend_header

HEAD_CHARACTERS = 48_000
# Up to this size, every line's cells are counted. A larger file is counted only on suspicion.
COUNTED_BYTES = 4_000_000
_MARKERS = BLANKS | {"-", "--", "---", "ERR", "#DIV/0!", "#VALUE!"}
_PLAIN = r"(?: *(?:[-+]?(?:0|[1-9]\d{{0,14}}|\d+(?={0}))(?:{0}\d+)?(?:[eE][-+]?\d+)? *)\n)*+"
_HUNDREDS = re.compile(r"^ *-?\d{3,} *$", re.MULTILINE)
_INFERRED = re.compile(
    r"^ *(?:[-+]?[\d.,]+(?:e[-+]?\d+)?|true|false) *$", re.MULTILINE | re.IGNORECASE
)
# Before 3.1, pandas' default parser can be wrong in the last digit.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_EXACT: dict[str, Any] = {} if _IS_EXACT else {"float_precision": "round_trip"}


@dataclass
class _File:
    path: Path
    encoding: str
    separator: str = separators.NONE
    padded: bool = False
    line_end: str | None = None

    def open(self) -> TextIO:
        return self.path.open(encoding=self.encoding, newline="")

    def head(self) -> tuple[list[str], bool]:
        """The first lines, and whether they are all."""
        lines, size = [], 0
        with self.open() as stream:
            while size < HEAD_CHARACTERS or (len(lines) < 80 and size < limits.LINE_CHARACTERS):
                line = stream.readline(limits.LINE_CHARACTERS + 1)
                if not line:
                    return lines, True
                if "\0" in line:
                    raise UnicodeError
                if len(line) > limits.LINE_CHARACTERS:
                    raise ValueError(
                        f"Line {len(lines) + 1} is past the limit of {limits.LINE_CHARACTERS:,} "
                        "characters, so this is not a table."
                    )
                lines.append(line if lines else line.removeprefix("\ufeff"))
                size += len(line)
        return lines, False

    @cached_property
    def lines(self) -> Lines:
        with self.open() as stream:
            rows = separators.split(stream, self.separator, self.padded)
            counts = np.fromiter(
                (len(r) * (1 if any(map(str.strip, r)) else -1) for r in rows), int
            )
        return Lines(np.abs(counts), counts > 0, self.is_ended())

    def is_ended(self) -> bool:
        with self.path.open("rb") as raw:
            raw.seek(-min(self.path.stat().st_size, 4), 2)
            return raw.read().rstrip(b"\0").endswith((b"\n", b"\r"))


def read_text(path: Path, options: ReadOptions) -> Grid:
    if options.sheet is not None:
        raise ValueError("Only a workbook has sheets, and this is read as text.")
    try:
        return _read(_File(path, options.encoding or "utf-8"), options)
    except UnicodeError:
        raise ValueError(
            f"It is not {options.encoding or 'UTF-8'} text. Name its encoding with --encoding: "
            "gbk (Chinese Windows), cp1252 (Western Windows) or utf-16 (Excel's Unicode text). "
            "If it is a workbook or an archive, give it its own extension or unpack it."
        ) from None
    except (csv.Error, pd.errors.ParserError) as error:
        if "out of memory" in str(error):
            raise MemoryError from None
        raise ValueError(
            f"It cannot be split into cells; look for a quote that is never closed ({error})."
        ) from None


def _read(file: _File, options: ReadOptions) -> Grid:
    lines, is_all = file.head()
    text = "".join(lines)
    file.separator = separator = options.separator_character or separators.find_separator(lines)
    file.padded = f'{separator} "' in text
    file.line_end = "\r" if "\n" not in text else None  # pandas miscounts such lines otherwise
    rows = list(separators.split(lines, separator, file.padded))
    if len(rows) < len(lines):
        check_quotes(rows, separator)
    width = max(map(len, rows), default=0)
    _check_size(len(rows) * (1 if is_all else file.path.stat().st_size / len(text)), width)
    if width > 500 and not is_all:  # a few long lines say little about how many follow
        with file.open() as stream:
            blocks = iter(lambda: stream.read(2**22), "")
            _check_size(sum(block.count("\n" if "\n" in text else "\r") for block in blocks), width)
    header = find_header(rows, options.header)
    if separator == separators.SPACE:
        header = mend_header(rows, lines, header)
    sample = rows[header.start :]
    marks = marks_in(cell for row in spread(sample, 60) for cell in row[:100])
    decimal = _decimal_mark(sample, marks, separator, options)
    body = _read_body(file, header, sample, decimal, marks, options)
    log = Log({"Format": f"text, {options.encoding or 'UTF-8'}"})
    log.how["Separator"] = separators.NAMES.get(separator, separator).replace("\x1f", "none")
    log.how["Decimal mark"] = MARK_NAMES[decimal]
    is_counted = (
        file.path.stat().st_size <= COUNTED_BYTES
        or separator == separators.SPACE
        or body.shape[1] > len(header.names) > 0
        or _has_odd_rows(body, file)
    )
    spacers = check_lines(file.lines, body, rows, header, separator, log) if is_counted else ()
    grid = frame(rows, header, body, options, log)
    grid.marks, grid.separator, grid.spacers = marks, separator, spacers
    if grid.key and grid.key[1] is Kind.DATE and options.axis is None and not options.dates:
        _cast_iso_dates(grid.body, grid.key[0])
    return grid


def _check_size(rows: float, columns: int) -> None:
    limits.check_shape(rows, columns, limits.CELLS, "It has about", "Split it by period or sensor.")


def _has_odd_rows(body: pd.DataFrame, file: _File) -> bool:
    """Whether there is an empty row, or a last line that may be cut off."""
    rows = np.flatnonzero(body[0].isna())
    for j in range(1, body.shape[1]):
        if len(rows):
            rows = rows[body[j].iloc[rows].isna().to_numpy()]
    return len(rows) > 0 or (pd.isna(body.iloc[-1, -1]) and not file.is_ended())


def _decimal_mark(
    sample: list[list[str]], marks: frozenset[str], separator: str, options: ReadOptions
) -> str:
    if options.decimal_mark or len(marks) == 1:
        return options.decimal_mark or min(marks)
    has_commas = any(re.fullmatch(r"\s*-?\d+,\d+\s*", c) for row in sample[:50] for c in row[:100])
    return "," if not marks and separator == ";" and has_commas else "."


def _read_body(
    file: _File,
    header: Header,
    sample: list[list[str]],
    decimal: str,
    marks: frozenset[str],
    options: ReadOptions,
) -> pd.DataFrame:
    width = max(map(len, sample), default=0)
    if width == 0:
        raise ValueError(NO_ROWS)
    plain = re.compile(_PLAIN.format(re.escape(decimal)), re.ASCII)
    texts, forced = [], []
    for j in range(width):
        cells = "\n".join([*{row[j] for row in sample if j < len(row)} - _MARKERS, ""])
        is_sure = options.decimal_mark or reads_as_decimal(decimal, marks, file.separator, True)
        is_open = not is_sure and decimal in cells and _HUNDREDS.search(cells)
        if is_open or not plain.fullmatch(cells):
            texts.append(j)
            # Naming a type slows pandas down, so it is named only where inference could do harm.
            forced += [j] if _INFERRED.search(cells) else []

    def read(columns: int) -> pd.DataFrame:
        is_wide = file.separator != separators.SPACE and not file.separator.isascii()
        return pd.read_csv(
            file.path,
            sep=r"\s+" if file.separator == separators.SPACE else file.separator,
            engine="python" if is_wide else "c",
            encoding=file.encoding,
            compression=None,
            header=None,
            names=range(columns),
            skiprows=header.start,
            lineterminator=None if is_wide else file.line_end,
            skip_blank_lines=False,
            skipinitialspace=file.padded,
            decimal=decimal if decimal != file.separator else ".",
            dtype=dict.fromkeys(forced, str) or None,
            keep_default_na=False,
            na_values=dict.fromkeys(range(columns), _MARKERS) | dict.fromkeys(texts, BLANKS),
            **({} if is_wide else _EXACT),
        )

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # mixed columns are read later
        try:
            body = read(width)
        except pd.errors.ParserError as error:
            if "Expected" not in str(error):
                raise
            longest = int(file.lines.counts[header.start :].max())
            _check_size(len(file.lines.counts), longest)
            body = read(longest)
    body.index = pd.RangeIndex(header.start + 1, header.start + 1 + len(body), name="line")
    return body


def _cast_iso_dates(body: pd.DataFrame, name: str) -> None:
    """Arrow reads ISO dates many times faster than anything else, where pandas has it."""
    if getattr(body[name].dtype, "storage", "") == "pyarrow":
        with contextlib.suppress(ValueError):
            texts = body[name]
            if re.match(r"\d{4}/", str(texts.iloc[0])):
                texts = texts.str.replace("/", "-", regex=False)
            stamps = texts.astype("timestamp[us][pyarrow]").to_numpy("M8[us]")
            if stamps.min() > np.datetime64("1700") and stamps.max() < np.datetime64("2250"):
                body[name] = stamps
