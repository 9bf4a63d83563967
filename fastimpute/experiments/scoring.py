"""All that is measured in a run: errors, bounds, the user's metrics and a downstream model."""

import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fastimpute.experiments import specs
from fastimpute.experiments.contenders import TimedFill, set_seeds
from fastimpute.experiments.conversion import with_indicators
from fastimpute.experiments.masking import Case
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
_MODEL_TEST_SIZE = 0.25  # scikit-learn's default, for a model whose imputer saw every row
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
        self.dataset = dataset
        self._level = level
        width = len(dataset.columns)
        self.cells = hidden[:, :width].nonzero()
        rows, labels = hidden[:, width:].nonzero()
        self._label_cells = rows, labels + width
        columns = self.cells[1]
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
        low, high = (end[self.cells[1]] for end in (self.dataset.low, self.dataset.high))
        worst = np.where(self.truth - low > high - self.truth, low, high)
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
            pfc = float(np.mean(labels != self.dataset.values[self._label_cells]))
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

    def __call__(self, scorer: Scorer, fills: Floats, *bounds: Floats) -> float:
        if not len(fills) or (self.needs_bounds and not bounds):
            return math.nan
        dataset = scorer.dataset
        rows, columns = scorer.cells
        extras = dict(zip(("lower", "upper"), bounds, strict=False))
        if "sensors" in self._extras or "rows" in self._extras:
            extras |= {"sensors": np.array(dataset.columns[columns]), "rows": dataset.index[rows]}
        with specs.user_code(f"The metric {self.name!r} failed on {dataset.name!r}"):
            wanted = {name: extras[name].copy() for name in self._extras}
            return float(self.function(scorer.truth.copy(), fills.copy(), **wanted))

    def prefers_greater(self, case: Case) -> bool:
        """Whether it gives more to perfect fills than to the worst, as an R² does."""
        scorer = Scorer(case.dataset, case.masks()(0)[0])
        with warnings.catch_warnings(action="ignore"):
            best, worst = (self(scorer, x, x, x) for x in (scorer.truth, scorer.worst))
        # A signed error, such as a bias, is zero at best and may be below it at worst.
        return best > worst and best != 0


def _read_metric(name: str, given: Any) -> str | CustomMetric:
    metric = specs.import_spec(given, "metric") if specs.is_importable_spec(given) else given
    if not callable(metric):
        check_choice("metric", metric, _RANKABLE)
        return str(metric)
    if name in _TAKEN:
        raise ValueError(f"The name {name!r} is taken. Give metric={{'mine': {name}}}.")
    return CustomMetric(name, metric)


def _test_rows(dataset: Dataset, share: float, seed: int) -> Bools:
    """Whole sites, the end of a series, or else random rows, so that no neighbour leaks a row."""
    rng = np.random.default_rng(seed)
    sites = dataset.sites
    count = len(dataset.values) if sites is None else int(sites[-1]) + 1
    test = np.arange(count) >= count - round(share * count)
    if sites is not None:
        return rng.permutation(test)[sites]
    return test if dataset.ordered else rng.permutation(test)


def _check_test_size(share: Any, datasets: list[Dataset]) -> None:
    specs.check_share(Option("test_size"), share, "0.3 for 30% of the rows")
    for one in datasets:
        test = _test_rows(one, share, 0)
        if not test.any() or np.count_nonzero(~test) <= KEPT_READINGS:
            cause = f" leaves {one.name!r} too few rows or sites to learn from or to test on."
            raise ValueError(Message(Option("test_size", share), cause))


def _unfitted_model(model: Any, scoring: Any, datasets: list[Dataset]) -> Any:
    from sklearn.base import clone
    from sklearn.metrics import check_scoring

    if model is None or any(dataset.target is None for dataset in datasets):
        parts = Option("model"), ", and ", Option("target"), " for every table."
        raise ValueError(Message("A downstream score needs ", *parts))
    model = specs.import_spec(model, "model") if isinstance(model, str) else model
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        cause = " must be an instance of a scikit-learn estimator, such as Ridge()."
        raise ValueError(Message(Option("model"), cause))
    check_scoring(model, scoring)
    return clone(model)


class Scoring:
    """What `compare` was asked to measure, checked against its tables. `metric` ranks the methods.

    A run gets the values of `columns`. Those in `custom` are the user's functions. `sign` is 1 if
    less of `metric` is better, and -1 if more is.
    """

    def __init__(
        self, cases: list[Case], metric: Any, level: float, test_size: Any, model: Any, scoring: Any
    ) -> None:
        datasets = list(dict.fromkeys(case.dataset for case in cases))
        specs.check_share(Option("level"), level, "0.95")
        if test_size is not None:
            _check_test_size(test_size, datasets)
        self.level = level
        self.test_size = test_size
        self.model_scoring = scoring
        self.model = None
        downstream = [model, scoring, *(dataset.target for dataset in datasets)]
        if any(part is not None for part in downstream):
            self.model = _unfitted_model(model, scoring, datasets)
        hides_numbers = any(one.sensors[0] < len(one.columns) for one in datasets)
        given = specs.named(metric or ("nrmse" if hides_numbers else "pfc"))
        metrics = [_read_metric(*pair) for pair in given]
        names = [one if isinstance(one, str) else one.name for one in metrics]
        specs.check_distinct("metric", names)
        self.metric = names[0]
        self.custom = [one for one in metrics if not isinstance(one, str)]
        self.further = [one.name for one in self.custom] + ["downstream"] * (self.model is not None)
        self.columns = (*SCORES, *self.further, *TIMES)
        if self.metric not in self.columns:
            raise ValueError(Message("A downstream score needs ", Option("target"), "."))
        if self.metric == "pfc" and all(one.sensors[-1] < len(one.columns) for one in datasets):
            advice = "pfc scores labels. Name their columns in "
            raise ValueError(Message(advice, Option("hide"), "."))
        greater = [one.name for one in self.custom if one.prefers_greater(cases[0])]
        self.greater_is_better = ("r2", "downstream", *greater)
        self.sign = -1 if self.metric in self.greater_is_better else 1


class MaskScorer(Scorer):
    """Scores each method's fill of one mask. With `test` rows, which no fit sees, only on those."""

    def __init__(self, scoring: Scoring, dataset: Dataset, hidden: Bools, seed: int) -> None:
        self._scoring = scoring
        self.hidden = hidden
        self.seed = seed
        self.test = _test_rows(dataset, scoring.test_size, seed) if scoring.test_size else None
        scored = hidden if self.test is None else hidden & self.test[:, None]
        super().__init__(dataset, scored, scoring.level)

    def _downstream(self, values: Floats | None) -> float:
        """Without `values`, as after a failed run, the model can only guess the usual target."""
        from sklearn.base import clone, is_classifier
        from sklearn.dummy import DummyClassifier, DummyRegressor
        from sklearn.metrics import check_scoring

        dataset, scoring = self.dataset, self._scoring
        assert dataset.target is not None
        known = dataset.target.index.to_numpy()
        y = dataset.target.to_numpy()
        test = _test_rows(dataset, scoring.test_size or _MODEL_TEST_SIZE, self.seed)[known]
        if test.all() or not test.any():
            return np.nan
        if values is None:
            model = DummyClassifier() if is_classifier(scoring.model) else DummyRegressor()
            X = np.zeros((len(y), 1))
        else:
            set_seeds(model := clone(scoring.model), self.seed)
            X = np.ma.masked_invalid(with_indicators(values, dataset)[known])
            X = np.where(X.mask, X[~test].mean(axis=0).filled(0.0), X.data)
        model.fit(X[~test], y[~test])
        return float(check_scoring(model, scoring.model_scoring)(model, X[test], y[test]))

    def of_run(self, fill: TimedFill | None) -> list[float]:
        """The values of `Scoring.columns`. A run that failed (None) has filled nothing."""
        tables, *times = fill or ([np.full(self.hidden.shape, np.nan)] * 3, np.nan, np.nan)
        further = [metric(self, *map(self.fills_in, tables)) for metric in self._scoring.custom]
        if self._scoring.model is not None:
            with specs.user_code(f"The downstream model failed on {self.dataset.name!r}"):
                further.append(self._downstream(fill and tables[0]))
        return [*self(*tables), *further, *times]
