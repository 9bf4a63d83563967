"""CSV, TSV and logger text files.

The first lines tell the separator, the header and the columns of plain numbers. pandas then reads
the whole body in one call, and only the other columns are kept as text.
"""

import contextlib
import csv
import itertools
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.formats import text_lines
from fastimpute.files.formats.text_lines import SEPARATOR_NAMES, SPACE, TextFile, split_lines
from fastimpute.files.parsing.cells import BLANKS, CellType, spread, unguarded
from fastimpute.files.parsing.column_types import MARK_NAMES, marks_in, reads_as_decimal
from fastimpute.files.parsing.header import NO_ROWS, Header, find_header
from fastimpute.files.parsing.raw_table import RawTable, frame
from fastimpute.files.read_options import ReadOptions
from fastimpute.files.record import Log
from fastimpute.files.wording import advice, refusal
from fastimpute.tables.words import CODE, SITE

# Up to this size, every line's cells are counted. In a larger file, only if a row looks odd.
COUNTED_BYTES = 4_000_000
_MARKERS = BLANKS | {"-", "--", "---", "ERR", "#DIV/0!", "#VALUE!"}
_PLAIN = r"(?: *(?:[-+]?(?:0|[1-9]\d{{0,14}}|\d+(?={0}))(?:{0}\d+)?(?:[eE][-+]?\d+)? *)\n)*+"
# Text has no control codes, unless it is UTF-16, which then begins with a byte order mark.
_BINARY = re.compile(rb"(?s)(?!\xff\xfe|\xfe\xff)(?:.*?[\x01-\x08\x0e-\x19]){3}")
_HUNDREDS = re.compile(r"^ *-?\d{3,} *$", re.MULTILINE)
_INFERRED = re.compile(
    r"^ *(?:[-+]?[\d.,]+(?:e[-+]?\d+)?|true|false) *$", re.MULTILINE | re.IGNORECASE
)
# Before 3.1, pandas' default parser can be wrong in the last digit.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_EXACT: dict[str, Any] = {} if _IS_EXACT else {"float_precision": "round_trip"}
# pandas spends as long on a column as on a thousand cells, so wider files are read by rows.
WIDE_COLUMNS = 2000


def read_text(path: Path, options: ReadOptions) -> RawTable:
    if options.sheet is not None:
        raise ValueError("Only a workbook has sheets, and this is read as text.")
    try:
        return _read(TextFile(path, options.encoding or "utf-8"), options)
    except UnicodeError as error:
        with path.open("rb") as stream:
            is_binary = _BINARY.match(stream.read(4096))
        fact = f"It is not {options.encoding or 'UTF-8'} text"
        if is_binary:
            raise ValueError(
                f"{fact}, but binary. Give a workbook, Parquet or NetCDF file its usual extension, "
                "unpack an archive, or export a logger's own file as CSV."
            ) from None
        if not error.args:
            remedy = advice("Delete any that a power cut left, or pass {encoding:utf-16}.")
            raise refusal(f"{fact}, as it has zero bytes. ", remedy) from None
        remedy = advice(
            "Pass {encoding:gbk} for Chinese Windows, cp1252 for Western Windows or utf-16 for "
            "Excel's Unicode text."
        )
        raise refusal(f"{fact}. ", remedy) from None
    except (csv.Error, pd.errors.ParserError) as error:
        if "out of memory" in str(error):
            raise MemoryError from None
        raise ValueError(
            f"It cannot be split into cells; look for a quote that is never closed ({error})."
        ) from None


def _read(file: TextFile, options: ReadOptions) -> RawTable:
    lines, is_all = file.head()
    text = "".join(lines)
    file.separator = separator = options.separator_character or text_lines.find_separator(lines)
    is_small = file.path.stat().st_size <= COUNTED_BYTES
    if "\n" in text and (is_small or text_lines.LONE_RETURN.search(text)) and file.mend_returns():
        lines, is_all = file.head()
    file.padded = f'{separator} "' in text
    file.line_end = "\r" if "\n" not in text else None  # pandas miscounts such lines otherwise
    rows = list(split_lines(lines, separator, file.padded))
    if len(rows) < len(lines):
        text_lines.check_quotes(rows, separator)
    if "'" in text:
        rows = [list(map(unguarded, row)) for row in rows]
    width = max(map(len, rows), default=0)
    text_lines.check_size(
        len(rows) * (1 if is_all else file.path.stat().st_size / len(text)), width
    )
    if width > 500 and not is_all:  # a few long lines say little about how many follow
        text_lines.check_size(file.count_lines(), width)
    header = find_header(rows, options.header)
    if separator == SPACE:
        header = text_lines.mend_header(rows, lines, header)
    sample = rows[header.start :]
    marks = marks_in(cell for row in spread(sample, 60) for cell in row[:100])
    decimal = _decimal_mark(sample, marks, separator, options)
    if not any(sample):
        raise ValueError(NO_ROWS)
    is_sure = bool(options.decimal) or reads_as_decimal(decimal, marks, separator, True)
    body = read_body(file, header, sample, decimal, is_sure)
    log = Log(how={"Format": f"text, {options.encoding or 'UTF-8'}"})
    log.how["Separator"] = SEPARATOR_NAMES.get(separator, separator).replace("\x1f", "none")
    log.how["Decimal mark"] = MARK_NAMES[decimal]
    is_odd = body.shape[1] > len(header.names) > 0
    checked = None
    if is_small or separator == SPACE or is_odd or _has_odd_rows(body, file):
        checked = text_lines.check_lines(file, body, rows, header, log)
    raw = frame(rows, header, body, options, log)
    raw.marks = marks
    raw.separator = separator
    raw.spacers, raw.end = checked or ((), None)
    if raw.key and raw.key[1] is CellType.DATE and options.axis is None and not options.dates:
        _cast_iso_dates(raw.body, raw.key[0])
    for name in [name for name, dtype in raw.body.dtypes.items() if dtype.kind == "O"]:
        if raw.body[name].astype(str).str.startswith("'").any():
            raw.body[name] = raw.body[name].map(unguarded)
    return raw


def _has_odd_rows(body: pd.DataFrame, file: TextFile) -> bool:
    """Whether there is an empty row, or a last line that may be cut off."""
    has_empty = body[0].hasnans and body[body[0].isna()].isna().all(axis=1).any()
    return bool(has_empty) or (pd.isna(body.iloc[-1, -1]) and not file.is_ended())


def _decimal_mark(
    sample: list[list[str]], marks: frozenset[str], separator: str, options: ReadOptions
) -> str:
    if options.decimal_mark or len(marks) == 1:
        return options.decimal_mark or min(marks)
    has_commas = any(re.fullmatch(r"\s*-?\d+,\d+\s*", c) for row in sample[:50] for c in row[:100])
    return "," if not marks and separator == ";" and has_commas else "."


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


def read_body(
    file: TextFile, header: Header, sample: list[list[str]], decimal: str, is_sure: bool
) -> pd.DataFrame:
    """The lines under the header, of which `sample` holds the first. If `is_sure`, the `decimal`
    mark never separates thousands."""
    plain = re.compile(_PLAIN.format(re.escape(decimal)), re.ASCII)
    start = header.start
    # The first lines need not show that some station's code begins with a zero.
    codes = {j for j, name in enumerate(header.names[:20]) if name in CODE or name in SITE}
    texts = {}
    width = max(map(len, sample))
    for j, column in enumerate(itertools.zip_longest(*sample, fillvalue="")):
        cells = "\n".join([*set(column) - _MARKERS, ""])
        is_open = not is_sure and decimal in cells and _HUNDREDS.search(cells)
        if is_open or j in codes or not plain.fullmatch(cells):
            texts[j] = cells
    body = _by_rows(file, start, width, list(texts), decimal) if width > WIDE_COLUMNS else None
    if body is None:
        try:
            body = _by_pandas(file, start, width, texts, decimal)
        except pd.errors.ParserError as error:
            if "Expected" not in str(error):
                raise
            counts, _ = file.lines
            width = int(counts[start:].max())
            text_lines.check_size(len(counts), width)
            body = _by_pandas(file, start, width, texts, decimal)
    body.index = pd.RangeIndex(start + 1, start + 1 + len(body), name="line")
    return body


def _by_pandas(
    file: TextFile, start: int, width: int, texts: dict[int, str], decimal: str
) -> pd.DataFrame:
    # Naming a type slows pandas down, so it is named only where inference could do harm.
    forced = {j: str for j, cells in texts.items() if _INFERRED.search(cells)}
    engine: dict[str, Any] = {"engine": "python"}
    if file.separator.isascii():
        engine = {"engine": "c", "lineterminator": file.line_end, **_EXACT}
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(
            file.path if file.mended is None else file.open(),
            sep=r"\s+" if file.separator == SPACE else file.separator,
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
            **engine,
        )


def _by_rows(
    file: TextFile, start: int, width: int, texts: list[int], decimal: str
) -> pd.DataFrame | None:
    """Read a very wide table into one block, unless something but numbers follows the labels."""
    lead = max(texts, default=-1) + 1
    if lead > 20 or start == 0:
        return None
    labels = []
    blocks = []
    with file.open() as stream:
        rows = split_lines(stream, file.separator, file.padded)
        for row in itertools.islice(rows, start, None):
            cells = ["nan" if cell in _MARKERS else cell for cell in row[lead:]]
            if decimal == ",":
                cells = [cell.replace(".", "?").replace(",", ".") for cell in cells]
            numbers = np.full(width - lead, np.nan)
            try:
                numbers[: len(cells)] = list(map(float, cells))
            except ValueError:
                return None
            blocks.append(numbers)
            labels.append([None if cell in BLANKS else cell for cell in row[:lead]])
    parts = [pd.DataFrame(labels, columns=range(lead)), pd.DataFrame(np.array(blocks), copy=False)]
    return pd.concat(parts, axis=1, ignore_index=True)
