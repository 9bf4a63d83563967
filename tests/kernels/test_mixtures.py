import numpy as np
import pytest

from fastimpute.kernels.normal.mixtures import Components, conditionals, expected_sums, inverses
from fastimpute.methods.auto.candidates.mixtures import MixtureRows, first_guess, improve
from tests.reference import mixtures as reference

STARTS = np.array([0, 2, 5])


def in_lanes(part):
    return np.moveaxis(part.reshape(len(part) // 8, 8, *part.shape[1:]), 1, -1).copy()


def example(p, components):
    rng = np.random.default_rng(p)
    roots = rng.standard_normal((components, p, p + 3))
    covariance = roots @ roots.transpose(0, 2, 1)
    weight, mean = rng.dirichlet(np.full(components, 5)), rng.standard_normal((components, p))
    chances = np.hstack([rng.dirichlet(np.full(k, 3), components) for k in np.diff(STARTS)])
    precision, determinant = inverses(in_lanes(covariance))
    height, labels = np.log2(in_lanes(weight) / np.sqrt(determinant)), np.log2(in_lanes(chances))
    values = np.hstack([rng.standard_normal((12, p)), rng.integers([2, 3], size=(12, 2))])
    values[rng.random(values.shape) < np.linspace(0, 1, 12)[:, None]] = np.nan
    model = Components(in_lanes(mean), precision, height, labels, STARTS)
    return (
        model,
        MixtureRows.of(values[:, :p], values[:, p:], STARTS),
        (weight, mean, covariance, chances),
    )


@pytest.mark.parametrize(("p", "components"), [(0, 8), (1, 8), (5, 16), (11, 8)])
def test_the_expectation_step_and_the_fills_match_the_twin(p, components):
    model, (X, classes, _), parameters = example(p, components)
    sums = expected_sums(model, X, classes, np.ones((len(X), components // 8), bool))
    expected = reference.expected_sums(X, classes, *parameters)
    expected[2] = np.tril(expected[2])
    for ours, theirs in zip(sums, expected, strict=True):
        np.testing.assert_allclose(ours, in_lanes(theirs), atol=1e-10)
    gaps = np.hstack([np.isnan(X), np.isnan(X), np.repeat(classes < 0, np.diff(STARTS), axis=1)])
    fills = reference.conditionals(X, classes, *parameters)
    np.testing.assert_allclose(conditionals(model, 1, X, classes)[gaps], fills[gaps], atol=1e-10)


def test_the_fills_of_several_mixtures_are_their_mean():
    both, (X, classes, _), _ = example(5, 16)
    halves = [Components(*(part[[k]] for part in both[:-1]), STARTS) for k in range(2)]
    expected = sum(conditionals(half, 1, X, classes) for half in halves) / 2
    np.testing.assert_allclose(conditionals(both, 2, X, classes), expected)


def test_em_follows_a_curve_and_a_far_row_stays_finite():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 1500)
    truth = np.column_stack([x, np.cos(2 * x) + 0.05 * rng.standard_normal(1500)])
    X = np.where(rng.random(truth.shape) < 0.2, np.nan, truth)
    rows, pooled = MixtureRows.of(X, X[:, :0], STARTS[:1]), np.cov(truth.T)
    model = improve(first_guess(rows, truth[:24], pooled), rows, pooled, 25)
    asked = np.isnan(X[:, 1]) & ~np.isnan(X[:, 0])
    mean, square = conditionals(model, 1, *rows[:2])[asked][:, [1, 3]].T
    errors = mean - truth[asked, 1]
    # The prior widens each component, though far less than to the 0.7 of the whole column.
    assert np.std(errors) < np.sqrt(np.mean(square - mean**2)) < 0.15
    far = MixtureRows.of(np.array([[1e300, np.nan]]), X[:1, :0], STARTS[:1])
    assert np.isfinite(conditionals(model, 1, *far[:2])).all()
