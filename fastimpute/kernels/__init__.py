"""Numba kernels: arrays in, arrays out. The only code that imports numba."""

from typing import TYPE_CHECKING

from fastimpute.lazy import exports

_MODULES = {
    "add_reading": "correlation",
    "corr_from_sums": "correlation",
    "gaussian_kernel": "svm.gaussian",
    "lssvm_solve": "svm.lssvm",
    "lssvm_tune": "svm.lssvm",
    "nan_corr": "correlation",
    "pair_sums": "correlation",
    "pls_fit": "pls",
}

if TYPE_CHECKING:
    from fastimpute.kernels.correlation import add_reading as add_reading
    from fastimpute.kernels.correlation import corr_from_sums as corr_from_sums
    from fastimpute.kernels.correlation import nan_corr as nan_corr
    from fastimpute.kernels.correlation import pair_sums as pair_sums
    from fastimpute.kernels.pls import pls_fit as pls_fit
    from fastimpute.kernels.svm.gaussian import gaussian_kernel as gaussian_kernel
    from fastimpute.kernels.svm.lssvm import lssvm_solve as lssvm_solve
    from fastimpute.kernels.svm.lssvm import lssvm_tune as lssvm_tune
else:
    __all__ = list(_MODULES)
    __getattr__, __dir__ = exports(__name__, _MODULES)
