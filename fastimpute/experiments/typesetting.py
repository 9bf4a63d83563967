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


def _format(size: float, digits: int) -> str:
    """The format that shows `digits` of a number of this size."""
    decimals = max(digits - 1 - int(np.floor(np.log10(size))), 0) if 0 < size < np.inf else digits
    return f".{digits - 1}e" if decimals > _MOST_DECIMALS or size > _LARGEST else f".{decimals}f"


def _numbers(scores: np.ndarray, sign: int, form: str) -> list[Cell]:
    """Scores that look alike tie."""
    texts = ["" if np.isnan(score) else format(score, form) for score in scores]
    best = min((sign * float(text) for text in texts if text), default=None)
    return [Cell(text, False, bool(sign and text) and sign * float(text) == best) for text in texts]


def score_cells(
    scores: pd.DataFrame,
    corner: str,
    sign: int,
    mean_ranks: np.ndarray | None,
    digits: int,
    transpose: bool,
) -> Cells:
    """Rows of cells. `sign` is 1 if a column's least score is best, -1 if its greatest, else 0."""
    sizes = scores.abs().median()
    if sizes.max() < 10 * sizes.min():  # tables of like scores get the same decimals
        sizes[:] = sizes.median()
    columns = [[Cell(str(name)) for name in (corner, *scores.index)]]
    for name, column in scores.items():
        form = _format(sizes[name], digits)
        columns.append([Cell(str(name)), *_numbers(column.to_numpy(), sign, form)])
    if mean_ranks is not None:
        columns.append([Cell("mean rank"), *_numbers(mean_ranks, 1, ".2f")])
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
