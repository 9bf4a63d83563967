"""Does filling incomplete accident records make a classifier more accurate?"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from fastimpute import samples
from fastimpute.experiments.comparison import counting
from fastimpute.experiments.parallel import open_workers
from fastimpute.experiments.results import Chart, StudyResult
from fastimpute.experiments.studies import classifiers
from fastimpute.experiments.studies.outburst_claims import claims, gains
from fastimpute.experiments.studies.protocol import Setup, long_form
from fastimpute.experiments.studies.records import Records, read_records
from fastimpute.experiments.studies.splits import (
    ARMS,
    Split,
    fill_whole,
    run_split,
)
from fastimpute.experiments.workers import one_thread
from fastimpute.kernels.policy import Floats

_RUNS = 100
_NAMES = list(classifiers.CLASSIFIERS)
_ORDERS = {
    "split-first": "Each imputer was fitted on the training rows, without the class. All arms "
    "are scored on the same complete test rows.",
    "published": "The authors' order: the whole table was filled, with the class as an input, "
    "before it was split, and each arm has its own test rows. The class leaks into the fills, "
    "so the gains are too high.",
}


def _features(records: Records, published: bool, seed: int) -> pd.DataFrame:
    tables = {arm: fill_whole(arm, records, published, seed) for arm in ARMS[1:]}
    columns = {"feature": records.features, "gaps": np.isnan(records.X).sum(axis=0)}
    for name, X in ({"before": records.X} | tables).items():
        columns[f"mean, {name}"] = np.nanmean(X, axis=0)
        columns[f"SD, {name}"] = np.nanstd(X, axis=0, ddof=1)
    return pd.DataFrame(columns)


def _charts(runs: pd.DataFrame, splits: list[Split]) -> list[Chart]:
    def mean(arm: str, name: str) -> Floats:
        return 100 * np.mean([split.sweeps[arm, name] for split in splits], axis=0)

    y, last, powers = "accuracy (%)", ARMS[-1], classifiers.EXPONENTS
    bars = 100 * runs.pivot_table("accuracy", "classifier", "arm").loc[_NAMES, list(ARMS)]
    trees = pd.DataFrame({arm: mean(arm, "forest") for arm in ARMS}, classifiers.TREES)
    units = pd.DataFrame(mean(last, "elm").T, classifiers.UNITS, list(classifiers.ACTIVATIONS))
    grid = long_form(pd.DataFrame(mean(last, "svm").T, powers, powers))
    return [
        Chart("Accuracy", "bar", long_form(bars), "classifier", y),
        Chart("Forest size", "line", long_form(trees), "trees", y),
        Chart(f"ELM size and activation, after {last}", "line", long_form(units), "units", y),
        Chart(f"SVM cross-validation, after {last}", "heatmap", grid, "log2 gamma", y, "log2 C"),
    ]


def _run_splits(records: Records, published: bool, setup: Setup, count: int) -> list[Split]:
    with (
        open_workers(setup.n_jobs, setup.scheduler) as workers,
        counting("Splitting", count, setup.progress) as advance,
        one_thread(),
    ):
        # The first split is made here, so that kernels are compiled once.
        splits = [run_split(records, published, setup.seed, 0)]
        advance(1)
        shared = workers.share(records)
        calls = ((shared, published, setup.seed, run) for run in range(1, count))
        for split in workers.map(run_split, calls):
            splits.append(split)
            advance(1)
    return sorted(splits, key=lambda split: split.run)


def study(
    table: pd.DataFrame | None,
    setup: Setup,
    label: Hashable = None,
    drop: Any = None,
    order: str = "split-first",
) -> StudyResult:
    """`label` is the class column, and `drop` lists columns that are no features."""
    if order not in _ORDERS:
        raise ValueError(f"Unknown order {order!r}. Choose from: {', '.join(_ORDERS)}.")
    table = samples.outburst(setup.seed, gaps=True) if table is None else table
    records = read_records(table, label, drop, setup.missing, setup.seed)
    published, count = order == "published", setup.runs or _RUNS
    splits = _run_splits(records, published, setup, count)
    runs = pd.DataFrame([row for split in splits for row in split.rows])
    means = runs.drop(columns="run").groupby(["arm", "classifier"], sort=False).mean()
    return StudyResult(
        setup.name,
        "Filling records for a classifier" + ", in the authors' order" * published,
        setup.data,
        claims(runs),
        {
            "Accuracy and time": means.reset_index(),
            "Points of accuracy gained over complete cases": gains(runs),
            "Features before and after filling": _features(records, published, setup.seed),
        },
        _charts(runs, splits),
        runs,
        {"runs": count, "label": records.label, "features": records.features, "order": order},
        (
            *records.notes,
            f"{np.count_nonzero(~records.complete)} of {len(records.y)} records have gaps.",
            _ORDERS[order],
            "The forest has 250 trees and the ELM 15 sigmoid units, as published, whatever the "
            "sweeps show. The SVM is tuned inside each training split, and its time includes that.",
        ),
    )
