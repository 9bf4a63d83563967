"""Does filling incomplete accident records make a classifier more accurate?"""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fastimpute import samples
from fastimpute.experiments.parallel import one_thread, open_workers
from fastimpute.experiments.results import Chart, Claim, StudyResult
from fastimpute.experiments.runner import counting
from fastimpute.experiments.studies import classifiers, outburst_splits
from fastimpute.experiments.studies.outburst_splits import ARMS, TEST_SHARE, LabelledRecords
from fastimpute.experiments.studies.protocol import Setup, long_form
from fastimpute.kernels.policy import Floats
from fastimpute.options import check_choice

_NAMES = list(classifiers.CLASSIFIERS)  # in the published order of accuracy
_ORDERS = {
    "split-first": "Each imputer was fitted on the training rows, without the class. All arms "
    "are scored on the same complete test rows.",
    "published": "The authors' order: the whole table was filled, with the class as an input, "
    "before it was split, and each arm has its own test rows. The class leaks into the fills, "
    "so the gains are too high.",
}


def _intervals(differences: pd.DataFrame) -> pd.DataFrame:
    """Each column's mean `gain` in points, with a 95% interval, from a row per split.

    Splits share rows, so the variance has Nadeau and Bengio's factor 1/n + test/train.
    """
    count = len(differences)
    reach = stdtrit(count - 1, 0.975) * np.sqrt(1 / count + TEST_SHARE / (1 - TEST_SHARE))
    mean = 100 * differences.mean()
    margin = 100 * reach * differences.std()
    return pd.DataFrame({"gain": mean, "low": mean - margin, "high": mean + margin})


def gains(runs: pd.DataFrame) -> pd.DataFrame:
    """Accuracy over complete cases, by arm and classifier."""
    accuracy = runs.pivot(index="run", columns=["arm", "classifier"], values="accuracy")
    differences = {arm: accuracy[arm] - accuracy[outburst_splits.COMPLETE] for arm in ARMS[1:]}
    return _intervals(pd.concat(differences, axis=1, names=["arm"])).reset_index()


def _claim(published: str, measured: str, found: pd.DataFrame, least: float) -> Claim:
    """True if all gains are significant and reach `least`; false if an interval lies below it."""
    holds = ((found["gain"].round(1) >= least) & (found["low"] > 0)).all()
    if holds or (found["high"] < least).any():
        return Claim(published, measured, bool(holds))
    return Claim(published, measured, None, within_noise=True)


def _listed(found: pd.DataFrame) -> str:
    return ", ".join(
        f"{name} {gain:+.1f}" + (f" ± {high - gain:.1f}" if np.isfinite(high) else "")
        for name, gain, _, high in found.itertuples()
    )


def claims(runs: pd.DataFrame) -> list[Claim]:
    gained = gains(runs).set_index(["arm", "classifier"])

    def adds(published: str, arm: str, least: float) -> Claim:
        found = gained.xs(arm)
        return _claim(published, f"Points gained: {_listed(found)}.", found, least)

    accuracy = runs.pivot_table("accuracy", "run", "classifier")[_NAMES]
    pairs = itertools.pairwise(_NAMES)
    leads = _intervals(pd.DataFrame({f"{a} over {b}": accuracy[a] - accuracy[b] for a, b in pairs}))
    return [
        adds("MissForest adds 5.1 to 7.5 points of accuracy.", "missforest", 5.1),
        adds("MCMC adds 1.0 to 1.1 points.", "mcmc", 1.0),
        _claim(
            "The forest is more accurate than the ELM, and the ELM than the SVM.",
            f"Points ahead, over all arms: {_listed(leads)}.",
            leads,
            0,
        ),
    ]


def _features(records: LabelledRecords, published: bool, seed: int) -> pd.DataFrame:
    tables = {arm: outburst_splits.fill_whole(arm, records, published, seed) for arm in ARMS[1:]}
    columns = {"feature": records.features, "gaps": np.isnan(records.X).sum(axis=0)}
    for name, X in ({"before": records.X} | tables).items():
        columns[f"mean, {name}"] = np.nanmean(X, axis=0)
        columns[f"SD, {name}"] = np.nanstd(X, axis=0, ddof=1)
    return pd.DataFrame(columns)


def _charts(runs: pd.DataFrame) -> list[Chart]:
    def mean(arm: str, name: str) -> Floats:
        return 100 * np.mean(
            list(runs["sweep"][(runs["arm"] == arm) & (runs["classifier"] == name)]), 0
        )

    y = "accuracy (%)"
    last = ARMS[-1]
    powers = classifiers.EXPONENTS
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


def _run_splits(records: LabelledRecords, published: bool, setup: Setup) -> pd.DataFrame:
    with (
        open_workers(setup.n_jobs, setup.scheduler) as workers,
        counting("Splitting", setup.runs, setup.progress) as advance,
        one_thread(),
    ):
        # The first split is made here, so that kernels are compiled once.
        rows = outburst_splits.run_split(records, published, setup.seed, 0)
        advance(1)
        shared = workers.share(records)
        calls = ((shared, published, setup.seed, run) for run in range(1, setup.runs))
        for split in workers.map(outburst_splits.run_split, calls):
            rows += split
            advance(1)
    return pd.DataFrame(rows).sort_values("run", kind="stable", ignore_index=True)


def study(
    table: pd.DataFrame | None,
    setup: Setup,
    label: Hashable = None,
    drop: Any = None,
    order: str = "split-first",
) -> StudyResult:
    """`label` is the class column, and `drop` lists columns that are no features."""
    check_choice("order", order, list(_ORDERS))
    table = samples.outburst(setup.seed, gaps=True) if table is None else table
    records = outburst_splits.read_records(table, label, drop, setup.missing, setup.seed)
    published = order == "published"
    with_sweeps = _run_splits(records, published, setup)
    runs = with_sweeps.drop(columns="sweep")
    means = runs.drop(columns="run").groupby(["arm", "classifier"], sort=False).mean()
    setup.notes += [
        *records.notes,
        f"{np.count_nonzero(~records.complete)} of {len(records.y)} records have gaps.",
        _ORDERS[order],
        "The forest has 250 trees and the ELM 15 sigmoid units, as published, whatever the "
        "sweeps show. The SVM is tuned inside each training split, and its time includes that.",
    ]
    return setup.result(
        "Filling records for a classifier" + ", in the authors' order" * published,
        {"label": records.label, "features": records.features, "order": order},
        claims=claims(runs),
        tables={
            "Accuracy and time": means.reset_index(),
            "Points of accuracy gained over complete cases": gains(runs),
            "Features before and after filling": _features(records, published, setup.seed),
        },
        charts=_charts(with_sweeps),
        runs=runs,
    )
