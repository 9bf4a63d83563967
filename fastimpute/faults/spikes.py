"""One reading far from those on both sides of it, which no neighbour shares."""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.sensor import SMOOTH, Fault, Sensor, recurs_regularly
from fastimpute.kernels.faults.departures import find_spikes

NAME = "spike"
_TIMES_QUARTILE = 4.0  # of the changes of the logarithm: 5.3 SDs of a normal bend
_SAMPLE = 1000  # changes


def spikes(sensor: Sensor) -> Iterator[Fault]:
    found = sensor.search(find_spikes) if sensor.kind in SMOOTH else []
    if found and not recurs_regularly(sensor.t[found]):
        for k, is_peak in zip(found, are_peaks(sensor, found, found), strict=True):
            if not is_peak:
                yield sensor.fault(k, k, NAME, True)


def are_peaks(sensor: Sensor, first: list[int], last: list[int]) -> list[bool]:
    """Flows and concentrations have peaks by nature: rises that are nothing unusual as a ratio."""
    y = sensor.y
    if sensor.kind != "skewed" or len(positive := y[y > 0]) < len(y) / 2:
        return [False] * len(first)
    logs = np.pad(np.log(np.maximum(y, positive.min())), 1, "reflect")
    changes = np.sort(np.abs(np.diff(logs)[:: len(y) // _SAMPLE + 1]))
    rises = logs[1:][first] - (logs[first] + logs[2:][last]) / 2
    return list((rises > 0) & (rises < _TIMES_QUARTILE * changes[3 * len(changes) // 4]))
