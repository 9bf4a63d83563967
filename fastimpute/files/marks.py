"""How cells are shown everywhere: their kind, its colours, and the decimals of a fill."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Floats

ANY_DECIMALS = -1  # for numbers too large or too small for fixed decimals
_MOST_DIGITS = 6
_SAMPLE = 5_000


class Mark(IntEnum):
    """The kinds of cell. Those up to `REPLACED` follow a result's `source`; others refine them."""

    OBSERVED = 0
    UNFILLED = 1
    FALLBACK = 2
    FILLED = 3
    REPLACED = 4
    WEAK = 5
    EXTRAPOLATED = 6
    FAULTY = 7
    SUSPECT = 8


def is_gap(marks: np.ndarray) -> np.ndarray:
    return (marks >= Mark.UNFILLED) & (marks <= Mark.EXTRAPOLATED)


def is_fill(marks: np.ndarray) -> np.ndarray:
    return (marks >= Mark.FALLBACK) & (marks <= Mark.EXTRAPOLATED)


class Look(NamedTuple):
    """`ink` is for lines, and `tint` for the background of a cell."""

    name: str
    meaning: str
    ink: str
    tint: str


LOOKS = {
    Mark.OBSERVED: Look("Reading", "A reading, exactly as it was read.", "#24466b", "#dfe6ee"),
    Mark.FILLED: Look("Filled", "Estimated by the method.", "#e07b00", "#ffdfa8"),
    Mark.WEAK: Look("Weak", "A fill that is little better than a guess.", "#9a2fc4", "#e3cdf3"),
    Mark.EXTRAPOLATED: Look(
        "Extrapolated", "A fill before the first reading or after the last.", "#00998a", "#b5e8e0"
    ),
    Mark.FALLBACK: Look(
        "Fallback",
        "Filled by interpolation, because the method could not apply.",
        "#8a7a00",
        "#f3ef9c",
    ),
    Mark.REPLACED: Look("Replaced", "A fill in place of a faulty reading.", "#2f8fe8", "#bcdcfa"),
    Mark.UNFILLED: Look("Left empty", "A gap that was not filled.", "#4a4a4a", "#cfcfcf"),
    Mark.FAULTY: Look("Faulty", "A faulty reading, which steered no fill.", "#d0112b", "#f59aa5"),
    Mark.SUSPECT: Look(
        "Suspect",
        "A reading listed among the faults, yet used; or the first after a change of level.",
        "#e8619f",
        "#fcdcec",
    ),
}
_PLAIN = {"observed": Mark.OBSERVED, "unfilled": Mark.UNFILLED, "fallback": Mark.FALLBACK}


def marks_of(source: pd.DataFrame) -> pd.DataFrame:
    """The `Mark` of each cell, from the names in a result's `source`."""
    marks = np.empty(source.shape, np.int8, order="F")
    for j, (_, column) in enumerate(source.items()):
        names = pd.Categorical(column)
        by_code = np.array([_PLAIN.get(name, Mark.FILLED) for name in names.categories], np.int8)
        by_code[[name.startswith("replaced") for name in names.categories]] = Mark.REPLACED
        marks[:, j] = by_code[names.codes]
    return pd.DataFrame(marks, source.index, source.columns, copy=False)


def decimals_of(readings: Floats) -> int:
    """The fewest decimals that hold every reading, up to the noise of arithmetic and of float32.

    If none do, those that hold most readings, as the rest are then averages. If all readings were
    computed, enough decimals to show how they vary.

    >>> decimals_of(np.array([15.019999999999982, 12.5])), decimals_of(np.array([96.0, np.nan]))
    (2, 0)
    >>> decimals_of(np.array([1.25, 1.31, 4 / 3])), decimals_of(np.array([100 / 3, 200 / 3]))
    (2, 4)
    """
    readings = readings[np.isfinite(readings)]
    readings = readings[:: len(readings) // _SAMPLE + 1]
    size = np.abs(readings).max(initial=0)
    if not 1e-4 < size < 1e12:
        return ANY_DECIMALS
    is_single = np.array_equal(readings, readings.astype(np.float32))
    noise = size * (1e-7 if is_single else 1e-11)
    most = max(0, _MOST_DIGITS - 1 - int(np.floor(np.log10(np.ptp(readings) or size))))
    readings = readings[readings != 0]
    held = np.array(
        [np.mean(np.abs(readings - readings.round(d)) <= noise) for d in range(most + 1)]
    )
    return int([*np.flatnonzero(held == 1), *np.flatnonzero(held > 0.5), most][0])


def fixed(value: float, decimals: int) -> str:
    """
    >>> fixed(1234.567, 1), fixed(-0.001, 2), fixed(2.5e-9, ANY_DECIMALS), fixed(np.nan, 1)
    ('1,234.6', '0.00', '2.5e-09', '')
    """
    if not np.isfinite(value):
        return "" if np.isnan(value) else "no limit"
    return f"{value:.6g}" if decimals == ANY_DECIMALS else f"{value:z,.{decimals}f}"
