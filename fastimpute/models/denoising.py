"""Wavelet denoising of a profile's readings."""

import numpy as np

from fastimpute.kernels.policy import Floats

_LEVELS = 3
_MEDIAN_ABSOLUTE_NORMAL = 0.6745


def check_wavelet(name: object) -> None:
    import pywt

    if name not in pywt.wavelist(kind="discrete"):
        raise ValueError(f"denoise must be True, False or a wavelet like 'db4', not {name!r}.")


def denoised(y: Floats, at: Floats, wavelet: str) -> Floats:
    """Shrink the small details of y, at the universal threshold. Gaps stay gaps.

    The transform needs an unbroken series, so it sees a line across each gap. The noise is
    measured on the readings alone.
    """
    import pywt

    read = ~np.isnan(y)
    levels = min(pywt.dwt_max_level(int(read.sum()), wavelet), _LEVELS)
    if levels == 0:
        return y
    finest = pywt.dwt(y[read], wavelet, mode="smooth")[1]
    threshold = np.median(np.abs(finest)) / _MEDIAN_ABSOLUTE_NORMAL * np.sqrt(2 * np.log(len(y)))
    coarse, *details = pywt.wavedec(np.interp(at, at[read], y[read]), wavelet, level=levels)
    # The garrote leaves large details, such as a strain peak, almost whole.
    kept = [d * (1 - threshold**2 / np.maximum(d**2, threshold**2 + 1e-300)) for d in details]
    return np.where(read, pywt.waverec([coarse, *kept], wavelet)[: len(y)], np.nan)
