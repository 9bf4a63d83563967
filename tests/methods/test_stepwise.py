import numpy as np
import pytest

from fastimpute.methods.stepwise import stepwise


def test_true_inputs_get_their_least_squares_coefficients():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 6)) * [1, 1e3, 1, 1e-3, 1, 0] + 7
    X[:, 4] = 1.8 * X[:, 1] + 32
    y = 5 + 2e-3 * X[:, 1] - 900 * X[:, 3] + rng.standard_normal(300)
    fit = stepwise(X, y, 0.001, 0.002)
    expected, rss, *_ = np.linalg.lstsq(np.column_stack([X[:, [1, 3]], np.ones(300)]), y)
    assert np.flatnonzero(fit.coef).tolist() == [1, 3]
    assert [*fit.coef[[1, 3]], fit.intercept] == pytest.approx(expected)
    assert fit.r2 == pytest.approx(1 - rss[0] / (300 * y.var()))


def test_an_input_that_entered_first_leaves_when_others_explain_it():
    a, b, noise, more = np.random.default_rng(0).standard_normal((4, 500))
    X, y = np.column_stack([a + b + 0.5 * noise, a, b]), a + b + 0.1 * more
    assert np.flatnonzero(stepwise(X, y, 0.01, 0.02).coef).tolist() == [1, 2]
    assert stepwise(X, y, 0.01, 1.0).coef.all()


def test_nothing_enters_for_noise_a_constant_or_two_rows():
    X = np.random.default_rng(0).standard_normal((99, 4))
    for inputs, y in ((X[:, 1:], X[:, 0]), (X, np.full(99, 0.1)), (X[:2], X[:2, 0])):
        fit = stepwise(inputs, y, 0.001, 0.002)
        assert (fit.coef.any(), fit.intercept) == (False, pytest.approx(y.mean()))
