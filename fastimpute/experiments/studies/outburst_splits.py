"""The labelled records of the outburst study, and one split: three arms by three classifiers."""

import time
import warnings
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.experiments.preparation import Dataset
from fastimpute.experiments.specs import as_list
from fastimpute.experiments.studies.classifiers import CLASSIFIERS
from fastimpute.imputers.estimators import make_imputer
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.messages import Message, Option, some_of
from fastimpute.samples import blank_last_features
from fastimpute.tables.codes import Missing

COMPLETE = "complete cases"
ARMS = (COMPLETE, "mcmc", "missforest")
TEST_SHARE = 0.23
MOST_RECORDS = 5000
MOST_CLASSES = 10
_INCOMPLETE_SHARE = 27 / 133
_GAPPY_FEATURES = 3


class LabelledRecords(NamedTuple):
    """Features X (records, features) with NaN for gaps, and each record's code in `classes`."""

    X: Floats
    y: Ints
    features: list[str]
    classes: list[str]
    label: str
    notes: list[str]

    @property
    def complete(self) -> Bools:
        return np.asarray(~np.isnan(self.X).any(axis=1))


def _find_label(table: pd.DataFrame, label: Hashable, drop: list[Hashable]) -> Hashable:
    columns = f"Columns: {', '.join(map(str, table.columns[:30]))}."
    for name in (name for name in [*drop, label] if name is not None and name not in table):
        raise ValueError(f"The table has no column {name!r}. {columns}")
    if label is not None:
        return label
    kinds = table.drop(columns=drop).select_dtypes(exclude=["number", "datetime"]).nunique()
    if len(candidates := kinds.index[kinds.between(2, MOST_CLASSES)]) != 1:
        advice = "Say which column holds the class, with "
        raise ValueError(Message(advice, Option("label"), f". {columns}"))
    return candidates[0]


def _make_gaps(X: Floats, y: Ints, rng: np.random.Generator) -> str:
    """Blank the published share of each class's records, in one or more of the last features."""
    width = min(_GAPPY_FEATURES, X.shape[1] - 1)
    for code in np.unique(y):
        rows = np.flatnonzero(y == code)
        rows = rng.permutation(rows)[: round(_INCOMPLETE_SHARE * len(rows))]
        blank_last_features(X, rows, width, rng)
    return (
        f"The table has no gaps, so {np.isnan(X).any(axis=1).sum()} records were given some at "
        f"random, in the last {width} features."
    )


def read_records(
    table: pd.DataFrame, label: Hashable, drop: Any, missing: Missing, seed: int
) -> LabelledRecords:
    drop = as_list(drop)
    label = _find_label(table, label, drop)
    notes = []
    if unlabelled := table[label].isna().sum():
        notes.append(f"{unlabelled} records have no class, and are left out.")
    table = table[table[label].notna()].reset_index(drop=True)
    y, names = pd.factorize(table[label], sort=True)
    if not 2 <= len(names) <= MOST_CLASSES:
        raise ValueError(f"The class {label!r} needs 2 to {MOST_CLASSES} values, not {len(names)}.")
    if len(table) > MOST_RECORDS:
        raise ValueError(f"The study takes up to {MOST_RECORDS:,} records, not {len(table):,}.")
    dataset = Dataset(table.drop(columns=[*drop, label]), missing=missing)
    X = dataset.values[:, dataset.sensors]
    features = list(dataset.columns[dataset.sensors])
    if len(features) < 2:
        raise ValueError("The outburst study needs at least two numeric features that vary.")
    if unused := [str(name) for name in table.columns if name not in (*features, *drop, label)]:
        notes.append(f"Left out {some_of(unused, None)}: features must be numbers that vary.")
    if not np.isnan(X).any():
        notes.append(_make_gaps(X, y, np.random.default_rng(seed)))
    classes = [f"{name:g}" if isinstance(name, float) else str(name) for name in names]
    records = LabelledRecords(
        X, y, list(map(str, features)), classes, str(label), dataset.notes + notes
    )
    counts = np.bincount(y[records.complete], minlength=len(names))
    for name, count in zip(classes, counts, strict=True):
        if count < 2:
            raise ValueError(
                f"Class {name!r} has {count} complete records, and the study needs two: one to "
                "train on and one to test. Merge rare classes, or drop a feature with many gaps."
            )
    return records


def stratified_test_rows(strata: Ints, rng: np.random.Generator) -> Bools:
    """About 23% of each stratum. One with two rows or more has some on both sides."""
    test = np.zeros(len(strata), bool)
    for stratum in np.unique(strata):
        rows = rng.permutation(np.flatnonzero(strata == stratum))
        test[rows[: min(max(round(TEST_SHARE * len(rows)), 1), len(rows) - 1)]] = True
    return test


def fill(arm: str, X: Floats, train: Bools, seed: int) -> Floats:
    """Learn from the `train` rows alone, and fill all."""
    imputer = make_imputer(arm, random_state=seed, missing=[])
    filled = X.copy()
    with warnings.catch_warnings(action="ignore"):
        filled[train] = imputer.fit_transform(X[train])
        if np.isnan(X[~train]).any():
            filled[~train] = imputer.transform(X[~train])
    return filled


def fill_whole(arm: str, records: LabelledRecords, with_label: bool, seed: int) -> Floats:
    X = records.X
    classes = records.y[:, None] == np.arange(1, len(records.classes) if with_label else 1)
    return fill(arm, np.hstack([X, classes]), np.ones(len(X), bool), seed)[:, : X.shape[1]]


def _share(right: Bools) -> float:
    return float(right.mean()) if len(right) else np.nan


def _arm_data(
    arm: str, records: LabelledRecords, published: bool, seed: int
) -> tuple[Floats, Bools, Bools, Bools]:
    """An arm's features, its training and test rows, and which of those are scored."""
    X = records.X
    y = records.y
    complete = records.complete
    usable = complete if arm == COMPLETE else np.ones(len(y), bool)
    rng = np.random.default_rng(seed)
    test = np.zeros(len(y), bool)
    if published:
        test[usable] = stratified_test_rows(y[usable], rng)
        X = X if arm == COMPLETE else fill_whole(arm, records, True, seed)
    else:
        test = stratified_test_rows(2 * y + complete, rng)
        X = X if arm == COMPLETE else fill(arm, X, ~test, seed)
    return X, usable & ~test, usable & test, (complete | published)[usable & test]


def run_split(records: LabelledRecords, published: bool, seed: int, run: int) -> list[dict]:
    """A row per arm and classifier, with the accuracies of its `sweep`."""
    seed = int(np.random.default_rng([seed, run]).integers(2**31))
    rows = []
    for arm in ARMS:
        start = time.perf_counter()
        X, train, test, scored = _arm_data(arm, records, published, seed)
        filling = 0.0 if arm == COMPLETE else time.perf_counter() - start
        low = X[train].min(axis=0)
        span = np.ptp(X[train], axis=0)
        X = (X - low) / np.where(span > 0, span, 1)
        truth = records.y[test]
        for name, classify in CLASSIFIERS.items():
            predicted, seconds, sweep = classify(X[train], records.y[train], X[test], seed)
            right = predicted == truth
            by_class = {
                f"accuracy, {label}": _share(right[scored & (truth == code)])
                for code, label in enumerate(records.classes)
            }
            if sweep.dtype.kind == "i":  # predictions, not yet accuracies
                sweep = (sweep == truth)[..., scored].mean(axis=-1)
            rows.append(
                {"run": run, "arm": arm, "classifier": name}
                | {"trained": int(train.sum()), "tested": int(scored.sum())}
                | {"accuracy": _share(right[scored]), **by_class}
                | {"accuracy on filled rows": _share(right[~records.complete[test]])}
                | {"fill seconds": filling, "seconds": seconds, "sweep": sweep}
            )
    return rows
