import numpy as np
import pytest
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from fastimpute.methods.missforest.forest import tree_predictions, vote_shares


def test_regression_errs_no_more_than_scikit_learn():
    X, y = datasets.make_friedman1(1500, 6, noise=0.5, random_state=0)
    ours = tree_predictions(X[:500] * 1e-6, y[:500] + 1e9, X[500:] * 1e-6).mean(axis=0) - 1e9
    peer = RandomForestRegressor(max_features="sqrt", min_samples_leaf=5, random_state=0)
    theirs = peer.fit(X[:500], y[:500]).predict(X[500:])
    assert np.std(ours - y[500:]) < 1.02 * np.std(theirs - y[500:])


def test_classification_errs_no_more_than_scikit_learn():
    X, y = datasets.load_digits(return_X_y=True)
    ours = vote_shares(tree_predictions(X[::3], y[::3], X[1::3], n_classes=10), 10).argmax(axis=1)
    theirs = RandomForestClassifier(random_state=0).fit(X[::3], y[::3]).predict(X[1::3])
    assert np.mean(ours != y[1::3]) < np.mean(theirs != y[1::3]) + 0.01


def test_a_tree_depends_on_neither_the_number_of_trees_nor_of_threads():
    X, y = datasets.make_friedman1(2000, random_state=0)
    many, few = (tree_predictions(X, y, X[:9], n_trees=n, n_jobs=j) for n, j in ((41, 2), (5, 1)))
    np.testing.assert_array_equal(many[:5], few)


@pytest.mark.parametrize(
    ("y", "message"), [([0, 2], "class codes"), ([0, np.nan], "finite"), ([0], "one y for each")]
)
def test_bad_targets_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        tree_predictions([[0], [1]], y, [[0]], n_classes=2)
