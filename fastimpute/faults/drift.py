"""A sensor that followed its neighbours, and then moved steadily away from them.

The means y of blocks of rows are fitted as c + b·x + g·ramp, where x are the neighbours' means and
the ramp rises from 0 to 1 between two blocks. A drift is a ramp that leaves little unexplained.
"""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.sensor import SMOOTH, Fault, Readings, Sensor
from fastimpute.kernels.faults.contrasts import block_means
from fastimpute.kernels.faults.thresholds import Thresholds
from fastimpute.kernels.policy import Floats, Ints

NAME = "drift"
BLOCKS = 48
FEWEST_ROWS = 2 * BLOCKS
_RELATED = 0.4  # the correlation from which a neighbour is one to drift from
_BETTER = 6.0  # times the squared residual that the ramp must leave
_MATERIAL = 0.5  # SDs of the means; a smaller drift may be a curved relation
_SIZE = 9.0  # SDs of the residual
_SPANS = np.array(
    [(a, b) for a in range(10, 44, 2) for b in (a + 6, a + 12, a + 22, BLOCKS) if b <= BLOCKS]
)
_RAMPS = np.clip((np.arange(BLOCKS)[:, None] + 0.5 - _SPANS[:, 0]) / np.ptp(_SPANS, axis=1), 0, 1)


def means_of(sensor: Sensor) -> Floats:
    block_means(sensor.y, sensor.rows, len(sensor.table.values) / BLOCKS, means := np.empty(BLOCKS))
    return means


def drifts(table: Readings, usual: Thresholds, means: Floats) -> Iterator[Fault]:
    """`means` (columns, blocks) are of readings without their other faults."""
    read = np.count_nonzero(~np.isnan(means), axis=1) >= 0.7 * BLOCKS
    related = (np.abs(usual.correlations[..., 1]) > _RELATED) & read[usual.neighbours]
    judged = np.flatnonzero(np.isin(table.kinds, SMOOTH) & read & related.any(axis=1))
    while len(judged):
        x = np.where(related[judged, :, None], means[usual.neighbours[judged]], 0)
        gain, size, ramp = _best_ramps(means[judged], x)
        found = (gain > _BETTER) & (
            np.abs(size)
            > np.maximum(usual.change[judged, 0] / 2, _MATERIAL * np.nanstd(means[judged], axis=1))
        )
        if not found.any():
            return
        judged, gain, size, ramp = judged[found], gain[found], size[found], ramp[found]
        # The neighbours of a drifting sensor seem to drift too, but show no ramp of their own.
        own = np.abs(_sizes_alone(means[judged], ramp) / size - 1)
        worst = np.argmax(gain / (0.2 + own) ** 2)
        j, (start, end) = int(judged[worst]), _SPANS[ramp[worst]] * len(table.values) / BLOCKS
        rows = np.flatnonzero(~np.isnan(table.values[:, j]))
        rows = rows[(rows >= start) & (rows < end)]
        if len(rows):
            yield Fault(j, int(rows[0]), int(rows[-1]), NAME, False)
        related &= usual.neighbours != j
        judged = judged[(judged != j) & related[judged].any(axis=1)]


def _best_ramps(y: Floats, x: Floats) -> tuple[Floats, Floats, Ints]:
    """For y (sensors, blocks) and x (sensors, neighbours, blocks): gain, size g and ramp."""
    read = ~np.isnan(y + x.sum(axis=1))
    count = read.sum(axis=1)
    terms = np.concatenate([np.ones_like(y)[:, None], x, y[:, None]], axis=1)
    terms = np.where(read[:, None], terms, 0)
    terms[:, 1:] -= (
        read[:, None] * terms[:, 1:].sum(axis=2, keepdims=True) / (count + 1e-9)[:, None, None]
    )
    # Gram-Schmidt leaves unit rows, and the residual of y as the last.
    for k in range(terms.shape[1] - 1):
        terms[:, k] /= np.linalg.norm(terms[:, k], axis=1, keepdims=True) + 1e-300
        terms[:, k + 1 :] -= (terms[:, k + 1 :] @ terms[:, k, :, None]) * terms[:, None, k]
    along, total = terms @ _RAMPS, np.square(terms[:, -1]).sum(axis=1)
    free = np.maximum(read @ _RAMPS**2 - np.square(along[:, :-1]).sum(axis=1), 1e-6)
    ramp, each = np.argmax(along[:, -1] ** 2 / free, axis=1), np.arange(len(y))
    size = along[each, -1, ramp] / free[each, ramp]
    left = np.maximum(total - size**2 * free[each, ramp], 1e-12 * total) + 1e-300
    clear = (count >= 0.6 * BLOCKS) & (size**2 > _SIZE**2 * left / np.maximum(count - 6, 1))
    return clear * total / left, size, ramp


def _sizes_alone(y: Floats, ramp: Ints) -> Floats:
    """The size of each sensor's ramp without its neighbours."""
    ramps = _RAMPS.T[ramp] + 0 * y
    ramps -= np.nanmean(ramps, axis=1, keepdims=True)
    return np.asarray(np.nansum(ramps * y, axis=1) / (np.nansum(ramps**2, axis=1) + 1e-9))
