"""Are the rows a series? Without dates or positions, only their values can say so."""

import numpy as np

from fastimpute.kernels.policy import Floats, Ints

_WINDOW, _MOST_VOTERS = 4096, 32  # rows and columns looked at
_BLOCKS, _FEW_BLOCKS = 48, 12  # several for each class that a table may be sorted by
_FEWEST_ROWS = 64  # to tell a series from sorted rows by more than its smoothness
# Half the mean squared change over the variance: 1 in no order, and 0.5 where a line between
# readings is barely worth drawing.
_PLAINLY_SMOOTH, _SMOOTH, _ROUGH = 0.02, 0.3, 0.5
_WANDERING = 2.0  # changes of level, over those that the noise explains
# How often the change over some readings is larger than that over one: 0.5 in no order.
_LAG, _GROWING = 4, 0.62
_QUORUM = 1 / 3
_LANDSLIDE = 3  # votes, from columns spread over the table, that spare the others theirs


def rows_form_a_series(values: Floats, columns: Ints, variance: Floats) -> bool:
    """Whether enough of the `columns` of `values` keep wandering along the rows.

    Rows sorted by a class are alike too, but their level moves only at a few boundaries, and rows
    sorted by a number only climb. Their order would leak that class or number into the fills.
    """
    start = max(len(values) - _WINDOW, 0) // 2
    window, voters = values[start : start + _WINDOW], columns[:: len(columns) // _MOST_VOTERS + 1]
    cast: list[bool] = []
    for j in np.concatenate([voters[k::_LANDSLIDE] for k in range(_LANDSLIDE)]).tolist():
        if (vote := _vote(window[:, j], variance[j], alone=len(columns) == 1)) is not None:
            cast.append(vote)
        if sum(cast) >= max(_LANDSLIDE, 2 * _QUORUM * len(cast)):
            return True
        if len(cast) >= 3 * _LANDSLIDE and not any(cast):
            return False
    # Numbers that only climb, or are very few, have nothing to go by but their order.
    return sum(cast) >= _QUORUM * len(cast) and len(columns) > 0


def _vote(y: Floats, variance: float, alone: bool) -> bool | None:
    """None for a column that cannot tell: too few readings, or sorted, as a key would be."""
    rows = np.flatnonzero(~np.isnan(y))
    changes, waits = np.diff(y[rows]), np.diff(rows)
    if len(rows) < 5 or (changes >= 0).all() or (changes <= 0).all():
        return None
    ranked = np.sort(y[rows])
    readings = y[rows].clip(ranked[len(rows) // 30], ranked[-1 - len(rows) // 30])
    if not readings.var():  # all that varies is a few spikes
        return None
    # Only the closest readings show the noise, however far apart the others are.
    closest = waits <= np.sort(waits)[min(len(waits) // 2, 64)]
    noise = np.mean(np.diff(readings)[closest] ** 2) / 2
    roughness = noise / (
        readings.var() if len(y) < _WINDOW else min(variance, 100 * readings.var())
    )
    if roughness < (_SMOOTH if len(y) < _FEWEST_ROWS else _PLAINLY_SMOOTH):
        return True
    if roughness >= _ROUGH:
        return False
    blocks = {4 * _BLOCKS, _BLOCKS, len(rows), _FEW_BLOCKS if alone else _BLOCKS}
    sizes = {max(len(rows) // count, 2) for count in blocks}
    return _changes_grow(readings) or any(_wanders(readings, n, noise, alone) for n in sizes)


def _changes_grow(readings: Floats) -> bool:
    """A sign test, which a few boundaries between classes hardly move."""
    near, far = (np.abs(readings[k:][: len(readings) - _LAG] - readings[:-_LAG]) for k in (1, _LAG))
    return bool(np.count_nonzero(far > near) > _GROWING * np.count_nonzero(far != near))


def _wanders(readings: Floats, size: int, noise: float, alone: bool) -> bool:
    """Whether the means of successive blocks usually differ by more than noise would make them."""
    means = readings[: len(readings) // size * size].reshape(-1, size).mean(axis=1)
    changes = np.diff(means)
    if not alone:  # a steady climb is what sorting gives
        changes -= np.median(changes)
    by_chance = 0.674 * np.sqrt(2 * noise / size)
    return bool(np.median(np.abs(changes)) > _WANDERING * by_chance)
