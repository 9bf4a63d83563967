import numpy as np
import pytest

from fastimpute.kernels.boosting import Boosting, boost, encode, learn_edges, sum_of_trees
from fastimpute.methods.auto.candidates.trees import learn_trees
from tests.reference import boosting as reference

WHOLE = Boosting(rounds=3, leaves=5, rate=0.5, share=1.0, bins=8, fewest=6.0, clip=2.0)


def gappy_inputs(rng, rows, inputs, bins):
    """The first input is a label, and the second has no gaps."""
    X, is_label = rng.standard_normal((inputs, rows)), np.arange(inputs) == 0
    X[0] = rng.integers(4, size=rows)
    y = np.sin(2 * X[1]) + (X[0] == 2) + X[2] * X[-1]
    X[(rng.random(X.shape) < 0.15) & (np.arange(inputs) != 1)[:, None]] = np.nan
    return encode(X, learn_edges(X, is_label, bins)), is_label, y


@pytest.mark.parametrize("rows", [1, 37, 3000])
def test_codes_count_the_edges_below(rows):
    X = np.random.default_rng(rows).standard_normal((3, rows)).round(1).astype(np.float32)
    X[1, ::3] = X[2] = np.nan
    edges = learn_edges(X, np.zeros(3, bool), 256)
    np.testing.assert_array_equal(encode(X, edges), reference.codes_of(X, edges))


@pytest.mark.parametrize("inputs", [3, 8, 11])
def test_numbers_match_the_twin(inputs):
    rng = np.random.default_rng(inputs)
    codes, is_label, y = gappy_inputs(rng, 200, inputs, WHOLE.bins)
    splits, values, _ = boost(codes, is_label, y, None, len(y), WHOLE, rng)
    expected = reference.boosted_numbers(codes, is_label, y, WHOLE)
    np.testing.assert_allclose(sum_of_trees(codes, splits, values)[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize("classes", [2, 11])
def test_labels_match_the_twin(classes):
    codes, is_label, y = gappy_inputs(np.random.default_rng(classes), 300, 4, WHOLE.bins)
    y = np.argsort(np.argsort(y)) * classes // len(y)
    start = np.random.default_rng(1).dirichlet(np.full(classes, 20), len(y))
    splits, values, _ = boost(codes, is_label, y, start, len(y), WHOLE, np.random.default_rng(0))
    draws = np.random.default_rng(0).random((WHOLE.rounds, len(codes) + 2))
    leading = y[(draws[:, -1] * len(y)).astype(int)]
    odds = start * np.exp(sum_of_trees(codes, splits, values))
    expected = reference.boosted_chances(codes, is_label, y, start, leading, WHOLE)
    np.testing.assert_allclose(odds / odds.sum(axis=1, keepdims=True), expected, atol=1e-4)


def fitted(codes, is_label, y, **settings):
    rows, held_out = np.split(np.arange(len(y)), [len(y) * 4 // 5])
    how = Boosting(**settings)
    return learn_trees(codes, is_label, y, rows, held_out, how, np.random.default_rng(0))


def test_noise_gets_few_trees_and_a_signal_among_many_inputs_is_found():
    rng = np.random.default_rng(0)
    codes, is_label, y = gappy_inputs(rng, 5000, 60, 64)
    assert len(fitted(codes, is_label, rng.standard_normal(5000)).splits) < 5
    trees = fitted(codes, is_label, y)
    assert set(np.argsort(-trees.gains)[:4]) == {0, 1, 2, 59}
    assert np.std((trees.numbers(codes) - y)[4000:]) < 0.7 * np.std(y)


def test_wild_readings_barely_move_the_fit():
    rng = np.random.default_rng(0)
    X, is_label = rng.random((2, 4000)), np.zeros(2, bool)
    codes, y = encode(X, learn_edges(X, is_label, 64)), np.sin(6 * X[0])
    spiked = y + 50 * (rng.random(4000) < 0.005) * rng.choice([-1, 1], 4000)
    errors = [
        np.std(fitted(codes, is_label, spiked, clip=c).numbers(codes) - y) for c in (2.0, 1e3)
    ]
    assert errors[0] < min(0.1, errors[1] / 3)


def test_a_gap_never_seen_at_the_fit_goes_with_most_rows():
    X, is_label = np.linspace(0, 1, 1000)[None, np.random.default_rng(0).permutation(1000)], [False]
    edges = learn_edges(X, np.array(is_label), 64)
    for y, usual in ((X[0] > 0.2, 1), (X[0] > 0.8, 0)):
        trees = fitted(encode(X, edges), np.array(is_label), y * 1.0, leaves=2, rate=0.5)
        assert trees.numbers(encode(np.array([[np.nan]]), edges)) == pytest.approx(usual, abs=0.1)
