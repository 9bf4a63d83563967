import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import boxcox1p

from fastimpute.kernels.box_cox import all_from_scale, all_to_scale


@pytest.mark.parametrize("power", [0.0, 0.5, 1.0])
def test_the_scale_is_scipy_s_goes_on_straight_and_comes_back(power):
    y, unit, top = np.append(np.linspace(-20, 90, 111), np.nan), 2.0, 60.0
    all_to_scale(y, power, unit, top, z := np.empty_like(y))
    within = y.clip(0, top)
    slope = (boxcox1p((within + 1e-6) / unit, power) - boxcox1p(within / unit, power)) / 1e-6
    assert_allclose(z, boxcox1p(within / unit, power) + slope * (y - within), 1e-5)
    all_from_scale(z, np.ones_like(z), 0.0, power, unit, top, back := np.empty_like(y))
    assert_allclose(back, y, atol=1e-12)


def test_half_a_lift_gives_the_mean_of_a_logarithm():
    all_from_scale(np.array([2.0]), np.array([0.3]), 0.5, 0.0, 1.0, 1e9, mean := np.empty(1))
    assert_allclose(mean, np.expm1(2 + 0.3**2 / 2))
