"""Choose a method by hiding readings and scoring the fills, many times over."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fastimpute.experiments.experiment import DEFAULT_METHODS, Experiment, make_experiment
from fastimpute.experiments.journal import open_journal
from fastimpute.experiments.parallel import Scheduler, open_workers
from fastimpute.experiments.results import Comparison
from fastimpute.experiments.runner import Scores, carry_out
from fastimpute.experiments.tabulation import tabulate
from fastimpute.kinds.recognition import Kinds
from fastimpute.progress import progress as show_progress
from fastimpute.tables.codes import Missing
from fastimpute.tables.intake import Ordered

Progress = bool | Callable[[int, int], None]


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
    *,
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
        return [carry_out(experiment, workers, book, advance) for experiment in experiments]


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
    kinds: Kinds = "auto",
    ordered: Ordered = "auto",
    groups: Any = None,
    axis: Any = None,
    metric: Any = None,
    level: float = 0.95,
    test_size: float | None = None,
    target: Any = None,
    model: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    scheduler: Scheduler = None,
    journal: str | os.PathLike[str] | None = None,
    resume: bool = True,
    version_key: Any = None,
    progress: Progress = True,
) -> Comparison:
    """Hide readings, have every method fill the same gaps, and rank the methods.

    `drivers`, `hide`, `target`, `groups` and `axis` may map the tables' names to their own.

    Parameters
    ----------
    tables : a table, a list of them, or a mapping of names to them
    methods : a list, or a mapping of names to methods
        A method is a spec such as "linear" or "correlation:core=svr", a scikit-learn-style
        imputer, a function from a gappy table to a filled one or to (filled, lower, upper), or a
        `Method`, which adds a grid of options.
    patterns : one or more of `Gaps`, specs such as "runs:length=3-5", or masks of your own
        A mask is an array that marks the cells to hide, or a function of (table, rate, rng) that
        returns one. A mapping names them.
    rates : one or more shares of the sensors' readings to hide
    runs : masks for each table, pattern and rate
    seed : decides the masks, and the `random_state` of each method that has none
    drivers : columns that are never hidden, and that our methods take as drivers
    hide : the columns to hide readings or labels of; by default all the numeric ones
    missing, kinds, ordered, groups, axis : describe the table, as for an imputer
    metric : a name, a function of (truth, fills), or a list or mapping of them
        The first ranks the methods. The default is "nrmse", or "pfc" if only labels are hidden.
    level : the share of readings that bounds are meant to cover
    test_size : a share of rows that methods fill after learning from the others; only these count
    target, model, scoring : a column that no method sees, a scikit-learn estimator that predicts
        it from the fills, and its score as for `cross_val_score`. The metric is "downstream".
    n_jobs : worker processes, as in joblib. Every run uses one thread.
    scheduler : a Dask client, or a scheduler's address, whose workers are used instead
    journal : a file that keeps finished runs. With `resume`, they are not run again.
    version_key : lets the journal keep runs of your own code. Change it when that code changes,
        or anything it reads. One key for all, or a mapping from the names of methods, metrics,
        masks and "model".
    progress : whether to show a bar on a terminal, or a function of (done, total)

    >>> from fastimpute.samples import fibre
    >>> result = compare(fibre(), ["mean", "linear"], rates=[0.1, 0.3], runs=5)
    >>> result.ranking["method"].tolist(), len(result.runs)
    (['linear', 'mean'], 20)
    """
    experiment = make_experiment(
        tables,
        methods,
        patterns=patterns,
        rates=rates,
        runs=runs,
        seed=seed,
        drivers=drivers,
        hide=hide,
        missing=missing,
        kinds=kinds,
        ordered=ordered,
        groups=groups,
        axis=axis,
        metric=metric,
        level=level,
        test_size=test_size,
        target=target,
        model=model,
        scoring=scoring,
        version_key=version_key,
    )
    (scores,) = run_experiments(
        [experiment],
        n_jobs=n_jobs,
        scheduler=scheduler,
        journal=journal,
        resume=resume,
        progress=progress,
    )
    return tabulate(experiment, scores)
