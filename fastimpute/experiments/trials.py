"""Hide, fill and score: the part of a comparison that runs on a worker."""

import contextlib
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastimpute.experiments.dataset import Dataset
from fastimpute.experiments.gaps import Gaps
from fastimpute.experiments.masks import Masks
from fastimpute.experiments.own_masks import OwnGaps, OwnMasks
from fastimpute.experiments.prepared import PreparedMethod
from fastimpute.experiments.scoring import MaskScorer, Scoring
from fastimpute.kernels.policy import Bools

_WARM_UP_CELLS, _WARM_UP_ROWS = 2000, 40
# Small masks are drawn many at a time: between fills, cold caches double their cost.
_BATCH_CELLS, _BATCH_TRIALS = 100_000, 50
_ERROR_CHARACTERS = 300
_warmed: set[str] = set()


class Case(NamedTuple):
    """One kind of mask. `number` and `table` count among the comparison's cases and tables."""

    number: int
    table: int
    gaps: Gaps | OwnGaps
    rate: float
    seed: int

    @property
    def has_fixed_mask(self) -> bool:
        return isinstance(self.gaps, OwnGaps) and self.gaps.is_fixed

    def masks(self, dataset: Dataset) -> Masks | OwnMasks:
        if isinstance(self.gaps, OwnGaps):
            return OwnMasks(dataset, self.gaps, self.rate, self.seed)
        return Masks(dataset, self.gaps, self.rate, self.seed)


class Row(NamedTuple):
    """The outcome of one run: the values of `Scoring.columns`, and the error if the method raised.

    It is not `final` if the machine was at fault, so that a resumed comparison tries again.
    """

    case: int
    run: int
    method: int
    values: list[float]
    error: str = ""
    final: bool = True


def warm_up(method: PreparedMethod, dataset: Dataset) -> None:
    """Load the kernels of one of our own methods, so that no run's time includes that."""
    if not method.is_built_in or method.token in _warmed:
        return
    _warmed.add(method.token)
    rows, steps = max(_WARM_UP_ROWS, _WARM_UP_CELLS // dataset.values.shape[1]), dataset.steps or 1
    small = dataset.take(slice(math.ceil(rows / steps) * steps))
    hidden = np.zeros(small.values.shape, bool)
    hidden[2::7, dataset.sensors[0]] = True
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        method.fill(small, hidden, 0)


def _with_masks(
    dataset: Dataset, scoring: Scoring, case: Case, trials: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, int, Bools, int, MaskScorer]]:
    """Add each trial's hidden cells, seed and scorer."""
    masks, trials = case.masks(dataset), iter(trials)
    size = min(max(_BATCH_CELLS // dataset.values.size, 1), _BATCH_TRIALS)
    drawn: dict[int, tuple[Bools, int, MaskScorer]] = {}

    def draw(run: int) -> tuple[Bools, int, MaskScorer]:
        hidden, seed = masks.draw(run)
        return hidden, seed, MaskScorer(scoring, dataset, hidden, seed)

    while batch := list(itertools.islice(trials, size)):
        with warnings.catch_warnings(action="ignore"):
            drawn = {run: drawn.get(run) or draw(run) for run in dict(batch)}
        yield from ((run, method, *drawn[run]) for run, method in batch)


def run_trials(
    dataset: Dataset,
    methods: list[PreparedMethod],
    scoring: Scoring,
    case: Case,
    trials: Iterable[tuple[int, int]],
) -> Iterator[Row]:
    """Carry out (run, method) pairs. Those of one run share its mask, so keep them together."""
    for run, k, hidden, seed, score in _with_masks(dataset, scoring, case, trials):
        warm_up(methods[k], dataset)
        fill, text, final = None, "", True
        # A warning would come once a run, and the caller's filters must not change a score.
        with warnings.catch_warnings(action="ignore"):
            try:
                fill = methods[k].fill(dataset, hidden, seed, score.test)
            except (Exception, SystemExit) as error:
                text = " ".join(f"{type(error).__name__}: {error}".split())[:_ERROR_CHARACTERS]
                final = not isinstance(error, MemoryError | OSError | ImportError)
            values = score(fill)
        yield Row(case.number, run, k, values, text, final)
