"""Numbers that loggers write in place of a lost reading."""

import numpy as np

from fastimpute.kernels.policy import Floats

_NINES = [99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999, 9999999, 99999999]
_MAGNITUDES = [*_NINES, 6999, 7999, 8888, 32767, 32768, 1e6, 1e20, 1e30, 9.9e37, 1e38]
_CODES = np.array([*_MAGNITUDES, *np.negative(_MAGNITUDES), -99, -999.25, 65535, 2**31 - 1])
# A code that passed through single precision is no longer exact.
LOGGER_CODES = np.union1d(_CODES, _CODES.astype(np.float32))


def may_hold_codes(low: Floats, high: Floats) -> np.ndarray:
    """Which columns, given their ranges, are worth a call to `far_codes`."""
    ends = np.stack([low, high])
    nearest = LOGGER_CODES[np.searchsorted(LOGGER_CODES, ends).clip(max=len(LOGGER_CODES) - 1)]
    return np.asarray(((nearest == ends) | (ends == 0)).any(axis=0))


def far_codes(column: Floats) -> list[float]:
    """The logger codes, and zero, that lie far outside the column's other readings.

    A code must be further from them than they are wide (three times, for a short code) and than
    half its own size, so 999 hPa among pressures is a reading. Zero must be further than their
    range and six of their standard deviations, so a dry day is a reading.
    """
    readings = column[np.isfinite(column)]
    is_code = np.isin(readings, LOGGER_CODES)
    others = readings[~is_code]
    if len(others) == 0:
        return []
    low, high = others.min(), others.max()
    found = [
        float(code)
        for code in np.unique(readings[is_code])
        if max(low - code, code - high)
        > max((high - low) * (1 if abs(code) > 5000 else 3), abs(code) / 2)
    ]
    kept = readings[(readings != 0) & ~np.isin(readings, found)]
    if (others == 0).any() and len(kept) >= 5:
        distance, width = max(kept.min(), -kept.max()), np.ptp(kept)
        # A few readings say little about the range, and a few distinct values are states.
        far = max(width * (1 if len(kept) >= 30 else 10), 6 * kept.std())
        if distance > far and len(np.unique(kept)) >= 5:
            found.append(0.0)
    return found
