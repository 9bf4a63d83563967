"""A jump that no neighbour shares: a step if the level stays there, a burst if it jumps back."""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.sensor import SMOOTH, Fault, Sensor, Step, recurs_regularly
from fastimpute.kernels.faults.contrasts import SIDE
from fastimpute.kernels.faults.departures import find_jumps
from fastimpute.kernels.policy import Floats

NAME, BURST = "step", "burst"
_LONGEST_BURST = 30  # readings
_HABIT, _HABIT_SHARE = 10, 0.002  # more jumps than this, and this share, are the sensor's nature
_WINDOWS = np.array([4, 16, 64, 256, 1024])  # readings on each side over which a step must last
_KEPT = 0.7  # the share of its size that must last
_CHANCE_SDS = 1.0  # of the usual difference between two windows
_SAMPLE = 500  # readings that the regression on the neighbours uses


def steps(sensor: Sensor) -> Iterator[Fault]:
    table, rows, y, t = sensor.table, sensor.rows, sensor.y, sensor.t
    if sensor.kind not in SMOOTH or not table.ordered or len(y) < 3:
        return
    found = np.empty(len(y), np.int64)
    count = find_jumps(table.values, table.axis.at, sensor.usual, sensor.column, rows, y, t, found)
    jumps = [k for k in found[:count].tolist() if not _switches(y, k)]
    if not jumps or len(jumps) > max(_HABIT, _HABIT_SHARE * len(y)) or recurs_regularly(t[jumps]):
        return
    single = []
    while jumps:
        if burst := _burst(y, jumps):
            sizes = y[burst] - y[np.subtract(burst, 1)]
            sizes[-1] -= sizes.sum()
            parts = (_step(sensor, k, size) for k, size in zip(burst, sizes, strict=True))
            yield (fault := sensor.fault(burst[0], burst[-1] - 1, BURST, False, *parts))
            sensor = sensor.without([fault])
        elif SIDE <= jumps[0] <= len(y) - SIDE:
            single.append(jumps[0])
        jumps = jumps[max(len(burst), 1) :]
    for k, size in _lasting(sensor, single) if single else ():
        unread = _unread_neighbours(sensor, k, size)
        if unread is not None:
            step, in_gap = _step(sensor, k, size)._replace(unread=unread), rows[k] - rows[k - 1] > 1
            yield sensor.fault(k - in_gap, k, NAME, False, step)


def _step(sensor: Sensor, k: int, size: float) -> Step:
    return Step(sensor.column, float(sensor.t[k - 1]), float(sensor.t[k]), float(size))


def _switches(y: Floats, k: int) -> bool:
    """Whether the jump to y[k] starts or ends a spell at zero, as a pump's does."""
    return not y[k : k + 2].any() or not y[max(k - 2, 0) : k].any()


def _burst(y: Floats, jumps: list[int]) -> list[int]:
    """The first jumps, if they soon bring the level back."""
    total = largest = 0.0
    for count, k in enumerate(jumps, 1):
        if k - jumps[0] > _LONGEST_BURST:
            break
        total += y[k] - y[k - 1]
        largest = max(largest, abs(total))
        if abs(total) < (1 - _KEPT) * largest:
            return jumps[:count]
    return []


def _lasting(sensor: Sensor, jumps: list[int]) -> Iterator[tuple[int, float]]:
    """The jumps that stay, with their sizes. A flood lifts a sensor at once too, but it recedes."""
    y, places = sensor.y, np.array(jumps)
    after = np.arange(len(y))[:, None] >= places
    explained = _explained(sensor, after)
    residual = y - explained
    sizes = residual[places] - residual[places - 1]
    total = np.append(0, np.cumsum(residual - after @ sizes - residual[0]))

    def differences(k: np.ndarray) -> Floats:
        first, stop = np.maximum(k - _WINDOWS, 0), np.minimum(k + _WINDOWS, len(y))
        return (total[stop] - total[k]) / (stop - k) - (total[k] - total[first]) / (k - first)

    anywhere = np.linspace(1, len(y) - 1, 41).astype(np.int64)
    usual = np.sort(np.abs(differences(anywhere[:, None])), axis=0)[36]
    for k, size, lost in zip(jumps, sizes, differences(places[:, None]), strict=True):
        faded = -lost * np.sign(size) > (1 - _KEPT) * abs(size) + _CHANCE_SDS * usual
        if size / (y[k] - y[k - 1]) > 0.5 and not faded.any():
            yield k, size + (lost[0] if usual[0] < sensor.usual.change[sensor.column, 0] / 6 else 0)


def _explained(sensor: Sensor, after: np.ndarray) -> Floats:
    """The part of the readings that a trend and the neighbours account for, beside the steps."""
    usual, t = sensor.usual, sensor.t
    terms = [t - t[0]]
    for k in usual.neighbours[sensor.column].tolist():
        theirs = Sensor.of(sensor.table, usual, k)
        if len(theirs.y) > 0.7 * len(t) and usual.change[k, 0] < np.inf:
            read = len(theirs.t) == len(t) and np.array_equal(theirs.t, t)
            terms.append(
                (theirs.y if read else np.interp(t, theirs.t, theirs.y)).clip(*usual.range[k])
            )
    inputs, some = np.array(terms), slice(None, None, len(t) // _SAMPLE + 1)
    design = np.vstack([inputs[:, some], after[some].T, sensor.y[some]])
    design -= design.mean(axis=1, keepdims=True)
    gram = design[:-1] @ design[:-1].T
    gram += np.diag(1e-6 * gram.diagonal() + (gram.diagonal() == 0))
    return np.asarray(np.linalg.solve(gram, design[:-1] @ design[-1])[: len(inputs)] @ inputs)


def _unread_neighbours(sensor: Sensor, k: int, size: float) -> tuple[int, ...] | None:
    """All the neighbours if none could tell; None if those that came back later had moved too."""
    usual, j, row = sensor.usual, sensor.column, sensor.rows[k]
    theirs = sensor.table.values[:, usual.neighbours[j]]
    if not np.isnan(theirs[sensor.rows[k - 1]] - theirs[row]).all():
        return ()
    followed = []
    for values, slope, r in zip(
        theirs.T, usual.slopes[j, :, 1], usual.correlations[j, :, 1], strict=True
    ):
        before, after = (part[~np.isnan(part)] for part in np.split(values, [row]))
        if len(before) and len(after) and abs(r) > 0.3:
            followed.append(slope / r**2 * (after[0] - before[-1]) / size > 0.5)
    if followed:
        return None if np.mean(followed) >= 0.5 else ()
    return tuple(usual.neighbours[j].tolist())
