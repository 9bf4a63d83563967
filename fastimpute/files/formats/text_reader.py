"""CSV, TSV and logger text files.

The first lines tell the separator, the header and the columns of plain numbers. pandas then reads
the whole body in one call, and only the other columns are kept as text.
"""

import contextlib
import csv
import dataclasses
import itertools
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.formats.text_lines import (
    SEPARATOR_NAMES,
    SPACE,
    TextFile,
    check_lines,
    check_size,
    mend_header,
    split_lines,
)
from fastimpute.files.parsing.cells import BLANKS, CellType, spread, unguarded
from fastimpute.files.parsing.column_types import MARK_NAMES, marks_in, reads_as_decimal
from fastimpute.files.parsing.header import NO_ROWS, Header, find_header
from fastimpute.files.parsing.raw_table import RawTable, frame
from fastimpute.files.read_options import ReadOptions
from fastimpute.files.record import Log
from fastimpute.files.wording import advice, refusal
from fastimpute.tables.words import CODE, SITE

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
WIDE_COLUMNS = 2000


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
    check_size(lines, width)
    header = find_header(file.rows, options.header)
    header = mend_header(file, header) if separator == SPACE else header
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
    log.how["Separator"] = SEPARATOR_NAMES.get(separator, separator).replace("\x1f", "none")
    log.how["Decimal mark"] = MARK_NAMES[decimal]
    is_plain = not file.is_small and separator != SPACE and _looks_whole(file, header, body)
    spacers, end = ((), None) if is_plain else check_lines(file, header, body, log)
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
    if width > WIDE_COLUMNS and start and (lead := max(texts, default=-1) + 1) <= 20:
        with contextlib.suppress(ValueError):  # something but numbers follows the labels
            return _by_rows(file, start, width, lead, decimal)
    try:
        return _by_pandas(file, start, width, texts, decimal)
    except pd.errors.ParserError as error:
        if "Expected" not in str(error):
            raise
    counts = file.lines[0][start:]
    check_size(len(counts), int(counts.max()))
    return _by_pandas(file, start, int(counts.max()), texts, decimal)


def _by_pandas(
    file: TextFile, start: int, width: int, texts: dict[int, str], decimal: str
) -> pd.DataFrame:
    # Naming a type slows pandas down, so it is named only where inference could do harm.
    forced = {j: str for j, cells in texts.items() if _INFERRED.search(cells)}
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
            **(_EXACT if file.separator.isascii() else {"engine": "python"}),
        )


def _by_rows(file: TextFile, start: int, width: int, lead: int, decimal: str) -> pd.DataFrame:
    """Read a very wide table into `lead` columns of labels and one block of numbers."""
    labels = []
    blocks = []
    with file.open() as stream:
        for row in itertools.islice(split_lines(stream, file.separator, file.padded), start, None):
            cells = ["nan" if cell in _MARKERS else cell for cell in row[lead:]]
            if decimal == ",":
                cells = [cell.replace(".", "?").replace(",", ".") for cell in cells]
            blocks.append(np.full(width - lead, np.nan))
            blocks[-1][: len(cells)] = list(map(float, cells))
            labels.append([None if cell in BLANKS else cell for cell in row[:lead]])
    parts = [pd.DataFrame(labels, columns=range(lead)), pd.DataFrame(np.array(blocks), copy=False)]
    return pd.concat(parts, axis=1, ignore_index=True)
