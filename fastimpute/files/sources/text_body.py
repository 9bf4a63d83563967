"""Read the lines under the header: plain numbers as numbers, and other columns as written."""

import itertools
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import BLANKS
from fastimpute.files.sources import separators
from fastimpute.files.sources.text_file import TextFile, check_size

_MARKERS = BLANKS | {"-", "--", "---", "ERR", "#DIV/0!", "#VALUE!"}
_PLAIN = r"(?: *(?:[-+]?(?:0|[1-9]\d{{0,14}}|\d+(?={0}))(?:{0}\d+)?(?:[eE][-+]?\d+)? *)\n)*+"
_HUNDREDS = re.compile(r"^ *-?\d{3,} *$", re.MULTILINE)
_INFERRED = re.compile(
    r"^ *(?:[-+]?[\d.,]+(?:e[-+]?\d+)?|true|false) *$", re.MULTILINE | re.IGNORECASE
)
# Before 3.1, pandas' default parser can be wrong in the last digit.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_EXACT: dict[str, Any] = {} if _IS_EXACT else {"float_precision": "round_trip"}
# pandas spends as long on a column as on a thousand cells.
WIDE_COLUMNS = 2000


def read_body(
    file: TextFile, start: int, sample: list[list[str]], decimal: str, is_sure: bool
) -> pd.DataFrame:
    """`sample` is the first rows from line `start`. `is_sure`: 1.234 cannot mean thousands."""
    plain = re.compile(_PLAIN.format(re.escape(decimal)), re.ASCII)
    texts, width = {}, max(map(len, sample))
    for j, column in enumerate(itertools.zip_longest(*sample, fillvalue="")):
        cells = "\n".join([*set(column) - _MARKERS, ""])
        is_open = not is_sure and decimal in cells and _HUNDREDS.search(cells)
        if is_open or not plain.fullmatch(cells):
            texts[j] = cells
    body = _by_rows(file, start, width, list(texts), decimal) if width > WIDE_COLUMNS else None
    if body is None:
        try:
            body = _by_pandas(file, start, width, texts, decimal)
        except pd.errors.ParserError as error:
            if "Expected" not in str(error):
                raise
            width = int(file.lines.counts[start:].max())
            check_size(len(file.lines.counts), width)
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
            sep=r"\s+" if file.separator == separators.SPACE else file.separator,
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
    labels, blocks = [], []
    with file.open() as stream:
        rows = separators.split(stream, file.separator, file.padded)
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
