"""Carry out every run of a plan that is not yet done, and keep the scores in one array."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastimpute.experiments.contenders import Contender
from fastimpute.experiments.fingerprints import code_version, digest, method_digest, table_digest
from fastimpute.experiments.journal import Journal
from fastimpute.experiments.subject import Subject
from fastimpute.experiments.trials import COLUMNS, Case, Row, run_trials, warm_up
from fastimpute.experiments.workers import Workers, one_thread

# A task this long hides the cost of sending it, and is all that a kill can cost a worker.
_TASK_SECONDS = 0.15
_TASK_TRIALS = 2000


@dataclass(frozen=True)
class Plan:
    """Every method on `runs` masks of every case. All of it has been checked."""

    subjects: list[Subject]
    contenders: list[Contender]
    cases: list[Case]
    runs: int
    metric: str
    settings: dict[str, Any]

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.cases), self.runs, len(self.contenders)

    def keys(self) -> list[list[str]]:
        """For each case and method, a digest of all that decides the scores of a run."""
        tables = [table_digest(subject) for subject in self.subjects]
        methods = [method_digest(contender.imputer) for contender in self.contenders]
        return [
            [
                digest(code_version(), tables[case.table], case.gaps.label, *case[3:], method)
                for method in methods
            ]
            for case in self.cases
        ]


class Scores:
    """`values` is (`COLUMNS`, cases, runs, methods). `errors` indexes `messages`, or is -1."""

    def __init__(self, plan: Plan) -> None:
        self.values = np.full((len(COLUMNS), *plan.shape), np.nan)
        self.errors = np.full(plan.shape, -1, np.int32)
        self.messages = {"": 0}
        self.done = self.reused = 0

    def put(self, row: Row) -> None:
        self.done += int(self.errors[row.case, row.run, row.method] < 0)
        self.values[:, row.case, row.run, row.method] = row.values
        code = self.messages.setdefault(row.error, len(self.messages))
        self.errors[row.case, row.run, row.method] = code

    def to_do(self, case: Case) -> Iterator[tuple[int, int]]:
        for run, errors in enumerate(self.errors[case.number]):
            yield from ((run, method) for method, code in enumerate(errors.tolist()) if code < 0)

    def of(self, column: str) -> np.ndarray:
        return self.values[COLUMNS.index(column)]


def _restore(scores: Scores, journal: Journal, keys: list[list[str]], runs: int) -> None:
    places: dict[str, list[tuple[int, int]]] = {}
    for case, of_case in enumerate(keys):
        for method, key in enumerate(of_case):
            places.setdefault(key, []).append((case, method))
    for key, run, values, error in journal.entries():
        if 0 <= run < runs and len(values) == len(COLUMNS):
            for case, method in places.get(key, ()):
                scores.put(Row(case, run, method, values, error))
    scores.reused = scores.done


def _task(
    subject: Subject, contenders: list[Contender], case: Case, trials: list[tuple[int, int]]
) -> list[tuple[Row, float]]:
    rows, start = [], time.perf_counter()
    for row in run_trials(subject, contenders, case, trials):
        rows.append((row, (now := time.perf_counter()) - start))
        start = now
    return rows


def _spread(plan: Plan, scores: Scores, workers: Workers) -> Iterator[Row]:
    """Send the trials out in tasks sized by how long each method last took on that table."""
    subjects = [workers.share(subject) for subject in plan.subjects]
    contenders = workers.share(plan.contenders)
    costs: dict[tuple[int, int], float] = {}

    def calls() -> Iterator[tuple]:
        for case in plan.cases:
            trials: list[tuple[int, int]] = []
            seconds = 0.0
            for run, method in scores.to_do(case):
                cost = costs.get((case.table, method), _TASK_SECONDS)
                if trials and (seconds + cost > _TASK_SECONDS or len(trials) == _TASK_TRIALS):
                    yield subjects[case.table], contenders, case, trials
                    trials, seconds = [], 0.0
                trials.append((run, method))
                seconds += cost
            if trials:
                yield subjects[case.table], contenders, case, trials

    for rows in workers.map(_task, calls()):
        for row, seconds in rows:
            costs[plan.cases[row.case].table, row.method] = seconds
            yield row


def _rows(plan: Plan, scores: Scores, workers: Workers) -> Iterator[Row]:
    if workers.in_process:
        for case in plan.cases:
            yield from run_trials(
                plan.subjects[case.table], plan.contenders, case, scores.to_do(case)
            )
    elif scores.done < scores.errors.size:
        if workers.share_disk:  # compile here, once: the kernel cache has no lock
            for contender in plan.contenders:
                warm_up(contender, plan.subjects[0])
        yield from _spread(plan, scores, workers)


def carry_out(
    plan: Plan, workers: Workers, journal: Journal | None, advance: Callable[[int], None]
) -> Scores:
    """Run the plan. `advance` is told how many more runs are done."""
    scores, keys = Scores(plan), []
    if journal is not None:
        keys = plan.keys()
        _restore(scores, journal, keys, plan.runs)
        advance(scores.done)
    with one_thread():
        for row in _rows(plan, scores, workers):
            scores.put(row)
            if journal is not None and row.final:
                journal.add((keys[row.case][row.method], row.run, row.values, row.error))
            advance(1)
    return scores
