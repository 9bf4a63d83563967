"""Choose a method by hiding readings and scoring the fills, many times over."""

import itertools
import os
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from fastimpute.experiments import masking, specs
from fastimpute.experiments.contenders import prepare_methods
from fastimpute.experiments.journal import code_version
from fastimpute.experiments.parallel import Scheduler
from fastimpute.experiments.preparation import named_tables, prepare_all
from fastimpute.experiments.results import Comparison
from fastimpute.experiments.runner import Experiment, Progress, run_experiments
from fastimpute.experiments.scoring import Scoring
from fastimpute.experiments.tabulation import tabulate
from fastimpute.kinds.recognition import Kinds
from fastimpute.options import check_count
from fastimpute.tables.codes import Missing
from fastimpute.tables.intake import Ordered

DEFAULT_METHODS = ("auto", "correlation", "linear")
MOST_RUNS = 20_000_000  # their rows take 3 GB
_TABLE_OPTIONS = ("drivers", "hide", "target", "missing", "kinds", "ordered", "groups", "axis")
# The options that describe the table or the scoring. The settings name them only if they were set.
RARE_OPTIONS = ("test_size", "target", "model", "scoring", "kinds", "ordered", "groups", "axis")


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

    `drivers`, `hide`, `target`, `groups` and `axis` may map the tables' names to a value for each.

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
    experiment = make_experiment(**locals())  # every argument above, by name
    (scores,) = run_experiments([experiment], n_jobs, scheduler, journal, resume, progress)
    return tabulate(scores)


def _plain(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {str(name): _plain(value) for name, value in given.items()}
    return list(map(str, specs.as_list(given)))


def make_experiment(tables: Any, methods: Any, **options: Any) -> Experiment:
    """Check the arguments of `compare`, with its defaults for any left out, and fill nothing."""
    given = SimpleNamespace(**(compare.__kwdefaults__ or {}) | options)
    check_count("runs", given.runs)
    check_count("seed", given.seed, 0)
    patterns = masking.read_patterns(given.patterns)
    for rate in (rates := specs.as_list(given.rates)):
        masking.check_rate(rate)
    specs.check_distinct("rate", rates := list(map(float, rates)))
    prepared = prepare_methods(methods, given.level)
    tables = named_tables(tables)
    total = len(tables) * len(patterns) * len(rates) * given.runs * len(prepared)
    if total > MOST_RUNS:
        raise ValueError(f"That is {total:,} runs, and the limit is {MOST_RUNS:,}. Split them up.")

    uses_axis = any(getattr(method.imputer, "uses_axis", True) for method in prepared)
    description = {name: getattr(given, name) for name in _TABLE_OPTIONS}
    datasets = prepare_all(tables, uses_axis=uses_axis, **description)
    cases = [
        case
        for dataset, gaps in itertools.product(datasets, patterns)
        for case in masking.cases_of(tables[dataset.name], dataset, gaps, rates, int(given.seed))
    ]
    asked = given.metric, given.level, given.test_size, given.model, given.scoring
    scoring = Scoring(cases, *asked)

    rare = {name: getattr(given, name) for name in RARE_OPTIONS}
    settings = {
        "tables": list(tables),
        "methods": [method.name for method in prepared],
        "patterns": [gaps.label for gaps in patterns],
        "rates": rates,
        "runs": int(given.runs),
        "seed": int(given.seed),
        "drivers": _plain(given.drivers),
        "hide": _plain(given.hide),
        "metric": scoring.metric,
        "level": float(given.level),
        **{name: specs.name_of(one) for name, one in rare.items() if one not in (None, "auto")},
        "code": code_version(),
    }
    return Experiment(datasets, prepared, cases, scoring, given.version_key, settings)
