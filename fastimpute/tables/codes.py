"""Numbers that loggers write in place of a lost reading."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastimpute.kernels.policy import Bools, Floats
from fastimpute.messages import Message, Option

Missing = Literal["auto"] | float | Sequence[float]

_NINES = [
    float(f"{'9' * whole}.{'9' * decimals}")
    for whole in range(2, 11)
    for decimals in range(5)
    if 3 <= whole + decimals <= 10
]
_POWERS = [1e6, 1e7, 1e8, 1e9, 1e10, 1e20, 1e30, 1e35, 1e36, 1e37, 1e38, 1e99]
_LARGEST = [32767, 32768, 2**31 - 1, 2**31, 9.9e37, 9.91e37, 3.4e38, 3.402823e38, 3.4028235e38]
_MAGNITUDES = [*_NINES, *_POWERS, *_LARGEST, 6999, 7777, 7999, 8888, 9998, 88888]
_ONE_SIGN = [99, -99, -888, -998, -999.25, 65535, 2**32 - 1, 9.96921e36, 9.969209968386869e36]
_CODES = np.array([*_MAGNITUDES, *np.negative(_MAGNITUDES), *_ONE_SIGN])
# A code that passed through single precision is no longer exact. But 9999.999 becomes 10000 there,
# which is anyone's number.
_SINGLES = _CODES[np.abs(_CODES) < 3.5e38].astype(np.float32).astype(np.float64)
LOGGER_CODES = np.union1d(
    _CODES, _SINGLES[(np.abs(_SINGLES) % 1000 > 0) | (np.abs(_SINGLES) > 1e11)]
)

SUSPECT_NUMBERS = np.append(LOGGER_CODES, 0.0)  # a stray zero is a code of a kind

_FAR_WIDTHS = 12  # ranges of the readings above them, which not even a heavy tail reaches
_LIGHT_TAIL = 2.5  # times the lower half of the readings; an upper half within that ends abruptly
_TOP_CODES = 999  # lower numbers at the top of a column, such as 99.9, are ordinary readings
_SUSTAINED = 4  # rows in the mean run of zeros, from which they are a state


class CodeRule(NamedTuple):
    """What `missing` asks for: the numbers that it states, and whether to `detect` others."""

    stated: Floats
    detect: bool


class Codes(NamedTuple):
    """The logger codes in a column: those that are `lost` readings, and those `kept` in doubt."""

    lost: list[float]
    kept: list[float]


def code_rule(missing: Missing) -> CodeRule:
    """Stated numbers add to the usual codes, and an empty list keeps every number."""
    if isinstance(missing, str) and missing == "auto":
        return CodeRule(np.empty(0), True)
    try:
        stated = np.atleast_1d(np.asarray(missing, np.float64))
    except (TypeError, ValueError):
        refusal = f" must be 'auto' or a list of numbers, not {missing!r}."
        raise ValueError(Message(Option("missing"), refusal)) from None
    return CodeRule(stated, len(stated) > 0)


def is_stated(values: Floats, stated: ArrayLike) -> Bools:
    """Which values equal a stated code, in double or in single precision."""
    with np.errstate(over="ignore"):
        singles = np.asarray(stated, np.float32)
    return np.isin(values, np.append(stated, singles[np.isfinite(singles)]))


def may_hold_codes(low: ArrayLike, high: ArrayLike) -> Bools:
    """Which columns, given their ranges, are worth a call to `judge_codes`."""
    ends = np.array([low, high])
    nearest = LOGGER_CODES.take(LOGGER_CODES.searchsorted(ends), mode="clip")
    is_code = nearest == ends
    return np.asarray(is_code[0] | is_code[1])


def judge_codes(column: Floats) -> Codes:
    """Which of the known logger codes in a column cannot be readings.

    >>> judge_codes(np.array([12.1, 12.4, -9999, 12.2])), judge_codes(np.array([985.0, 999, 1013]))
    (Codes(lost=[-9999.0], kept=[]), Codes(lost=[], kept=[]))
    """
    readings = column[np.isfinite(column)]
    low, high = readings.min(initial=np.inf), readings.max(initial=-np.inf)
    is_code = np.isin(readings, LOGGER_CODES[(low <= LOGGER_CODES) & (high >= LOGGER_CODES)])
    others, codes = readings[~is_code], np.unique(readings[is_code]).tolist()
    if len(others) == 0:  # a dead sensor, unless a constant could have this value
        dead = [c for c in codes if c <= -999 or (c >= 6999 and c not in _POWERS)]
        nines = [c for c in codes if c not in dead and c not in _POWERS]
        return Codes(dead, nines) if len(readings) >= 3 else Codes([], [])
    lost = [c for c in codes if _is_far(c, others, np.mean(readings == c))]
    top = max(others.max(), _TOP_CODES)
    return Codes(lost, [code for code in codes if code >= top and code not in lost])


def _is_far(code: float, others: Floats, share: float) -> bool:
    """Further from the other readings than half its own size, and than they are wide."""
    low, high = others.min(), others.max()
    if code < 0 <= low and len(others) >= 10 and (code < -900 or low == 0):
        return True
    distance, distinct = max(low - code, code - high), np.unique(others)
    if distance <= abs(code) / 2:
        return False
    # A spike on the other side must not hide a long code.
    first, median, last = np.quantile(distinct, [0.01, 0.5, 0.99], method="nearest")
    if code < 0:
        return bool(distance > (last - first) * (1 if code < -5000 else 3))
    if len(distinct) == 1 and distinct[0] == 0:  # off, and full
        return False
    is_abrupt = last - median <= _LIGHT_TAIL * (median - first) and share < 0.3
    return bool(distance > (last - first) * (3 if is_abrupt else _FAR_WIDTHS))


def has_far_zeros(column: Floats) -> bool:
    """Whether zeros lie further from the other readings than their range and six of their
    standard deviations. A dry day does not."""
    kept = column[np.abs(column) > 0]
    if len(kept) < 3 or not (column == 0).any():
        return False
    distance, width = max(kept.min(), -kept.max()), np.ptp(kept)
    # A few readings say little about the range, and a few distinct values are states.
    if distance <= width * (1 if len(kept) >= 30 else 10 if len(kept) >= 5 else 100):
        return False
    states = 5 if (kept % 1 == 0).all() else 2 if distance > 100 * width else 5
    return bool(distance > 6 * kept.std() and len(np.unique(kept)) >= states)


def zeros_are_a_state(column: Floats, ordered: bool) -> bool:
    """Whether zeros come in sustained runs, as of a pump that is off; or, in no order, often."""
    is_zero = column[~np.isnan(column)] == 0
    if not ordered:
        return bool(is_zero.mean() > 0.1)
    runs = np.count_nonzero(np.diff(is_zero.astype(np.int8), prepend=0) > 0)
    # Readings that are lost often form runs by chance.
    return bool(is_zero.sum() * (1 - is_zero.mean() / 2) >= _SUSTAINED * runs)
