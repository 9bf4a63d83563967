"""The public kernels, called from a user's own compiled function."""

import subprocess
import sys

import numba
import numpy as np
from numpy.testing import assert_allclose

from fastimpute import kernels
from fastimpute.kernels import gaussian_kernel, nan_corr


def use_all(X, y):
    gappy = X.copy()
    gappy[0, 1] = np.nan
    sums = kernels.pair_sums(gappy)
    kernels.add_reading(sums, X[0], 1)
    grid = np.ones(2)
    grid[1] = 10.0
    tuning = kernels.lssvm_tune(X, y, grid, grid)
    fit = kernels.lssvm_solve(gaussian_kernel(X, gamma=0.5 / tuning.sigma2), y, tuning.gamma)
    return (
        gaussian_kernel(X, X[:3]),
        nan_corr(gappy),
        kernels.corr_from_sums(sums),
        tuning.errors,
        fit.alpha,
        kernels.pls_fit(X, y, 2).coef,
        kernels.pls_fit(X, y).q2,
    )


def test_each_gives_what_it_gives_in_python():
    data = np.random.default_rng(0).standard_normal((30, 4))
    X, y = data[:, :3], data.sum(axis=1)
    for compiled, plain in zip(numba.njit(use_all)(X, y), use_all(X, y), strict=True):
        assert_allclose(compiled, plain, atol=1e-12)


def test_a_kernel_first_named_inside_numba_code_is_found():
    script = (
        "import numba, numpy as np, fastimpute.kernels as k;"
        "print(numba.njit(lambda X: k.gaussian_kernel(X, None, 1)[0, 0])(np.ones((2, 2))))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "1.0", done.stderr
