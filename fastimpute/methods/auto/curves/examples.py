"""Gaps as the trees see them: real ones, and readings that are treated as if they lay in one."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.methods.auto.curves.surroundings import Surroundings

_FAR = 1e4  # steps, which stand for no reading on that side
_FEWEST, _MOST = 4000, 10_000
_COPIED = 0.5  # the share that copy a real gap's distances and lost inputs
_POINTS, _LONGEST, _BLACKOUTS = 0.25, 500, 0.1


class GapCells(NamedTuple):
    """`rows` is (3, cells): each cell's own, and those of the readings before and after it.

    Past an end of the record, the one reading stands for both. `lost` is (inputs, cells).
    """

    rows: Ints
    back: Floats
    ahead: Floats
    lost: Bools

    @property
    def reach(self) -> Floats:
        """The harmonic mean of the two distances."""
        return 2 * self.back * self.ahead / (self.back + self.ahead)

    def line(self, series: np.ndarray) -> Floats:
        """Between the two ends, for one series or for several (series, rows)."""
        return self.between(series.take(self.rows[1], axis=-1), series.take(self.rows[2], axis=-1))

    def between(self, start: np.ndarray, end: np.ndarray) -> Floats:
        return np.asarray(start + self.back / (self.back + self.ahead) * (end - start))


def _cells(t: Floats, read: Ints, rows: Ints, last: Ints, first: Ints, lost: Bools) -> GapCells:
    """The ends are the `read` rows at these places, which may lie outside it."""
    has_before, has_after = last >= 0, first < len(read)
    before, after = read.take(last, mode="clip"), read.take(first, mode="clip")
    before, after = np.where(has_before, before, after), np.where(has_after, after, before)
    back = np.where(has_before, np.minimum(t[rows] - t[before], _FAR), _FAR)
    ahead = np.where(has_after, np.minimum(t[after] - t[rows], _FAR), _FAR)
    return GapCells(np.array([rows, before, after]), back, ahead, lost)


def real_gaps(around: Surroundings, j: int, columns: Ints, rows: Ints) -> GapCells:
    """For these `rows` in the gaps of column j, which has a reading."""
    missing = around.table.missing
    read = np.flatnonzero(~missing[:, j])
    first = np.searchsorted(read, rows)
    return _cells(around.t, read, rows, first - 1, first, missing[rows].T[columns])


def made_up_gaps(around: Surroundings, j: int, columns: Ints, rng: np.random.Generator) -> GapCells:
    """Readings of column j, each with a gap of its own around it, and some inputs lost as well."""
    missing = around.table.missing
    read, gaps = np.flatnonzero(~missing[:, j]), np.flatnonzero(missing[:, j])
    count = int(np.clip(len(read), _FEWEST, _MOST))
    # In order, so that the lookups that follow stay in the cache.
    places, draws = np.arange(count) * len(read) // count, rng.random((4, count))
    length = (min(_LONGEST, len(read) / 4) ** ((draws[0] - _POINTS) / (1 - _POINTS)).clip(0)) // 1
    back = 1 + (draws[1] * length).astype(np.int64)
    ahead = length.astype(np.int64) + 1 - back
    lost = np.tile((draws[2] < _BLACKOUTS) & (length < 24), (len(columns), 1))
    lost &= ~around.table.is_driver[columns, None]
    copies = np.flatnonzero(draws[3] < _COPIED * min(len(gaps) / 100, 1))
    if len(copies):
        real = real_gaps(around, j, columns, rng.choice(gaps, len(copies)))
        spacing = np.median(np.diff(around.t[read]))
        for own, distance in ((back, real.back), (ahead, real.ahead)):
            own[copies] = np.clip(np.rint(distance / spacing), 1, len(read) // 4)
        lost[:, copies] = real.lost
    rows = read[places]
    return _cells(
        around.t, read, rows, places - back, places + ahead, lost | missing[rows].T[columns]
    )
