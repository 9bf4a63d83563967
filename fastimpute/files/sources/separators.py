"""What separates the cells of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from fastimpute.files.parsing.cells import Kind, kind_of, spread

SPACE = " "
NAMES = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", "，": "full-width comma"}
NAMES |= {SPACE: "space"}
NONE = "\x1f"  # stands in for the separator of a single column
_WORD = re.compile(r'"([^"]*)"|(\S+)')


def split(lines: Iterable[str], separator: str, padded: bool = False) -> Iterator[list[str]]:
    """The rows of cells. `padded` allows spaces before an opening quote."""
    if separator == SPACE:
        return ([quoted or bare for quoted, bare in _WORD.findall(line)] for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=padded)


def find_separator(lines: list[str]) -> str:
    """The separator that leaves the most of the text in whole numbers and dates."""
    filled = [line[:4000] for line in lines if line.strip()]
    best = _best_for(spread(filled[len(filled) // 3 :], 20))
    if best == NONE:  # a few rows under many lines of export details
        best = _best_for(filled[-2:]) if len(filled) > 4 else best
        best = best if best != SPACE and all(best in line for line in filled[-2:]) else NONE
    return NONE if _is_one_column(filled, best) else best


def _best_for(sample: list[str]) -> str:
    best, best_share = NONE, -1.0
    for separator in NAMES:
        rows = [next(split([line], separator, True)) for line in sample if separator in line]
        if sum(len(row) > 1 for row in rows) * 2 < max(len(sample), 1):
            continue
        sizes: Counter[bool] = Counter()
        for cell in (cell for row in rows for cell in row):
            kind = kind_of(cell)
            # Split at spaces, "2020-01-05,12.50 m" would pass for a date with a time.
            is_cut = separator == SPACE and "," in (cell if kind is Kind.DATE else cell[-1:])
            is_value = kind in (Kind.NUMBER, Kind.DATE) and not is_cut
            sizes[is_value] += len(cell.strip())
        share = sizes[True] / max(sizes.total(), 1)
        if separator == SPACE and best != NONE:
            share -= 0.1 if best == "," else 1  # spaces also stand within names, dates and text
        if share > best_share + 0.02:
            best, best_share = separator, share
    return best


def _is_one_column(lines: list[str], separator: str) -> bool:
    """Under a header of one name, "1,5" and "1 234" are each one number."""
    if separator not in (",", SPACE):
        return False
    kinds = [kind_of(line.strip()) for line in lines[:200]]
    if Kind.NUMBER not in kinds:
        return False
    first = kinds.index(Kind.NUMBER)
    is_whole = kinds[first:].count(Kind.TEXT) <= 0.1 * len(kinds)
    return first > 0 and is_whole and (separator == SPACE or "," not in lines[first - 1])


def join_words(line: str, width: int) -> list[str] | None:
    """Split a header over `width` space-separated columns whose names may hold spaces too."""
    line = re.sub(r"^(?:#|~A\w*)", "", line.strip()).strip()
    by_gaps = re.split(r"\s{2,}", line)
    by_brackets = re.findall(r"[^\s(\[]+(?:\s*[(\[][^)\]]*[)\]])?", line)
    options = (next(split([line], SPACE)), by_gaps, by_brackets)
    return next((cells for cells in options if len(cells) == width), None)
