"""How far fills are from the hidden readings, and how well bounds hold them."""

import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fastimpute.experiments.preparation import Dataset, deviations
from fastimpute.experiments.specs import user_code
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.kinds.angle import TURN, Angle

ERRORS = ("nrmse", "rmse", "mae", "mde", "nmape", "mre", "r2")
BOUND_SCORES = ("coverage", "width", "interval_score")
SCORES = ("hidden", "unfilled", *ERRORS, "pfc", *BOUND_SCORES)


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
        self._dataset, self._level, width = dataset, level, len(dataset.columns)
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
        low, high = self._dataset.low[self.cells[1]], self._dataset.high[self.cells[1]]
        worst = np.where(self.truth - low > high - self.truth, low, high)
        worst[self._angles] = (self.truth[self._angles] + TURN / 2) % TURN
        return worst

    def _offsets(self, fills: Floats) -> Floats:
        offsets, angles = fills - self.truth, self._angles
        if len(angles):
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
        squares, total = float(scaled @ scaled), errors.sum()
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
        truth, angles = self.truth, self._angles
        if len(angles):
            upper[angles] += TURN * (upper[angles] < lower[angles])  # an arc from 350 to 10
        bounded = filled & (lower <= upper)
        if not bounded.all():
            lower, upper = (np.where(bounded, end, self.worst) for end in (lower, upper))
        beyond = np.maximum(lower - truth, truth - upper)
        if len(angles):
            off_centre = np.abs(self._offsets((lower + upper) / 2))
            beyond[angles] = (off_centre - (upper - lower) / 2)[angles]
        widths, misses = (
            (upper - lower) * self._per_spread,
            np.maximum(beyond, 0) * self._per_spread,
        )
        return [
            _ratio(np.count_nonzero(misses == 0), len(truth)),
            _ratio(widths.sum(), np.count_nonzero(bounded)),
            _ratio(widths.sum() + 2 / (1 - self._level) * misses.sum(), len(truth)),
        ]

    def __call__(
        self, values: Floats, lower: Floats | None = None, upper: Floats | None = None
    ) -> list[float]:
        """The values of `SCORES`."""
        fills, labels = values[self.cells], values[self._label_cells]
        filled, hidden = np.isfinite(fills), len(fills) + len(labels)
        if unfilled := len(fills) - np.count_nonzero(filled):
            fills = self.fills_in(values)
        errors, pfc = self._errors(np.abs(self._offsets(fills))), math.nan
        if len(labels):
            unfilled += np.count_nonzero(np.isnan(labels))
            pfc = float(np.mean(labels != self._dataset.values[self._label_cells]))
        bounds = [math.nan] * len(BOUND_SCORES)
        if lower is not None and upper is not None:
            bounds = self._bound_scores(filled, lower[self.cells], upper[self.cells])
        return [hidden, int(unfilled), *errors, pfc, *bounds]


_EXTRAS = ("sensors", "rows", "lower", "upper")


class CustomMetric:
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
        with user_code(f"The metric {self.name!r} failed on {dataset.name!r}"):
            wanted = {name: extras[name].copy() for name in self._extras}
            return float(self.function(scorer.truth.copy(), fills.copy(), **wanted))

    def prefers_greater(self, dataset: Dataset, scorer: Scorer) -> bool:
        """Whether it gives more to perfect fills than to the worst, as an R² does."""
        with warnings.catch_warnings(action="ignore"):
            best, worst = (self(dataset, scorer, x, (x, x)) for x in (scorer.truth, scorer.worst))
        # A signed error, such as a bias, is zero at best and may be below it at worst.
        return best > worst and best != 0
