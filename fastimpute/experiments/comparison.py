"""Choose a method by hiding readings and scoring the fills, many times over."""

import contextlib
import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.experiments.contenders import as_contenders
from fastimpute.experiments.fingerprints import code_version
from fastimpute.experiments.gaps import as_gaps
from fastimpute.experiments.journal import open_journal
from fastimpute.experiments.masks import Masks, check_rate
from fastimpute.experiments.metrics import sign_of
from fastimpute.experiments.parallel import open_workers
from fastimpute.experiments.results import Comparison
from fastimpute.experiments.runner import Plan, carry_out
from fastimpute.experiments.specs import as_list, check_distinct
from fastimpute.experiments.subject import Subject, prepare
from fastimpute.experiments.tabulation import tabulate
from fastimpute.experiments.trials import Case
from fastimpute.models.options import check_count
from fastimpute.progress import progress as show_progress
from fastimpute.tables.intake import Missing

DEFAULT_METHODS = ("auto", "correlation", "linear")
MOST_RUNS = 20_000_000  # their rows take 3 GB

Progress = bool | Callable[[int, int], None]


def _named(tables: Any) -> dict[str, Any]:
    if isinstance(tables, Mapping):
        return {str(name): table for name, table in tables.items()}
    if isinstance(tables, str | os.PathLike):
        raise ValueError("compare takes tables, not paths. Read each with fastimpute.read_table.")
    if isinstance(tables, list | tuple) and all(
        isinstance(table, pd.Series) or np.ndim(table) == 2 for table in tables
    ):
        return {f"table {k}": table for k, table in enumerate(tables, 1)}
    return {"table": tables}


def check_names(subjects: list[Subject], drivers: list[Any], hide: list[Any]) -> None:
    """A name may be absent from some of the tables, but not from all."""
    found = {("driver", name) for subject in subjects for name in subject.drivers}
    found |= {("sensor", name) for one in subjects for name in one.columns[one.sensors]}
    for kind, name in [*(("driver", n) for n in drivers), *(("sensor", n) for n in hide)]:
        if (kind, name) not in found:
            columns = dict.fromkeys(str(n) for subject in subjects for n in subject.columns[:30])
            raise ValueError(f"No table has the {kind} {name!r}. Columns: {', '.join(columns)}.")


def make_plan(
    tables: Any,
    methods: Any = DEFAULT_METHODS,
    *,
    patterns: Any = "points",
    rates: Any = 0.1,
    runs: int = 50,
    seed: int = 0,
    drivers: Any = None,
    hide: Any = None,
    missing: Missing = "auto",
    metric: str = "nrmse",
) -> Plan:
    """Check everything about a comparison, and run nothing. See `compare`."""
    check_count("runs", runs)
    check_count("seed", seed, 0)
    sign_of(metric)
    kinds, rates = [as_gaps(pattern) for pattern in as_list(patterns)], as_list(rates)
    for rate in rates:
        check_rate(rate)
    contenders, tables = as_contenders(methods), _named(tables)
    check_distinct("pattern", [gaps.label for gaps in kinds])
    check_distinct("rate", rates)
    check_distinct("table", list(tables))
    total = len(tables) * len(kinds) * len(rates) * runs * len(contenders)
    if total > MOST_RUNS:
        raise ValueError(f"That is {total:,} runs, and the limit is {MOST_RUNS:,}. Split them up.")

    drivers, hide = as_list(drivers), as_list(hide)
    uses_axis = any(getattr(contender.imputer, "uses_axis", True) for contender in contenders)
    subjects = [
        prepare(table, name, drivers=drivers, hide=hide, missing=missing, uses_axis=uses_axis)
        for name, table in tables.items()
    ]
    check_names(subjects, drivers, hide)
    cases = [
        Case(number, table, gaps, float(rate), int(seed))
        for number, (table, gaps, rate) in enumerate(
            itertools.product(range(len(subjects)), kinds, rates)
        )
    ]
    for case in cases:
        Masks(subjects[case.table], case.gaps, case.rate, case.seed)
    settings = {
        "tables": list(tables),
        "methods": [contender.name for contender in contenders],
        "patterns": [gaps.label for gaps in kinds],
        "rates": list(map(float, rates)),
        "runs": int(runs),
        "seed": int(seed),
        "drivers": list(map(str, drivers)),
        "hide": list(map(str, hide)),
        "metric": metric,
        "code": code_version(),
    }
    return Plan(subjects, contenders, cases, int(runs), metric, settings)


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


def run_plans(
    plans: Sequence[Plan],
    *,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    journal: str | os.PathLike[str] | None = None,
    resume: bool = True,
    progress: Progress = True,
) -> list[Comparison]:
    """Run several plans on one set of workers, under one progress bar."""
    total = sum(math.prod(plan.shape) for plan in plans)
    with contextlib.ExitStack() as stack:
        workers = stack.enter_context(open_workers(n_jobs, scheduler))
        book = stack.enter_context(open_journal(journal, fresh=not resume)) if journal else None
        advance = stack.enter_context(counting("Comparing", total, progress))
        return [tabulate(plan, carry_out(plan, workers, book, advance)) for plan in plans]


def compare(
    tables: Any,
    methods: Any = DEFAULT_METHODS,
    *,
    patterns: Any = "points",
    rates: Any = 0.1,
    runs: int = 50,
    seed: int = 0,
    drivers: Any = None,
    hide: Any = None,
    missing: Missing = "auto",
    metric: str = "nrmse",
    n_jobs: int | None = None,
    scheduler: str | None = None,
    journal: str | os.PathLike[str] | None = None,
    resume: bool = True,
    progress: Progress = True,
) -> Comparison:
    """Hide readings, have every method fill the same gaps, and rank the methods.

    Parameters
    ----------
    tables : a table, a list of them, or a mapping of names to them
    methods : a list, or a mapping of names to methods
        A method is a spec such as "linear" or "correlation:core=svr", any scikit-learn-style
        imputer, or a function from a gappy table to a filled one.
    patterns : one or more of `Gaps`, or specs such as "runs:length=3-5"
    rates : one or more shares of the sensors' readings to hide
    runs : masks for each table, pattern and rate
    seed : decides the masks, and the `random_state` of each method that has none
    drivers : columns that are never hidden, and that our methods take as drivers
    hide : the sensors to hide readings of; by default all
    missing : values that stand for a lost reading, as for an imputer
    metric : the error to rank by
    n_jobs : worker processes, as in joblib. Every run uses one thread.
    scheduler : the address of a Dask scheduler, whose workers are used instead
    journal : a file that keeps finished runs. With `resume`, they are not run again.
    progress : whether to show a bar on a terminal, or a function of (done, total)

    >>> from fastimpute.samples import fibre
    >>> result = compare(fibre(), ["mean", "linear"], rates=[0.1, 0.3], runs=5)
    >>> result.ranking["method"].tolist(), len(result.runs)
    (['linear', 'mean'], 20)
    """
    plan = make_plan(
        tables,
        methods,
        patterns=patterns,
        rates=rates,
        runs=runs,
        seed=seed,
        drivers=drivers,
        hide=hide,
        missing=missing,
        metric=metric,
    )
    return run_plans(
        [plan],
        n_jobs=n_jobs,
        scheduler=scheduler,
        journal=journal,
        resume=resume,
        progress=progress,
    )[0]
