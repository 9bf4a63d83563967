"""Box and Cox's scale for a skewed column: z = ((1 + y / unit)^power - 1) / power.

Below zero and above `top` it goes on as a straight line, so that no small error of a model grows
without end.
"""

import numpy as np

from fastimpute.kernels.policy import Floats, helper, kernel


@helper(exact=True)
def _slope(y: float, power: float, unit: float) -> float:
    return unit * (1 + y / unit) ** (1 - power)


@helper(exact=True)
def to_scale(y: float, power: float, unit: float, top: float) -> float:
    within = 0.0 if y < 0 else top if y > top else y
    log = np.log1p(within / unit)
    z = np.expm1(power * log) / power if power else log
    return z if y == within else z + (y - within) / _slope(within, power, unit)


@helper(exact=True)
def from_scale(z: float, power: float, unit: float, top: float) -> float:
    y = 0.0 if z < 0 else unit * np.expm1(np.log1p(power * z) / power if power else z)
    if z < 0 or y > top:
        y = min(y, top)
        y += (z - to_scale(y, power, unit, top)) * _slope(y, power, unit)
    return y


@helper(exact=True)
def toward_the_mean(median: float, sd: float, power: float, lift: float) -> float:
    """By Taylor, the mean is the median moved by half the variance times the curvature."""
    move = min(lift * (1 - power) / (1 + power * max(median, 0.0)) * sd, 1.0) * sd
    return median + move if move == move else median


@kernel(exact=True)
def all_to_scale(y: Floats, power: float, unit: float, top: float, z: Floats) -> None:
    for i in range(len(y)):
        z[i] = to_scale(y[i], power, unit, top)


@kernel(exact=True)
def all_from_scale(
    z: Floats, sd: Floats, lift: float, power: float, unit: float, top: float, y: Floats
) -> None:
    """The values of the medians z, each moved toward its mean by `lift`."""
    for i in range(len(z)):
        y[i] = from_scale(toward_the_mean(z[i], sd[i], power, lift), power, unit, top)
