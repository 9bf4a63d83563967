"""A table of labelled records, checked and coded for the outburst study."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.experiments.preparation import prepare
from fastimpute.experiments.specs import as_list
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.messages import Message, Option
from fastimpute.tables.codes import Missing

MOST_RECORDS, MOST_CLASSES = 5000, 10
_INCOMPLETE_SHARE, _GAPPY_FEATURES = 27 / 133, 3


@dataclass(frozen=True)
class Records:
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


def _find_label(table: pd.DataFrame, label: Hashable) -> Hashable:
    if label is not None:
        return label
    kinds = table.select_dtypes(exclude=["number", "datetime"]).nunique()
    candidates = list(kinds.index[kinds.between(2, MOST_CLASSES)])
    if len(candidates) != 1:
        columns = ", ".join(map(str, table.columns[:30]))
        advice = "Say which column holds the class, with "
        raise ValueError(Message(advice, Option("label"), f". Columns: {columns}."))
    return candidates[0]


def _make_gaps(X: Floats, y: Ints, rng: np.random.Generator) -> str:
    """Blank the published share of each class's records, in one or more of the last features."""
    width = min(_GAPPY_FEATURES, X.shape[1] - 1)
    for code in np.unique(y):
        rows = np.flatnonzero(y == code)
        rows = rng.permutation(rows)[: round(_INCOMPLETE_SHARE * len(rows))]
        lost = (rng.integers(1, 2**width, len(rows))[:, None] >> np.arange(width)) & 1
        X[rows, -width:] = np.where(lost, np.nan, X[rows, -width:])
    return (
        f"The table has no gaps, so {np.isnan(X).any(axis=1).sum()} records were given some at "
        f"random, in the last {width} features."
    )


def _class_name(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def read_records(
    table: pd.DataFrame, label: Hashable, drop: Any, missing: Missing, seed: int
) -> Records:
    drop = as_list(drop)
    for name in [*drop, *[label] * (label is not None)]:
        if name not in table.columns:
            columns = ", ".join(map(str, table.columns[:30]))
            raise ValueError(f"The table has no column {name!r}. Columns: {columns}.")
    label = _find_label(table.drop(columns=drop), label)
    notes = []
    if unlabelled := table[label].isna().sum():
        notes.append(f"{unlabelled} records have no class, and are left out.")
    table = table[table[label].notna()].reset_index(drop=True)
    y, names = pd.factorize(table[label], sort=True)
    if not 2 <= len(names) <= MOST_CLASSES:
        raise ValueError(f"The class {label!r} needs 2 to {MOST_CLASSES} values, not {len(names)}.")
    if len(table) > MOST_RECORDS:
        raise ValueError(f"The study takes up to {MOST_RECORDS:,} records, not {len(table):,}.")
    dataset = prepare(table.drop(columns=[*drop, label]), missing=missing)
    X, features = dataset.values[:, dataset.sensors], list(dataset.columns[dataset.sensors])
    if len(features) < 2:
        raise ValueError("The outburst study needs at least two numeric features that vary.")
    if unused := [str(name) for name in table.columns if name not in (*features, *drop, label)]:
        notes.append(
            f"Left out {', '.join(map(repr, unused))}: features must be numbers that vary."
        )
    if not np.isnan(X).any():
        notes.append(_make_gaps(X, y, np.random.default_rng(seed)))
    classes = list(map(_class_name, names))
    records = Records(X, y, list(map(str, features)), classes, str(label), dataset.notes + notes)
    for name, count in zip(
        classes, np.bincount(y[records.complete], minlength=len(names)), strict=True
    ):
        if count < 2:
            raise ValueError(
                f"Class {name!r} has {count} complete records, and the study needs two: one to "
                "train on and one to test. Merge rare classes, or drop a feature with many gaps."
            )
    return records
