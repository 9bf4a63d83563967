"""One split of the outburst study: three ways to treat the gaps, times three classifiers."""

import time
import warnings
from typing import Any, NamedTuple

import numpy as np

from fastimpute.experiments.studies.classifiers import CLASSIFIERS, Problem
from fastimpute.experiments.studies.records import Records
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.methods import make_imputer

COMPLETE = "complete cases"
ARMS = (COMPLETE, "mcmc", "missforest")
TEST_SHARE = 0.23


class Split(NamedTuple):
    """A row per arm and classifier, and the accuracies of their sweeps."""

    run: int
    rows: list[dict[str, Any]]
    sweeps: dict[tuple[str, str], Floats]


def draw_test_rows(strata: Ints, rng: np.random.Generator) -> Bools:
    """About 23% of each stratum. One with two rows or more has some on both sides."""
    test = np.zeros(len(strata), bool)
    for stratum in np.unique(strata):
        rows = rng.permutation(np.flatnonzero(strata == stratum))
        test[rows[: min(max(round(TEST_SHARE * len(rows)), 1), len(rows) - 1)]] = True
    return test


def fill(arm: str, X: Floats, train: Bools, seed: int) -> Floats:
    """Learn from the `train` rows alone, and fill all."""
    imputer, filled = make_imputer(arm, random_state=seed, missing=[]), X.copy()
    with warnings.catch_warnings(action="ignore"):
        filled[train] = imputer.fit_transform(X[train])
        if np.isnan(X[~train]).any():
            filled[~train] = imputer.transform(X[~train])
    return filled


def fill_whole(arm: str, records: Records, with_label: bool, seed: int) -> Floats:
    X, y = records.X, records.y
    classes = y[:, None] == np.arange(1, len(records.classes) if with_label else 1)
    return fill(arm, np.hstack([X, classes]), np.ones(len(X), bool), seed)[:, : X.shape[1]]


def _share(right: Bools) -> float:
    return float(right.mean()) if len(right) else np.nan


def _arm_data(
    arm: str, records: Records, published: bool, seed: int
) -> tuple[Floats, Bools, Bools, Bools]:
    """An arm's features, its training and test rows, and which of those are scored."""
    X, y, complete = records.X, records.y, records.complete
    usable = complete if arm == COMPLETE else np.ones(len(y), bool)
    rng, test = np.random.default_rng(seed), np.zeros(len(y), bool)
    if published:
        test[usable] = draw_test_rows(y[usable], rng)
        X = X if arm == COMPLETE else fill_whole(arm, records, True, seed)
    else:
        test = draw_test_rows(2 * y + complete, rng)
        X = X if arm == COMPLETE else fill(arm, X, ~test, seed)
    return X, usable & ~test, usable & test, (complete | published)[usable & test]


def run_split(records: Records, published: bool, seed: int, run: int) -> Split:
    seed = int(np.random.default_rng([seed, run]).integers(2**31))
    split = Split(run, [], {})
    for arm in ARMS:
        start = time.perf_counter()
        X, train, test, scored = _arm_data(arm, records, published, seed)
        filling = 0.0 if arm == COMPLETE else time.perf_counter() - start
        low, span = X[train].min(axis=0), np.ptp(X[train], axis=0)
        X, truth = (X - low) / np.where(span > 0, span, 1), records.y[test]
        problem = Problem(X[train], records.y[train], X[test], len(records.classes), seed)
        for name, classify in CLASSIFIERS.items():
            predicted, seconds, sweep = classify(problem)
            right = predicted == truth
            by_class = {
                f"accuracy, {label}": _share(right[scored & (truth == code)])
                for code, label in enumerate(records.classes)
            }
            split.rows.append(
                {"run": run, "arm": arm, "classifier": name}
                | {"trained": int(train.sum()), "tested": int(scored.sum())}
                | {"accuracy": _share(right[scored]), **by_class}
                | {"accuracy on filled rows": _share(right[~records.complete[test]])}
                | {"fill seconds": filling, "seconds": seconds}
            )
            is_predictions = sweep.dtype.kind == "i"
            split.sweeps[arm, name] = (
                (sweep == truth)[..., scored].mean(axis=-1) if is_predictions else sweep
            )
    return split
