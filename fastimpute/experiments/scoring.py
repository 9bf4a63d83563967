"""All that is measured in a run: errors, the user's metrics, and a downstream model's score."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from fastimpute.experiments.contenders import TimedFill, seed_options
from fastimpute.experiments.conversion import with_indicators
from fastimpute.experiments.metrics import ERRORS, SCORES, CustomMetric, Scorer
from fastimpute.experiments.preparation import KEPT_READINGS, Dataset
from fastimpute.experiments.results import CASE_COLUMNS
from fastimpute.experiments.specs import (
    as_list,
    check_distinct,
    import_spec,
    is_importable_spec,
    is_named,
    name_of,
    user_code,
)
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.messages import Message, Option
from fastimpute.options import check_choice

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
    """Whole sites, the end of a series, or else random rows, so that no neighbour leaks a row."""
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
        from sklearn.base import clone, is_classifier
        from sklearn.dummy import DummyClassifier, DummyRegressor
        from sklearn.metrics import check_scoring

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
    from sklearn.base import clone
    from sklearn.metrics import check_scoring

    model = import_spec(model, "model") if isinstance(model, str) else model
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        cause = " must be an instance of a scikit-learn estimator, such as Ridge()."
        raise ValueError(Message(Option("model"), cause))
    check_scoring(model, scoring)
    return Downstream(clone(model), scoring)


TIMES = ("seconds", "cpu_seconds")
_RANKABLE = (*ERRORS, "pfc", "interval_score", "downstream")
_TAKEN = {*CASE_COLUMNS, "run", "method", "error", *SCORES, *_RANKABLE, *TIMES}


@dataclass(frozen=True)
class Scoring:
    """Bounds are judged at `level`. With a `test_size`, only the test rows are scored."""

    level: float
    test_size: float | None
    custom: list[CustomMetric]
    downstream: Downstream | None

    def __post_init__(self) -> None:
        if not isinstance(self.level, Real) or not 0 < self.level < 1:
            cause = f" must lie between 0 and 1, like 0.95, not {self.level!r}."
            raise ValueError(Message(Option("level"), cause))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        downstream = ["downstream"] * (self.downstream is not None)
        return (*SCORES, *(metric.name for metric in self.custom), *downstream, *TIMES)

    @property
    def bound_columns(self) -> list[str]:
        return [
            "coverage",
            "interval_score",
            *(one.name for one in self.custom if one.needs_bounds),
        ]


class MaskScorer:
    """Scores each method's fill of one mask. `test` marks the rows kept from its fit, if any."""

    def __init__(self, scoring: Scoring, dataset: Dataset, hidden: Bools, seed: int) -> None:
        self._scoring, self._dataset, self._seed = scoring, dataset, seed
        self.test = None
        if scoring.test_size is not None:
            self.test = draw_test_rows(dataset, scoring.test_size, seed)
            hidden = hidden & self.test[:, None]
        self._scorer = Scorer(dataset, hidden, scoring.level)

    def __call__(self, fill: TimedFill | None) -> list[float]:
        """The values of `Scoring.columns`. A run that failed (None) has filled nothing."""
        dataset = self._dataset
        scorer = self._scorer
        values, lower, upper, *times = fill or TimedFill.of_failure(dataset)
        extra = []
        if custom := self._scoring.custom:
            bounds = tuple(scorer.fills_in(end) for end in (lower, upper) if end is not None)
            extra = [one(dataset, scorer, scorer.fills_in(values), bounds) for one in custom]
        if (downstream := self._scoring.downstream) is not None:
            test = self.test
            test = draw_test_rows(dataset, MODEL_TEST_SIZE, self._seed) if test is None else test
            with user_code(f"The downstream model failed on {dataset.name!r}"):
                extra.append(downstream.score(dataset, fill and fill.values, test, self._seed))
        return [*scorer(values, lower, upper), *extra, *times]


def read_metrics(metrics: Any) -> tuple[str, list[CustomMetric]]:
    """The name of the first, which ranks the methods, and those that are the user's functions."""
    names, custom = [], []
    for given in as_list(metrics.items() if isinstance(metrics, Mapping) else metrics):
        name, metric = given if is_named(given) else (name_of(given), given)
        metric = import_spec(metric, "metric") if is_importable_spec(metric) else metric
        if callable(metric):
            if name in _TAKEN:
                raise ValueError(f"The name {name!r} is taken. Give metric={{'mine': {name}}}.")
            custom.append(CustomMetric(str(name), metric))
        else:
            check_choice("metric", metric, _RANKABLE)
        names.append(str(name if callable(metric) else metric))
    check_distinct("metric", names)
    return names[0], custom
