"""A counter that falls: for good in a reset, or only to and from a wrong value."""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults import far_values, spikes
from fastimpute.faults.sensor import Fault, Sensor, recurs_regularly
from fastimpute.kernels.policy import Floats

NAME = "reset"
_JITTER = 2.5  # steps of resolution that a weighing gauge may fall


def least_fall(resolution: Floats) -> Floats:
    return np.where(np.isfinite(resolution), _JITTER * resolution, 0)


def resets(sensor: Sensor) -> Iterator[Fault]:
    if sensor.kind != "counter" or not sensor.table.ordered:
        return
    y, usual = sensor.y, sensor.usual
    falls = 1 + np.flatnonzero(y[:-1] - y[1:] > least_fall(usual.resolution[sensor.column]))
    if not len(falls):
        return
    runs, large_rise, lasting = sensor.runs(shortest=1), usual.change[sensor.column, 0], []
    for k, run in zip(falls.tolist(), np.searchsorted(runs[:, 0], falls).tolist(), strict=True):
        # The run before the fall or the one after is wrong, if the count rises without it.
        for first, last in runs[run - 1 : run + 1].tolist():
            before, after = y[max(first - 1, 0)], y[min(last + 1, len(y) - 1)]
            rise = max(y[first] - before, after - y[first])
            if first > 0 and last < len(y) - 1 and 0 < after >= before and rise > large_rise:
                name = spikes.NAME if first == last else far_values.NAME
                yield sensor.fault(first, last, name, True)
                break
        else:
            lasting.append(k)
    on_schedule = recurs_regularly(sensor.t[lasting])
    for k in lasting:
        if sensor.follows_gap(k) or not on_schedule:
            yield sensor.fault(k - sensor.follows_gap(k), k, NAME, False)
