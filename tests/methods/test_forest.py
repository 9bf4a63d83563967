import numpy as np
import pytest
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from fastimpute import impute
from fastimpute.kernels.threads import ThreadLimits
from fastimpute.methods.missforest.forest import tree_predictions, vote_shares


def test_regression_errs_no_more_than_scikit_learn():
    X, y = datasets.make_friedman1(1500, 6, noise=0.5, random_state=0)
    table = np.column_stack([X * 1e-6, np.where(np.arange(1500) < 500, y + 1e9, np.nan)])
    options = {"min_samples_leaf": 5, "ordered": False, "random_state": 0}
    ours = impute(table, "missforest", **options).filled[500:, -1] - 1e9
    peer = RandomForestRegressor(max_features="sqrt", min_samples_leaf=5, random_state=0)
    theirs = peer.fit(X[:500], y[:500]).predict(X[500:])
    assert np.std(ours - y[500:]) < 1.02 * np.std(theirs - y[500:])


def test_classification_errs_no_more_than_scikit_learn():
    X, y = datasets.load_digits(return_X_y=True)
    votes = tree_predictions(X[::3], y[::3], X[1::3], n_trees=100, seed=0)
    ours = vote_shares(votes, 10).argmax(axis=1)
    theirs = RandomForestClassifier(random_state=0).fit(X[::3], y[::3]).predict(X[1::3])
    assert np.mean(ours != y[1::3]) < np.mean(theirs != y[1::3]) + 0.01


def test_a_tree_depends_on_neither_the_number_of_trees_nor_of_threads():
    X, y = datasets.make_friedman1(2000, random_state=0)
    with ThreadLimits(2):
        many = tree_predictions(X, y > 14, X[:90] / 2, n_trees=41, seed=0)
    with ThreadLimits(1):
        few = tree_predictions(X, y > 14, X[:90] / 2, n_trees=5, seed=0)
    np.testing.assert_array_equal(many[:5], few)


def test_a_gap_in_the_features_is_refused():
    with pytest.raises(ValueError, match="finite"):
        tree_predictions(np.array([[0], [np.nan]]), np.arange(2), np.eye(1), n_trees=1, seed=0)
