"""Seeded masks of one kind and rate, for one table."""

import math
import zlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.experiments.patterns import PATTERNS, Gaps, Generator, Pattern, Readings, as_gaps
from fastimpute.experiments.preparation import KEPT_READINGS, Dataset, prepare
from fastimpute.experiments.specs import (
    as_list,
    check_distinct,
    import_spec,
    is_importable_spec,
    is_named,
    name_of,
)
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.lazy import lookup
from fastimpute.options import check_count

# The log-odds of loss between a column's lowest and highest value.
_LOG_ODDS = {"mar": 4.0, "mnar": 20.0}
# "A few" sensors are a tenth of them, or as many as keep each one's loss to about this share.
_FEW_SHARE, _FEW_LOSS = 0.1, 0.4


def check_rate(rate: Any) -> None:
    if not isinstance(rate, Real) or not 0 < float(rate) < 1:
        raise ValueError(f"A rate must lie between 0 and 1, like 0.1 for 10%, not {rate!r}.")


def _given_column(dataset: Dataset, given: Hashable) -> int:
    if given is None:
        numeric = [name for name in dataset.drivers if name in dataset.columns]
        return dataset.columns.get_loc(numeric[0]) if numeric else int(dataset.sensors[0])
    names = list(map(str, dataset.columns))
    if str(given) not in names:
        raise ValueError(f"it has no numeric column {given!r}")
    return names.index(str(given))


def _log_odds(values: Floats, sites: Ints | None, gaps: Gaps) -> Floats:
    table = pd.DataFrame(values)
    ranks = (table if sites is None else table.groupby(sites)).rank(
        pct=True, ascending=gaps.side == "high"
    )
    return _LOG_ODDS[gaps.mechanism] * ranks.fillna(0.5).to_numpy()


def case_seed(dataset: Dataset, label: str, rate: float, seed: int) -> list[int]:
    """No position in a list enters the seed, so adding a case changes no other's masks."""
    case = f"{list(map(str, dataset.columns))} {label} {float(rate)!r}"
    return [seed, zlib.crc32(case.encode())]


class Masks:
    """Draws masks that hide `rate` of the sensors' readings. What is impossible fails here."""

    def __init__(self, dataset: Dataset, gaps: Gaps, rate: float, seed: int) -> None:
        check_rate(rate)
        self._shape, self._gaps, self._rate = dataset.values.shape, gaps, rate
        try:
            self._sensors, self._pattern = self._set_up(dataset)
            self.cells = round(rate * int(self._pattern.readings.counts.sum()))
            self._check_room()
        except ValueError as error:
            raise ValueError(
                f"Cannot hide {100 * rate:g}% of {dataset.name!r} as {gaps.label}: {error}."
            ) from None
        self._seed = case_seed(dataset, gaps.label, rate, seed)

    def _set_up(self, dataset: Dataset) -> tuple[Ints, Pattern]:
        gaps, sensors, log_odds = self._gaps, dataset.sensors, None
        if gaps.mechanism == "mar":
            given = _given_column(dataset, gaps.given)
            sensors = sensors[sensors != given]
            if not len(sensors):
                raise ValueError("that needs another column beside the one that is hidden")
            log_odds = _log_odds(dataset.values[:, [given]], dataset.sites, gaps)
            log_odds = np.broadcast_to(log_odds, (len(log_odds), len(sensors)))
        elif gaps.mechanism == "mnar":
            log_odds = _log_odds(dataset.values[:, sensors], dataset.sites, gaps)
        observed = dataset.readings[:, sensors]
        counts = observed.sum(axis=0)
        most = int(counts.max())
        longest = min(10, max(most // 8, 1))
        length = gaps.length or (min(3, longest), longest)
        if length[1] > most - KEPT_READINGS:
            raise ValueError(
                f"a run of {length[1]:,} is too long for sensors with at most {most:,} readings"
            )
        readings = Readings(
            observed, list(map(np.flatnonzero, observed.T)), counts, log_odds, length, dataset.sites
        )
        return sensors, lookup(PATTERNS, gaps.pattern, "pattern")(readings)

    def _check_room(self) -> None:
        pattern, count = self._pattern, self._gaps.concentrate
        if self.cells < pattern.least():
            raise ValueError(
                f"that is {self.cells} cells, and the pattern needs {pattern.least()}; "
                "raise the rate"
            )
        if not isinstance(count, bool) and count > len(self._sensors):
            raise ValueError(f"it has only {len(self._sensors)} sensors to concentrate in")
        room = np.sort(pattern.capacity)[::-1][: None if isinstance(count, bool) else count].sum()
        if self.cells > room:
            most = math.floor(1000 * room / pattern.readings.counts.sum()) / 10
            raise ValueError(f"at most {most:g}% fits, since some readings must stay")

    def _choose(self, rng: Generator) -> Ints:
        capacity, count = self._pattern.capacity, self._gaps.concentrate
        order = rng.permutation(len(capacity))
        if count is False:
            return order
        if count is True:
            few = math.ceil(len(order) * max(_FEW_SHARE, self._rate / _FEW_LOSS) - 1e-9)
            return order[: max(few, capacity[order].cumsum().searchsorted(self.cells) + 1)]
        if capacity[order[:count]].sum() < self.cells:
            order = order[np.argsort(-capacity[order], kind="stable")]
        return order[:count]

    def draw(self, run: int) -> tuple[Bools, int]:
        """The hidden cells of a run, and a seed for the methods that fill them."""
        rng = np.random.default_rng([*self._seed, run])
        marked = np.zeros(self._pattern.readings.observed.shape, bool)
        self._pattern.draw(marked, self._choose(rng), self.cells, rng)
        hidden = np.zeros(self._shape, bool)
        hidden[:, self._sensors] = marked
        return hidden, int(rng.integers(2**31))


def check_has_plain_layout(table: Any) -> None:
    if hasattr(table, "dims"):
        raise ValueError("A mask of cells needs an array or a frame; convert the xarray object")


def make_mask(
    table: Any,
    pattern: Gaps | str = "points",
    rate: float = 0.1,
    *,
    seed: int = 0,
    run: int = 0,
    drivers: Sequence[Hashable] = (),
    hide: Sequence[Hashable] = (),
    **description: Any,
) -> Bools:
    """The cells that `compare` hides in one run, as an array of the table's shape.

    `description` takes `missing`, `kinds`, `ordered`, `groups` and `axis`, as `compare` does.

    >>> from fastimpute.samples import fibre
    >>> int(make_mask(fibre(), "runs:length=3-5", 0.2).sum())
    152
    """
    check_count("seed", seed, 0)
    check_has_plain_layout(table)
    dataset = prepare(table, drivers=as_list(drivers), hide=as_list(hide), **description)
    hidden, _ = Masks(dataset, as_gaps(pattern), rate, seed).draw(run)
    mask = np.zeros(dataset.shape, bool)
    mask[:, dataset.places] = hidden if dataset.rows is None else hidden[dataset.rows]
    return mask.reshape(np.shape(table))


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
