"""Wavelet denoising of a profile's readings."""

import functools
import math
from typing import Any

import numpy as np

from fastimpute.kernels.policy import Floats

_LEVELS = 3
_MEDIAN_ABSOLUTE_NORMAL = 0.6745


def check_wavelet(name: object) -> None:
    import pywt

    if name not in pywt.wavelist(kind="discrete"):
        raise ValueError(f"denoise must be True, False or a wavelet like 'db4', not {name!r}.")


@functools.cache
def _wavelet(name: str) -> Any:
    import pywt

    return pywt.Wavelet(name)


def denoised(y: Floats, at: Floats, name: str) -> Floats:
    """Shrink the small details of y, at the universal threshold. Gaps stay gaps.

    The transform needs an unbroken series, so it sees a line across each gap. The noise is
    measured on the readings alone.
    """
    import pywt

    read, wavelet = y == y, _wavelet(name)
    readings = y[read]
    levels = min(pywt.dwt_max_level(len(readings), wavelet.dec_len), _LEVELS)
    if levels == 0:
        return y
    finest = np.abs(pywt.dwt(readings, wavelet, mode="smooth")[1])
    finest.sort()
    noise = (
        (finest[len(finest) // 2] + finest[(len(finest) - 1) // 2]) / 2 / _MEDIAN_ABSOLUTE_NORMAL
    )
    limit = 2 * math.log(len(y)) * noise**2
    smooth, details = np.interp(at, at[read], readings), []
    for _ in range(levels):
        smooth, detail = pywt.dwt(smooth, wavelet)
        # The garrote leaves large details, such as a strain peak, almost whole.
        details.append(detail * (1 - limit / np.maximum(detail * detail, limit + 1e-300)))
    for detail in reversed(details):
        smooth = pywt.idwt(smooth[: len(detail)], detail, wavelet)
    return np.where(read, smooth[: len(y)], np.nan)
