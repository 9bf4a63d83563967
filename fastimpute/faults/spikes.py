"""One reading far from those on both sides of it, which no neighbour shares."""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.sensor import SMOOTH, Fault, Sensor, recurs_regularly
from fastimpute.kernels.faults.departures import find_spikes
from fastimpute.kernels.policy import Bools, Floats

NAME = "spike"
_TIMES_QUARTILE = 4.0  # of the changes of the logarithm: 5.3 SDs of a normal bend
SURGES = 3  # sound changes of a size, from which another is no surprise
_TRAIL = 0.2  # the share of a rise that is left at the next reading
_SAMPLE = 1000  # changes


def spikes(sensor: Sensor) -> Iterator[Fault]:
    found = sensor.search(find_spikes) if sensor.kind in SMOOTH else []
    if found and not recurs_regularly(sensor.t[found]):
        for k in np.compress(~are_natural(sensor, found, found), found):
            yield sensor.fault(k, k, NAME, True)


def are_natural(sensor: Sensor, first: list[int], last: list[int]) -> Bools:
    """Which excursions, from the `first` readings to the `last`, are in the sensor's nature."""
    if 2 * np.count_nonzero(sensor.y) < len(sensor.y):  # rain, though not of that kind
        return np.asarray(sensor.y[first] > 0)
    return _are_surges(sensor.y, first, last) | _are_peaks(sensor, first, last)


def _are_surges(y: Floats, first: list[int], last: list[int]) -> Bools:
    """Which rises leave a trail, in a sensor that has made such rises before, as rivers do."""
    before = y[np.abs(np.subtract(first, 1))]
    sizes = y[first] - before
    trails = (y[np.minimum(np.add(last, 1), len(y) - 1)] - before) / sizes > _TRAIL
    if not trails.any():
        return trails
    changes, surges = np.diff(y), []
    for rises in (changes, -changes):
        lasting = rises[1:-1] * (np.minimum(rises[:-2], rises[2:]) > (_TRAIL - 1) * rises[1:-1])
        surges.append(np.sort(np.append(lasting, np.zeros(SURGES + 1)))[-SURGES - 1])
    return np.asarray(trails & (np.abs(sizes) < 1.5 * np.where(sizes > 0, *surges)))


def _are_peaks(sensor: Sensor, first: list[int], last: list[int]) -> Bools:
    """Flows and concentrations have peaks by nature: rises that are nothing unusual as a ratio."""
    y = sensor.y
    if sensor.kind != "skewed" or len(positive := y[y > 0]) < len(y) / 2:
        return np.zeros(len(first), bool)
    logs = np.pad(np.log(np.maximum(y, positive.min())), 1, "reflect")
    changes = np.sort(np.abs(np.diff(logs)[:: len(y) // _SAMPLE + 1]))
    rises = logs[1:][first] - (logs[first] + logs[2:][last]) / 2
    return np.asarray((rises > 0) & (rises < _TIMES_QUARTILE * changes[3 * len(changes) // 4]))
