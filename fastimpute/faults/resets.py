"""A counter that falls: for good in a reset, or for a few readings in a dropout."""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults import far_values, spikes
from fastimpute.faults.sensor import Fault, Sensor, recurs_regularly
from fastimpute.kernels.policy import Floats

NAME = "reset"
_JITTER = 2.0  # steps of resolution that a weighing gauge may fall
_LONGEST_DROPOUT = 200  # readings


def least_fall(resolution: Floats) -> Floats:
    return np.where(np.isfinite(resolution), _JITTER * resolution, 0)


def resets(sensor: Sensor) -> Iterator[Fault]:
    if sensor.kind != "counter" or not sensor.table.ordered:
        return
    y, rows, falls, done = sensor.y, sensor.rows, [], 0
    usual_rise = sensor.usual.change[sensor.column, 0]
    for k in (
        1 + np.flatnonzero(-np.diff(y) > least_fall(sensor.usual.resolution[sensor.column]))
    ).tolist():
        if k <= done:
            continue
        # The first later reading that differs: it ends a dropout if it takes up the old count.
        later = y[k : k + _LONGEST_DROPOUT + 1]
        end = k + int(np.argmax(later != y[k]))
        if k > 1 and y[k - 2] <= y[k] and y[k - 1] - y[k] > usual_rise:
            yield sensor.fault(k - 1, k - 1, spikes.NAME, True)
        elif y[end] >= y[k - 1] and y[end] - y[k] > usual_rise:
            done = end
            yield sensor.fault(k, end - 1, spikes.NAME if end == k + 1 else far_values.NAME, True)
        else:
            falls.append(k)
    on_schedule = recurs_regularly(sensor.t[falls])
    for k in falls:
        in_gap = rows[k] - rows[k - 1] > 1
        if in_gap or not on_schedule:
            yield sensor.fault(k - in_gap, k, NAME, False)
