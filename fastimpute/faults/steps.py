"""A jump that no neighbour shares: a step if it lasts, and a burst if it is soon undone."""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.bursts import bursts, split_bursts
from fastimpute.faults.lasting import lasting_sizes
from fastimpute.faults.sensor import SMOOTH, Fault, Sensor, Step, recurs_regularly
from fastimpute.kernels.faults.contrasts import SIDE
from fastimpute.kernels.faults.departures import find_jumps
from fastimpute.kernels.policy import Floats

NAME = "step"
# Jumps of a size are the sensor's nature if it has more than one in 500 readings, within limits.
_RARE, _FEW, _MANY = 500, 10, 100
_ABOVE_COMMON = 1.3
_MODE_CHANGES = 4  # steps back and forth that make a way of working
_SAME_LEVEL = 0.3  # of the smallest step


def steps(sensor: Sensor) -> Iterator[Fault]:
    if sensor.kind not in SMOOTH or not (jumps := sensor.search(find_jumps)):
        return
    y, threshold = sensor.y, sensor.usual.change[sensor.column, 0]
    changes, jumps = np.diff(y, prepend=y[0]), [k for k in jumps if not _switches(sensor, k)]
    if any(recurs_regularly(sensor.t[jumps][way * changes[jumps] > 0]) for way in (1, -1)):
        return
    rare = _rare_size(np.abs(changes), jumps, threshold)
    groups, single = split_bursts(y, jumps, threshold)
    found = [f for f in bursts(sensor, groups) if f.void or abs(f.steps[0].size) > rare]
    yield from found
    single = [k for k in single if SIDE <= k <= len(y) - SIDE and abs(changes[k]) > rare]
    if not single or _revisits(changes[single]):
        return
    rows, sensor = sensor.rows[single], sensor.without(found)
    single, event = np.searchsorted(sensor.rows, rows).tolist(), rare
    if sensor.kind == "skewed":  # its largest event is far above the next
        event = np.inf
    for k, size in lasting_sizes(sensor, single, event).items():
        if step := _unless_followed(sensor, k, sensor.step(k, size)):
            yield sensor.fault(k - sensor.follows_gap(k), k, NAME, False, step)


def _rare_size(sizes: Floats, jumps: list[int], threshold: float) -> float:
    """The size from which a jump is rare in this sensor; 0 if all are."""
    is_event, most = sizes > threshold, min(max(len(sizes) // _RARE, _FEW), _MANY)
    is_event[jumps] = True
    events = np.sort(sizes[is_event])
    return _ABOVE_COMMON * float(events[-1 - most]) if len(events) > most else 0.0


def _switches(sensor: Sensor, k: int) -> bool:
    """Whether the jump to y[k] starts or ends a spell at zero, or on a setpoint."""
    held = int(min(sensor.usual.frozen[sensor.column], len(sensor.y)))
    sides = sensor.y[k : k + held], sensor.y[max(k - held, 0) : k][::-1]
    return any(not side[:2].any() or (len(side) == held and not np.ptp(side)) for side in sides)


def _revisits(sizes: Floats) -> bool:
    """Whether the steps go to and fro among a few levels, as between the speeds of a pump."""
    levels = np.append(0, sizes.cumsum())
    visits = np.count_nonzero(
        abs(levels[:, None] - levels) < _SAME_LEVEL * abs(sizes).min(), axis=1
    )
    return len(sizes) >= _MODE_CHANGES and int(np.count_nonzero(visits == 1)) <= 1


def _unless_followed(sensor: Sensor, k: int, step: Step) -> Step | None:
    """If the closest neighbours were down, those that came back tell whether it was real."""
    usual, j, followed = sensor.usual, sensor.column, []
    if not (unseen := sensor.unseen_by(k)).any():
        return step
    for other, response in zip(
        usual.neighbours[j, unseen], usual.responses[j, unseen], strict=True
    ):
        parts = np.split(sensor.table.values[:, other], [sensor.rows[k]])
        before, after = (part[~np.isnan(part)] for part in parts)
        if len(before) and len(after):
            followed.append((after[0] - before[-1]) / (response * step.size) > 0.5)
    if not followed:
        return step._replace(unconfirmed_for=np.inf)
    return None if np.mean(followed) >= 0.5 else step
