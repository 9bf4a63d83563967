"""One reading far from those on both sides of it, which no neighbour shares."""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.sensor import SMOOTH, Fault, Sensor, recurs_regularly
from fastimpute.kernels.faults.departures import find_spikes

NAME = "spike"


def spikes(sensor: Sensor) -> Iterator[Fault]:
    table, rows, y, t = sensor.table, sensor.rows, sensor.y, sensor.t
    if sensor.kind not in SMOOTH or not table.ordered or len(y) < 3:
        return
    found = np.empty(len(y), np.int64)
    count = find_spikes(table.values, table.axis.at, sensor.usual, sensor.column, rows, y, t, found)
    if count and not recurs_regularly(t[found[:count]]):
        yield from (sensor.fault(k, k, NAME, True) for k in found[:count].tolist())
