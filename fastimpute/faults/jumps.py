"""Spikes, steps and bursts: readings that jump where no neighbour does.

A spike is one reading far from those on both sides of it. A jump is a step if it lasts, and a burst
if it is soon undone. A flood lifts a sensor at once too, but it recedes.

A spike that the neighbours share is no fault, but beside a long gap it would tilt every fill. So it
is levelled for the models, as a step up and a step down, and is not listed.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from fastimpute.faults.sensor import SMOOTH, UNLISTED, Fault, LevelShift, Sensor, recurs_regularly
from fastimpute.kernels.faults import SIDE, find_jumps, find_spikes
from fastimpute.kernels.policy import Bools, Floats, Ints

SPIKE = "spike"
_TIMES_QUARTILE = 4.0  # of the changes of the logarithm: 5.3 SDs of a normal bend
SURGES = 3  # sound changes of a size, from which another is no surprise
_TRAIL = 0.2  # the share of a rise that is left at the next reading
_SAMPLE = 1000  # changes


def spikes(sensor: Sensor) -> Iterator[Fault]:
    found = sensor.search(find_spikes) if sensor.kind in SMOOTH else []
    if found and not recurs_regularly(sensor.t[found]):
        for k in np.compress(~are_natural(sensor, found, found), found):
            yield sensor.fault(k, k, SPIKE, True)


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


_LONG_GAP = 8  # readings
_SIZE = 2.0  # times the threshold for a change
_STEADY = 0.2  # the largest share of the spike that the next change may be


def shared_spikes(sensor: Sensor) -> Iterator[Fault]:
    j, y, t, at = sensor.column, sensor.y, sensor.t, sensor.table.axis.at
    if sensor.kind not in SMOOTH or len(y) < 6:
        return
    is_long = t[1:] - t[:-1] > _LONG_GAP * sensor.usual.spacing[j]
    least = _SIZE * sensor.usual.change[j, 0]
    for before in np.flatnonzero(is_long).tolist():
        for k, away in ((before, -1), (before + 1, 1)):
            if not 0 <= k + 2 * away < len(y) or not abs(size := y[k] - y[k + away]) > least:
                continue
            is_steady = abs(y[k + 2 * away] - y[k + away]) < _STEADY * abs(size)
            is_lone = (y[k] - y[k - away]) / size > 0.5 and not is_long[min(k, k + away)]
            if is_steady and is_lone and y[k + away] != 0:
                earlier, now, later = at[sensor.rows[k] - 1 : sensor.rows[k] + 2].tolist()
                up = LevelShift(
                    j, earlier, now, float(size), unconfirmed_for=later - now, shared=True
                )
                yield sensor.fault(
                    k, k, UNLISTED, False, up, LevelShift(j, now, later, -float(size))
                )


_WINDOWS = np.array([4, 16, 64, 256, 1024])  # readings on each side over which a step must last
_KEPT = 0.7  # the share of its size that must last
_PLACES = np.linspace(0, 1, 41)  # where two windows are compared, to learn how they usually differ
_ONE_IN = 12  # a difference that this few places pass is more than chance
_ABOVE_EVENTS = 2.0  # a jump under this many times a natural one may well be another
_REGRESSED = 500  # readings that the regression on the neighbours uses


def lasting_sizes(sensor: Sensor, jumps: list[int], event: float) -> dict[int, float]:
    """The size of each jump that stays, in a sensor whose natural events reach the size `event`.

    Each is judged with the others taken out, and so again if one of those proves to be an event.
    """
    y = sensor.y
    while jumps := [
        k for k in jumps if abs(y[k] - y[k - 1]) > _ABOVE_EVENTS * event or _moves_the_bulk(y, k)
    ]:
        sizes = dict(_unfaded(sensor, np.array(jumps)))
        if len(sizes) == len(jumps):
            return sizes
        event = max(event, *(abs(y[k] - y[k - 1]) for k in jumps if k not in sizes))
        jumps = list(sizes)
    return {}


def _moves_the_bulk(y: Floats, k: int) -> bool:
    """Where floods or jams are common, means and their usual differences say little.

    A wet spell lifts the median too, but not the low readings.
    """
    sides = np.sort(y[max(k - _WINDOWS[-2], 0) : k]), np.sort(y[k : k + _WINDOWS[-2]])
    before, after = (side[[len(side) // 10, len(side) // 2]] for side in sides)
    return bool(((after - before) / (y[k] - y[k - 1]) > 0.5).all())


def _unfaded(sensor: Sensor, jumps: Ints) -> Iterator[tuple[int, float]]:
    """Compare means on both sides of each jump, in what the neighbours leave unexplained."""
    y, threshold = sensor.y, sensor.usual.change[sensor.column, 0]
    changes = np.diff(y - _explained(sensor, jumps), prepend=0)
    sizes = changes[jumps]
    changes[jumps] = changes[0] = 0
    total = np.append(0, changes.cumsum().cumsum())
    k = np.append(jumps, 1 + (len(y) - 2) * _PLACES).astype(np.int64)[:, None]
    first, stop = np.maximum(k - _WINDOWS, 0), np.minimum(k + _WINDOWS, len(y))
    rises = (total[stop] - total[k]) / (stop - k) - (total[k] - total[first]) / (k - first)
    elsewhere = np.abs(rises[len(jumps) :])
    for at, size, rise in zip(jumps.tolist(), sizes, rises, strict=False):
        chance = _chance(elsewhere, apart=np.abs(k[len(jumps) :] - at) > _WINDOWS)
        fades = -rise * np.sign(size) > (1 - _KEPT) * abs(size) + chance
        if size / (y[at] - y[at - 1]) > 0.5 and not fades.any():
            # Where noise outweighs the signal, a few readings on each side give a better size.
            yield at, size + rise[0] * (chance[0] < threshold / 4)


def _chance(differences: Floats, apart: Bools) -> Floats:
    """How much two windows may differ by chance, from the places that are `apart` from the jump."""
    counts = apart.sum(axis=0)
    ranked = np.sort(differences * apart, axis=0)
    chance = ranked[-1 - counts // _ONE_IN, np.arange(len(counts))]
    for w in np.flatnonzero(counts[1:] < _ONE_IN) + 1:  # the record is too short to show it
        chance[w] = 2 * chance[w - 1]
    return np.asarray(chance)


def _explained(sensor: Sensor, jumps: Ints) -> Floats:
    """The part of the readings that a trend and the neighbours account for, beside the jumps."""
    usual, t, terms = sensor.usual, sensor.t, [sensor.t - sensor.t[0]]
    for k in usual.neighbours[sensor.column].tolist():
        theirs = sensor.table.values[sensor.rows, k].clip(*usual.range[k])
        lost = np.isnan(theirs)
        if np.count_nonzero(lost) < 0.3 * len(t):
            theirs[lost] = np.interp(t[lost], t[~lost], theirs[~lost]) if lost.any() else 0
            terms.append(theirs)
    inputs, some = np.array(terms), np.arange(0, len(t), len(t) // _REGRESSED + 1)
    design = np.vstack([inputs[:, some], some >= jumps[:, None], sensor.y[some]])
    design -= design.mean(axis=1, keepdims=True)
    gram = design[:-1] @ design[:-1].T
    gram += np.diag(1e-6 * gram.diagonal() + (gram.diagonal() == 0))
    return np.asarray(np.linalg.solve(gram, design[:-1] @ design[-1])[: len(inputs)] @ inputs)


BURST = "burst"
_LONGEST = 30  # readings
_LEFT = 0.05, 0.3  # the share of its height that a burst may leave: always, and within the noise
_ABSURD = 10.0  # widths of the range


def split_bursts(
    y: Floats, jumps: list[int], threshold: float
) -> tuple[list[list[int]], list[int]]:
    """The groups of jumps that cancel, and the jumps that stand alone."""
    groups, single, start = [], [], 0
    while start < len(jumps):
        near = [k for k in jumps[start : start + _LONGEST + 1] if k - jumps[start] <= _LONGEST]
        heights = np.abs(np.cumsum([y[k] - y[k - 1] for k in near]))
        left = np.clip(threshold, *np.outer(_LEFT, np.maximum.accumulate(heights)))
        # The signal may move on beneath a burst, or the burst may wander.
        is_back = np.minimum(heights, np.abs(y[near] - y[near[0] - 1])) < left
        count = 1 + int(np.argmax(is_back))
        if count > 1:
            groups.append(near[:count])
        else:
            single.append(near[0])
        start += count
    return groups, single


def bursts(sensor: Sensor, groups: list[list[int]]) -> Iterator[Fault]:
    # One reading has been judged already, as a spike.
    if not (groups := [jumps for jumps in groups if jumps[-1] - jumps[0] > 1]):
        return
    natural = are_natural(sensor, [g[0] for g in groups], [g[-1] - 1 for g in groups])
    for jumps in itertools.compress(groups, ~natural):
        first, stop = jumps[0], jumps[-1]
        if _is_double_spike(sensor, first, stop):
            yield sensor.fault(first, stop - 1, SPIKE, True)
            continue
        # It is levelled as steps that add up to nothing.
        sizes = sensor.y[jumps] - sensor.y[np.subtract(jumps, 1)]
        sizes[-1] -= sizes.sum()
        up, *others = (sensor.step(k, size) for k, size in zip(jumps, sizes, strict=True))
        if (sensor.unseen_by(first) & sensor.unseen_by(stop)).any():
            up = up._replace(unconfirmed_for=others[-1].after - up.after)
        yield sensor.fault(first, stop - 1, BURST, False, up, *others)


def _is_double_spike(sensor: Sensor, first: int, stop: int) -> bool:
    """Two readings make no burst, unless a gap may hide more of one and its size is credible."""
    if stop - first > 2:
        return False
    y, (low, high) = sensor.y, sensor.usual.range[sensor.column]
    size, level = (
        abs(y[first] - y[first - 1]),
        np.median(y[max(first - _LONGEST, 0) :][: 2 * _LONGEST]),
    )
    has_gap = any(map(sensor.follows_gap, range(first, stop + 1)))
    # Sound readings between two spikes also lie between two jumps.
    return abs(y[first] - level) > size / 2 and (size > _ABSURD * (high - low) or not has_gap)


STEP = "step"
# Jumps of a size are the sensor's nature if it has more than one in 500 readings, within limits.
_RARE, _FEW, _MANY = 500, 10, 100
_ABOVE_COMMON = 1.3
_MODE_CHANGES = 4  # steps back and forth that make a way of working
_SAME_LEVEL = 0.3  # of the smallest step


def steps_and_bursts(sensor: Sensor) -> Iterator[Fault]:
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
            yield sensor.fault(k - sensor.follows_gap(k), k, STEP, False, step)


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


def _unless_followed(sensor: Sensor, k: int, step: LevelShift) -> LevelShift | None:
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
