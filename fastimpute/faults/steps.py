"""A jump that no neighbour shares, after which the level stays. `bursts.py` has those undone."""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.bursts import bursts, split_bursts
from fastimpute.faults.sensor import SMOOTH, Fault, Sensor, Step, recurs_regularly
from fastimpute.kernels.faults.contrasts import SIDE
from fastimpute.kernels.faults.departures import find_jumps
from fastimpute.kernels.policy import Bools, Floats, Ints

NAME = "step"
_HABIT, _HABIT_SHARE = 10, 0.002  # more jumps of a size than this, and this share, are natural
_MODE_CHANGES = 4  # steps back and forth that make a way of working
_WINDOWS = np.array([4, 16, 64, 256, 1024])  # readings on each side over which a step must last
_KEPT = 0.7  # the share of its size that must last
_PLACES = np.linspace(0, 1, 41)  # where two windows are compared, to learn how they usually differ
_ONE_IN = 12  # a difference that this few places pass is more than chance
_SAMPLE = 500  # readings that the regression on the neighbours uses


def steps(sensor: Sensor) -> Iterator[Fault]:
    if sensor.kind not in SMOOTH or not len(jumps := sensor.search(find_jumps)):
        return
    jumps = [k for k in jumps if not _switches(sensor, k)]
    rises = sensor.y[jumps] > sensor.y[np.subtract(jumps, 1, dtype=int)]
    if recurs_regularly(sensor.t[jumps][rises]) or recurs_regularly(sensor.t[jumps][~rises]):
        return
    y, threshold = sensor.y, sensor.usual.change[sensor.column, 0]
    changes, most = np.abs(y[1:] - y[:-1]), max(_HABIT, _HABIT_SHARE * len(y))
    events = np.sort(changes[changes > threshold])

    def is_rare(k: int) -> bool:
        return bool(len(events) - np.searchsorted(events, changes[k - 1] / 2) <= most)

    groups, single = split_bursts(y, jumps, threshold)
    found = [
        fault
        for fault in bursts(sensor, groups)
        if fault.void or is_rare(int(np.searchsorted(sensor.rows, fault.start)))
    ]
    yield from found
    single = [k for k in single if SIDE <= k <= len(y) - SIDE and is_rare(k)]
    if len(events) > most or sensor.kind == "skewed":
        single = [k for k in single if _moves_the_median(y, k)]
    if not single or _revisits(y[single] - y[np.subtract(single, 1)]):
        return
    places, sensor = sensor.rows[single], sensor.without(found)
    single = np.searchsorted(sensor.rows, places).tolist()
    # Each jump is judged with the others taken out, so again if one of those is no step.
    while len(sizes := dict(_lasting(sensor, np.array(single)))) not in (0, len(single)):
        if not (single := [k for k in sizes if _moves_the_median(sensor.y, k)]):
            return
    for k, size in sizes.items():
        step = sensor.step(k, size)
        if kept := _unless_followed(sensor, k, step) if sensor.jumps_unseen(k) else step:
            yield sensor.fault(k - sensor.follows_gap(k), k, NAME, False, kept)


def _switches(sensor: Sensor, k: int) -> bool:
    """Whether the jump to y[k] starts or ends a spell at zero, or on a setpoint."""
    held = int(min(sensor.usual.frozen[sensor.column], len(sensor.y)))
    sides = sensor.y[k : k + held], sensor.y[max(k - held, 0) : k][::-1]
    return any(not side[:2].any() or (len(side) == held and not np.ptp(side)) for side in sides)


def _revisits(sizes: Floats) -> bool:
    """Whether the steps go to and fro among a few levels, as between the speeds of a pump."""
    levels = np.append(0, sizes.cumsum())
    visits = np.count_nonzero(
        abs(levels[:, None] - levels) < (1 - _KEPT) * abs(sizes).min(), axis=1
    )
    return len(sizes) >= _MODE_CHANGES and np.count_nonzero(visits == 1) <= 1


def _moves_the_median(y: Floats, k: int) -> bool:
    """Where floods or jams are common, means and their usual differences say little."""
    before, after = y[max(k - _WINDOWS[-2], 0) : k], y[k : k + _WINDOWS[-2]]
    return bool((np.median(after) - np.median(before)) / (y[k] - y[k - 1]) > 0.5)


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
