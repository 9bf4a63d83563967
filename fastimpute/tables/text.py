"""Whether a column of text holds labels or a sensor's readings, some past a detection limit."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Floats, Ints

BELOW = -1
ABOVE = 1
CENSORED = re.compile(r"^([<>≤≥]=?\s*)(.+)$")  # the sign, and the limit
_BEGINS_AS_A_NUMBER = re.compile(r"[\s<>≤≥=+.-]*\d")
_SAMPLE = 64
# "ND" and its spellings may also mean "no data".
NOT_DETECTED = re.compile(
    r"n[./ ]?[dn]\.?|b\.?[dq]\.?l\.?|not? ?detect\w*|non-?detect\w*|<\s*(?:lo[dqr]|m?[dr]l|bg|nwg)"
    r"|未检出",
    re.IGNORECASE,
)
# Words among numbers make a column labels if they are many or common, as in ticket numbers.
# A logger's error words are few and rare.
_LETTERED_CODES = 5
_LETTERED_SHARE = 0.05


class Censored(NamedTuple):
    """Cells known only to lie on one side of a limit: `BELOW` for "<0.05", `ABOVE` for ">100"."""

    rows: Ints
    columns: Ints
    limits: Floats
    sides: Ints


NOT_CENSORED = Censored(*(np.empty(0, dtype) for dtype in (np.int64, np.int64, float, np.int64)))


def read_numbers(column: pd.Series) -> tuple[Floats, Ints] | None:
    """Each cell's number or limit, and its side of it (0 for a reading); None for labels."""
    codes, distinct = pd.factorize(column)
    sample = distinct[:: len(distinct) // _SAMPLE + 1].tolist()
    if 4 * sum(bool(_BEGINS_AS_A_NUMBER.match(str(cell))) for cell in sample) < len(sample):
        return None
    text = pd.Series([str(cell).strip() for cell in distinct], dtype=object)
    parts = text.str.extract(CENSORED)
    numbers = pd.to_numeric(parts[1].where(parts[1].notna(), text), errors="coerce")
    numbers = numbers.to_numpy(np.float64)
    is_number = ~np.isnan(numbers)
    sides = np.where(text.str.startswith(("<", "≤")), BELOW, ABOVE) * (parts[0].notna() & is_number)
    sides = sides.to_numpy(np.int64)
    is_word = ~is_number & (text != "").to_numpy()
    if is_number.sum() < max(is_word.sum(), 1):
        return None
    counts = np.bincount(codes[codes >= 0])
    if _are_labels(text[is_number & (sides == 0)], sides, text[is_word], counts):
        return None
    if is_word.any():
        _refuse(column, codes, text[is_word])
    return np.append(numbers, np.nan)[codes], np.append(sides, 0)[codes]


def _are_labels(readings: pd.Series, sides: Ints, words: pd.Series, counts: Ints) -> bool:
    if readings.empty:  # classes such as "<30" and ">30"
        return sides.min() < 0 < sides.max() or not words.str.fullmatch(NOT_DETECTED).all()
    if sides.any():
        return False
    whole = bool(readings.str.fullmatch(r"\d+").all())
    if whole and (words.empty or readings.str.match(r"0\d").any()):
        return True
    lettered = words[words.str.match(r".*([A-Za-z].*\d|\d[A-Za-z-])" if whole else r"[A-Z]+\d")]
    share = counts[lettered.index].sum() / counts.sum()
    return len(lettered) >= _LETTERED_CODES or share >= _LETTERED_SHARE


def _refuse(column: pd.Series, codes: Ints, words: pd.Series) -> None:
    undetected = words[words.str.fullmatch(NOT_DETECTED)]
    code, word = next((words if undetected.empty else undetected).items())
    row = column.index[np.argmax(codes == code)]
    place = f"Column {column.name!r} holds numbers, but row {row}"
    if undetected.empty:
        raise ValueError(
            f"{place} has the text {word!r}. Convert it with pandas.to_numeric(errors='coerce'), "
            "or with astype('category') if these are labels."
        )
    raise ValueError(
        f"{place} has {word!r}. Does it mean not detected, or no data? Replace it with the "
        "detection limit, written like '<0.05', for the first, or with NaN for the second."
    )
