"""Which column of numbers, if any, says where along a profile each row lies."""

import re

import numpy as np
import pandas as pd

from fastimpute.files.parsing import words
from fastimpute.files.parsing.cells import Kind, kind_of, spread, text_of
from fastimpute.files.parsing.dates import refuse_unread
from fastimpute.files.parsing.grid import Grid
from fastimpute.files.parsing.numbers import read_numbers

_CHAINAGE = re.compile(r"[A-Z]{0,2}(\d+)(\+|(?<=0)-)(\d{3}(?:\.\d+)?)")


def numbers_in(grid: Grid, name: str) -> np.ndarray | None:
    """The column as numbers, unless it is text."""
    cells = grid.body[name]
    if cells.dtype.kind == "O" and Kind.NUMBER not in map(kind_of, spread(cells.dropna(), 20)):
        return None
    numbers = read_numbers(cells, grid)
    return None if numbers is None else numbers.values


def position_index(grid: Grid, names: list[str]) -> pd.Index | None:
    """Positions or elapsed time. The less the name says, the more the values have to."""
    leading = [n for n in names if n not in words.IDENTIFIER and n not in words.COUNTER][:1]
    lists = (words.POSITION, words.DEPTH, words.TIME, words.DATE, words.ELAPSED)
    named = [name for name in names if any(name in spellings for spellings in lists)]
    for name in dict.fromkeys([n for n in named if n in leading] + named + leading + names[:1]):
        numbers = numbers_in(grid, name)
        if numbers is None:
            continue
        if grid.options.axis is not None or _is_axis(grid, name, numbers, name in named, leading):
            refuse_unread(grid.body[name], ~np.isfinite(numbers), "a position")
            return pd.Index(numbers, name=name)
    return None


def chainages(grid: Grid, name: str) -> pd.Index:
    """Stations such as K1+250.5, in metres. Their column stays, so that it is written as it was."""
    cells = grid.body.get(name, ())
    if not len(cells) or not all(_CHAINAGE.fullmatch(text_of(cell)) for cell in cells):
        return pd.Index([])
    parts = cells.map(text_of).str.extract(_CHAINAGE)
    metres = parts[0].astype(float) * 1000 + (parts[1] + parts[2]).astype(float)
    is_axis = metres.is_unique and metres.is_monotonic_increasing
    return pd.Index(metres if is_axis else [], name="position")


def _is_axis(grid: Grid, name: str, numbers: np.ndarray, named: bool, leading: list[str]) -> bool:
    present = numbers[np.isfinite(numbers)]
    is_first = name in leading
    is_complete = grid.body[~np.isfinite(numbers)].isna().all(axis=None)
    is_headless = is_first and name in grid.headless()
    if len(present) < 2 or grid.body.shape[1] == 1:
        return False
    if not (named or is_headless or _is_even(present[:50], 0.9)):
        return False
    steps = np.diff(present)
    in_order = max((steps > 0).mean(), (steps < 0).mean())
    is_sorted = is_first and is_complete and in_order == 1 and len(steps) >= 19
    if not named:
        if is_sorted and is_headless and (present % 1).any():
            return True  # as pandas writes an index without a name
        counts_rows = (steps == 1).all() and present[0] % 1 == 0
        is_sensor = any(map(str.isdigit, name)) and not name.startswith("column ")
        return bool(is_sorted and not counts_rows and not is_sensor and _is_even(present, 0.9))
    if words.plain(name) == "t" and name[0] == "T" and not words.has_time_unit(name):
        return False  # a temperature
    is_letter = len(words.plain(name)) == 1 and name.isascii()
    is_likely = is_first or (name in words.POSITION and len(steps) >= 19)
    if is_sorted or (is_likely and is_complete and in_order >= 0.9 and not is_letter):
        return True
    distinct = np.unique(present)
    if len(distinct) < (10 if in_order < 1 else 5 if is_letter else 3):
        return False
    repeats = np.unique(present, return_counts=True)[1]
    is_listed_alike = (repeats == np.median(repeats)).mean() >= 0.8
    may_lack = in_order >= 0.9 and len(present) >= 0.8 * len(numbers) and not is_letter
    return bool(is_listed_alike and _is_even(distinct, 0.8) and (is_complete or may_lack))


def _is_even(numbers: np.ndarray, share: float) -> bool:
    steps = np.diff(numbers)
    usual = np.median(steps)
    return bool(usual != 0 and (np.abs(steps - usual) <= 0.15 * abs(usual)).mean() >= share)
