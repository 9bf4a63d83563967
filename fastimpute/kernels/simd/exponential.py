"""An exponential that vectorises, for lanes of doubles."""

from typing import Any

from fastimpute.kernels.policy import helper
from fastimpute.kernels.simd.lanes import low_bits_as_exponent, where_at_most

# (2^r - 1) / r on |r| ≤ ½: its Chebyshev series to degree 9, as powers of r.
_SERIES = (
    0.6931471805599461,
    0.24022650695910094,
    0.05550410866465165,
    0.009618129107606887,
    0.0013333558200798775,
    0.00015403530441738842,
    1.5252672922171316e-05,
    1.3215442586429442e-06,
    1.0205905949661048e-07,
    7.072586214560616e-09,
)
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a biased exponent in the lowest bits
_UNDERFLOW = -1023.0


@helper(exact=True, inline=True)
def exp2(x: Any) -> Any:
    """2^x = 2^k 2^r for x ≤ 0, with k = round(x). The exponent 2^-1023 has the bits of zero."""
    x = where_at_most(x, _UNDERFLOW, _UNDERFLOW, x)
    rounded = x + _ROUNDER
    r, c = x - (rounded - _ROUNDER), _SERIES
    high = (((c[9] * r + c[8]) * r + c[7]) * r + c[6]) * r + c[5]
    series = ((((high * r + c[4]) * r + c[3]) * r + c[2]) * r + c[1]) * r + c[0]
    return (series * r + 1.0) * low_bits_as_exponent(rounded)
