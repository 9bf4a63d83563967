"""CSV, TSV and logger text files.

The first lines tell the separator, the header and the columns of plain numbers. pandas then reads
the whole body in one call, and only the other columns are kept as text.
"""

import contextlib
import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import Kind, spread, unguarded
from fastimpute.files.parsing.framing import frame
from fastimpute.files.parsing.grid import Grid, Log
from fastimpute.files.parsing.header import NO_ROWS, find_header
from fastimpute.files.parsing.numbers import MARK_NAMES, marks_in, reads_as_decimal
from fastimpute.files.read_options import ReadOptions
from fastimpute.files.sources import separators
from fastimpute.files.sources.text_body import read_body
from fastimpute.files.sources.text_checks import check_lines, check_quotes, mend_header
from fastimpute.files.sources.text_file import LONE_RETURN, TextFile, check_size
from fastimpute.files.wording import refusal
from fastimpute.messages import Option

# Up to this size, every line's cells are counted. A larger file is counted only on suspicion.
COUNTED_BYTES = 4_000_000


def read_text(path: Path, options: ReadOptions) -> Grid:
    if options.sheet is not None:
        raise ValueError("Only a workbook has sheets, and this is read as text.")
    try:
        return _read(TextFile(path, options.encoding or "utf-8"), options)
    except UnicodeError:
        raise refusal(
            f"It is not {options.encoding or 'UTF-8'} text. Pass ",
            Option("encoding", "gbk"),
            " for Chinese Windows, cp1252 for Western Windows or utf-16 for Excel's Unicode text. "
            "If it is a workbook or an archive, give it its own extension or unpack it.",
        ) from None
    except (csv.Error, pd.errors.ParserError) as error:
        if "out of memory" in str(error):
            raise MemoryError from None
        raise ValueError(
            f"It cannot be split into cells; look for a quote that is never closed ({error})."
        ) from None


def _read(file: TextFile, options: ReadOptions) -> Grid:
    lines, is_all = file.head()
    text = "".join(lines)
    file.separator = separator = options.separator_character or separators.find_separator(lines)
    is_small = file.path.stat().st_size <= COUNTED_BYTES
    if "\n" in text and (is_small or LONE_RETURN.search(text)) and file.mend_returns():
        lines, is_all = file.head()
    file.padded = f'{separator} "' in text
    file.line_end = "\r" if "\n" not in text else None  # pandas miscounts such lines otherwise
    rows = list(separators.split(lines, separator, file.padded))
    if len(rows) < len(lines):
        check_quotes(rows, separator)
    if "'" in text:
        rows = [list(map(unguarded, row)) for row in rows]
    width = max(map(len, rows), default=0)
    check_size(len(rows) * (1 if is_all else file.path.stat().st_size / len(text)), width)
    if width > 500 and not is_all:  # a few long lines say little about how many follow
        check_size(file.count_lines(), width)
    header = find_header(rows, options.header)
    if separator == separators.SPACE:
        header = mend_header(rows, lines, header)
    sample = rows[header.start :]
    marks = marks_in(cell for row in spread(sample, 60) for cell in row[:100])
    decimal = _decimal_mark(sample, marks, separator, options)
    if not any(sample):
        raise ValueError(NO_ROWS)
    is_sure = bool(options.decimal) or reads_as_decimal(decimal, marks, separator, True)
    body = read_body(file, header.start, sample, decimal, is_sure)
    log = Log({"Format": f"text, {options.encoding or 'UTF-8'}"})
    log.how["Separator"] = separators.NAMES.get(separator, separator).replace("\x1f", "none")
    log.how["Decimal mark"] = MARK_NAMES[decimal]
    is_counted = (
        is_small
        or separator == separators.SPACE
        or body.shape[1] > len(header.names) > 0
        or _has_odd_rows(body, file)
    )
    spacers = check_lines(file.lines, body, rows, header, separator, log) if is_counted else ()
    grid = frame(rows, header, body, options, log)
    grid.marks, grid.separator, grid.spacers = marks, separator, spacers
    if grid.key and grid.key[1] is Kind.DATE and options.axis is None and not options.dates:
        _cast_iso_dates(grid.body, grid.key[0])
    _drop_guards(grid.body)
    return grid


def _drop_guards(body: pd.DataFrame) -> None:
    for name in [name for name, dtype in body.dtypes.items() if dtype.kind == "O"]:
        if body[name].astype(str).str.startswith("'").any():
            body[name] = body[name].map(unguarded)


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
            texts, first = body[name], str(body[name].iloc[0])
            if re.match(r"\d{4}/", first):
                texts = texts.str.replace("/", "-", regex=False)
            unit = "ns" if re.search(r"\.\d{7}", first) else "us"
            stamps = texts.astype(f"timestamp[{unit}][pyarrow]").to_numpy(f"M8[{unit}]")
            if stamps.min() > np.datetime64("1700") and stamps.max() < np.datetime64("2250"):
                body[name] = stamps
