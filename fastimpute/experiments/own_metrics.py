"""The user's own metrics: functions of the hidden readings and their fills."""

import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fastimpute.experiments.dataset import Dataset
from fastimpute.experiments.metrics import Scorer
from fastimpute.kernels.policy import Floats

_EXTRAS = ("sensors", "rows", "lower", "upper")


class OwnMetric:
    """`function(truth, fills)`, which also gets those of `_EXTRAS` that it names."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function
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
        try:
            wanted = {name: extras[name].copy() for name in self._extras}
            return float(self.function(scorer.truth.copy(), fills.copy(), **wanted))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise ValueError(
                f"The metric {self.name!r} failed on {dataset.name!r}: {cause}"
            ) from error

    def prefers_greater(self, dataset: Dataset, scorer: Scorer) -> bool:
        """Whether it gives more to perfect fills than to the worst, as an R² does."""
        with warnings.catch_warnings(action="ignore"):
            best, worst = (self(dataset, scorer, x, (x, x)) for x in (scorer.truth, scorer.worst))
        # A signed error, such as a bias, is zero at best and may be below it at worst.
        return best > worst and best != 0
