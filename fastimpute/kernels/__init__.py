"""Numba kernels: arrays in, arrays out. The only code that imports numba."""

from fastimpute.lazy import exports

_MODULES = {
    "gaussian_kernel": "gaussian",
    "nan_corr": "correlation",
}
__all__ = list(_MODULES)
__getattr__ = exports(__name__, _MODULES)
