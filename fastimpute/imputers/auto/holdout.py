"""Readings to hide for validation: copies of the table's own gaps, and gaps of every other kind."""

import numpy as np

from fastimpute.imputers.auto.panel import bursts
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.threads import over_rows

_MOST_HIDDEN = 0.4  # of a column's readings


def validation_rows(values: Floats) -> Ints:
    """All rows, or a few long windows of a large table."""
    wanted = int(np.clip(2**19 // values.shape[1], 2048, 12_000))
    missing = np.empty(values.shape, bool)
    over_rows(lambda rows: np.isnan(values[rows], out=missing[rows]), values.shape)
    return bursts(missing.T, wanted, count=4, fewest=64)


def fold_count(missing: Bools) -> int:
    """Few readings need more folds for the same evidence, and their folds are cheap."""
    readings = np.count_nonzero(~missing)
    return 1 if readings > 60_000 else 2 if readings > 8000 else 3 if readings > 1500 else 4


def _runs(
    rng: np.random.Generator, shape: tuple[int, int], share: float, low: float, high: float
) -> Bools:
    """Runs of log-uniform length that cover about `share` of each column, on average."""
    rows, columns = shape
    high = max(high, low + 1)
    mean_length = (high - low) / np.log(high / low)
    count = int(share * rows * columns / mean_length + rng.random())
    lengths = np.exp(rng.uniform(np.log(low), np.log(high), count)).astype(np.int64)
    # Each column gets its turn, and a run may reach past either end of the record.
    owners = rng.permutation(columns)[np.arange(count) % columns]
    starts = rng.integers(-lengths // 2, rows - lengths // 2)
    edges = np.zeros((rows + 1, columns), np.int16)
    np.add.at(edges, (starts.clip(0), owners), 1)
    np.add.at(edges, ((starts + lengths).clip(0, rows), owners), -1)
    return np.asarray(np.cumsum(edges[:-1], axis=0, dtype=np.int16) > 0)


def _copied(missing: Bools, rng: np.random.Generator, share: float) -> Bools:
    """The real gaps, moved along the rows and kept in enough windows to hide about `share`."""
    rows = len(missing)
    moved = np.roll(missing, rng.integers(rows // 8, rows - rows // 8), axis=0)
    heavy = np.quantile(missing.mean(axis=0), 0.75)
    window = max(rows // 40, 1)
    kept = rng.random(-(-rows // window)) * heavy < share
    return np.asarray(moved & np.repeat(kept, window)[:rows, None])


def hide(missing: Bools, is_driver: Bools, in_order: bool, rng: np.random.Generator) -> Bools:
    """Choose the readings of one fold. Gaps of every kind prepare the model for later rows."""
    rows = len(missing)
    points = rng.random(missing.shape)
    hidden = _copied(missing, rng, 0.06) | (points < (0.04 if in_order else 0.1))
    if in_order:
        hidden |= _runs(rng, missing.shape, 0.04, 2, min(60, rows / 8))
        hidden |= _runs(rng, missing.shape, 0.06, max(rows / 40, 2), rows / 7)
        hidden |= _runs(rng, (rows, 1), 0.025, 1, min(24, rows / 12)) & ~is_driver
    hidden &= ~missing
    readings = np.count_nonzero(~missing, axis=0)
    crowded = np.count_nonzero(hidden, axis=0) > _MOST_HIDDEN * readings
    hidden[:, crowded] &= points[:, crowded] < 0.2
    hidden[:, np.count_nonzero(hidden, axis=0) > readings - 3] = False
    return hidden
