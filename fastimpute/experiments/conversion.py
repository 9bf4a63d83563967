"""Convert a table for a method that takes only numbers, and convert any method's output back.

Labels become indicator columns. Fills are scored in the table's units, so a pipeline's scaling is
undone, and any other change to the readings is refused.
"""

import contextlib
import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.experiments.preparation import Dataset, LabelColumn
from fastimpute.kernels.policy import Bools, Floats

_UNMOVED = 1e-4  # standard deviations by which readings may move and still count as kept
_MOST_MOVED = 0.5  # past this they were rescaled or reordered, not just smoothed


def _indicated(dataset: Dataset) -> list[LabelColumn]:
    return [*dataset.labels, *filter(None, [dataset.site_column])]


def with_indicators(values: Floats, dataset: Dataset) -> Floats:
    """Replace codes by a column of 0 and 1 for each label and site. A gap is a gap in all."""
    width = len(dataset.columns)
    parts = [values[:, :width]]
    coded: list[Any] = [*values[:, width:].T, dataset.sites]
    for column, codes in zip(_indicated(dataset), coded, strict=False):
        parts.append(np.where(np.isnan(codes)[:, None], np.nan, codes[:, None] == column.indicated))
    return np.hstack(parts)


def indicator_names(dataset: Dataset) -> list[Hashable]:
    """`column=label`, or numbers if the columns are numbered: scikit-learn refuses mixed names."""
    names = [
        f"{one.name}={label}" for one in _indicated(dataset) for label in one.labels[one.indicated]
    ]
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
    if not _indicated(dataset):
        return dataset.without(hidden)
    values = with_indicators(np.where(hidden, np.nan, dataset.values), dataset)
    names = pd.Index([*dataset.columns, *indicator_names(dataset)], tupleize_cols=False)
    return pd.DataFrame(values, dataset.index, names, copy=False)


def _floats(table: Any) -> Floats:
    if isinstance(table, pd.DataFrame):
        return table.to_numpy(np.float64)
    return np.ma.filled(np.asanyarray(table, np.float64), np.nan)


def _codes_of_labels(given: pd.DataFrame, dataset: Dataset) -> Floats:
    codes = np.empty(given.shape)
    for k, column in enumerate(dataset.labels):
        cells = given.iloc[:, k].astype(object)
        codes[:, k] = np.where(cells.isna(), np.nan, column.labels.get_indexer(cells))
    return codes


def _codes_of_indicators(given: pd.DataFrame, dataset: Dataset) -> Floats:
    """The label whose indicator is highest."""
    codes = np.full((len(given), len(dataset.labels)), np.nan)
    ends = np.cumsum([len(column.indicated) for column in dataset.labels])
    for k, part in enumerate(np.hsplit(_floats(given), ends)[:-1]):
        if part.shape[1]:
            best = dataset.labels[k].indicated[part.argmax(axis=1)]
            codes[:, k] = np.where(np.isnan(part).any(axis=1), np.nan, best)
    return codes


def _in_order(output: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """Restore the order of the rows, which a `groupby` in the method may have changed."""
    may_match = index.is_unique and output.index.names == index.names
    return output.reindex(index) if may_match and not output.index.equals(index) else output


def read_output(output: Any, dataset: Dataset, *, labels: bool) -> Floats:
    """A method's table in the layout of `dataset.values`, by name if it has the names.

    The method was given `labels`, or else indicators. It may return the numeric columns alone.
    """
    is_plain = isinstance(output, pd.DataFrame) and not _indicated(dataset)
    if is_plain and output.columns.equals(dataset.columns) and len(output) == len(dataset.values):
        return _floats(output)
    width = len(dataset.columns)
    others = dataset.names[width:] if labels else indicator_names(dataset)
    if np.ndim(output) == 3 and dataset.steps == np.shape(output)[1]:
        output = _floats(output).reshape(len(dataset.values), -1)
    if isinstance(output, pd.Series):
        output = output.to_frame()
    if isinstance(output, pd.DataFrame) and not output.columns.equals(dataset.columns):
        present = set(output.columns)
        if present.issuperset(dataset.columns):
            output = output[[*dataset.columns, *others * present.issuperset(others)]]
    if isinstance(output, pd.DataFrame) and dataset.sites is not None:
        output = _in_order(output, dataset.index)
    given = (len(dataset.values), width + len(others))
    if np.shape(output) not in (given, (given[0], width)):
        raise ValueError(f"it returned shape {np.shape(output)} for a table of {given}")
    if not others and not dataset.labels:
        return _floats(output)
    frame = pd.DataFrame(output)
    values = np.full(dataset.values.shape, np.nan)
    values[:, :width] = _floats(frame.iloc[:, :width])
    if frame.shape[1] > width and dataset.labels:
        decode = _codes_of_labels if labels else _codes_of_indicators
        values[:, width:] = decode(frame.iloc[:, width:], dataset)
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

    values = read_output(output, dataset, labels=labels)
    moved = _movement(values, dataset, hidden)
    if isinstance(imputer, Pipeline) and moved > 0:
        versions = [values]
        with contextlib.suppress(ValueError):  # a step that changed the columns
            versions.insert(0, read_output(_invert_steps(imputer, output), dataset, labels=labels))
        values = min(versions, key=lambda version: _movement(version, dataset, hidden))
        if _movement(values, dataset, hidden) > _UNMOVED:
            values = _invert_linearly(values, dataset, hidden)
        moved = _movement(values, dataset, hidden)
    if moved > _MOST_MOVED:
        raise ValueError("it changed the observed readings; undo any scaling or reordering")
    return values
