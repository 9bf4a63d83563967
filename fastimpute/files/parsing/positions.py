"""Headers that are positions along a profile."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastimpute.files.parsing.cells import text_of, tidy
from fastimpute.files.parsing.words import LENGTH_UNIT

_POSITION = re.compile(
    r"(?:(?:[xz]\s?=|(?:pos|position|depth|distance|tiefe|深度|位置)[ _=]?)\s?)?"
    r"(?P<number>[-+]?(?:0|[1-9]\d*|\d+(?=[.,]))(?:[.,]\d*)?(?:e[-+]?\d+)?)"
    rf"[ _]?[(\[]?(?P<unit>{LENGTH_UNIT})?[)\]]?",
    re.IGNORECASE,
)


def position_of(cell: Any) -> tuple[float, str] | None:
    """The number and unit of a header such as 12.5, "12,5 m" or "x=12.5". "007" is a name."""
    found = _POSITION.fullmatch(tidy(text_of(cell)))
    return (float(found["number"].replace(",", ".")), found["unit"] or "") if found else None


def positions_of(cells: Sequence[Any], fewest: int = 5) -> np.ndarray | None:
    """The cells as numbers, if all are positions in one unit and they only rise or only fall."""
    found = []
    for cell in cells:
        if (position := position_of(cell)) is None:
            return None
        found.append(position)
    numbers = np.array([number for number, _ in found])
    steps = np.diff(numbers)
    in_order = (steps > 0).all() or (steps < 0).all()
    one_unit = len({unit for _, unit in found} - {""}) <= 1
    return numbers if len(found) >= fewest and in_order and one_unit else None
