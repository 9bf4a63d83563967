"""All that is measured in a run, and which of it ranks the methods."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from fastimpute.experiments.dataset import Dataset
from fastimpute.experiments.holdout import MODEL_TEST_SIZE, Downstream, draw_test_rows
from fastimpute.experiments.metrics import ERRORS, SCORES, Scorer
from fastimpute.experiments.own_metrics import OwnMetric
from fastimpute.experiments.prepared import Fill
from fastimpute.experiments.results import CASE_COLUMNS
from fastimpute.experiments.specs import (
    as_list,
    check_distinct,
    import_spec,
    is_importable_spec,
    is_named,
    name_of,
)
from fastimpute.kernels.policy import Bools
from fastimpute.messages import Message, Option

TIMES = ("seconds", "cpu_seconds")
_RANKABLE = (*ERRORS, "pfc", "interval_score", "downstream")
_TAKEN = {*CASE_COLUMNS, "run", "method", "error", *SCORES, *_RANKABLE, *TIMES}


@dataclass(frozen=True)
class Scoring:
    """Bounds are judged at `level`. With a `test_size`, only the test rows are scored."""

    level: float
    test_size: float | None
    own: list[OwnMetric]
    downstream: Downstream | None

    def __post_init__(self) -> None:
        if not isinstance(self.level, Real) or not 0 < self.level < 1:
            cause = f" must lie between 0 and 1, like 0.95, not {self.level!r}."
            raise ValueError(Message(Option("level"), cause))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        downstream = ["downstream"] * (self.downstream is not None)
        return (*SCORES, *(metric.name for metric in self.own), *downstream, *TIMES)

    @property
    def bound_columns(self) -> list[str]:
        return ["coverage", "interval_score", *(one.name for one in self.own if one.needs_bounds)]


class MaskScorer:
    """Scores each method's fill of one mask. `test` marks the rows kept from its fit, if any."""

    def __init__(self, scoring: Scoring, dataset: Dataset, hidden: Bools, seed: int) -> None:
        self._scoring, self._dataset, self._seed = scoring, dataset, seed
        self.test = None
        if scoring.test_size is not None:
            self.test = draw_test_rows(dataset, scoring.test_size, seed)
            hidden = hidden & self.test[:, None]
        self._hidden, self._scorer = hidden, Scorer(dataset, hidden, scoring.level)

    def _downstream(self, downstream: Downstream, fill: Fill | None) -> float:
        dataset, seed, test = self._dataset, self._seed, self.test
        test = draw_test_rows(dataset, MODEL_TEST_SIZE, seed) if test is None else test
        try:
            return downstream.score(dataset, fill and fill.values, test, seed)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise ValueError(f"The downstream model failed on {dataset.name!r}: {cause}") from error

    def _nothing(self) -> Fill:
        gaps = np.full(self._hidden.shape, np.nan)
        return Fill(gaps, gaps, gaps, math.nan, math.nan)

    def __call__(self, fill: Fill | None) -> list[float]:
        """The values of `Scoring.columns`. A run that failed (None) has filled nothing."""
        values, lower, upper, *times = fill or self._nothing()
        scorer, extra = self._scorer, []
        if own := self._scoring.own:
            bounds = tuple(scorer.fills_in(end) for end in (lower, upper) if end is not None)
            extra = [one(self._dataset, scorer, scorer.fills_in(values), bounds) for one in own]
        if (downstream := self._scoring.downstream) is not None:
            extra.append(self._downstream(downstream, fill))
        return [*scorer(values, lower, upper), *extra, *times]


def read_metrics(metrics: Any) -> tuple[str, list[OwnMetric]]:
    """The name of the first, which ranks the methods, and those that are the user's own."""
    names, own = [], []
    for given in as_list(metrics.items() if isinstance(metrics, Mapping) else metrics):
        name, metric = given if is_named(given) else (name_of(given), given)
        metric = import_spec(metric, "metric") if is_importable_spec(metric) else metric
        if callable(metric):
            if name in _TAKEN:
                raise ValueError(f"The name {name!r} is taken. Give metric={{'mine': {name}}}.")
            own.append(OwnMetric(str(name), metric))
        elif metric not in _RANKABLE:
            raise ValueError(f"Unknown metric {metric!r}. Choose from: {', '.join(_RANKABLE)}.")
        names.append(str(name if callable(metric) else metric))
    check_distinct("metric", names)
    return names[0], own
