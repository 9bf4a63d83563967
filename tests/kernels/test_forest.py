import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastimpute.kernels.forest import MAX_DRAWS, Task, grow_trees, join_trees, leaf_values
from tests.reference import trees as twin


def make_task(seed, rows, features, classes, min_leaf):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((features, rows)).round(1).astype(np.float32)  # with ties
    y = (X[0] + rng.standard_normal(rows)).astype(np.float32)
    training = np.flatnonzero(np.append(rng.random(rows - 1) < 0.8, True)).astype(np.int32)
    if classes:
        y = np.floor(y % classes)
        training = training[y[training].argsort()]
    return Task(
        X, y, training, np.arange(features, dtype=np.int32), classes > 0, features, min_leaf
    )


def one_tree(trees, t):
    nodes = slice(trees.starts[t], trees.starts[t + 1])
    return trees.links[nodes], trees.values[nodes]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, 2**62),
    st.integers(1, 70),
    st.integers(1, 3),
    st.sampled_from([0, 0, 2, 5]),
    st.integers(1, 4),
)
def test_small_nodes_take_the_best_cut_and_leaves_hold_the_mean_or_mode(
    seed, rows, features, classes, min_leaf
):
    task = make_task(seed, rows, features, classes, min_leaf)
    trees, in_bag = grow_trees(task, np.array([seed]), task.training)
    weights = twin.bootstrap_weights(seed, task.training, rows)
    np.testing.assert_array_equal(in_bag[0], weights[task.training] > 0)
    targets = np.eye(classes)[task.y.astype(int)] if classes else task.y[:, None].astype(float)
    pending = [(0, np.flatnonzero(weights))]
    for node, own in pending:
        (feature, child), value = trees.links[node].tolist(), trees.values[node]
        gained, mean = 0.0, np.average(targets[own], 0, weights[own])
        if child:
            left = task.X[feature, own] <= value
            assert min(weights[own[left]].sum(), weights[own[~left]].sum()) >= min_leaf
            gained = twin.gain(targets[own], weights[own], left)
            pending += [(child, own[left]), (child + 1, own[~left])]
        elif classes:
            assert mean[int(value)] == mean.max()
        else:
            assert value == pytest.approx(mean[0], abs=1e-4)
        if len(own) <= 16:
            best = twin.best_gain(task.X[:, own], targets[own], weights[own], min_leaf)
            assert gained == pytest.approx(best, rel=1e-3, abs=1e-4)
    assert len(pending) == trees.starts[-1]


def test_the_walk_matches_its_twin_also_on_a_copy_per_tree():
    task = make_task(0, 900, 4, 0, 2)
    trees, _ = grow_trees(task, np.arange(9) * 10**17, task.training[:0])
    rows = np.arange(0, 100, dtype=np.int32)[::-1].copy()
    for stride in (0, 100):
        expected = [
            [twin.walk(*one_tree(trees, t), task.X[:, row + t * stride]) for row in rows]
            for t in range(9)
        ]
        np.testing.assert_array_equal(leaf_values(trees, task.X, rows, stride), expected)


def test_batches_give_the_same_trees():
    task = make_task(1, 200, 5, 0, 3)._replace(tries=2)
    seeds, none = np.random.default_rng(0).integers(2**63, size=7), task.training[:0]
    parts = join_trees([grow_trees(task, part, none)[0] for part in np.split(seeds, [2, 3])])
    for joined, whole in zip(parts, grow_trees(task, seeds, none)[0], strict=True):
        np.testing.assert_array_equal(joined, whole)


@pytest.mark.parametrize("rare", [-5.0, 5.0])
def test_a_rare_value_at_either_end_is_cut_off(rare):
    X = np.where(np.arange(3000) % 200 == 7, rare, 0).astype(np.float32)[None]
    rows = np.arange(3000, dtype=np.int32)
    trees, _ = grow_trees(Task(X, X[0], rows, rows[:1], False, 1, 1), np.arange(5), rows[:0])
    np.testing.assert_allclose(leaf_values(trees, X, rows[7:9]), [[rare, 0]] * 5, atol=1e-5)


def test_the_largest_tree_fits_its_sixteen_bit_links():
    rows = np.arange(20 * MAX_DRAWS, dtype=np.int32)
    X = np.linspace(-3, 3, len(rows), dtype=np.float32)[None]
    trees, _ = grow_trees(Task(X, X[0], rows, rows[:1], False, 1, 1), np.arange(1), rows[:0])
    assert 50_000 < trees.starts[-1] < 2**16
    np.testing.assert_allclose(leaf_values(trees, X, rows[::50].copy()), X[:, ::50], atol=0.01)
