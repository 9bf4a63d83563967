"""Readings to hide for validation: copies of the table's own gaps, and gaps of every other kind."""

import numpy as np

from fastimpute.kernels.policy import Bools
from fastimpute.methods.auto import tuning
from fastimpute.tables.masks import shift_gaps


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
    hidden, firsts = np.zeros(shape, bool), np.maximum(starts, 0).tolist()
    for j, first, stop in zip(owners.tolist(), firsts, (starts + lengths).tolist(), strict=True):
        hidden[first:stop, j] = True
    return hidden


def _copied(missing: Bools, rng: np.random.Generator) -> Bools:
    """The real gaps, moved along the rows and kept in enough windows to hide the share COPIED."""
    rows = len(missing)
    shift = rng.integers(rows // 8, rows - rows // 8)
    heavy = np.sort(missing.mean(axis=0))[3 * missing.shape[1] // 4]
    window = max(rows // tuning.COPIED_WINDOWS, 1)
    kept = rng.random(-(-rows // window)) * heavy < tuning.COPIED
    return shift_gaps(missing, shift, np.repeat(kept, window)[:rows, None])


def hide(missing: Bools, is_driver: Bools, ordered: bool, rng: np.random.Generator) -> Bools:
    """Choose the readings of one fold. Gaps of every kind prepare the model for later rows."""
    rows, points = len(missing), rng.random(missing.shape)
    hidden = _copied(missing, rng) | (
        points < (tuning.POINTS if ordered else tuning.UNORDERED_POINTS)
    )
    if ordered:
        shortest, longest = (share * rows for share in tuning.OUTAGE_LENGTHS)
        hidden |= _runs(rng, missing.shape, tuning.RUNS, 2, min(tuning.LONGEST_RUN, longest))
        hidden |= _runs(rng, missing.shape, tuning.OUTAGES, max(shortest, 2), longest)
        longest = min(tuning.LONGEST_BLACKOUT, longest / 2)
        hidden |= _runs(rng, (rows, 1), tuning.BLACKOUTS, 1, longest) & ~is_driver
    hidden &= ~missing
    readings = rows - missing.sum(axis=0)
    crowded = hidden.sum(axis=0) > tuning.MOST_HIDDEN * readings
    hidden[:, crowded] &= points[:, crowded] < tuning.MOST_HIDDEN / 2
    hidden[:, hidden.sum(axis=0) > readings - 3] = False
    return hidden
