"""Find the header among titles, export details, group names and unit rows."""

import itertools
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastimpute.files.parsing.cells import (
    VALUES,
    CellType,
    Row,
    is_blank,
    kind_of,
    positions_of,
    spread,
    text_of,
)
from fastimpute.files.wording import advice, refusal
from fastimpute.messages import Option
from fastimpute.tables import words

_COLUMNS_SEEN = 200
_TITLES = 5  # lines of numbers that may stand over a table without a header
NO_ROWS = "There is a header, but no rows of readings."
NO_NUMBERS = advice(
    "No numeric column was found, so there is nothing to fill. If the file has readings, say how "
    "it is written with one of {separator}, {decimal}, {header}, or {sheet}."
)


class Header(NamedTuple):
    """Where a table begins. `rows` are the row of names and those under it.

    The rows `above` them also describe the columns. The data begin at `start`. `names` may have
    blanks and repeats. `key` is the column of dates, or else a leading column of numbers, with the
    type of its cells.
    """

    rows: list[int]
    start: int
    names: list[str]
    key: tuple[int, CellType] | None
    above: range


def _kinds(row: Row) -> list[CellType]:
    return [kind_of(cell) for cell in row[:_COLUMNS_SEEN]]


def _has_values(row: Row) -> bool:
    return any(kind in VALUES for kind in _kinds(row))


def _is_empty(row: Row) -> bool:
    return all(map(is_blank, row))


def _reach(row: Row) -> int:
    """The number of cells up to the last that is not blank."""
    return len(row) - next((k for k, cell in enumerate(row[::-1]) if not is_blank(cell)), len(row))


def _votes(sample: list[list[CellType]], weights: list[int]) -> dict[int, Counter[CellType]]:
    votes: dict[int, Counter[CellType]] = {}
    for row, weight in zip(sample[::-1], weights[::-1], strict=True):  # ties go against a header
        for j, kind in enumerate(row):
            if weight and kind is not CellType.EMPTY:
                votes.setdefault(j, Counter())[kind] += weight
    return votes


class _Pattern:
    """What a row of readings looks like: the usual kind of each column that has cells."""

    def __init__(self, rows: Sequence[Row]) -> None:
        sample = [_kinds(row) for row in spread(rows, 60)]
        if not any(map(_has_values, spread(rows, 60))):
            sample = [_kinds(row) for row in rows]
        # Full rows outvote a long preamble of "name, value" pairs.
        weights = [min(sum(kind in VALUES for kind in row), 3) ** 4 for row in sample]
        if not (votes := _votes(sample, weights)):
            lone = sum(not _is_empty(row) for row in rows) == 1
            raise ValueError(NO_ROWS if lone else NO_NUMBERS)
        self.kinds = {j: votes[j].most_common(1)[0][0] for j in sorted(votes)}
        common = [j for j in self.kinds if votes[j].total() * 2 >= sum(weights)] or list(self.kinds)
        dates = [j for j in common if self.kinds[j] is CellType.DATE]
        first = (dates or common)[0]
        self.key = (first, self.kinds[first]) if self.kinds[first] in VALUES else None
        if self.key:  # a wide title does not add columns
            keyed = [w * self._has_key(row) for row, w in zip(sample, weights, strict=True)]
            self.kinds = {j: self.kinds[j] for j in sorted(_votes(sample, keyed))}
        counts = np.repeat([self._agreeing(row) for row in sample], weights)
        usual = np.median(counts[counts > 0]) if counts.any() else 1
        self._enough = max(min(usual, 2), usual / 2)
        sure = list(filter(self.is_surely_data, spread(rows, 60)))
        if not (sure := sure or list(filter(self.is_surely_data, rows))):
            raise ValueError(NO_NUMBERS)
        self._shape = statistics.mode((len(row), _reach(row)) for row in sure[::-1])
        self.is_dated = self.key is not None and self.key[1] is CellType.DATE

    def has_shape(self, row: Row) -> bool:
        """Whether the row has as many cells as the readings, with or without blanks at its end."""
        return len(row) == self._shape[0] or _reach(row) == self._shape[1]

    def corner(self, row: Row) -> str:
        """The row's cell in the key column."""
        return text_of(row[self.key[0]]) if self.key and self.key[0] < len(row) else ""

    def names_axis(self, row: Row) -> bool:
        if self.is_dated:
            return words.names_time(self.corner(row))
        is_position = words.names_position(self.corner(row)) and self.corner(row) not in words.PLACE
        return is_position or self.corner(row) in words.CALENDAR["year"]

    def gives_places(self, row: Row) -> bool:
        """Whether a row over dates says where each instrument is, as its elevation does."""
        return self.is_dated and words.names_position(self.corner(row))

    def _has_key(self, kinds: list[CellType]) -> bool:
        return not self.key or kinds[self.key[0] : self.key[0] + 1] == [self.key[1]]

    def _agreeing(self, kinds: list[CellType]) -> int:
        return sum(kind in VALUES and kind is self.kinds.get(j) for j, kind in enumerate(kinds))

    def clashing(self, row: Row) -> int:
        """How many of the row's cells are out of place in a column of numbers or dates."""
        return sum(
            self.kinds.get(j) in VALUES and kind not in (CellType.EMPTY, self.kinds[j])
            for j, kind in enumerate(_kinds(row))
        )

    def may_be_data(self, row: Row) -> bool:
        kinds = _kinds(row)
        if self.key and self.key[0] < len(row):
            j, kind = self.key
            cell = self.corner(row)
            if kinds[j] is kind:
                return True
            digits = cell[:1] if kind is CellType.DATE else words.plain(cell)
            is_slip = any(map(str.isdigit, digits))
            if kinds[j] is CellType.TEXT and not is_slip:
                return False
        if self._agreeing(kinds):
            return self._agreeing(kinds) > self.clashing(row)
        is_units = all(is_blank(cell) or words.is_unit(cell) for cell in row)
        return self.clashing(row) == 0 and not is_units

    def is_surely_data(self, row: Row) -> bool:
        kinds = _kinds(row)
        return (
            self._has_key(kinds) and self._agreeing(kinds) >= self._enough and self.may_be_data(row)
        )

    def is_spanned_by(self, row: Row) -> bool:
        if _has_values(row) and abs(len(row) - self._shape[0]) > 1 and not self.names_axis(row):
            return self.has_shape(row)  # details of the export, unless only blanks differ
        filled = sum(j < len(row) and not is_blank(row[j]) for j in self.kinds)
        lacks_corner = len(row) > 1 and is_blank(row[min(self.kinds)] if filled else "")
        return filled + lacks_corner >= max(len(self.kinds) / 2, min(len(self.kinds), 2))


def find_header(rows: Sequence[Row], stated: int | None) -> Header:
    """Find the header in a file's first rows. `stated` is its line from 1, or 0 for none."""
    if all(map(_is_empty, rows)):
        raise ValueError("The file is empty.")
    if stated and (stated > len(rows) or _is_empty(rows[stated - 1])):
        raise refusal(Option("header", stated), " names a line that is empty or too far down.")
    floor = stated or 0
    if all(map(_is_empty, rows[floor:])):
        raise ValueError(NO_ROWS)
    pattern = _Pattern(rows[floor:])
    filled = [k for k in range(floor, len(rows)) if not _is_empty(rows[k])]
    if not stated and _is_line_of_counts([rows[k] for k in filled]):
        del filled[0]
    is_sure = (pattern.is_surely_data(rows[k]) and pattern.has_shape(rows[k]) for k in filled)
    at = next(itertools.compress(itertools.count(), is_sure))
    at = _first_of_data([rows[k] for k in filled[: at + 1]], at, pattern, stated is not None)
    start = filled[at]
    over = filled[:at]
    heading: list[int] = []
    names: list[str] = []
    if stated:
        heading = [stated - 1, *over]
        names = _texts(rows[stated - 1])
    elif stated is None and (best := _row_of_names(rows, over, pattern)) is not None:
        heading, names = _with_groups(rows, best, over, pattern)
    elif stated is None and _is_numeric_header(rows, start, pattern):
        heading = [start]
        names = _texts(rows[start])
    top = first = heading[0] if heading else 0
    while first > 0 and _describes_columns(rows[first - 1], names, pattern):
        first -= 1
    if pattern.key and pattern.is_dated and any(map(pattern.gives_places, rows[first:start])):
        dated = map(pattern.corner, filter(pattern.names_axis, rows[first:start]))
        names[pattern.key[0] : pattern.key[0] + 1] = [next(dated, "date")]
    start = heading[-1] + 1 if heading else start
    return Header(heading, start, names, pattern.key, range(first, top))


def _describes_columns(row: Row, names: list[str], pattern: _Pattern) -> bool:
    """Whether a row over the names has a cell for several columns."""
    corner, *texts = _texts(row[min(pattern.kinds) : _COLUMNS_SEEN]) or [""]
    if sum(map(bool, texts)) < 2 or _is_caption(row):
        return False
    is_within = pattern.has_shape(row) and _reach(row) <= max(_reach(names), max(pattern.kinds) + 1)
    return is_within and (not corner or pattern.is_spanned_by(row))


def _is_caption(row: Row) -> bool:
    """Whether the row goes on like "Unit:", "m", with one cell the label of the next."""
    return any(text.endswith((":", "：")) for text in _texts(row[1:_COLUMNS_SEEN]))


def _is_line_of_counts(rows: list[Row]) -> bool:
    """Whether the first line gives the numbers of rows and columns, as Fortran programs do."""
    first = [text for text in _texts(rows[0]) if text]
    is_pair = len(rows) > 5 and len(first) == 2 and all(map(str.isdecimal, first))
    return is_pair and int(first[0]) == len(rows) - 1 and int(first[1]) <= len(rows[1])


def _first_of_data(rows: list[Row], sure: int, pattern: _Pattern, is_stated: bool) -> int:
    """Go up from the first sure row of readings, over sparse or flawed ones, to the header."""
    first = sure
    while first > 0 and pattern.may_be_data(rows[first - 1]):
        first -= 1
    if is_stated or any(map(pattern.is_spanned_by, rows[:first])):
        return first
    # With no names above, the header is itself numbers, or absent. Other shapes are then titles,
    # unless they have a date or are many.
    for k in range(first, sure):
        is_reading = pattern.is_surely_data(rows[k]) and (pattern.is_dated or sure - k > _TITLES)
        if is_reading or pattern.has_shape(rows[k]):
            return k
    return sure


def _texts(row: Row) -> list[str]:
    return [text_of(cell) for cell in row]


def _is_unit_row(row: Row) -> bool:
    cells = [cell for cell in row[:_COLUMNS_SEEN] if not is_blank(cell)]
    return sum(map(words.is_unit, cells)) >= 0.6 * len(cells)


def _row_of_names(rows: Sequence[Row], over: list[int], pattern: _Pattern) -> int | None:
    """The best of the rows that lie together just over the data and span the table."""
    spanning = [k for k in over[-12:] if pattern.is_spanned_by(rows[k])]
    # A line with numbers that has the table's width by chance lies among others that do not.
    others = [k for k in over[-12:] if k not in spanning and not pattern.has_shape(rows[k])]
    spanning = [k for k in spanning if k > max(others, default=-1) or not _has_values(rows[k])]
    if not spanning:
        return None
    block = [spanning.pop()]
    while spanning and not any(map(_is_empty, rows[spanning[-1] : block[0]])):
        block.insert(0, spanning.pop())

    def merit(k: int) -> tuple[bool | int, ...]:
        row = rows[k][:_COLUMNS_SEEN]
        cells = (cell for j, cell in enumerate(row) if j in pattern.kinds)
        names = {text_of(cell) for cell in cells if kind_of(cell) not in VALUES} - {""}
        names_axis = pattern.names_axis(row) and len(names) > 1
        is_fitting = pattern.has_shape(rows[k]) and not pattern.gives_places(row)
        is_fitting = is_fitting and not _is_caption(row)
        return not _is_unit_row(row), names_axis, _names_points(row), is_fitting, len(names), k

    best = max(block, key=merit)
    # Positions across the top win over the gauge names and tare values of an interrogator.
    last = block[-1]
    return last if len(rows[last]) > 50 and _lists_positions(rows[last]) else best


def _names_points(row: Row) -> bool:
    """Whether the row begins like "Point no.", and tells its columns apart."""
    corner, *texts = list(filter(None, _texts(row))) or [""]
    return corner in words.SENSOR and len(set(texts)) > 1


def _lists_positions(row: Row) -> bool:
    numbers = list(itertools.dropwhile(lambda cell: kind_of(cell) is not CellType.NUMBER, row))
    return positions_of([cell for cell in numbers if not is_blank(cell)]) is not None


def _is_numeric_header(rows: Sequence[Row], start: int, pattern: _Pattern) -> bool:
    """Whether the first row, though mostly numbers, names the columns."""
    row = rows[start]
    corner = min(*pattern.kinds, len(row) - 1)
    is_counting = len(row) > 1 and _texts(row) == list(map(str, range(len(row))))
    if pattern.clashing(row) or is_blank(row[corner]) or is_counting:
        return True
    if pattern.is_dated:
        return False
    following = next((other for other in rows[start + 1 :] if not _is_empty(other)), [])
    if not following:
        return CellType.TEXT in _kinds(row)
    is_titled = words.names_position(row[corner])
    return _lists_positions(row) and (is_titled or not _lists_positions(following))


def _with_groups(
    rows: Sequence[Row], best: int, over: list[int], pattern: _Pattern
) -> tuple[list[int], list[str]]:
    """The header's rows and names. Merged cells leave blanks and repeats in a row of names,
    which the row of groups above it, or the row of details below it, tells apart."""
    names = _texts(rows[best])
    width = max(pattern.kinds) + 1

    def faults(cells: list[str]) -> int:
        return len(pattern.kinds) - len({cells[j] for j in pattern.kinds if j < len(cells)} - {""})

    choices = [(faults(names), best, names)]
    pairs = [(k, best) for k in over[-12:] if k < best and _names_points(rows[k])]
    pairs += [(best - 1, best), (best, best + 1)]
    for top, bottom in pairs if faults(names) and not _lists_positions(rows[best]) else ():
        if top in over and bottom in over and not _is_unit_row(rows[bottom]):
            upper = _texts(rows[top])
            lower = _texts(rows[bottom])
            is_title = sum(map(bool, upper)) == 1 and any(upper[: min(pattern.kinds) + 1])
            if not is_title and len(upper) >= min(width, len(lower)):
                stacked = _stacked(upper, lower)
                choices.append((faults(stacked), top, stacked))
    _, top, names = min(choices, key=lambda choice: choice[0])
    return [k for k in over if k >= top], names


def _stacked(upper: list[str], lower: list[str]) -> list[str]:
    repeats = Counter(lower)
    names = []
    group = ""
    for above, below in itertools.zip_longest(upper, lower, fillvalue=""):
        group = above or group
        names.append(f"{group} {below}".strip() if below and repeats[below] > 1 else below or above)
    return names
