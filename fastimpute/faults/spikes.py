"""One reading far from those on both sides of it, which no neighbour shares."""

from collections.abc import Iterator

from fastimpute.faults.sensor import SMOOTH, Fault, Sensor, recurs_regularly
from fastimpute.kernels.faults.departures import find_spikes

NAME = "spike"


def spikes(sensor: Sensor) -> Iterator[Fault]:
    found = sensor.search(find_spikes) if sensor.kind in SMOOTH else []
    if found and not recurs_regularly(sensor.t[found]):
        yield from (sensor.fault(k, k, NAME, True) for k in found)
