"""Convert a table for a method that takes only numbers, and convert any method's output back.

Labels become indicator columns. Fills are scored in the table's units, so a pipeline's scaling is
undone, and any other change to the readings is refused.
"""

import contextlib
import functools
import itertools
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.experiments.preparation import Dataset
from fastimpute.kernels.policy import Bools, Floats

_UNMOVED = 1e-4  # standard deviations by which readings may move and still count as kept
_MOST_MOVED = 0.5  # past this they were rescaled or reordered, not just smoothed


def with_indicators(values: Floats, dataset: Dataset) -> Floats:
    """Replace codes by a column of 0 and 1 for each label and site. A gap is a gap in all."""
    width = len(dataset.columns)
    parts = [values[:, :width]]
    coded: list[Any] = [*values[:, width:].T, dataset.sites]
    for column, codes in zip(dataset.indicated, coded, strict=False):
        parts.append(np.where(np.isnan(codes)[:, None], np.nan, codes[:, None] == column.indicated))
    return np.hstack(parts)


def indicator_names(dataset: Dataset) -> list[Hashable]:
    """`column=label`, or numbers if the columns are numbered: scikit-learn refuses mixed names."""
    names = [f"{one.name}={n}" for one in dataset.indicated for n in one.labels[one.indicated]]
    if not all(isinstance(name, str) for name in dataset.columns):
        free = (k for k in itertools.count(len(dataset.names)) if k not in dataset.names)
        return list(itertools.islice(free, len(names)))
    taken = dict.fromkeys(dataset.names)
    for name in names:
        while name in taken:
            name += "'"
        taken[name] = None
    return list(taken)[len(dataset.names) :]


def numeric_table(dataset: Dataset, hidden: Bools) -> Any:
    """As `Dataset.without`, with indicator columns in place of the labels."""
    if not dataset.indicated:
        return dataset.without(hidden)
    values = with_indicators(np.where(hidden, np.nan, dataset.values), dataset)
    names = pd.Index([*dataset.columns, *indicator_names(dataset)], tupleize_cols=False)
    return pd.DataFrame(values, dataset.index, names, copy=False)


def _floats(table: Any) -> Floats:
    if isinstance(table, pd.DataFrame):
        return table.to_numpy(np.float64)
    return np.ma.filled(np.asanyarray(table, np.float64), np.nan)


def _codes(given: pd.DataFrame, dataset: Dataset, labels: bool) -> Iterator[Floats]:
    """For each label column, the codes of the `labels` given, or else of the highest indicators."""
    ends = np.cumsum([0, *(len(column.indicated) for column in dataset.labels)])
    for k, column in enumerate(dataset.labels):
        if labels:
            cells = given.iloc[:, k].astype(object)
            yield np.where(cells.isna(), np.nan, column.labels.get_indexer(cells))
        elif len(column.indicated):
            part = _floats(given.iloc[:, ends[k] : ends[k + 1]])
            yield np.where(
                np.isnan(part).any(axis=1), np.nan, column.indicated[part.argmax(axis=1)]
            )
        else:
            yield np.full(len(given), np.nan)


def _in_order(output: pd.DataFrame, dataset: Dataset, others: list[Hashable]) -> pd.DataFrame:
    """Restore the order of the columns, and of the rows, which a `groupby` may have changed."""
    columns, index = dataset.columns, dataset.index
    if not output.columns.equals(columns) and (present := set(output.columns)).issuperset(columns):
        output = output[[*columns, *others * present.issuperset(others)]]
    may_match = dataset.sites is not None and index.is_unique and output.index.names == index.names
    return output.reindex(index) if may_match else output


def read_output(output: Any, dataset: Dataset, *, labels: bool) -> Floats:
    """A method's table in the layout of `dataset.values`, by name if it has the names.

    The method was given `labels`, or else indicators. It may return the numeric columns alone.
    """
    width = len(dataset.columns)
    others = dataset.names[width:] if labels or not dataset.indicated else indicator_names(dataset)
    if isinstance(output, pd.Series | pd.DataFrame):
        output = _in_order(output.to_frame() if output.ndim == 1 else output, dataset, others)
    elif np.ndim(output) == 3 and dataset.steps == np.shape(output)[1]:
        output = _floats(output).reshape(len(dataset.values), -1)
    given = (len(dataset.values), width + len(others))
    if np.shape(output) not in (given, (given[0], width)):
        raise ValueError(f"it returned shape {np.shape(output)} for a table of {given}")
    if not others and not dataset.labels:
        return _floats(output)
    frame = pd.DataFrame(output)
    values = np.full(dataset.values.shape, np.nan)
    values[:, :width] = _floats(frame.iloc[:, :width])
    if frame.shape[1] > width and dataset.labels:
        values[:, width:] = np.column_stack(list(_codes(frame.iloc[:, width:], dataset, labels)))
    return values


def _movement(values: Floats, dataset: Dataset, hidden: Bools) -> float:
    """How far the readings that the method saw have moved, on average."""
    sensors = dataset.sensors[dataset.sensors < len(dataset.columns)]
    moved = np.abs(values - dataset.values)[:, sensors] / dataset.spread[sensors]
    moved = moved[~hidden[:, sensors] & ~np.isnan(moved)]
    return float(moved.mean()) if len(moved) else 0.0


def _invert_steps(step: Any, output: Any) -> Any:
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import Pipeline

    if isinstance(step, Pipeline):
        for _, inner in reversed(step.steps):
            output = _invert_steps(inner, output)
    # SimpleImputer's inverse would put the gaps back.
    elif hasattr(step, "inverse_transform") and not isinstance(step, SimpleImputer):
        output = step.inverse_transform(output)
    return output


def _invert_linearly(values: Floats, dataset: Dataset, hidden: Bools) -> Floats:
    """Undo a scaler that has no inverse, as in a ColumnTransformer, from the readings it scaled."""
    values = values.copy()
    for j in range(len(dataset.columns)):
        seen = ~hidden[:, j] & np.isfinite(values[:, j] + dataset.values[:, j])
        scaled = values[seen, j]
        readings = dataset.values[seen, j]
        if len(scaled) > 2 and scaled.std() > 0:
            line = (values[:, j] - scaled.mean()) / scaled.std() * readings.std() + readings.mean()
            if np.abs(line[seen] - readings).max() <= _UNMOVED * dataset.spread[j]:
                values[:, j] = line
    return values


def in_table_units(
    output: Any, imputer: Any, dataset: Dataset, hidden: Bools, *, labels: bool
) -> Floats:
    """Read the `output` of a fitted foreign `imputer`, which must keep the readings it saw."""
    from sklearn.pipeline import Pipeline

    movement = functools.partial(_movement, dataset=dataset, hidden=hidden)
    values = read_output(output, dataset, labels=labels)
    if isinstance(imputer, Pipeline) and movement(values) > 0:
        with contextlib.suppress(ValueError):  # a step that changed the columns
            inverted = read_output(_invert_steps(imputer, output), dataset, labels=labels)
            values = min(inverted, values, key=movement)
        if movement(values) > _UNMOVED:
            values = _invert_linearly(values, dataset, hidden)
    if movement(values) > _MOST_MOVED:
        raise ValueError("it changed the observed readings; undo any scaling or reordering")
    return values
