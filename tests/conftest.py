import numpy as np
import pandas as pd
import pytest

from fastimpute.methods import METHODS


@pytest.fixture(params=list(METHODS))
def method(request):
    return request.param


@pytest.fixture
def panel():
    """Five smooth, related daily series."""
    rng = np.random.default_rng(0)
    t = np.arange(160)
    sources = np.column_stack([np.sin(t / 14), np.cos(t / 23)])
    values = sources @ [[1, 0.9, 1.1, -0.8, 1], [0.2, 0.3, 0.1, 0.2, 0.5]]
    values += 0.03 * rng.standard_normal(values.shape)
    return pd.DataFrame(values, pd.date_range("2021-01-01", periods=len(t)), list("abcde"))


@pytest.fixture
def gappy(panel):
    hidden = np.random.default_rng(1).random(panel.shape) < 0.08
    hidden[50:56, 1] = True
    return panel.mask(hidden)
