"""Blank the numbers that stand for lost readings, and list those that might."""

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import text_of
from fastimpute.files.parsing.grid import Grid, quoted
from fastimpute.files.record import Code, numbers_of, sensor_names
from fastimpute.files.roles import flags_in
from fastimpute.files.wording import counted, refusal
from fastimpute.messages import Message, Option
from fastimpute.tables.codes import Codes, has_far_zeros, is_stated, judge_codes, may_hold_codes
from fastimpute.tables.intake import code_note


def settle_codes(table: pd.DataFrame, grid: Grid, lines: pd.Index | None) -> list[Code]:
    """Blank the codes in `table`. `lines` number its rows as in the file, if it has the same."""
    lost, codes = grid.options.lost, []
    plain_zeros: list[str] = []
    sensors = sensor_names(table)
    flags = {flag.name for flag in flags_in(table, sensors)} if 0 in lost.numbers else set()
    for name in (name for name in sensors if name not in flags):
        column = given = numbers_of(table[name])
        for code in lost.numbers_for(name):
            if (cells := is_stated(column, [code])).any():
                if code == 0 and code in lost.numbers and _has_ordinary_zeros(column):
                    plain_zeros.append(name)
                codes.append(Code(name, code, int(cells.sum()), True))
                column = np.where(cells, np.nan, column)
        low, high = np.fmin.reduce(column), np.fmax.reduce(column)
        if np.isinf(low) or np.isinf(high):
            row = int(np.argmax(np.isinf(column)))
            where = text_of(table.index[row]) if lines is None else f"{lines.name} {lines[row]}"
            fact = f"Column {name!r} has infinity at {where}. Pass "
            raise refusal(fact, Option("missing", "inf"), " if it marks a lost reading.")
        judged = judge_codes(column) if may_hold_codes(low, high) else Codes([], [])
        for code in judged.lost + judged.kept:
            cells, blanked = column == code, lost.detect and code in judged.lost
            codes.append(Code(name, code, int(cells.sum()), blanked))
            column = np.where(cells, np.nan, column) if blanked else column
        if 0 in (low, high) and not grid.options.keep_zeros and has_far_zeros(column):
            codes.append(Code(name, 0, int((column == 0).sum()), False))
        if column is not given:
            table[name] = table[name].mask(np.isnan(column) & ~np.isnan(given))
    _describe(codes, plain_zeros, grid)
    return codes


def _has_ordinary_zeros(column: np.ndarray) -> bool:
    """Whether readings come close to zero, as rain does."""
    sizes = np.abs(column[np.isfinite(column) & (column != 0)])
    return len(sizes) >= 5 and sizes.min() < 0.1 * sizes.max()


def _describe(codes: list[Code], plain_zeros: list[str], grid: Grid) -> None:
    lost = grid.options.lost
    groups: dict[tuple[float, bool], list[Code]] = {}
    for code in codes:
        if code.blanked:
            is_named = code.value in lost.numbers_for(code.column)
            groups.setdefault((code.value, is_named), []).append(code)
        elif code.value and lost.detect:
            grid.log.notes.append(code_note(*code))
    for (value, is_named), group in groups.items():
        cells = counted(sum(code.cells for code in group), "cell")
        fact = (
            f"{value:.10g} counts as missing in {quoted(code.column for code in group)} ({cells})"
        )
        if is_named:
            grid.log.notes.append(f"{fact}.")
        else:
            remedy = Message(". Pass ", Option("missing", []), " to keep it.")
            grid.log.caution(Message(f"The logger code {fact}", remedy))
    if plain_zeros:
        fact = f"The zeros of {quoted(plain_zeros)} look like readings, yet count as missing. "
        grid.log.caution(Message(fact, Option("missing", "COLUMN=0"), " applies to one column."))
