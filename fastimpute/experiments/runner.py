"""Carry out an experiment: hide, fill and score every run that its journal does not have."""

import collections
import itertools
import math
import os
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from fastimpute.experiments import journal as journals
from fastimpute.experiments.contenders import Contender
from fastimpute.experiments.masking import Case, CustomGaps
from fastimpute.experiments.parallel import Scheduler, Workers, one_thread, open_workers
from fastimpute.experiments.preparation import Dataset
from fastimpute.experiments.scoring import MaskScorer, Scoring
from fastimpute.progress import progress as show_progress

# Small masks are drawn many at a time: between fills, cold caches double their cost.
_BATCH_CELLS = 100_000
_BATCH_TRIALS = 50
_ERROR_CHARACTERS = 300
# Long enough to outweigh the cost of sending a task; short enough that a kill loses little.
_TASK_SECONDS = 0.15

Progress = bool | Callable[[int, int], None]
Place = tuple[int, int, int]  # the numbers of a case, a run and a method


class Experiment(NamedTuple):
    """Every method on the masks of every case. Each dataset has as many cases, which adjoin."""

    datasets: list[Dataset]
    methods: list[Contender]
    cases: list[Case]
    scoring: Scoring
    version_key: Any
    settings: dict[str, Any]

    @property
    def shape(self) -> Place:
        return len(self.cases), self.settings["runs"], len(self.methods)


class ScoredRun(NamedTuple):
    """The outcome of one run: the values of `Scoring.columns`, and the error if the method raised.

    It is not `final` after a failure of the machine, such as a full memory: a resume retries it.
    """

    place: Place
    values: list[float]
    error: str = ""
    final: bool = True


def _attempt(place: Place, method: Contender, scorer: MaskScorer) -> ScoredRun:
    method.warm_up(scorer.dataset)
    # A warning would come once a run, and the caller's filters must not change a score.
    with warnings.catch_warnings(action="ignore"):
        try:
            fill = method.fill(scorer.dataset, scorer.hidden, scorer.seed, scorer.test)
        except (Exception, SystemExit) as error:
            text = " ".join(f"{type(error).__name__}: {error}".split())[:_ERROR_CHARACTERS]
            is_final = not isinstance(error, MemoryError | OSError | ImportError)
            return ScoredRun(place, scorer.of_run(None), text, is_final)
        return ScoredRun(place, scorer.of_run(fill))


def _run(
    case: Case, methods: list[Contender], scoring: Scoring, places: Iterator[Place]
) -> Iterator[ScoredRun]:
    """Carry out some runs of one case. Those of one number share a mask, so keep them together."""
    masks = case.masks()
    size = min(max(_BATCH_CELLS // case.dataset.values.size, 1), _BATCH_TRIALS)
    scorers: dict[int, MaskScorer] = {}
    while batch := list(itertools.islice(places, size)):
        with warnings.catch_warnings(action="ignore"):
            scorers = {
                run: scorers.get(run) or MaskScorer(scoring, case.dataset, *masks(run))
                for run in {run for _, run, _ in batch}
            }
        yield from (_attempt(place, methods[place[2]], scorers[place[1]]) for place in batch)


class Scores:
    """`values` is (columns, cases, runs, methods). `errors` indexes `messages`, or is -1.

    It starts with the `journal`'s runs. `unkept` names the user's code whose runs it cannot keep.
    """

    def __init__(self, experiment: Experiment, journal: journals.Journal | None) -> None:
        self.experiment = experiment
        self.values = np.full((len(experiment.scoring.columns), *experiment.shape), np.nan)
        self.errors = np.full(experiment.shape, -1, np.int32)
        self.messages = {"": 0}
        self.unkept: dict[str, None] = {}
        self._journal = journal
        self._keys = dict(self._journal_keys()) if journal else {}
        places = collections.defaultdict(list)
        for place, key in self._keys.items():
            places[key].append(place)
        for key, run, values, error in journal.entries() if journal else ():
            for case, method in places.get(key, ()) if run < experiment.shape[1] else ():
                self.add(ScoredRun((case, run, method), values, error, final=False))
        self.reused = int(np.count_nonzero(self.errors >= 0))

    def _identify(self, value: Any, name: str) -> str | None:
        if (known := journals.fingerprint(value, name, self.experiment.version_key)) is None:
            self.unkept[name] = None
        return known

    def _journal_keys(self) -> Iterator[tuple[tuple[int, int], str]]:
        """By case and method, a digest of all that decides a run's scores, if that can be known."""
        experiment, scoring = self.experiment, self.experiment.scoring
        measures = [self._identify(metric.function, metric.name) for metric in scoring.custom]
        measures.append(self._identify([scoring.model, scoring.model_scoring], "model"))
        shared = journals.code_version(), scoring.level, scoring.test_size
        tables = {one: (journals.table_digest(one), one.options) for one in experiment.datasets}
        methods = [self._identify([m.imputer, m.labels], m.family) for m in experiment.methods]
        for number, (dataset, gaps, *case) in enumerate(experiment.cases):
            mask = self._identify(gaps.mask, gaps.label) if isinstance(gaps, CustomGaps) else ""
            for k, method in enumerate(methods):
                if None not in (code := (*measures, mask, method)):
                    yield (
                        (number, k),
                        journals.digest(shared, tables[dataset], gaps.label, case, code),
                    )

    def add(self, row: ScoredRun) -> None:
        case, run, method = row.place
        self.values[:, case, run, method] = row.values
        self.errors[row.place] = self.messages.setdefault(row.error, len(self.messages))
        if self._journal and row.final and (key := self._keys.get((case, method))):
            self._journal.add(key, run, row.values, row.error)

    def to_do(self, case: int) -> Iterator[Place]:
        for run, errors in enumerate(self.errors[case]):
            yield from ((case, run, k) for k, code in enumerate(errors.tolist()) if code < 0)

    def of(self, column: str) -> np.ndarray:
        return self.values[self.experiment.scoring.columns.index(column)]


def _task(
    cases: dict[int, Case], methods: list[Contender], scoring: Scoring, places: list[Place]
) -> tuple[list[ScoredRun], float]:
    start = time.perf_counter()
    rows = list(_run(cases[places[0][0]], methods, scoring, iter(places)))
    return rows, time.perf_counter() - start


def _run_on_workers(scores: Scores, workers: Workers) -> Iterator[ScoredRun]:
    """Send the runs out in tasks, sized by how long the last one took on that table."""
    experiment = scores.experiment
    by_table = itertools.groupby(enumerate(experiment.cases), lambda pair: pair[1].dataset)
    cases = {dataset: workers.share(dict(numbered)) for dataset, numbered in by_table}
    shared = workers.share(experiment.methods), workers.share(experiment.scoring)
    sizes = dict.fromkeys(cases, 1)

    def calls() -> Iterator[tuple]:
        for number, case in enumerate(experiment.cases):
            to_do = scores.to_do(number)
            while places := list(itertools.islice(to_do, sizes[case.dataset])):
                yield cases[case.dataset], *shared, places

    for rows, seconds in workers.map(_task, calls()):
        growth = min(_TASK_SECONDS / seconds, 2)  # the next runs may be of a slower method
        sizes[experiment.cases[rows[0].place[0]].dataset] = math.ceil(growth * len(rows))
        yield from rows


def _rows(scores: Scores, workers: Workers) -> Iterator[ScoredRun]:
    experiment = scores.experiment
    if workers.in_process:
        for number, case in enumerate(experiment.cases):
            yield from _run(case, experiment.methods, experiment.scoring, scores.to_do(number))
    elif scores.reused < scores.errors.size:
        # Compile here, and not in every worker at once.
        for method in experiment.methods if workers.share_disk else ():
            method.warm_up(experiment.datasets[0])
        yield from _run_on_workers(scores, workers)


@contextmanager
def counting(activity: str, total: int, progress: Progress) -> Iterator[Callable[[int], None]]:
    """Give a function to call with the number of runs just finished."""
    with show_progress(activity, total, quiet=progress is not True) as bar:

        def advance(runs: int) -> None:
            bar.done += runs
            if callable(progress):
                progress(bar.done, total)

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
    with (
        open_workers(n_jobs, scheduler) as workers,
        journals.open_journal(journal, fresh=not resume) if journal else nullcontext() as book,
        counting("Comparing", total, progress) as advance,
    ):
        results = [Scores(experiment, book) for experiment in experiments]
        for scores in results:
            if scores.reused:
                advance(scores.reused)
            with one_thread():
                for row in _rows(scores, workers):
                    scores.add(row)
                    advance(1)
        return results
