"""Tables pasted side by side, each with its own dates or positions."""

import re

import numpy as np

from fastimpute.files.parsing.cells import Kind, kind_of, spread, text_of
from fastimpute.files.parsing.grid import Grid, place
from fastimpute.files.parsing.words import EXTREME, plain
from fastimpute.files.wording import refusal
from fastimpute.messages import Option


def _stem(name: str) -> str:
    """The name without the numbering that tells "Date 1" from "Date 2" or "Date.1"."""
    return re.sub(r"\s*\d+$", "", plain(name))


def repeats_of_axis(grid: Grid, parts: dict[str, str]) -> list[str]:
    """The columns that repeat the axis. One that differs from it means that the readings beside
    it belong to other rows, which is refused."""
    if not parts or grid.options.axis is not None:
        return []
    body, columns = grid.body, list(grid.body.columns)
    stems = {_stem(name): name for name in parts}
    repeats = []
    for j, name in enumerate(columns[:-1]):
        axis = stems.get(_stem(name)) if name not in parts else None
        is_dated = axis is None and name not in parts and _heads_block(grid, columns, j, parts)
        if (axis is None and not is_dated) or _times_an_extreme(grid, name):
            continue
        axis = axis or next(iter(parts))
        # "Depth 1", "Depth 2" in a row are sensors.
        if j <= columns.index(axis) + 1 or _stem(columns[j + 1]) == _stem(name):
            continue
        own, first = (body[n].map(_comparable).to_numpy() for n in (name, axis))
        if (differs := (own != first) & (own != "")).any():
            raise refusal(
                f"There seem to be tables side by side: {name!r} differs from {axis!r} at "
                f"{place(body, np.argmax(differs))}. Give each its own file and use ",
                Option("join"),
                ", or pass ",
                Option("axis", axis),
                " if that column holds for every reading in its row.",
            )
        repeats.append(name)
    return repeats


def _times_an_extreme(grid: Grid, name: str) -> bool:
    units = next(field.units for field in grid.fields if field.name == name)
    return any(cell in EXTREME for cell in (name, *units))


def _comparable(cell: object) -> str:
    """Digits without padding, so that a date compares equal to its text."""
    return " ".join(re.findall(r"[1-9]\d*|[^\W\dT]+", text_of(cell)))


def _heads_block(grid: Grid, columns: list[str], j: int, parts: dict[str, str]) -> bool:
    """Whether a column of dates, mostly distinct, has readings on both sides of it."""
    if j < 2 or grid.body[columns[j]].dtype.kind in "iuf" or columns[j - 1] in parts:
        return False
    before, own, after = (spread(grid.body[name].dropna(), 10) for name in columns[j - 1 : j + 2])
    wanted = ((before, Kind.NUMBER), (own, Kind.DATE), (after, Kind.NUMBER))
    return own.is_unique and all(set(map(kind_of, cells)) == {kind} for cells, kind in wanted)
