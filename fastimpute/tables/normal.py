"""The normal distribution, whole and cut off."""

import functools
from statistics import NormalDist

import numpy as np

from fastimpute.kernels.policy import Floats


@functools.lru_cache(64)
def normal_quantile(level: float) -> float:
    """Half the width, in standard deviations, of a normal interval that covers `level`."""
    return NormalDist().inv_cdf(0.5 + level / 2)


def _cut_off(mean: Floats, sd: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """A sign, and the ends in SDs times it: the cut then lies mostly below zero, where logarithms
    of the distribution keep their precision."""
    sign = np.where(low - mean > mean - high, -1.0, 1.0)
    return sign, np.sort(sign * (np.stack([low, high]) - mean) / sd, axis=0)


def truncated_quantiles(
    mean: Floats, sd: Floats, low: Floats, high: Floats, shares: Floats | float
) -> Floats:
    """Quantiles of normal distributions that are cut off at `low` and `high`."""
    from scipy.special import log_ndtr, ndtri_exp

    sign, ends = _cut_off(mean, sd, low, high)
    (log_a, log_b), above = log_ndtr(ends), np.where(sign > 0, 1 - shares, shares)
    quantiles = mean + sign * sd * ndtri_exp(log_b + np.log1p(above * np.expm1(log_a - log_b)))
    return np.asarray(quantiles.clip(low, high))


def truncated_normal(
    mean: Floats, sd: Floats, low: Floats, high: Floats, level: float
) -> tuple[Floats, Floats, Floats]:
    """The mean, and bounds that cover `level`, of normal distributions cut off at their limits."""
    from scipy.special import log_ndtr

    sign, ends = _cut_off(mean, sd, low, high)
    log_a, log_b = log_ndtr(ends)
    density_a, density_b = np.exp(-(ends**2) / 2 - log_b) / np.sqrt(2 * np.pi)
    center = mean + sign * sd * (density_a - density_b) / -np.expm1(log_a - log_b)
    lower, upper = (truncated_quantiles(mean, sd, low, high, 0.5 + k * level / 2) for k in (-1, 1))
    return center, np.minimum(lower, center), np.maximum(upper, center)
