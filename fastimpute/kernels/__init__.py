"""Numba kernels: arrays in, arrays out. The only code that imports numba."""

from fastimpute.lazy import exports

_MODULES = {
    "add_reading": "correlation",
    "corr_from_sums": "correlation",
    "gaussian_kernel": "gaussian",
    "lssvm_solve": "lssvm",
    "lssvm_tune": "lssvm",
    "nan_corr": "correlation",
    "pair_sums": "correlation",
    "pls_fit": "pls",
}
__all__ = list(_MODULES)
__getattr__ = exports(__name__, _MODULES)
