"""The engine's rules for flags, kinds and logger codes, applied to a table as it is read."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import text_of
from fastimpute.files.parsing.raw_table import RawTable, find_columns, place
from fastimpute.files.read_options import Lost
from fastimpute.files.record import Code, Reading, numbers_of, sensor_names
from fastimpute.files.wording import advice, counted, quoted, refusal
from fastimpute.kinds.metadata import find_flags
from fastimpute.kinds.recognition import Kinds, recognise_kinds
from fastimpute.messages import Message
from fastimpute.tables.codes import Codes, has_far_zeros, is_stated, judge_codes, may_hold_codes
from fastimpute.tables.intake import code_note, take_in
from fastimpute.tables.opening import open_container


class FlagColumn(NamedTuple):
    """A column of quality flags, the sensors that it speaks for, and the rows it calls bad."""

    name: str
    sensors: list[str]
    is_bad: np.ndarray


def flags_in(table: pd.DataFrame, sensors: list[str]) -> list[FlagColumn]:
    """The flags of these sensors, in a table with an axis."""
    names = list(table)

    def by_cell(j: int, convert: Callable[[pd.Series], Any], blank: Any) -> np.ndarray:
        codes, distinct = pd.factorize(table.iloc[:, j])
        return np.append(convert(pd.Series(distinct, dtype=object)), blank)[codes]

    found = []
    for flag in find_flags(names, lambda j: by_cell(j, numbers_of, np.nan), has_axis=True):
        if spoken_for := [names[k] for k in flag.sensors if names[k] in sensors]:
            is_bad = by_cell(flag.column, methodcaller("map", flag.condemns), False).astype(bool)
            found.append(FlagColumn(names[flag.column], spoken_for, is_bad))
    return found


def kinds_in(reading: Reading, declared: Kinds = "auto") -> dict[str, str]:
    """The kind of each of the file's own sensors, by the readings of its longest site."""
    table = reading.table.iloc[max(reading.sites(), key=len)][reading.sensors]
    if isinstance(declared, Mapping):
        find_columns(list(map(str, declared)), list(reading.table), "kinds")
        declared = {name: kind for name, kind in declared.items() if name in table}
    intake = take_in(open_container(table, {}), missing=[])
    return dict(zip(table, recognise_kinds(intake, declared), strict=True))


def settle_codes(reading: Reading, raw: RawTable) -> None:
    """Blank the stated codes and the logger codes, and list them in `codes` and the notes."""
    table = reading.table
    lost = raw.options.lost
    plain_zeros = []
    sensors = sensor_names(table)
    flags = {flag.name for flag in flags_in(table, sensors)} if 0 in lost.numbers else set()
    for name in (name for name in sensors if name not in flags):
        column = given = numbers_of(table[name])
        for code in lost.numbers_for(name):
            if (cells := is_stated(column, [code])).any():
                if code == 0 and code in lost.numbers and _has_ordinary_zeros(column):
                    plain_zeros.append(name)
                reading.codes.append(Code(name, code, int(cells.sum()), True))
                column = np.where(cells, np.nan, column)
        low = np.fmin.reduce(column)
        high = np.fmax.reduce(column)
        if np.isinf(low) or np.isinf(high):
            row = int(np.argmax(np.isinf(column)))
            where = text_of(table.index[row]) if reading.records else place(raw.body, row)
            fact = f"Column {name!r} has infinity at {where}. "
            raise refusal(fact, advice("Pass {missing:inf} if it marks a lost reading."))
        judged = judge_codes(column) if may_hold_codes(low, high) else Codes([], [])
        for code in judged.lost + judged.kept:
            blanked = lost.detect and code in judged.lost
            reading.codes.append(Code(name, code, int((column == code).sum()), blanked))
            column = np.where(column == code, np.nan, column) if blanked else column
        if 0 in (low, high) and not raw.options.keep_zeros and has_far_zeros(column):
            reading.codes.append(Code(name, 0, int((column == 0).sum()), False))
        if column is not given:
            table[name] = table[name].mask(np.isnan(column) & ~np.isnan(given))
    _describe_codes(reading, lost)
    if plain_zeros:
        fact = f"The zeros of {quoted(plain_zeros)} look like readings, yet count as missing. "
        reading.caution(Message(fact, advice("{missing:COLUMN=0} applies to one column.")))


def _has_ordinary_zeros(column: np.ndarray) -> bool:
    """Whether readings come close to zero, as rain does."""
    sizes = np.abs(column[np.isfinite(column) & (column != 0)])
    return len(sizes) >= 5 and sizes.min() < 0.1 * sizes.max()


def _describe_codes(reading: Reading, lost: Lost) -> None:
    groups = defaultdict(list)
    for code in reading.codes:
        if code.blanked:
            groups[code.value, code.value in lost.numbers_for(code.column)].append(code)
        elif code.value and lost.detect:
            reading.notes.append(code_note(*code))
    for (value, is_stated_code), group in groups.items():
        cells = counted(sum(code.cells for code in group), "cell")
        fact = f"{value:.10g} counts as missing in {quoted(c.column for c in group)} ({cells}). "
        if is_stated_code:
            reading.notes.append(fact.strip())
        else:
            remedy = advice("Pass {missing} to keep it.", missing=[])
            reading.caution(Message(f"The logger code {fact}", remedy))
