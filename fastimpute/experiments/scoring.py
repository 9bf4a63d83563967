"""All that is measured in a run: errors, bounds, the user's metrics and a downstream model."""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastimpute.experiments import specs
from fastimpute.experiments.contenders import TimedFill, seed_options
from fastimpute.experiments.conversion import with_indicators
from fastimpute.experiments.preparation import KEPT_READINGS, Dataset, deviations
from fastimpute.experiments.results import CASE_COLUMNS
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.kinds.angle import TURN, Angle
from fastimpute.messages import Message, Option
from fastimpute.options import check_choice

ERRORS = ("nrmse", "rmse", "mae", "mde", "nmape", "mre", "r2")
BOUND_SCORES = ("coverage", "width", "interval_score")
SCORES = ("hidden", "unfilled", *ERRORS, "pfc", *BOUND_SCORES)
TIMES = ("seconds", "cpu_seconds")
_RANKABLE = (*ERRORS, "pfc", "interval_score", "downstream")
_TAKEN = {*CASE_COLUMNS, "run", "method", "error", *SCORES, *_RANKABLE, *TIMES}
MODEL_TEST_SIZE = 0.25  # scikit-learn's default, for a model whose imputer saw every row
_EXTRAS = ("sensors", "rows", "lower", "upper")


def _ratio(part: Any, whole: Any) -> float:
    return part / whole if whole > 0 else math.nan


class Scorer:
    """Scores tables in the layout of `dataset.values` on its `hidden` cells.

    `cells` are the hidden numbers, and `truth` their readings. A cell left unfilled counts as the
    `worst` guess within its sensor's range, so giving up never pays. `nrmse`, `r2`, `width` and
    `interval_score` measure each sensor in its standard deviations. An angle's error is
    the short way round.
    """

    def __init__(self, dataset: Dataset, hidden: Bools, level: float = 0.95) -> None:
        self._level = level
        width = len(dataset.columns)
        self.cells = hidden[:, :width].nonzero()
        rows, labels = hidden[:, width:].nonzero()
        self._label_cells = rows, labels + width
        self._true_labels = dataset.values[self._label_cells]
        columns = self.cells[1]
        self._low = dataset.low[columns]
        self._high = dataset.high[columns]
        self.truth = truth = dataset.values[self.cells]
        self._angles = dataset.is_angle[columns].nonzero()[0]
        self._per_spread = 1 / dataset.spread[columns]
        size = np.abs(truth)
        self._total_size = size.sum()
        self._nonzero = int(np.count_nonzero(size))
        self._per_size = np.divide(1, size, out=np.zeros(len(size)), where=size > 0)
        scaled = deviations(truth, columns, self._angles) * self._per_spread
        variation = float(scaled @ scaled)
        self._variation = variation if variation > 1e-20 * len(truth) else 0.0

    @property
    def worst(self) -> Floats:
        worst = np.where(self.truth - self._low > self._high - self.truth, self._low, self._high)
        worst[self._angles] = (self.truth[self._angles] + TURN / 2) % TURN
        return worst

    def _offsets(self, fills: Floats) -> Floats:
        offsets = fills - self.truth
        if len(angles := self._angles):
            offsets[angles] = Angle.difference(fills[angles], self.truth[angles])
        return offsets

    def fills_in(self, values: Floats) -> Floats:
        fills = values[self.cells]
        filled = np.isfinite(fills)
        return fills if filled.all() else np.where(filled, fills, self.worst)

    def _errors(self, errors: Floats) -> list[float]:
        if not (count := len(errors)):
            return [math.nan] * len(ERRORS)
        scaled = errors * self._per_spread
        squares = float(scaled @ scaled)
        total = errors.sum()
        return [
            math.sqrt(squares / count),
            math.sqrt(errors @ errors / count),
            total / count,
            errors.max(),
            _ratio(total, self._total_size),
            _ratio(float(errors @ self._per_size), self._nonzero),
            1 - _ratio(squares, self._variation),
        ]

    def _bound_scores(self, filled: Bools, lower: Floats, upper: Floats) -> list[float]:
        """Winkler's interval score is the width, plus 2/α times any distance to the reading.

        It is least for the true quantiles. A cell without bounds gets the worst guess for both.
        """
        truth = self.truth
        if len(angles := self._angles):
            upper[angles] += TURN * (upper[angles] < lower[angles])  # an arc from 350 to 10
        bounded = filled & (lower <= upper)
        if not bounded.all():
            lower, upper = (np.where(bounded, end, self.worst) for end in (lower, upper))
        beyond = np.maximum(lower - truth, truth - upper)
        if len(angles):
            off_centre = np.abs(self._offsets((lower + upper) / 2))
            beyond[angles] = (off_centre - (upper - lower) / 2)[angles]
        widths = (upper - lower) * self._per_spread
        misses = np.maximum(beyond, 0) * self._per_spread
        return [
            _ratio(np.count_nonzero(misses == 0), len(truth)),
            _ratio(widths.sum(), np.count_nonzero(bounded)),
            _ratio(widths.sum() + 2 / (1 - self._level) * misses.sum(), len(truth)),
        ]

    def __call__(
        self, values: Floats, lower: Floats | None = None, upper: Floats | None = None
    ) -> list[float]:
        """The values of `SCORES`."""
        fills = values[self.cells]
        labels = values[self._label_cells]
        filled = np.isfinite(fills)
        if unfilled := len(fills) - np.count_nonzero(filled):
            fills = self.fills_in(values)
        errors = self._errors(np.abs(self._offsets(fills)))
        pfc = math.nan
        if len(labels):
            unfilled += np.count_nonzero(np.isnan(labels))
            pfc = float(np.mean(labels != self._true_labels))
        bounds = [math.nan] * len(BOUND_SCORES)
        if lower is not None and upper is not None:
            bounds = self._bound_scores(filled, lower[self.cells], upper[self.cells])
        return [len(fills) + len(labels), int(unfilled), *errors, pfc, *bounds]


class CustomMetric:
    """`function(truth, fills)`, which also gets those of `_EXTRAS` that it names."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.function = function
        parameters = list(inspect.signature(function).parameters)[2:]
        self._extras = [extra for extra in _EXTRAS if extra in parameters]
        self.needs_bounds = "lower" in self._extras or "upper" in self._extras

    def __call__(
        self, dataset: Dataset, scorer: Scorer, fills: Floats, bounds: tuple[Floats, ...]
    ) -> float:
        if not len(fills) or (self.needs_bounds and not bounds):
            return math.nan
        rows, columns = scorer.cells
        extras = dict(zip(("lower", "upper"), bounds, strict=False))
        if "sensors" in self._extras or "rows" in self._extras:
            extras |= {"sensors": np.array(dataset.columns[columns]), "rows": dataset.index[rows]}
        with specs.user_code(f"The metric {self.name!r} failed on {dataset.name!r}"):
            wanted = {name: extras[name].copy() for name in self._extras}
            return float(self.function(scorer.truth.copy(), fills.copy(), **wanted))

    def prefers_greater(self, dataset: Dataset, scorer: Scorer) -> bool:
        """Whether it gives more to perfect fills than to the worst, as an R² does."""
        with warnings.catch_warnings(action="ignore"):
            best, worst = (self(dataset, scorer, x, (x, x)) for x in (scorer.truth, scorer.worst))
        # A signed error, such as a bias, is zero at best and may be below it at worst.
        return best > worst and best != 0


def draw_test_rows(dataset: Dataset, share: float, seed: int) -> Bools:
    """Whole sites, the end of a series, or else random rows, so that no neighbour leaks a row."""
    rng = np.random.default_rng(seed)
    sites = dataset.sites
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
        known = dataset.target.index.to_numpy()
        y = dataset.target.to_numpy()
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

    model = specs.import_spec(model, "model") if isinstance(model, str) else model
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        cause = " must be an instance of a scikit-learn estimator, such as Ridge()."
        raise ValueError(Message(Option("model"), cause))
    check_scoring(model, scoring)
    return Downstream(clone(model), scoring)


@dataclass(frozen=True)
class Scoring:
    """Bounds are judged at `level`. With a `test_size`, only the test rows are scored."""

    level: float
    test_size: float | None
    custom: list[CustomMetric]
    downstream: Downstream | None

    def check(self, metric: str, datasets: list[Dataset]) -> None:
        """Refuse what cannot be measured on these tables, or ranked by `metric`."""
        if not specs.is_share(self.level):
            cause = f" must lie between 0 and 1, like 0.95, not {self.level!r}."
            raise ValueError(Message(Option("level"), cause))
        if metric not in self.columns:
            raise ValueError(Message("A downstream score needs ", Option("target"), "."))
        if metric == "pfc" and not any(one.sensors[-1] >= len(one.columns) for one in datasets):
            advice = "pfc scores labels. Name their columns in "
            raise ValueError(Message(advice, Option("hide"), "."))
        if (share := self.test_size) is None:
            return
        if not specs.is_share(share):
            cause = f" is a share of the rows between 0 and 1, like 0.3, not {share!r}."
            raise ValueError(Message(Option("test_size"), cause))
        for one in datasets:
            test = draw_test_rows(one, float(share), 0)
            if not test.any() or np.count_nonzero(~test) <= KEPT_READINGS:
                cause = f" leaves {one.name!r} too few rows or sites to learn from or to test on."
                raise ValueError(Message(Option("test_size", share), cause))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        downstream = ["downstream"] * (self.downstream is not None)
        return (*SCORES, *(metric.name for metric in self.custom), *downstream, *TIMES)


class MaskScorer:
    """Scores each method's fill of one mask. `test` marks the rows kept from its fit, if any."""

    def __init__(self, scoring: Scoring, dataset: Dataset, hidden: Bools, seed: int) -> None:
        self._scoring = scoring
        self._dataset = dataset
        self.hidden = hidden
        self.seed = seed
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
            test = draw_test_rows(dataset, MODEL_TEST_SIZE, self.seed) if test is None else test
            with specs.user_code(f"The downstream model failed on {dataset.name!r}"):
                extra.append(downstream.score(dataset, fill and fill.values, test, self.seed))
        return [*scorer(values, lower, upper), *extra, *times]


def read_metrics(metrics: Any) -> tuple[str, list[CustomMetric]]:
    """The name of the first, which ranks the methods, and those that are the user's functions."""
    names = []
    custom = []
    for given in specs.as_list(metrics.items() if isinstance(metrics, Mapping) else metrics):
        name, metric = given if specs.is_named(given) else (specs.name_of(given), given)
        metric = specs.import_spec(metric, "metric") if specs.is_importable_spec(metric) else metric
        if callable(metric):
            if name in _TAKEN:
                raise ValueError(f"The name {name!r} is taken. Give metric={{'mine': {name}}}.")
            custom.append(CustomMetric(str(name), metric))
        else:
            check_choice("metric", metric, _RANKABLE)
        names.append(str(name if callable(metric) else metric))
    specs.check_distinct("metric", names)
    return names[0], custom
