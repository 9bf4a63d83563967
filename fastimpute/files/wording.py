"""Numbers and names as a reader sees them in a terminal, a workbook or a report."""

import unicodedata
from collections.abc import Container, Iterable, Sequence
from itertools import starmap
from string import Formatter
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.messages import Message, Option


def text_width(text: Any) -> int:
    """The columns that a text takes up: two for a Chinese character."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in str(text))


def one_line(text: Any, width: int | None = None) -> str:
    """A name without line breaks or control codes, cut in the middle to `width` columns.

    >>> one_line("Upstream piezometer 12", 15)
    'Upstrea…eter 12'
    """
    text = "".join(" " if unicodedata.category(c) == "Cc" else c for c in str(text))
    if width is None or text_width(text) <= width:
        return text
    kept = (width - 1) // 2
    while text_width(text[:kept] + text[-kept:]) >= width and kept > 1:
        kept -= 1
    return f"{text[:kept]}…{text[-kept:]}"


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "gap"), counted(1200, "gap")
    ('1 gap', '1,200 gaps')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[Any], most: int | None = 8) -> str:
    """
    >>> listed(["a", "b", "c", "d"], most=2)
    'a, b and 2 more'
    """
    rest = f" and {len(names) - most:,} more" if most and len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest


def quoted(texts: Iterable[Any], most: int | None = None) -> str:
    """
    >>> quoted(["a", "b", "c"], 2)
    "'a', 'b' and 1 more"
    """
    return listed([repr(str(text)[:60]) for text in texts], most)


def shown(value: Any, digits: int = 3) -> str:
    """A cell of a summary table.

    >>> [shown(value) for value in (12345, 12345.6, 0.012345, True, None)]
    ['12,345', '12,346', '0.0123', 'yes', '']
    """
    if isinstance(value, list | tuple):
        return ", ".join(shown(item, digits) for item in value)
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float | np.floating):
        is_large = 10 ** (digits - 1) <= abs(float(value)) < 1e9
        return f"{value:,.0f}" if is_large else f"{value:.{digits}g}"
    return str(value)


def shown_column(column: pd.Series, digits: int = 3) -> list[str]:
    """The cells of a column. Numbers of like size get the same decimals, so that they line up.

    >>> shown_column(pd.Series([0.5, 12.0, 0.25]), 3), shown_column(pd.Series([1e-9, 0.5]))
    (['0.50', '12.00', '0.25'], ['1e-09', '0.5'])
    """
    if column.dtype.kind == "f":
        values = column.to_numpy(np.float64, na_value=np.nan)
        sizes = np.abs(values[np.isfinite(values) & (values != 0)])
        low = float(sizes.min(initial=np.inf))
        high = float(sizes.max(initial=0))
        if max(1e-4, high / 1000) <= low <= high < 1e9:
            most = max(0, digits - 1 - int(np.floor(np.log10(low * high) / 2)))
            decimals = next((d for d in range(most) if (sizes.round(d) == sizes).all()), most)
            decimals = max(decimals, -int(np.floor(np.log10(low))))
            return ["" if np.isnan(value) else f"{value:,.{decimals}f}" for value in values]
    return [shown(cell, digits) for cell in column]


def aligned(
    rows: Sequence[Iterable[Any]], left: Container[int] = (0,), indent: str = "  "
) -> list[str]:
    """Rows of cells as lines. The columns in `left` are flush left, and the others flush right.

    >>> aligned([["name", "n"], ["a", 12]], indent="")
    ['name   n', 'a     12']
    """
    cells = [list(map(one_line, row)) for row in rows]
    widths = [max(map(text_width, column)) for column in zip(*cells, strict=True)]

    def padded(j: int, cell: str) -> str:
        space = " " * (widths[j] - text_width(cell))
        return cell + space if j in left else space + cell

    return [(indent + "  ".join(starmap(padded, enumerate(row)))).rstrip() for row in cells]


def frame_lines(frame: pd.DataFrame) -> list[str]:
    """A table of results for a terminal, with four digits."""
    columns = [[name, *shown_column(column, 4)] for name, column in frame.items()]
    return aligned(list(zip(*columns, strict=True)))


def advice(text: str, **values: Any) -> Message:
    """Text with options in braces. A value to suggest follows a colon, or is given by keyword.

    >>> advice("Pass {axis:none}, or {scan} with {join}.", scan=0)
    "Pass axis='none', or scan=0 with join."
    """
    parts: list[str | Option] = []
    for words, name, value, _ in Formatter().parse(text):
        parts += [words, Option(name, value or values.get(name, ...))] if name else [words]
    return Message(*parts)


def refusal(*parts: str | Option) -> ValueError:
    """An error whose remedy is an option."""
    return ValueError(Message(*parts))
