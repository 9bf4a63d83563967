"""A sensor that repeats one value where it used to move."""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.sensor import SMOOTH, Fault, Sensor
from fastimpute.kernels.faults.live import CHANCE
from fastimpute.kernels.policy import Floats

NAME = "frozen"
_KINDS = (*SMOOTH, "angle", "intermittent")
_SHORTEST = 6  # readings
_FEWEST_RUNS = 10
_TIMES_USUAL = 3  # a frozen run is this much longer than nineteen runs in twenty
_BESIDE = 30  # readings on each side of a run that show how often the sensor repeats there
_VISITS = 3  # long stays at one value, from which it is a limit, a setpoint or "off"
_CREEP = 2.5  # steps of resolution
_ROUND = 50  # steps of resolution, of which a setpoint is a multiple
_CLOSE = 0.8  # the correlation from which a neighbour's movement contradicts a sensor at rest


def shortest_frozen(sensor: Sensor) -> float:
    """The length from which a run of equal readings is unusual for this sensor."""
    if sensor.kind not in _KINDS:
        return np.inf
    first, last = sensor.runs(shortest=2).T
    lengths = last - first + 1
    count = len(sensor.y) - int(lengths.sum()) + len(lengths)
    if count < _FEWEST_RUNS:
        return np.inf
    lengths = np.sort(lengths[sensor.y[first] != 0])
    usual = lengths[-1 - count // 20] if len(lengths) > count // 20 > 1 else 1
    by_chance = 1 + CHANCE / np.log((len(lengths) + 1) / (count + 2))
    return float(max(_SHORTEST, _TIMES_USUAL * usual, by_chance))


def frozen_runs(sensor: Sensor) -> Iterator[Fault]:
    y, shortest = sensor.y, sensor.usual.frozen[sensor.column]
    if shortest == np.inf or not len(runs := sensor.runs(shortest)):
        return
    values, lengths = y[runs[:, 0]], runs[:, 1] - runs[:, 0] + 1
    for value in np.unique(values[(values != 0) | (sensor.kind != "intermittent")]):
        stays = values == value
        if np.count_nonzero(stays) >= _VISITS:
            stays &= lengths > _TIMES_USUAL * np.sort(lengths[stays])[-_VISITS]
        for first, last in runs[stays].tolist():
            # The first reading of a run is true, unless the sensor leapt to it.
            leapt = first > 0 and abs(value - y[first - 1]) > sensor.usual.change[sensor.column, 0]
            if _moves_beside(y, first, last) and not _rests(sensor, first, last, leapt):
                yield sensor.fault(first + (not leapt), last, NAME, True)


def _moves_beside(y: Floats, first: int, last: int) -> bool:
    """A coarse sensor comes to rest by ever longer repeats; a frozen one just stops."""
    sides = y[max(first - _BESIDE, 0) : first + 1], y[last : last + _BESIDE + 1]
    share = max(
        (np.count_nonzero((side[1:] == side[:-1]) & (side[1:] != 0)) + 0.5) / (len(side) + 1)
        for side in sides
    )
    return bool((last - first) * np.log(share) < CHANCE)


def _rests(sensor: Sensor, first: int, last: int, leapt: bool) -> bool:
    """Whether the run may be true: at saturation, at a turning point, or on a setpoint."""
    j, y, value = sensor.column, sensor.y, sensor.y[first]
    (low, high), resolution = sensor.usual.range[j], sensor.usual.resolution[j]
    if not leapt and (value in (low, high) or value in (min(low, y.min()), max(high, y.max()))):
        return True
    edges = y[[max(first - 1, 0), min(last + 1, len(y) - 1)]] - value
    turns = max(abs(edges)) < _CREEP * resolution and last - first < 4 * sensor.usual.frozen[j]
    unit = _ROUND * 10 ** np.ceil(np.log10(resolution) - 1e-3)
    beside = np.append(y[max(first - _BESIDE, 0) : first], y[last + 1 : last + _BESIDE])
    is_set = value == 0 or (_is_round(value, unit) and _is_round(beside, unit).mean() < 0.2)
    return bool(turns or is_set) and not _left_behind(sensor, first, last)


def _is_round(values: Floats, unit: float) -> np.ndarray:
    return (abs(values) < 1e9 * unit) & (abs(values / unit - np.round(values / unit)) < 1e-4)


def _left_behind(sensor: Sensor, first: int, last: int) -> bool:
    """Whether the close neighbours moved on, by enough that this sensor should have too."""
    usual, j = sensor.usual, sensor.column
    close = np.abs(usual.correlations[j, :, 1]) > _CLOSE
    theirs = sensor.table.values[sensor.rows[first] : sensor.rows[last] + 1, usual.neighbours[j]]
    moved = (np.fmax.reduce(theirs) - np.fmin.reduce(theirs)) * np.abs(usual.slopes[j, :, 1])
    moved = moved[close & ~np.isnan(moved)]
    return bool(len(moved) and np.median(moved) > usual.change[j, 0] / 2)
