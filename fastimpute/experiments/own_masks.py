"""The user's own masks: a fixed array of the cells to hide, or a function that draws one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.experiments.dataset import Dataset
from fastimpute.experiments.gaps import PATTERNS, Gaps, as_gaps
from fastimpute.experiments.masks import case_seed, check_has_plain_layout
from fastimpute.experiments.specs import (
    as_list,
    check_distinct,
    import_spec,
    is_importable_spec,
    is_named,
    name_of,
)
from fastimpute.kernels.policy import Bools


@dataclass(frozen=True, eq=False)
class OwnGaps:
    """`mask` is a function of (table, rate, rng), or an array that marks the cells to hide."""

    label: str
    mask: Any

    @property
    def is_fixed(self) -> bool:
        return not callable(self.mask)


def _is_mask(given: Any) -> bool:
    holds_bools = getattr(getattr(given, "dtype", None), "kind", "") == "b"
    return callable(given) or holds_bools or len(getattr(given, "shape", ())) > 1


def names_own_mask(spec: Any) -> bool:
    return is_importable_spec(spec) and spec.partition(":")[0].strip().lower() not in PATTERNS


def _read_pattern(given: Any) -> Gaps | OwnGaps:
    name, pattern = given if is_named(given) else (None, given)
    if names_own_mask(pattern):
        name, pattern = name or pattern, import_spec(pattern, "mask")
    if not _is_mask(pattern):
        return as_gaps(given)
    return OwnGaps(str(name or (callable(pattern) and name_of(pattern)) or "mask"), pattern)


def read_patterns(given: Any) -> list[Gaps | OwnGaps]:
    if isinstance(given, Mapping) and all(map(_is_mask, given.values())):
        given = given.items()
    patterns = list(map(_read_pattern, [given] if _is_mask(given) else as_list(given)))
    check_distinct("pattern", [gaps.label for gaps in patterns])
    return patterns


def _as_bools(mask: Any, table: Any) -> Bools:
    """A frame is matched to a frame by its labels, and hides nothing where it has none."""
    if isinstance(mask, pd.DataFrame) and isinstance(table, pd.DataFrame):
        mask = mask.reindex(table.index, columns=table.columns, fill_value=False)
    cells = np.asarray(mask)
    if cells.shape != np.shape(table):
        raise ValueError(f"it has shape {cells.shape}, and the table {np.shape(table)}")
    if cells.dtype.kind != "b" and not np.isin(cells, (0, 1)).all():
        raise ValueError("it must hold only True, for a cell to hide, and False")
    return cells.astype(bool)


def _sensor_readings(dataset: Dataset) -> Bools:
    readings = np.zeros(dataset.values.shape, bool)
    readings[:, dataset.sensors] = dataset.readings[:, dataset.sensors]
    return readings


def _refusal(gaps: OwnGaps, dataset: Dataset, cause: object) -> ValueError:
    return ValueError(f"Cannot use the mask {gaps.label!r} on {dataset.name!r}: {cause}.")


def bind_fixed_mask(gaps: OwnGaps, table: Any, dataset: Dataset) -> tuple[OwnGaps, float]:
    """A mask of the `table` as given, in the layout of `dataset.values`, and its rate."""
    try:
        check_has_plain_layout(table)
        given = _as_bools(gaps.mask, table).reshape(dataset.shape)[:, dataset.places]
    except ValueError as error:
        raise _refusal(gaps, dataset, error) from None
    hidden, readings = np.zeros(dataset.values.shape, bool), _sensor_readings(dataset)
    rows, columns = np.nonzero(given)
    hidden[rows if dataset.rows is None else dataset.rows[rows], columns] = True
    hidden &= readings
    if not hidden.any():
        raise _refusal(gaps, dataset, "it hides no reading of a sensor")
    return OwnGaps(gaps.label, hidden), float(f"{hidden.sum() / readings.sum():.3g}")


class OwnMasks:
    """Draws as `Masks` does. Of the cells that the user marks, it hides the sensors' readings."""

    def __init__(self, dataset: Dataset, gaps: OwnGaps, rate: float, seed: int) -> None:
        self._dataset, self._gaps, self._rate = dataset, gaps, rate
        self._readings = _sensor_readings(dataset)
        self._seed = case_seed(dataset, gaps.label, rate, seed)

    def draw(self, run: int) -> tuple[Bools, int]:
        rng, gaps = np.random.default_rng([*self._seed, run]), self._gaps
        if gaps.is_fixed:
            return gaps.mask, int(rng.integers(2**31))
        table = self._dataset.without(False)
        try:
            hidden = _as_bools(gaps.mask(table, self._rate, rng), table)
        except Exception as error:
            raise _refusal(gaps, self._dataset, f"{type(error).__name__}: {error}") from error
        return hidden.reshape(self._readings.shape) & self._readings, int(rng.integers(2**31))
