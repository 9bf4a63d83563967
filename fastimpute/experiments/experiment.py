"""What a comparison will run, and the part that runs on a worker: hide, fill and score."""

import contextlib
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastimpute.experiments.contenders import PreparedMethod
from fastimpute.experiments.masking import (
    Case,
)
from fastimpute.experiments.preparation import Dataset
from fastimpute.experiments.scoring import (
    MaskScorer,
    Scoring,
)
from fastimpute.kernels.policy import Bools

_WARM_UP_CELLS, _WARM_UP_ROWS = 2000, 40
# Small masks are drawn many at a time: between fills, cold caches double their cost.
_BATCH_CELLS, _BATCH_TRIALS = 100_000, 50
_ERROR_CHARACTERS = 300
_warmed: set[str] = set()


@dataclass(frozen=True)
class Experiment:
    """Every method on `runs` masks of every case, to be ranked by `metric`."""

    datasets: list[Dataset]
    methods: list[PreparedMethod]
    cases: list[Case]
    runs: int
    scoring: Scoring
    metric: str
    greater_is_better: tuple[str, ...]
    version_key: Any
    settings: dict[str, Any]

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.cases), self.runs, len(self.methods)

    @property
    def sign(self) -> int:
        """1 if less of `metric` is better, and -1 if more is."""
        return -1 if self.metric in self.greater_is_better else 1

    @property
    def has_fixed_masks(self) -> bool:
        return all(case.has_fixed_mask for case in self.cases)

    @property
    def case_labels(self) -> list[tuple[str, str, float]]:
        return [(self.datasets[case.table].name, case.gaps.label, case.rate) for case in self.cases]


class ScoredRun(NamedTuple):
    """The outcome of one run: the values of `Scoring.columns`, and the error if the method raised.

    It is not `final` after a failure of the machine, such as a full memory: a resume retries it.
    """

    case: int
    run: int
    method: int
    values: list[float]
    error: str = ""
    final: bool = True


def warm_up(method: PreparedMethod, dataset: Dataset) -> None:
    """Load the kernels of a built-in method, so that no run's time includes that."""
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
        hidden, seed = masks(run)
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
) -> Iterator[ScoredRun]:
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
        yield ScoredRun(case.number, run, k, values, text, final)
