"""Blank the numbers that stand for lost readings, and stop at those that might."""

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import text_of
from fastimpute.files.parsing.grid import Grid, quoted
from fastimpute.files.record import Code
from fastimpute.files.wording import counted
from fastimpute.tables.codes import judge_codes, may_hold_codes


def settle_codes(table: pd.DataFrame, grid: Grid, lines: pd.Index | None) -> list[Code]:
    """Blank the codes in `table`. `lines` number its rows as in the file, if it has the same."""
    lost, codes = grid.options.lost, []
    plain_zeros: list[str] = []

    def where(cells: np.ndarray) -> str:
        row = int(np.argmax(cells))
        return text_of(table.index[row]) if lines is None else f"{lines.name} {lines[row]}"

    first_zero = ""
    for name in [name for name, dtype in table.dtypes.items() if dtype.kind == "f"]:
        column = given = table[name].to_numpy()
        for code in lost.numbers_for(name):
            with np.errstate(over="ignore"):
                cells = (column == code) | (column == float(np.float32(code)))
            if cells.any():
                if code == 0 and code in lost.numbers and _has_ordinary_zeros(column):
                    plain_zeros.append(name)
                codes.append(Code(name, code, int(cells.sum()), True))
                column = np.where(cells, np.nan, column)
        low, high = np.fmin.reduce(column), np.fmax.reduce(column)
        if np.isinf(low) or np.isinf(high):
            raise ValueError(
                f"Column {name!r} has infinity at {where(np.isinf(column))}. Pass --missing inf if "
                "it marks a lost reading."
            )
        for code in judge_codes(column).lost if may_hold_codes(low, high) else ():
            cells, blanked = column == code, lost.detect and code != 0
            codes.append(Code(name, code, int(cells.sum()), blanked))
            first_zero = first_zero or (where(cells) if code == 0 else "")
            column = np.where(cells, np.nan, column) if blanked else column
        if column is not given:
            table[name] = column
    far_zeros = [code.column for code in codes if code.value == 0 and not code.blanked]
    if far_zeros and lost.detect and not grid.options.keep_zeros:
        _refuse_zeros(table, far_zeros, first_zero)
    _describe(codes, plain_zeros, grid)
    return codes


def _has_ordinary_zeros(column: np.ndarray) -> bool:
    """Whether readings come close to zero, as rain does."""
    sizes = np.abs(column[np.isfinite(column) & (column != 0)])
    return len(sizes) >= 5 and sizes.min() < 0.1 * sizes.max()


def _refuse_zeros(table: pd.DataFrame, names: list[str], first: str) -> None:
    others = table.drop(columns=names).select_dtypes(float)
    ordinary = list(others.columns[(others == 0).any()])
    alone = f" (or --missing {names[0] + '=0'!r}, to keep the zeros of {quoted(ordinary, 3)})"
    raise ValueError(
        f"There are zeros far outside the other readings of {quoted(names, 3)}, first at {first}. "
        f"Pass --missing 0 if they are lost readings{alone * bool(ordinary)}, or --keep-zeros if "
        "they are real."
    )


def _describe(codes: list[Code], plain_zeros: list[str], grid: Grid) -> None:
    lost = grid.options.lost
    groups: dict[tuple[float, bool], list[Code]] = {}
    for code in codes:
        if code.blanked:
            is_stated = code.value in lost.numbers_for(code.column)
            groups.setdefault((code.value, is_stated), []).append(code)
    for (value, is_stated), group in groups.items():
        cells = counted(sum(code.cells for code in group), "cell")
        fact = (
            f"{value:.10g} counts as missing in {quoted(code.column for code in group)} ({cells})"
        )
        if is_stated:
            grid.log.notes.append(f"{fact}.")
        else:
            grid.log.caution(f"The logger code {fact}. Pass --missing none to keep it.")
    if plain_zeros:
        grid.log.caution(
            f"The zeros of {quoted(plain_zeros)} look like readings, yet count as missing. "
            "--missing COLUMN=0 applies to one column only."
        )
