"""A spike that the neighbours share is no fault, but beside a long gap it would tilt every fill.

So it is levelled for the models, as a step up and a step down, and is not listed.
"""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.sensor import SMOOTH, UNLISTED, Fault, Sensor, Step

_LONG_GAP = 8  # readings
_SIZE = 2.0  # times the threshold for a change
_STEADY = 0.2  # the largest share of the spike that the next change may be


def shared_spikes(sensor: Sensor) -> Iterator[Fault]:
    j, y, t, at = sensor.column, sensor.y, sensor.t, sensor.table.axis.at
    if sensor.kind not in SMOOTH or len(y) < 6:
        return
    is_long = t[1:] - t[:-1] > _LONG_GAP * sensor.usual.spacing[j]
    least = _SIZE * sensor.usual.change[j, 0]
    for before in np.flatnonzero(is_long).tolist():
        for k, away in ((before, -1), (before + 1, 1)):
            if not 0 <= k + 2 * away < len(y) or not abs(size := y[k] - y[k + away]) > least:
                continue
            is_steady = abs(y[k + 2 * away] - y[k + away]) < _STEADY * abs(size)
            is_lone = (y[k] - y[k - away]) / size > 0.5 and not is_long[min(k, k + away)]
            if is_steady and is_lone and y[k + away] != 0:
                earlier, now, later = at[sensor.rows[k] - 1 : sensor.rows[k] + 2].tolist()
                up = Step(j, earlier, now, float(size), unconfirmed_for=later - now, shared=True)
                yield sensor.fault(k, k, UNLISTED, False, up, Step(j, now, later, -float(size)))
