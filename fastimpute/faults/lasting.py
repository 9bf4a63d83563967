"""Whether a jump lasts. A flood lifts a sensor at once too, but it recedes."""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.sensor import Sensor
from fastimpute.kernels.policy import Bools, Floats, Ints

_WINDOWS = np.array([4, 16, 64, 256, 1024])  # readings on each side over which a step must last
_KEPT = 0.7  # the share of its size that must last
_PLACES = np.linspace(0, 1, 41)  # where two windows are compared, to learn how they usually differ
_ONE_IN = 12  # a difference that this few places pass is more than chance
_ABOVE_EVENTS = 2.0  # a jump under this many times a natural one may well be another
_SAMPLE = 500  # readings that the regression on the neighbours uses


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
    inputs, some = np.array(terms), np.arange(0, len(t), len(t) // _SAMPLE + 1)
    design = np.vstack([inputs[:, some], some >= jumps[:, None], sensor.y[some]])
    design -= design.mean(axis=1, keepdims=True)
    gram = design[:-1] @ design[:-1].T
    gram += np.diag(1e-6 * gram.diagonal() + (gram.diagonal() == 0))
    return np.asarray(np.linalg.solve(gram, design[:-1] @ design[-1])[: len(inputs)] @ inputs)
