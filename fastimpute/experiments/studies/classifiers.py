"""The outburst study's three classifiers. Classes are codes from 0, and each has training rows.

Each gives its chosen setting's predictions and seconds, and a sweep of settings. That holds
predictions (..., test rows), or for the SVM cross-validated accuracies.
"""

import itertools
import time

import numpy as np

from fastimpute.imputers.elm import ACTIVATIONS, ELMClassifier
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.svm.classification import svm_path
from fastimpute.methods.missforest.forest import tree_predictions

TREES = np.arange(50, 1001, 50)
CHOSEN_TREES = 250
UNITS = (5, 10, 15, 20, 30, 50, 75, 100, 150, 200)
CHOSEN_UNITS = 15
EXPONENTS = np.arange(-10, 11)
_FOLDS = 5
_TUNING_ROWS = 250

Classified = tuple[Ints, float, np.ndarray]


def forest(X: Floats, y: Ints, X_test: Floats, seed: int) -> Classified:
    """Every size of the sweep is read off the first trees of one forest."""
    classes = int(y.max()) + 1

    def majorities(sizes: Ints) -> Ints:
        trees = tree_predictions(X, y, X_test, n_trees=int(sizes[-1]), seed=seed)
        votes = (trees[..., None] == np.arange(classes)).cumsum(axis=0, dtype=np.int16)
        return votes[sizes - 1].argmax(axis=2)

    sweep = majorities(TREES)
    start = time.perf_counter()
    return majorities(np.array([CHOSEN_TREES]))[0], time.perf_counter() - start, sweep


def elm(X: Floats, y: Ints, X_test: Floats, seed: int) -> Classified:
    def predict(activation: str, units: int) -> Ints:
        model = ELMClassifier(units, activation=activation, random_state=seed)
        return model.fit(X, y).predict(X_test)

    sweep = np.array([[predict(name, units) for units in UNITS] for name in ACTIVATIONS])
    start = time.perf_counter()
    return predict("sigmoid", CHOSEN_UNITS), time.perf_counter() - start, sweep


def cross_validate_svm(X: Floats, y: Ints, folds: Ints) -> Floats:
    """The share of rows that one-against-one SVMs get right when held out: (C, gamma)."""
    distances = ((X[:, None] - X) ** 2).sum(axis=2)
    Cs = 2.0**EXPONENTS
    right = np.zeros((len(EXPONENTS), len(EXPONENTS)))
    kernels = [np.exp(-(2.0**exponent) * distances) for exponent in EXPONENTS]
    for fold in np.unique(folds):
        test = np.flatnonzero(folds == fold)
        votes = np.zeros((y.max() + 1, *right.shape, len(test)), np.int16)
        for a, b in itertools.combinations(np.unique(y[folds != fold]), 2):
            train = np.flatnonzero((folds != fold) & ((y == a) | (y == b)))
            signs = np.where(y[train] == a, 1.0, -1.0)
            for_a = np.stack([svm_path(K, train, signs, test, Cs) for K in kernels], axis=1) > 0
            votes[a] += for_a
            votes[b] += ~for_a
        right += (votes.argmax(axis=0) == y[test]).sum(axis=2)
    return right / len(y)


def svm(X: Floats, y: Ints, X_test: Floats, seed: int) -> Classified:
    """Tuned on the training rows alone. Of equal settings, the smallest C and gamma win."""
    from sklearn.svm import SVC

    start = time.perf_counter()
    rows = np.random.default_rng(seed).permutation(len(y))[:_TUNING_ROWS]
    rows = rows[np.argsort(y[rows], kind="stable")]  # dealt in turn, the folds are stratified
    accuracy = cross_validate_svm(X[rows], y[rows], np.arange(len(rows)) % _FOLDS)
    C, gamma = 2.0 ** EXPONENTS[list(np.unravel_index(accuracy.argmax(), accuracy.shape))]
    predicted = SVC(C=C, gamma=gamma).fit(X, y).predict(X_test)
    return predicted, time.perf_counter() - start, accuracy


CLASSIFIERS = {"forest": forest, "elm": elm, "svm": svm}
