"""The decimals to which a sensor is read. Its fills are shown to as many, and stored in full."""

import numpy as np

from fastimpute.kernels.policy import Floats

ANY_DECIMALS = -1  # for numbers too large or too small for fixed decimals
_MOST_DIGITS, _SAMPLE = 6, 5_000


def decimals_of(readings: Floats) -> int:
    """The fewest that hold every reading, up to the noise of arithmetic and of float32.

    Failing that, those that hold most: the rest are averages. Failing that too, all were computed,
    and get the digits that show how they vary.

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
