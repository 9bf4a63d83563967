"""Fills are scored in the table's units: a pipeline's scaling is undone, and any other refused."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from fastimpute.experiments.dataset import Dataset
from fastimpute.experiments.encoding import read_output
from fastimpute.kernels.policy import Bools, Floats

# In standard deviations: readings that move by less were kept, and by more, not just smoothed.
_UNMOVED, _MOST_MOVED = 1e-4, 0.5


def _movement(values: Floats, dataset: Dataset, hidden: Bools) -> float:
    """How far the readings that the method saw have moved, on average."""
    sensors = dataset.sensors[dataset.sensors < len(dataset.columns)]
    moved = np.abs(values - dataset.values)[:, sensors] / dataset.spread[sensors]
    moved = moved[~hidden[:, sensors] & ~np.isnan(moved)]
    return float(moved.mean()) if len(moved) else 0.0


def _steps(pipeline: Pipeline) -> Iterator[Any]:
    for _, step in pipeline.steps:
        yield from _steps(step) if isinstance(step, Pipeline) else [step]


def _invert_steps(pipeline: Pipeline, output: Any) -> Any:
    for step in reversed(list(_steps(pipeline))):
        # SimpleImputer's inverse would put the gaps back.
        if hasattr(step, "inverse_transform") and not isinstance(step, SimpleImputer):
            output = step.inverse_transform(output)
    return output


def _invert_linearly(values: Floats, dataset: Dataset, hidden: Bools) -> Floats:
    """Undo a scaler that has no inverse, as in a ColumnTransformer, from the readings it scaled."""
    values = values.copy()
    for j in range(len(dataset.columns)):
        seen = ~hidden[:, j] & np.isfinite(values[:, j] + dataset.values[:, j])
        scaled, readings = values[seen, j], dataset.values[seen, j]
        if len(scaled) > 2 and scaled.std() > 0:
            line = (values[:, j] - scaled.mean()) / scaled.std() * readings.std() + readings.mean()
            if np.abs(line[seen] - readings).max() <= _UNMOVED * dataset.spread[j]:
                values[:, j] = line
    return values


def in_table_units(
    output: Any, imputer: Any, dataset: Dataset, hidden: Bools, *, labels: bool
) -> Floats:
    """Read the `output` of a fitted foreign `imputer`, which must keep the readings it saw."""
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
