"""Lines with too many or too few cells, which would put readings under the wrong name."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import Kind, kind_of, text_of
from fastimpute.files.parsing.grid import Log
from fastimpute.files.parsing.header import Header
from fastimpute.files.sources.separators import SPACE, join_words
from fastimpute.files.sources.text_file import Lines
from fastimpute.files.wording import counted, refusal
from fastimpute.messages import Option


def check_quotes(rows: list[list[str]], separator: str) -> None:
    swallowed = re.compile(rf"[\r\n]\d[^\r\n]*{re.escape(separator)}")
    for number, row in enumerate(rows, 1):
        if any(swallowed.search(cell) for cell in row):
            raise ValueError(f"A quote opens in line {number} and is not closed there. Remove it.")


def mend_header(rows: list[list[str]], lines: list[str], header: Header) -> Header:
    """Give the header of a space-separated file a cell per column, or refuse it."""
    body = [row for row in rows[header.start :] if row]
    if not header.rows or not body:
        return header
    width = Counter(map(len, body)).most_common(1)[0][0]
    top = header.rows[0]
    names = join_words(lines[top], width)
    has_stamp = [kind_of(cell) for cell in body[0][:2]] == [Kind.DATE, Kind.DATE]
    if names is None and has_stamp and (names := join_words(lines[top], width - 1)):
        names.insert(1, "")  # one name over a date and its time
    if names is None:
        raise refusal(
            f"The cells are separated by spaces, and the header in line {top + 1} has "
            f"{len(rows[top])} words for {counted(width, 'column')}. Quote the names, or pass ",
            Option("separator"),
            " or ",
            Option("header"),
            ".",
        )
    rows[top] = names
    return header._replace(names=[text_of(name) for name in names])


def check_lines(
    lines: Lines,
    body: pd.DataFrame,
    rows: list[list[str]],
    header: Header,
    separator: str,
    log: Log,
) -> np.ndarray:
    """Refuse the lines whose cells may have shifted. Returns the numbers of the spacer lines."""
    counts, is_written = lines.counts[header.start :], lines.is_written[header.start :]
    if len(counts) != len(body):
        raise ValueError("Its lines cannot be told apart; look for a quote that is never closed.")
    usual = int(np.bincount(counts[is_written], minlength=1).argmax())
    width = max(len(rows[k]) for k in header.rows) if header.rows else usual

    def holds_readings(row: int) -> bool:
        kinds = [kind_of(cell) for cell in body.iloc[row, : counts[row]]]
        if header.key and header.key[0] < len(kinds) and kinds[header.key[0]] is header.key[1]:
            return True
        return Kind.NUMBER in kinds and (not header.key or kinds[0] is not Kind.TEXT)

    beyond = body.iloc[:, width:].dropna(how="all")
    for line, cells in zip(beyond.index, beyond.to_numpy(object), strict=True):
        if any(map(text_of, cells)) and holds_readings(row := line - header.start - 1):
            raise refusal(
                f"Line {line} has {counts[row]} cells, but the table has {width} columns. Look for "
                "a decimal comma or a separator within a cell, or pass ",
                Option("separator"),
                " or ",
                Option("header"),
                ".",
            )
    named = len(header.names) - next((k for k, n in enumerate(header.names[::-1]) if n), 0)
    short = np.flatnonzero(is_written & (counts < (named or usual)))
    first = next((row for row in short.tolist() if holds_readings(row)), None)
    if first is not None:
        fact = f"Line {body.index[first]} has only {counts[first]} of {named or usual} cells"
        if separator == SPACE:
            raise ValueError(
                f"{fact}, and spaces do not show which is missing. Write NA in the gap."
            )
        if first == len(body) - 1 and first > 0 and not lines.is_ended:
            raise ValueError(f"{fact} and no end, so the file was cut off. Delete that line.")
        log.caution(
            f"{fact} ({counted(len(short), 'short line')} in all). The last columns count as "
            "missing there."
        )
    return _spacers(body.index.to_numpy(), counts, is_written, width)


def _spacers(
    numbers: np.ndarray, counts: np.ndarray, is_written: np.ndarray, width: int
) -> np.ndarray:
    """Within the table, a line of bare separators is a row of gaps, and so is a blank line in a
    single column. Below the table they are neither, but for the `""` that stands for one gap."""
    is_row = is_written | (counts == 1) if width == 1 else is_written
    is_below = np.arange(len(counts)) > np.max(np.flatnonzero(is_row), initial=-1)
    return np.asarray(numbers[is_below | (~is_written & (counts <= 1) & (width > 1))])
