"""Test rows, and the score of a downstream model that learns from the filled training rows."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import check_scoring

from fastimpute.experiments.dataset import KEPT_READINGS, Dataset
from fastimpute.experiments.encoding import with_indicators
from fastimpute.experiments.prepared import seed_options
from fastimpute.experiments.specs import import_spec
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.messages import Message, Option

MODEL_TEST_SIZE = 0.25  # scikit-learn's default, for a model whose imputer saw every row


def check_test_size(test_size: Any, dataset: Dataset) -> None:
    if not isinstance(test_size, Real) or not 0 < float(test_size) < 1:
        cause = f" is a share of the rows between 0 and 1, like 0.3, not {test_size!r}."
        raise ValueError(Message(Option("test_size"), cause))
    test = draw_test_rows(dataset, float(test_size), 0)
    if not test.any() or np.count_nonzero(~test) <= KEPT_READINGS:
        cause = f" leaves {dataset.name!r} too few rows or sites to learn from or to test on."
        raise ValueError(Message(Option("test_size", test_size), cause))


def draw_test_rows(dataset: Dataset, share: float, seed: int) -> Bools:
    """Whole sites, the end of a series, or else any rows: neighbours would give a row away."""
    rng, sites = np.random.default_rng(seed), dataset.sites
    count = len(dataset.values) if sites is None else int(sites[-1]) + 1
    test = np.arange(count) >= count - round(share * count)
    if sites is not None:
        return rng.permutation(test)[sites]
    return test if dataset.ordered else rng.permutation(test)


@dataclass(frozen=True)
class Downstream:
    """An unfitted scikit-learn `model`, and a `scoring` as for `cross_val_score`."""

    model: Any
    scoring: Any

    def score(self, dataset: Dataset, values: Floats | None, test: Bools, seed: int) -> float:
        """Without `values`, as after a failed run, the model can only guess the usual target."""
        assert dataset.target is not None
        known, y = dataset.target.index.to_numpy(), dataset.target.to_numpy()
        test = test[known]
        if test.all() or not test.any():
            return np.nan
        if values is None:
            model = DummyClassifier() if is_classifier(self.model) else DummyRegressor()
            X = np.zeros((len(y), 1))
        else:
            model = clone(self.model).set_params(**dict.fromkeys(seed_options(self.model), seed))
            X = np.ma.masked_invalid(with_indicators(values, dataset)[known])
            X = np.where(X.mask, X[~test].mean(axis=0).filled(0.0), X.data)
        model.fit(X[~test], y[~test])
        return float(check_scoring(model, self.scoring)(model, X[test], y[test]))


def as_downstream(model: Any, scoring: Any, datasets: list[Dataset]) -> Downstream | None:
    with_target = [dataset.target is not None for dataset in datasets]
    if model is None and scoring is None and not any(with_target):
        return None
    if model is None or not all(with_target):
        parts = Option("model"), ", and ", Option("target"), " for every table."
        raise ValueError(Message("A downstream score needs ", *parts))
    model = import_spec(model, "model") if isinstance(model, str) else model
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        cause = " must be an instance of a scikit-learn estimator, such as Ridge()."
        raise ValueError(Message(Option("model"), cause))
    check_scoring(model, scoring)
    return Downstream(clone(model), scoring)
