"""A sensor that repeats one value where it used to move."""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.sensor import SMOOTH, Fault, Sensor
from fastimpute.kernels.faults.live import CHANCE

NAME = "frozen"
KINDS = (*SMOOTH, "angle", "intermittent")
_SHORTEST = 6
_BESIDE = 30  # readings on each side of a run that show how often the sensor repeats there
_TIMES_USUAL = 3  # a frozen run is this much longer than nineteen in twenty
_ROUND = 50  # steps of resolution, of which a setpoint is a multiple
_CLOSE = 0.8  # the correlation from which a neighbour's movement contradicts a sensor at rest


def shortest_frozen(sensor: Sensor) -> float:
    """The length from which a run of equal readings is unusual for this sensor."""
    if sensor.kind not in KINDS:
        return np.inf
    first, last = sensor.runs(shortest=2).T
    lengths = last - first + 1
    count = len(sensor.y) - lengths.sum() + len(lengths)
    if count < 10:
        return np.inf
    lengths = np.sort(lengths[sensor.y[first] != 0])
    usual = lengths[-1 - count // 20] if len(lengths) > count // 20 and count >= 40 else 1
    by_chance = 1 + CHANCE / np.log((len(lengths) + 1) / (count + 2))
    return float(max(_SHORTEST, _TIMES_USUAL * usual, by_chance))


def frozen_runs(sensor: Sensor) -> Iterator[Fault]:
    j, y = sensor.column, sensor.y
    if not sensor.table.ordered or sensor.usual.frozen[j] == np.inf:
        return
    runs = sensor.runs(shortest=sensor.usual.frozen[j])
    if sensor.kind == "intermittent":
        runs = runs[y[runs[:, 0]] != 0]
    if not len(runs):
        return
    held = np.sort(y[sensor.runs(shortest=sensor.usual.frozen[j] / 2)[:, 0]])
    visits = np.searchsorted(held, y[runs[:, 0]], "right") - np.searchsorted(held, y[runs[:, 0]])
    low, high = sensor.usual.range[j]
    extremes = min(low, y.min()), max(high, y.max()), low, high
    # A value that the sensor keeps coming back to is a limit, a setpoint or "off".
    for first, last in runs[visits < 3].tolist():
        if not _moves_beside(sensor, first, last):
            continue
        leapt = first > 0 and abs(y[first] - y[first - 1]) > sensor.usual.change[j, 0]
        if y[first] in extremes and not leapt:
            continue
        if _is_round(y[first], sensor.usual.resolution[j]) and not _left_behind(
            sensor, first, last
        ):
            continue
        yield sensor.fault(first + (not leapt), last, NAME, True)


def _moves_beside(sensor: Sensor, first: int, last: int) -> bool:
    """A coarse sensor comes to rest by ever longer repeats; a frozen one just stops."""
    sides = sensor.y[max(first - _BESIDE, 0) : first + 1], sensor.y[last : last + _BESIDE + 1]
    repeats = [np.count_nonzero((side[1:] == side[:-1]) & (side[1:] != 0)) for side in sides]
    share = max((count + 0.5) / (len(side) + 1) for count, side in zip(repeats, sides, strict=True))
    return bool((last - first) * np.log(share) < CHANCE)


def _is_round(value: float, resolution: float) -> bool:
    unit = _ROUND * 10 ** np.ceil(np.log10(resolution) - 1e-3)
    return bool(
        abs(value) < 1e9 * unit and abs(value - unit * np.round(value / unit)) < 1e-4 * unit
    )


def _left_behind(sensor: Sensor, first: int, last: int) -> bool:
    """Whether the close neighbours moved on, by enough that this sensor should have too."""
    usual, j = sensor.usual, sensor.column
    close = np.abs(usual.correlations[j, :, 1]) > _CLOSE
    theirs = sensor.table.values[sensor.rows[first] : sensor.rows[last] + 1, usual.neighbours[j]]
    moved = (np.fmax.reduce(theirs) - np.fmin.reduce(theirs)) * np.abs(usual.slopes[j, :, 1])
    moved = moved[close & ~np.isnan(moved)]
    return bool(len(moved) and np.median(moved) > usual.change[j, 0] / 2)
