"""A sensor that followed its neighbours, and then moved steadily away from them.

The means y of blocks of rows are fitted as c + b·x + g·ramp, where x are the neighbours' means and
the ramp rises from 0 to 1 between two blocks. A drift is a ramp that leaves little unexplained.
"""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.sensor import SMOOTH, Fault, Readings, Sensor
from fastimpute.kernels.faults import Thresholds, block_means, fit_ramps
from fastimpute.kernels.policy import Floats, Ints

NAME = "drift"
BLOCKS = 48
FEWEST_ROWS = 2 * BLOCKS
_READ = 0.7  # the share of blocks in which a sensor must have been read
_GAIN = 6.0  # how many times the ramp must shrink the sum of squared residuals
_SIZE = 9.0  # SDs of the residual
_MATERIAL = 0.5  # SDs of the means; a smaller drift may be a curved relation
# A fifth of the record comes first, to show the relation.
_SPANS = np.array(
    [(a, b) for a in range(10, 44, 2) for b in (a + 10, a + 16, a + 24, BLOCKS) if b <= BLOCKS]
)
_RAMPS = np.clip((np.arange(BLOCKS) + 0.5 - _SPANS[:, :1]) / np.diff(_SPANS), 0, 1)


def means_of(sensor: Sensor) -> Floats:
    block_means(sensor.y, sensor.rows, len(sensor.table.values) / BLOCKS, means := np.empty(BLOCKS))
    return means


def drifts(table: Readings, usual: Thresholds, means: Floats) -> Iterator[Fault]:
    """`means` (columns, blocks) are of readings without their other faults."""
    read = np.count_nonzero(~np.isnan(means), axis=1) >= _READ * BLOCKS
    inputs = np.where((usual.responses != 0) & read[usual.neighbours], usual.neighbours, -1)
    judged = np.flatnonzero([kind in SMOOTH for kind in table.kinds] & read)
    while len(judged := judged[(inputs[judged] >= 0).any(axis=1)]):
        ramp, size, gain, sd = _fit(means, judged, inputs[judged])
        least = np.maximum(
            usual.change[judged, 0] / 2, _MATERIAL * np.nanstd(means[judged], axis=1)
        )
        found = (gain > _GAIN) & (np.abs(size) > np.maximum(_SIZE * sd, least))
        if not found.any():
            return
        judged, ramp = judged[found], ramp[found]
        worst = _culprit(means, judged, inputs[judged], size[found])
        j, span = int(judged[worst]), _SPANS[ramp[worst]] * len(table.values) / BLOCKS
        rows = np.flatnonzero(~np.isnan(table.values[:, j]))
        rows = rows[slice(*np.searchsorted(rows, span))]
        if len(rows):
            yield Fault(j, int(rows[0]), int(rows[-1]), NAME, False)
        inputs[inputs == j] = -1
        judged = judged[judged != j]


def _fit(means: Floats, sensors: Ints, inputs: Ints) -> tuple[Ints, Floats, Floats, Floats]:
    """Each sensor's best ramp, its size g, its gain, and the SD of what is left."""
    out, basis = np.zeros((4, len(sensors))), np.empty((inputs.shape[1] + 2, BLOCKS))
    fit_ramps(means, sensors, np.ascontiguousarray(inputs), _RAMPS, basis, out)
    return out[0].astype(np.int64), out[1], out[2], out[3]


def _culprit(means: Floats, sensors: Ints, inputs: Ints, size: Floats) -> int:
    """The neighbours of a drifting sensor seem to drift too, but not once it is left out."""
    gains = np.full(len(sensors), np.inf)
    for suspect in np.intersect1d(sensors, inputs):
        _, alone, gain, _ = _fit(means, sensors, np.where(inputs == suspect, -1, inputs))
        gains = np.minimum(gains, gain / (1 + np.abs(alone / size - 1)))
    return int(np.argmax(gains))
