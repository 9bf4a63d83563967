"""A sensor that repeats one value where it used to move."""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.sensor import SMOOTH, Fault, Sensor
from fastimpute.kernels.faults.runs import BESIDE, CHANCE, keep_abrupt
from fastimpute.kernels.policy import Floats

NAME = "frozen"
_KINDS = (*SMOOTH, "angle", "intermittent")
_SHORTEST = 6  # readings
_FEWEST_RUNS = 10
_TIMES_USUAL = 3  # a frozen run is this much longer than nineteen runs in twenty
_VISITS = 3  # long stays at one value, from which it is a limit, a setpoint or "off"
_CREEP = 2.5  # steps of resolution
_TURN = 4  # times the shortest suspect run, which a turning point may last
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
    j, y = sensor.column, sensor.y
    if sensor.kind not in _KINDS or not len(runs := sensor.runs(sensor.usual.frozen[j])):
        return
    values, lengths = y[runs[:, 0]], runs[:, 1] - runs[:, 0]
    runs = runs[(values != 0) | (sensor.kind != "intermittent")]
    for first, last in runs[: keep_abrupt(y, runs)].tolist():
        visits = (values == y[first]) & (_TIMES_USUAL * lengths >= last - first)
        # The first reading of a run is true, unless the sensor leapt to it.
        leapt = first > 0 and bool(abs(y[first] - y[first - 1]) > sensor.usual.change[j, 0])
        if np.count_nonzero(visits) < _VISITS and not _rests(sensor, first, last, leapt):
            yield sensor.fault(first + (not leapt), last, NAME, True)


def _rests(sensor: Sensor, first: int, last: int, leapt: bool) -> bool:
    """Whether the run may be true: at saturation, at a turning point, or on a setpoint."""
    j, y, value = sensor.column, sensor.y, sensor.y[first]
    low, high = sensor.usual.range[j]
    is_extreme = value in (low, high) or not min(low, y.min()) < value < max(high, y.max())
    # A rising sensor that sticks for good is at its highest too, so that shows no saturation.
    if is_extreme and not leapt and (last < len(y) - 1 or value in y[: max(first - 1, 0)]):
        return True
    around = np.append(y[max(first - BESIDE, 0) : first + 1], y[last + 1 : last + BESIDE])
    changes = np.abs(np.diff(around))
    # The resolution of a record may change, as when a logger is swapped.
    resolution = changes[changes > 0].min(initial=sensor.usual.change[j, 0])
    edges = y[[max(first - 1, 0), min(last + 1, len(y) - 1)]] - value
    if max(abs(edges)) < _CREEP * resolution and last - first < _TURN * sensor.usual.frozen[j]:
        return True
    unit = _ROUND * 10 ** np.floor(np.log10(sensor.usual.resolution[j]) + 1e-3)
    is_set = value == 0 or (_is_round(value, unit) and _is_round(around, unit).mean() < 0.2)
    return bool(is_set) and ((is_extreme and not leapt) or not _left_behind(sensor, first, last))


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
