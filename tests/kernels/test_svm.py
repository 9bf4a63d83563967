import numpy as np
import pytest

from fastimpute.kernels.svm.classification import svm_path
from tests.reference import svm as reference


@pytest.mark.parametrize("gamma", [2.0**-10, 0.5, 8.0, 2.0**10])
@pytest.mark.parametrize(("rows", "seed"), [(2, 0), (15, 1), (70, 2)])
def test_the_path_agrees_with_libsvm(gamma, rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((rows + 10, 3))
    X[3] = X[2]  # twins make a direction with no curvature
    y = np.where(X[:rows, 0] + 0.3 * rng.standard_normal(rows) > 0.6, 1.0, -1.0)
    y[:2] = 1, -1
    K = np.exp(-gamma * ((X[:, None] - X) ** 2).sum(axis=2))
    problem = K, np.arange(rows), y, np.arange(rows, rows + 10), 2.0 ** np.arange(-10, 11)
    assert np.allclose(svm_path(*problem), reference.svm_path(*problem), atol=0.03, rtol=0.01)
