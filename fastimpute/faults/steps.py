"""A jump that no neighbour shares: a step if the level stays there, a burst if it jumps back."""

import itertools
from collections.abc import Iterator

import numpy as np

from fastimpute.faults import spikes
from fastimpute.faults.sensor import SMOOTH, Fault, Sensor, Step, recurs_regularly
from fastimpute.kernels.faults.contrasts import SIDE
from fastimpute.kernels.faults.departures import find_jumps
from fastimpute.kernels.policy import Bools, Floats, Ints

NAME, BURST = "step", "burst"
_LONGEST_BURST = 30  # readings
_ABSURD = 10.0  # widths of the range
_HABIT, _HABIT_SHARE = 10, 0.002  # more jumps than this, and this share, are the sensor's nature
_WINDOWS = np.array([4, 16, 64, 256, 1024])  # readings on each side over which a step must last
_KEPT = 0.7  # the share of its size that must last
_PLACES = np.linspace(0, 1, 41)  # where two windows are compared, to learn how they usually differ
_ONE_IN = 12  # a difference that this few places pass is more than chance
_SAMPLE = 500  # readings that the regression on the neighbours uses


def steps(sensor: Sensor) -> Iterator[Fault]:
    if sensor.kind not in SMOOTH or not len(jumps := sensor.search(find_jumps)):
        return
    y, single = sensor.y, []
    jumps = [k for k in jumps if not _switches(y, k)]
    if recurs_regularly(sensor.t[jumps]) or recurs_regularly(sensor.t[jumps[::2]]):
        return
    if len(jumps) > max(_HABIT, _HABIT_SHARE * len(y)):
        pairs = (pair for pair in itertools.pairwise(jumps) if pair[1] - pair[0] <= 2)
        yield from filter(None, (_double_spike(sensor, _burst(y, list(pair))) for pair in pairs))
        return
    while jumps:
        if burst := _burst(y, jumps):
            fault = _burst_fault(sensor, burst)
            yield _double_spike(sensor, burst) or fault
            sensor = sensor.without([fault])
        elif SIDE <= jumps[0] <= len(y) - SIDE:
            single.append(jumps[0])
        jumps = jumps[max(len(burst), 1) :]
    for k, size in _lasting(sensor, np.array(single)) if single else ():
        step = sensor.step(k, size)
        if kept := _unless_followed(sensor, k, step) if _is_unconfirmed(sensor, k) else step:
            yield sensor.fault(k - sensor.follows_gap(k), k, NAME, False, kept)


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


def _double_spike(sensor: Sensor, burst: list[int]) -> Fault | None:
    """Two readings make no burst, unless a gap may hide more of one and its size is credible."""
    if not burst or burst[-1] - burst[0] > 2:
        return None
    y, first, stop, (low, high) = sensor.y, burst[0], burst[-1], sensor.usual.range[sensor.column]
    is_credible = abs(y[first] - y[first - 1]) < _ABSURD * (high - low)
    # Between two spikes, sound readings also lie between two jumps.
    departure = abs(y[first] - np.median(y[max(first - _LONGEST_BURST, 0) : stop + _LONGEST_BURST]))
    if departure < abs(y[first] - y[first - 1]) / 2:
        return None
    if is_credible and any(map(sensor.follows_gap, range(first, stop + 1))):
        return None
    return sensor.fault(first, stop - 1, spikes.NAME, True)


def _burst_fault(sensor: Sensor, jumps: list[int]) -> Fault:
    """A burst is levelled as steps that add up to nothing."""
    sizes = sensor.y[jumps] - sensor.y[np.subtract(jumps, 1)]
    sizes[-1] -= sizes.sum()
    first, *others = (sensor.step(k, size) for k, size in zip(jumps, sizes, strict=True))
    if _is_unconfirmed(sensor, jumps[0]) and _is_unconfirmed(sensor, jumps[-1]):
        first = first._replace(unconfirmed_for=others[-1].after - first.after)
    return sensor.fault(jumps[0], jumps[-1] - 1, BURST, False, first, *others)


def _lasting(sensor: Sensor, jumps: Ints) -> Iterator[tuple[int, float]]:
    """The jumps that stay, with their sizes. A flood lifts a sensor at once too, but it recedes."""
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
    inputs, some = np.array(terms), np.arange(0, len(t), len(t) // _SAMPLE + 1)
    design = np.vstack([inputs[:, some], some >= jumps[:, None], sensor.y[some]])
    design -= design.mean(axis=1, keepdims=True)
    gram = design[:-1] @ design[:-1].T
    gram += np.diag(1e-6 * gram.diagonal() + (gram.diagonal() == 0))
    return np.asarray(np.linalg.solve(gram, design[:-1] @ design[-1])[: len(inputs)] @ inputs)


def _is_unconfirmed(sensor: Sensor, k: int) -> bool:
    """Whether the sensor has related neighbours, and all were down when it jumped to y[k]."""
    usual, j, values = sensor.usual, sensor.column, sensor.table.values
    related = usual.neighbours[j][usual.responses[j] != 0]
    changes = values[sensor.rows[k], related] - values[sensor.rows[k - 1], related]
    return bool(len(related) and np.isnan(changes).all())


def _unless_followed(sensor: Sensor, k: int, step: Step) -> Step | None:
    """For an unconfirmed step, the neighbours that came back tell whether it was real."""
    usual, j, followed = sensor.usual, sensor.column, []
    for other, response in zip(usual.neighbours[j], usual.responses[j], strict=True):
        parts = np.split(sensor.table.values[:, other], [sensor.rows[k]])
        before, after = (part[~np.isnan(part)] for part in parts)
        if response and len(before) and len(after):
            followed.append((after[0] - before[-1]) / (response * step.size) > 0.5)
    if not followed:
        return step._replace(unconfirmed_for=np.inf)
    return None if np.mean(followed) >= 0.5 else step
