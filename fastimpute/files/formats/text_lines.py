"""The lines of a text file: their separator, their cells, and lines with too many or too few."""

import csv
import io
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import CellType, kind_of, spread, text_of, unguarded
from fastimpute.files.parsing.header import Header
from fastimpute.files.read_options import MAX_CELLS, MAX_LINE_CHARACTERS, ReadOptions, check_shape
from fastimpute.files.record import Log
from fastimpute.files.wording import advice, counted, refusal

SPACE = " "
SEPARATOR_NAMES = {
    "\t": "tab",
    ";": "semicolon",
    ",": "comma",
    "|": "bar",
    "，": "full-width comma",
    SPACE: "space",
}
NO_SEPARATOR = "\x1f"  # stands in for the separator of a single column
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_LAYOUT_OPTIONS = advice("{separator} or {header}.")
_HEAD_CHARACTERS = 48_000
# Up to this size, every line is looked at. In a larger file, only if something looks odd.
_SMALL_BYTES = 4_000_000
_LONE_RETURN = re.compile(r"\r(?![\r\n]|$)")


def split_lines(lines: Iterable[str], separator: str, padded: bool = True) -> Iterator[list[str]]:
    """The rows of cells. `padded` allows spaces before an opening quote."""
    if separator == SPACE:
        return ([quoted or bare for quoted, bare in _WORD.findall(line)] for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=padded)


def find_separator(lines: list[str]) -> str:
    """The separator with which the largest share of the text reads as numbers and dates."""
    filled = [line[:4000] for line in lines if line.strip()]
    best = _best_for(spread(filled[len(filled) // 3 :], 20))
    if best == NO_SEPARATOR:  # a few rows under many lines of export details
        best = _best_for(filled[-2:]) if len(filled) > 4 else best
        best = best if best != SPACE and all(best in line for line in filled[-2:]) else NO_SEPARATOR
    return NO_SEPARATOR if _is_one_column(filled, best) else best


def _best_for(sample: list[str]) -> str:
    best = NO_SEPARATOR
    best_share = -1.0
    for separator in SEPARATOR_NAMES:
        rows = [next(split_lines([line], separator)) for line in sample if separator in line]
        if sum(len(row) > 1 for row in rows) * 2 < max(len(sample), 1):
            continue
        sizes: Counter[bool] = Counter()
        for cell in (cell for row in rows for cell in row):
            kind = kind_of(cell)
            # Split at spaces, "2020-01-05,12.50 m" would pass for a date with a time.
            is_cut = separator == SPACE and "," in (cell if kind is CellType.DATE else cell[-1:])
            is_value = kind in (CellType.NUMBER, CellType.DATE) and not is_cut
            sizes[is_value] += len(cell.strip())
        share = sizes[True] / max(sizes.total(), 1)
        if separator == SPACE and best != NO_SEPARATOR:
            share -= 0.1 if best == "," else 1  # spaces also stand within names, dates and text
        if share > best_share + 0.02:
            best = separator
            best_share = share
    return best


def _is_one_column(lines: list[str], separator: str) -> bool:
    """Whether the file has one column, in which "1,5" and "1 234" are each one number."""
    if separator not in (",", SPACE):
        return False
    kinds = [kind_of(line.strip()) for line in lines[:200]]
    if CellType.NUMBER not in kinds:
        return False
    first = kinds.index(CellType.NUMBER)
    is_whole = kinds[first:].count(CellType.TEXT) <= 0.1 * len(kinds)
    return first > 0 and is_whole and (separator == SPACE or "," not in lines[first - 1])


def join_words(line: str, width: int) -> list[str] | None:
    """Split a header over `width` space-separated columns whose names may hold spaces too."""
    line = re.sub(r"^(?:#|~A\w*)", "", line.strip()).strip()
    by_gaps = re.split(r"\s{2,}", line)
    by_brackets = re.findall(r"[^\s(\[]+(?:\s*[(\[][^)\]]*[)\]])?", line)
    options = (next(split_lines([line], SPACE)), by_gaps, by_brackets)
    return next((cells for cells in options if len(cells) == width), None)


def check_size(rows: float, columns: int) -> None:
    check_shape(rows, columns, MAX_CELLS, "It has about", "Split it by period or sensor.")


class TextFile:
    """A file of text. `head` has its first lines, and `rows` their cells."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.encoding = options.encoding or "utf-8"
        self.is_small = path.stat().st_size <= _SMALL_BYTES
        self.mended: str | None = None
        self.head = self._first_lines()
        self.separator = options.separator_character or find_separator(self.head)
        if self.is_small or _LONE_RETURN.search("".join(self.head)):
            self._mend_returns()
        self.padded = f'{self.separator} "' in "".join(self.head)
        rows = split_lines(self.head, self.separator, self.padded)
        self.rows = [list(map(unguarded, row)) for row in rows]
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
            rows = split_lines(stream, self.separator, self.padded)
            signed = (len(row) if any(map(str.strip, row)) else -len(row) for row in rows)
            counts = np.fromiter(signed, int)
        return np.abs(counts), counts > 0

    def is_ended(self) -> bool:
        with self.path.open("rb") as raw:
            raw.seek(-min(self.path.stat().st_size, 4), 2)
            return raw.read().rstrip(b"\0").endswith((b"\n", b"\r"))


def mend_header(file: TextFile, header: Header) -> Header:
    """Give the header of a space-separated file a cell per column, or refuse it."""
    body = list(filter(None, file.rows[header.start :]))
    if not header.rows or not body:
        return header
    width = statistics.mode(map(len, body))
    top = header.rows[0]
    names = join_words(file.head[top], width)
    has_stamp = [kind_of(cell) for cell in body[0][:2]] == [CellType.DATE, CellType.DATE]
    if names is None and has_stamp and (names := join_words(file.head[top], width - 1)):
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


def check_lines(file: TextFile, header: Header, body: pd.DataFrame, log: Log) -> tuple[Any, int]:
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
        if file.separator == SPACE:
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
