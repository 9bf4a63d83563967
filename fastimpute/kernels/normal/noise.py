"""Standard normal draws that vectorise: the Box-Muller transform of a hashed counter."""

import math

import numpy as np

from fastimpute.kernels.policy import Floats, helper
from fastimpute.kernels.simd.lanes import put

# The constants of the SplitMix64 generator.
_STEP, _MIX_1, _MIX_2 = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))
_ATANH = tuple(2 / k for k in range(11, 0, -2))
_SIN = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(6, -1, -1))
_COS = tuple((-1) ** k / math.factorial(2 * k) for k in range(6, -1, -1))


@helper(inline=True)
def _hashed(counter: np.uint64) -> np.int64:
    z = counter * _STEP
    z = (z ^ z >> np.uint64(30)) * _MIX_1
    z = (z ^ z >> np.uint64(27)) * _MIX_2
    return np.int64(z ^ z >> np.uint64(31))


@helper(inline=True)
def _log(u: float) -> float:
    """With u = 2^k m and m near 1, log u = k log 2 + 2 atanh((m - 1) / (m + 1))."""
    bits = np.float64(u).view(np.int64)
    k = (bits - _ROOT_HALF) >> 52
    m = np.int64(bits - (k << 52)).view(np.float64)
    s, c = (m - 1) / (m + 1), _ATANH
    t = s * s
    return float(
        k * math.log(2) + s * (((((c[0] * t + c[1]) * t + c[2]) * t + c[3]) * t + c[4]) * t + c[5])
    )


@helper(inline=True)
def _series(c: tuple[float, ...], t: float) -> float:
    return (((((c[0] * t + c[1]) * t + c[2]) * t + c[3]) * t + c[4]) * t + c[5]) * t + c[6]


@helper()
def fill_normal(key: int, start: int, stop: int, out: Floats) -> None:
    """Write the pairs `start:stop` of `out.flat`. Pair i depends on `key` + i alone.

    A pair's radius takes 32 bits, so no draw passes 6.8; its error is under 1e-8.
    """
    for i in range(start, stop):
        bits = _hashed(np.uint64(key + i))
        radius = np.sqrt(-2 * _log(((bits & 0xFFFFFFFF) + 0.5) * 2.0**-32))
        angle, sign = ((bits >> 33) + 0.5) * (math.pi * 2.0**-31), 1 - (bits >> 31 & 2)
        put(out, 2 * i, radius * angle * _series(_SIN, angle * angle))
        put(out, 2 * i + 1, radius * sign * _series(_COS, angle * angle))
