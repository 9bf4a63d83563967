"""Carry out an experiment: hide, fill and score every run that its journal does not have."""

import collections
import contextlib
import itertools
import math
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastimpute.experiments.contenders import PreparedMethod
from fastimpute.experiments.journal import (
    Journal,
    code_version,
    digest,
    fingerprint,
    open_journal,
    table_digest,
)
from fastimpute.experiments.masking import Case, CustomGaps
from fastimpute.experiments.parallel import Scheduler, Workers, one_thread, open_workers
from fastimpute.experiments.preparation import Dataset
from fastimpute.experiments.scoring import MaskScorer, Scoring
from fastimpute.progress import progress as show_progress

_WARM_UP_CELLS = 2000
_WARM_UP_ROWS = 40
# Small masks are drawn many at a time: between fills, cold caches double their cost.
_BATCH_CELLS = 100_000
_BATCH_TRIALS = 50
_ERROR_CHARACTERS = 300
# Long enough to outweigh the cost of sending a task; short enough that a kill loses little.
_TASK_SECONDS = 0.15
_TASK_TRIALS = 2000

Progress = bool | Callable[[int, int], None]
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
    rows = max(_WARM_UP_ROWS, _WARM_UP_CELLS // dataset.values.shape[1])
    steps = dataset.steps or 1
    small = dataset.take(slice(math.ceil(rows / steps) * steps))
    hidden = np.zeros(small.values.shape, bool)
    hidden[2::7, dataset.sensors[0]] = True
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        method.fill(small, hidden, 0)


def run_trials(
    dataset: Dataset,
    methods: list[PreparedMethod],
    scoring: Scoring,
    case: Case,
    trials: Iterable[tuple[int, int]],
) -> Iterator[ScoredRun]:
    """Carry out (run, method) pairs. Those of one run share its mask, so keep them together."""
    masks = case.masks(dataset)
    trials = iter(trials)
    size = min(max(_BATCH_CELLS // dataset.values.size, 1), _BATCH_TRIALS)
    scorers: dict[int, MaskScorer] = {}
    while batch := list(itertools.islice(trials, size)):
        with warnings.catch_warnings(action="ignore"):
            scorers = {
                run: scorers.get(run) or MaskScorer(scoring, dataset, *masks(run))
                for run in dict(batch)
            }
        for run, k in batch:
            warm_up(methods[k], dataset)
            yield ScoredRun(case.number, run, k, *_attempt(methods[k], dataset, scorers[run]))


def _attempt(
    method: PreparedMethod, dataset: Dataset, score: MaskScorer
) -> tuple[list[float], str, bool]:
    # A warning would come once a run, and the caller's filters must not change a score.
    with warnings.catch_warnings(action="ignore"):
        try:
            fill = method.fill(dataset, score.hidden, score.seed, score.test)
        except (Exception, SystemExit) as error:
            text = " ".join(f"{type(error).__name__}: {error}".split())[:_ERROR_CHARACTERS]
            return score(None), text, not isinstance(error, MemoryError | OSError | ImportError)
        return score(fill), "", True


class Scores:
    """`values` is (`columns`, cases, runs, methods). `errors` indexes `messages`, or is -1.

    It starts with the `journal`'s runs. `unkept` names the user's code whose runs it cannot keep.
    """

    def __init__(self, experiment: Experiment, journal: Journal | None) -> None:
        self.columns = experiment.scoring.columns
        self.values = np.full((len(self.columns), *experiment.shape), np.nan)
        self.errors = np.full(experiment.shape, -1, np.int32)
        self.messages = {"": 0}
        self._journal = journal
        self._keys, self.unkept = journal_keys(experiment) if journal else ({}, [])
        places = collections.defaultdict(list)
        for place, key in self._keys.items():
            places[key].append(place)
        for key, run, values, error in journal.entries() if journal else ():
            for case, method in places.get(key, ()) if run < experiment.runs else ():
                self._put(ScoredRun(case, run, method, values, error))
        self.reused = int(np.count_nonzero(self.errors >= 0))

    def add(self, row: ScoredRun) -> None:
        self._put(row)
        if self._journal and row.final and (key := self._keys.get((row.case, row.method))):
            self._journal.add(key, row.run, row.values, row.error)

    def _put(self, row: ScoredRun) -> None:
        self.values[:, row.case, row.run, row.method] = row.values
        code = self.messages.setdefault(row.error, len(self.messages))
        self.errors[row.case, row.run, row.method] = code

    def to_do(self, case: Case) -> Iterator[tuple[int, int]]:
        for run, errors in enumerate(self.errors[case.number]):
            yield from ((run, method) for method, code in enumerate(errors.tolist()) if code < 0)

    def of(self, column: str) -> np.ndarray:
        return self.values[self.columns.index(column)]


def journal_keys(experiment: Experiment) -> tuple[dict[tuple[int, int], str], list[str]]:
    """By case and method, a digest of all that decides a run's scores, where that can be known.

    Also returns the names of the user's code that has no version key, and so gets no digest.
    """
    scoring = experiment.scoring
    unknown: dict[str, None] = {}

    def identify(value: Any, name: str) -> str | None:
        if (known := fingerprint(value, name, experiment.version_key)) is None:
            unknown[name] = None
        return known

    measures = [identify(metric.function, metric.name) for metric in scoring.custom]
    if downstream := scoring.downstream:
        measures.append(identify([downstream.model, downstream.scoring], "model"))
    shared = code_version(), scoring.level, scoring.test_size
    tables = [(table_digest(one), one.options) for one in experiment.datasets]
    methods = [identify([one.imputer, one.labels], one.family) for one in experiment.methods]
    keys = {}
    for number, table, gaps, rate, seed in experiment.cases:
        mask = identify(gaps.mask, gaps.label) if isinstance(gaps, CustomGaps) else ""
        for k, method in enumerate(methods):
            if None not in (parts := (*measures, mask, method)):
                keys[number, k] = digest(shared, tables[table], gaps.label, rate, seed, parts)
    return keys, list(unknown)


def _timed_trials(*arguments: Any) -> list[tuple[ScoredRun, float]]:
    rows = []
    start = time.perf_counter()
    for row in run_trials(*arguments):
        rows.append((row, (now := time.perf_counter()) - start))
        start = now
    return rows


def _run_on_workers(
    experiment: Experiment, scores: Scores, workers: Workers
) -> Iterator[ScoredRun]:
    """Send the trials out in tasks sized by how long each method last took on that table."""
    datasets = [workers.share(dataset) for dataset in experiment.datasets]
    methods = workers.share(experiment.methods)
    scoring = workers.share(experiment.scoring)
    costs: dict[tuple[int, int], float] = {}

    def calls() -> Iterator[tuple]:
        for case in experiment.cases:
            trials: list[tuple[int, int]] = []
            seconds = 0.0
            for run, method in scores.to_do(case):
                cost = costs.get((case.table, method), _TASK_SECONDS)
                if trials and (seconds + cost > _TASK_SECONDS or len(trials) == _TASK_TRIALS):
                    yield datasets[case.table], methods, scoring, case, trials
                    trials = []
                    seconds = 0.0
                trials.append((run, method))
                seconds += cost
            if trials:
                yield datasets[case.table], methods, scoring, case, trials

    for rows in workers.map(_timed_trials, calls()):
        for row, seconds in rows:
            costs[experiment.cases[row.case].table, row.method] = seconds
            yield row


def _rows(experiment: Experiment, scores: Scores, workers: Workers) -> Iterator[ScoredRun]:
    datasets = experiment.datasets
    methods = experiment.methods
    if workers.in_process:
        for case in experiment.cases:
            trials = scores.to_do(case)
            yield from run_trials(datasets[case.table], methods, experiment.scoring, case, trials)
    elif scores.reused < scores.errors.size:
        if workers.share_disk:  # compile here, and not in every worker at once
            for method in methods:
                warm_up(method, datasets[0])
        yield from _run_on_workers(experiment, scores, workers)


@contextlib.contextmanager
def counting(activity: str, total: int, progress: Progress) -> Iterator[Callable[[int], None]]:
    """Give a function to call with the number of runs just finished."""
    done = 0
    with show_progress(activity, total, quiet=progress is not True) as bar:

        def advance(runs: int) -> None:
            nonlocal done
            done += runs
            (progress if callable(progress) else bar)(done, total)

        yield advance


def run_experiments(
    experiments: Sequence[Experiment],
    n_jobs: int | None = None,
    scheduler: Scheduler = None,
    journal: str | os.PathLike[str] | None = None,
    resume: bool = True,
    progress: Progress = True,
) -> list[Scores]:
    """Run several experiments on one set of workers, under one progress bar."""
    total = sum(math.prod(experiment.shape) for experiment in experiments)
    with contextlib.ExitStack() as stack:
        workers = stack.enter_context(open_workers(n_jobs, scheduler))
        book = stack.enter_context(open_journal(journal, fresh=not resume)) if journal else None
        advance = stack.enter_context(counting("Comparing", total, progress))
        results = []
        for experiment in experiments:
            results.append(scores := Scores(experiment, book))
            if book:
                advance(scores.reused)
            with one_thread():
                for row in _rows(experiment, scores, workers):
                    scores.add(row)
                    advance(1)
        return results
