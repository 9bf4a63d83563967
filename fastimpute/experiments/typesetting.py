"""Tables of scores as Markdown and LaTeX. Users' names stay text in both."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

_LATEX = {letter: "\\" + letter for letter in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # which would be an argument of the line break before it, as would a star
    "*": "{*}",
}
_MOST_DECIMALS, _LARGEST = 6, 1e7  # past these, a column is written with exponents


class Cell(NamedTuple):
    text: str
    is_name: bool = True
    is_best: bool = False


Cells = list[list[Cell]]


def _numbers(scores: np.ndarray, sign: int, digits: int) -> list[Cell]:
    """With the same decimals, enough for `digits` of the smallest. Scores that look alike tie."""
    sizes = np.abs(scores[np.isfinite(scores) & (scores != 0)])
    decimals = max(digits - 1 - int(np.floor(np.log10(min(sizes, default=1)))), 0)
    is_plain = decimals <= _MOST_DECIMALS and max(sizes, default=1) < _LARGEST
    texts = [f"{x:.{decimals}f}" if is_plain else f"{x:.{digits - 1}e}" for x in scores]
    best = min((sign * float(text) for text in texts if text != "nan"), default=None)
    return [
        Cell("" if text == "nan" else text, False, bool(sign) and sign * float(text) == best)
        for text in texts
    ]


def score_cells(
    scores: pd.DataFrame, corner: str, signs: list[int], digits: int, transpose: bool
) -> Cells:
    """Rows of cells. A column's sign is 1 if its least is best, -1 if its greatest, else 0."""
    columns = [[Cell(str(name)) for name in (corner, *scores.index)]]
    for (name, column), sign in zip(scores.items(), signs, strict=True):
        columns.append([Cell(str(name)), *_numbers(column.to_numpy(), sign, digits)])
    return columns if transpose else list(map(list, zip(*columns, strict=True)))


def markdown_text(text: object) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(str(text).split()))


def markdown_table(cells: Cells) -> str:
    rows = [[f"**{c.text}**" if c.is_best else markdown_text(c.text) for c in row] for row in cells]
    rows.insert(1, ["---"] + ["---:"] * (len(rows[0]) - 1))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _latex_cell(cell: Cell) -> str:
    if cell.is_name:
        return " ".join(cell.text.split()).translate(str.maketrans(_LATEX))
    number = cell.text.replace("-", "$-$") or "--"
    return rf"\textbf{{{number}}}" if cell.is_best else number


def latex_table(cells: Cells) -> str:
    header, *rows = (" & ".join(map(_latex_cell, row)) + r" \\" for row in cells)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}"
    lines = [begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"
