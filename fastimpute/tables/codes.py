"""Numbers that loggers write in place of a lost reading."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_NINES = [
    float(f"{'9' * whole}.{'9' * decimals}")
    for whole in range(2, 11)
    for decimals in range(5)
    if 3 <= whole + decimals <= 10
]
_POWERS = [1e6, 1e7, 1e8, 1e9, 1e10, 1e20, 1e30, 1e35, 1e36, 1e37, 1e38, 1e99]
_LARGEST = [32767, 32768, 2**31 - 1, 2**31, 9.9e37, 9.91e37, 3.4e38, 3.402823e38, 3.4028235e38]
_MAGNITUDES = [*_NINES, *_POWERS, *_LARGEST, 6999, 7777, 7999, 8888, 9998, 88888]
_ONE_SIGN = [-99, -888, -998, -999.25, 65535, 2**32 - 1, 9.96921e36, 9.969209968386869e36]
_CODES = np.array([*_MAGNITUDES, *np.negative(_MAGNITUDES), *_ONE_SIGN])
# A code that passed through single precision is no longer exact.
LOGGER_CODES = np.union1d(_CODES, _CODES[np.abs(_CODES) < 3.5e38].astype(np.float32))


def may_hold_codes(low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """Which columns, given their ranges, are worth a call to `far_codes`."""
    ends = np.array([low, high])
    nearest = LOGGER_CODES[np.minimum(np.searchsorted(LOGGER_CODES, ends), len(LOGGER_CODES) - 1)]
    return np.asarray(((nearest == ends) | (ends == 0)).any(axis=0))


def far_codes(column: NDArray[np.float64]) -> list[float]:
    """The logger codes, and zero, that lie far outside the column's other readings.

    >>> far_codes(np.array([12.1, 12.4, -9999, 12.2])), far_codes(np.array([985.0, 999, 1013]))
    ([-9999.0], [])
    """
    readings = column[np.isfinite(column)]
    if len(readings) == 0:
        return []
    within = LOGGER_CODES[(readings.min() <= LOGGER_CODES) & (readings.max() >= LOGGER_CODES)]
    found: list[float] = []
    if (is_code := np.isin(readings, within)).any():
        found = _far_among(np.unique(readings[is_code]).tolist(), readings[~is_code], len(readings))
        readings = readings[~np.isin(readings, found)]
    return [*found, 0.0] if _has_far_zeros(readings) else found


def _far_among(codes: list[float], others: NDArray[np.float64], count: int) -> list[float]:
    """A code must be further from the other readings than half its own size, and than they are
    wide (three times, for a short code), so 999 hPa among pressures is a reading. A negative code
    under readings that are never negative need not be so far."""
    if len(others) == 0:  # a dead sensor, unless a constant could have this value
        return [c for c in codes if count >= 3 and (c <= -999 or (c >= 6999 and c not in _POWERS))]
    low, high = others.min(), others.max()
    # A spike on the other side must not hide a long code.
    bulk = np.ptp(np.quantile(others, [0.01, 0.99], method="nearest"))
    found = []
    for code in codes:
        width = bulk if abs(code) > 5000 else 3 * (bulk if code < -900 else high - low)
        is_signed = code < -900 and low >= 0 and len(others) >= 10
        if is_signed or max(low - code, code - high) > max(width, abs(code) / 2):
            found.append(code)
    return found


def _has_far_zeros(readings: NDArray[np.float64]) -> bool:
    """Zero must be further from the other readings than their range and six of their standard
    deviations, so a dry day is a reading."""
    kept = readings[readings != 0]
    if len(kept) == len(readings) or len(kept) < 3:
        return False
    distance, width = max(kept.min(), -kept.max()), np.ptp(kept)
    # A few readings say little about the range, and a few distinct values are states.
    if distance <= width * (1 if len(kept) >= 30 else 10 if len(kept) >= 5 else 100):
        return False
    states = 5 if (kept % 1 == 0).all() else 2 if distance > 100 * width else 5
    return bool(distance > 6 * kept.std() and len(np.unique(kept)) >= states)
