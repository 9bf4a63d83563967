"""A large kernel matrix as K = QᵀTQ, by LAPACK's blocked Householder reduction.

That is an eigendecomposition without its dearer half, and scores every ridge just as well.
"""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

from fastimpute.kernels.normal.conditional import aligned_zeros
from fastimpute.kernels.policy import Floats, kernel
from fastimpute.kernels.simd.lanes import DOUBLES, load, put
from fastimpute.kernels.svm.gaussian import fill_gaussian

_WORK_PER_ROW = 64
_NEGLIGIBLE = 1e-30  # products of smaller entries would be subnormal, and very slow


def _lapack(name: str, *arguments: np.ndarray) -> None:
    """Unlike the wrappers of `scipy.linalg.lapack`, ctypes releases the GIL."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arguments))(address)
    routine(*(argument.ctypes.data for argument in arguments))


@kernel()
def _score(
    Q: Floats, T: Floats, y: Floats, Qy: Floats, gammas: Floats, room: Floats, errors: Floats
) -> None:
    """With T + I/γ = L D Lᵀ and Z = L⁻¹Q, the inverse is Zᵀ D⁻¹ Z. One pass over Q serves all γ.

    T is its diagonal and the entries before it. Q is followed by a row of zeros. `room` (gammas, 4,
    whole lanes and one more) is zeros, and its last entries carry the recurrences.
    """
    n = len(y)
    for k in range(n):
        for g in range(len(gammas)):
            z, diagonal, alpha, u = room[g, 0], room[g, 1], room[g, 2], room[g, 3]
            l = T[1, k] * diagonal[-1]
            diagonal[-1] = w = 1.0 / (T[0, k] + 1.0 / gammas[g] - l * T[1, k])
            alpha[-1], u[-1] = Qy[0, k] - l * alpha[-1], Qy[1, k] - l * u[-1]
            of_y, of_ones = w * alpha[-1], w * u[-1]
            for i in range(0, n, DOUBLES):
                entry = load(Q, (k, i)) - l * load(z, i)
                put(z, i, entry)
                put(diagonal, i, load(diagonal, i) + w * entry * entry)
                put(alpha, i, load(alpha, i) + of_y * entry)
                put(u, i, load(u, i) + of_ones * entry)
    for g in range(len(gammas)):
        diagonal, alpha, u = room[g, 1], room[g, 2], room[g, 3]
        weight = bias = squares = 0.0
        for i in range(n):
            weight, bias = weight + u[i], bias + alpha[i]
        for i in range(n):
            squares += ((alpha[i] - u[i] * bias / weight) / (diagonal[i] - u[i] ** 2 / weight)) ** 2
        errors[g] = squares / n


def score_ridges(X: Floats, y: Floats, sigma2: float, gammas: Floats, errors: Floats) -> None:
    """Write the leave-one-out mean squared error of each γ to `errors`."""
    n, Q = len(y), np.zeros((len(y) + 1, len(y)))
    fill_gaussian(X, X, 0.5 / sigma2, Q)
    Q[Q < _NEGLIGIBLE] = 0
    T, reflections, work = np.zeros((2, n)), np.empty(n), np.empty(_WORK_PER_ROW * n)
    size, room, status = (np.array([k], np.int32) for k in (n, len(work), 0))
    matrix = np.array([b"L"]), size, Q, size
    _lapack("dsytrd", *matrix, T[0], T[1, 1:], reflections, work, room, status)
    _lapack("dorgtr", *matrix, reflections, work, room, status)
    Qy = np.array([Q @ y, Q.sum(axis=1)])
    _score(Q, T, y, Qy, gammas, aligned_zeros(len(gammas), 4, (n // DOUBLES + 2) * DOUBLES), errors)
