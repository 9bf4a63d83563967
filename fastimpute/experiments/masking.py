"""Seeded masks of one kind and rate for one table, drawn from a pattern or given by the user."""

import math
import zlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from fastimpute.experiments import specs
from fastimpute.experiments.patterns import PATTERNS, Gaps, Pattern, as_gaps
from fastimpute.experiments.preparation import KEPT_READINGS, Dataset
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.options import check_count

# The log-odds of loss between a column's lowest and highest value.
_LOG_ODDS = {"mar": 4.0, "mnar": 20.0}
# "A few" sensors are a tenth of them, or as many as keep each one's loss to about this share.
_FEW_SHARE = 0.1
_FEW_LOSS = 0.4


def check_rate(rate: Any) -> None:
    specs.check_share("A rate", rate, "0.1 for 10%")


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
    by_site = table if sites is None else table.groupby(sites)
    ranks = by_site.rank(pct=True, ascending=gaps.side == "high")
    return _LOG_ODDS[gaps.mechanism] * ranks.fillna(0.5).to_numpy()


def _pattern_of(dataset: Dataset, gaps: Gaps) -> tuple[Ints, Pattern]:
    """The sensors that may lose readings, and the pattern on them."""
    sensors = dataset.sensors
    log_odds = None
    if gaps.mechanism == "mar":
        given = _given_column(dataset, gaps.given)
        sensors = sensors[sensors != given]
        if not len(sensors):
            raise ValueError("that needs another column beside the one that is hidden")
        log_odds = _log_odds(dataset.values[:, [given]], dataset.sites, gaps).repeat(
            len(sensors), 1
        )
    elif gaps.mechanism == "mnar":
        log_odds = _log_odds(dataset.values[:, sensors], dataset.sites, gaps)
    observed = dataset.readings[:, sensors]
    most = int(observed.sum(axis=0).max())
    longest = min(10, max(most // 8, 1))
    length = gaps.length or (min(3, longest), longest)
    if length[1] > most - KEPT_READINGS:
        limit = f"sensors with at most {most:,} readings"
        raise ValueError(f"a run of {length[1]:,} is too long for {limit}")
    return sensors, PATTERNS[gaps.pattern](observed, log_odds, length, dataset.sites)


def _check_room(pattern: Pattern, cells: int, count: bool | int) -> None:
    if cells < (least := pattern.least()):
        raise ValueError(f"that is {cells} cells, and the pattern needs {least}; raise the rate")
    if not isinstance(count, bool) and count > len(pattern.capacity):
        raise ValueError(f"it has only {len(pattern.capacity)} sensors to concentrate in")
    room = np.sort(pattern.capacity)[::-1][: None if isinstance(count, bool) else count].sum()
    if cells > room:
        most = math.floor(1000 * room / pattern.counts.sum()) / 10
        raise ValueError(f"at most {most:g}% fits, since some readings must stay")


def _pattern_masks(dataset: Dataset, gaps: Gaps, rate: float) -> Callable[[Generator], Bools]:
    """A function that hides `rate` of the sensors' readings. An impossible rate raises here."""
    check_rate(rate)
    count = gaps.concentrate
    try:
        sensors, pattern = _pattern_of(dataset, gaps)
        _check_room(pattern, cells := round(rate * int(pattern.counts.sum())), count)
    except ValueError as error:
        request = f"{100 * rate:g}% of {dataset.name!r} as {gaps.label}"
        raise ValueError(f"Cannot hide {request}: {error}.") from None
    capacity = pattern.capacity

    def draw(rng: Generator) -> Bools:
        order = rng.permutation(len(sensors))
        if count is True:
            few = math.ceil(len(order) * max(_FEW_SHARE, rate / _FEW_LOSS) - 1e-9)
            order = order[: max(few, capacity[order].cumsum().searchsorted(cells) + 1)]
        elif count:
            if capacity[order[:count]].sum() < cells:
                order = order[np.argsort(-capacity[order], kind="stable")]
            order = order[:count]
        pattern.draw(marked := np.zeros(pattern.observed.shape, bool), order, cells, rng)
        hidden = np.zeros(dataset.values.shape, bool)
        hidden[:, sensors] = marked
        return hidden

    return draw


def _check_has_plain_layout(table: Any) -> None:
    if hasattr(table, "dims"):
        raise ValueError("A mask of cells needs an array or a frame; convert the xarray object")


class CustomGaps(NamedTuple):
    """`mask` is a function of (table, rate, rng), or an array that marks the cells to hide."""

    label: str
    mask: Any


def _is_mask(given: Any) -> bool:
    holds_bools = getattr(getattr(given, "dtype", None), "kind", "") == "b"
    return callable(given) or holds_bools or len(getattr(given, "shape", ())) > 1


def names_custom_mask(spec: Any) -> bool:
    return specs.is_importable_spec(spec) and spec.partition(":")[0].strip().lower() not in PATTERNS


def _read_pattern(name: str, given: Any) -> Gaps | CustomGaps:
    pattern = specs.import_spec(given, "mask") if names_custom_mask(given) else given
    return CustomGaps(name, pattern) if _is_mask(pattern) else as_gaps(pattern)


def read_patterns(given: Any) -> list[Gaps | CustomGaps]:
    is_named = isinstance(given, Mapping) and all(map(_is_mask, given.values()))
    if not is_named:
        listed = [given] if _is_mask(given) else specs.as_list(given)
        given = [("mask", one) if _is_mask(one) and not callable(one) else one for one in listed]
    patterns = [_read_pattern(*pair) for pair in specs.named(given)]
    specs.check_distinct("pattern", [gaps.label for gaps in patterns])
    return patterns


def _as_bools(mask: Any, table: Any) -> Bools:
    """A frame is matched to a frame by its labels, and hides nothing where it has none."""
    _check_has_plain_layout(table)
    if isinstance(mask, pd.DataFrame) and isinstance(table, pd.DataFrame):
        mask = mask.reindex(table.index, columns=table.columns, fill_value=False)
    cells = np.asarray(mask)
    if cells.shape != np.shape(table):
        raise ValueError(f"it has shape {cells.shape}, and the table {np.shape(table)}")
    if cells.dtype.kind != "b" and not np.isin(cells, (0, 1)).all():
        raise ValueError("it must hold only True, for a cell to hide, and False")
    return cells.astype(bool)


class Case(NamedTuple):
    """One kind of mask on one table. A fixed mask is in the layout of `dataset.values`."""

    dataset: Dataset
    gaps: Gaps | CustomGaps
    rate: float
    seed: int

    @property
    def label(self) -> tuple[str, str, float]:
        return self.dataset.name, self.gaps.label, self.rate

    def _draw_custom(self, rng: Generator) -> Bools:
        """Of the cells that the user marks, only the sensors' readings are hidden."""
        dataset = self.dataset
        if callable(mask := self.gaps.mask):  # type: ignore[union-attr]
            table = dataset.without(False)
            with specs.user_code(f"Cannot use the mask {self.gaps.label!r} on {dataset.name!r}"):
                mask = _as_bools(mask(table, self.rate, rng), table).reshape(dataset.values.shape)
        return np.asarray(mask & dataset.readings)

    def masks(self) -> Callable[[int], tuple[Bools, int]]:
        """A function from a run's number to its hidden cells and a seed for the methods."""
        dataset, gaps, rate, seed = self
        draw = _pattern_masks(dataset, gaps, rate) if isinstance(gaps, Gaps) else self._draw_custom
        # The seed depends on names, not on positions, so adding a case changes no other's masks.
        name = f"{list(map(str, dataset.columns))} {gaps.label} {float(rate)!r}"

        def mask_of(run: int) -> tuple[Bools, int]:
            rng = np.random.default_rng([seed, zlib.crc32(name.encode()), run])
            return draw(rng), int(rng.integers(2**31))

        return mask_of


def is_fixed(gaps: Gaps | CustomGaps) -> bool:
    return isinstance(gaps, CustomGaps) and not callable(gaps.mask)


def cases_of(table: Any, dataset: Dataset, gaps: Any, rates: list[float], seed: int) -> list[Case]:
    """A case for each rate, which must be feasible. A fixed mask of `table` has one rate."""
    if is_fixed(gaps):
        with specs.user_code(f"Cannot use the mask {gaps.label!r} on {dataset.name!r}"):
            given = _as_bools(gaps.mask, table).reshape(dataset.shape)[:, dataset.places]
        hidden = np.zeros_like(dataset.readings)
        rows, columns = np.nonzero(given)
        hidden[rows if dataset.rows is None else dataset.rows[rows], columns] = True
        rates = [float(f"{hidden[dataset.readings].mean():.3g}")]
        gaps = gaps._replace(mask=hidden)
    cases = [Case(dataset, gaps, rate, seed) for rate in rates]
    for masks in map(Case.masks, cases):
        if isinstance(gaps, CustomGaps) and not masks(0)[0].any():
            raise ValueError(f"The mask {gaps.label!r} hides no reading of {dataset.name!r}.")
    return cases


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
    _check_has_plain_layout(table)
    dataset = Dataset(table, drivers=drivers, hide=hide, **description)
    hidden, _ = Case(dataset, as_gaps(pattern), rate, seed).masks()(run)
    mask = np.zeros(dataset.shape, bool)
    mask[:, dataset.places] = hidden if dataset.rows is None else hidden[dataset.rows]
    return mask.reshape(np.shape(table))
