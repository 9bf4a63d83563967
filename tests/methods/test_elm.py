import numpy as np
import pytest
from sklearn.datasets import load_wine, make_circles
from sklearn.utils.estimator_checks import check_estimator

from fastimpute import ELMClassifier


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    check_estimator(ELMClassifier())


@pytest.mark.parametrize("activation", ["sigmoid", "sine", "step"])
def test_each_activation_learns_a_curved_boundary(activation):
    X, y = make_circles(600, noise=0.08, factor=0.4, random_state=0)
    model = ELMClassifier(60, activation=activation, random_state=0).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.93


def test_output_weights_are_the_moore_penrose_solution_in_any_unit():
    X, y = load_wine(return_X_y=True)
    model = ELMClassifier(activation="sine", alpha=0, random_state=0).fit(X * 1e-6 + 5, y)
    H = np.sin((X - X.mean(axis=0)) / X.std(axis=0) @ model.weights_ + model.biases_)
    expected = H @ np.linalg.pinv(H) @ (2 * np.eye(3)[y] - 1)
    np.testing.assert_allclose(model.decision_function(X * 1e-6 + 5), expected, atol=1e-6)


def test_one_class_and_a_constant_feature():
    model = ELMClassifier().fit([[1, 0], [1, 2]], ["safe", "safe"])
    assert model.predict([[7, 1]]).tolist() == ["safe"]


@pytest.mark.parametrize("option", [{"activation": "relu"}, {"n_hidden": 0}, {"alpha": -1}])
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        ELMClassifier(**option).fit([[0], [1]], [0, 1])
