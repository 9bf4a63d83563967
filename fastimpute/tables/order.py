"""Are the rows a series? Without dates or positions, only their values can say so."""

import re
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.tables.axis import coordinates
from fastimpute.tables.stamps import as_stamps, is_dated_text
from fastimpute.tables.words import names_a_place

_WINDOW, _MOST_VOTERS = 4096, 32  # rows and columns looked at
_BLOCKS, _FEW_BLOCKS = 48, 12  # several for each class that a table may be sorted by
_FEWEST_ROWS = 64  # to tell a series from sorted rows by more than its smoothness
# Half the mean squared change over the variance: 1 in no order, and 0.5 where a line between
# readings is barely worth drawing.
_PLAINLY_SMOOTH, _SMOOTH, _ROUGH = 0.02, 0.3, 0.5
_WANDERING = 2.0  # changes of level, over those that the noise explains
# How often the change over some readings is larger than that over one: 0.5 in no order.
_LAG, _GROWING = 4, 0.62
_REPEATS, _ROUGH_HELD = 0.1, 0.15  # a slow sensor whose readings are held is smoother than this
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
    moving = np.count_nonzero(changes) / len(changes)
    if roughness >= _ROUGH or (roughness >= _ROUGH_HELD * moving and _is_grouped(y[rows])):
        return False
    blocks = {4 * _BLOCKS, _BLOCKS, len(rows), _FEW_BLOCKS if alone else _BLOCKS}
    sizes = {max(len(rows) // count, 2) for count in blocks}
    return _changes_grow(readings) or any(_wanders(readings, n, noise, alone) for n in sizes)


def _is_grouped(readings: Floats) -> bool:
    """Whether it often repeats a value and then jumps far, as cases from one source do. A coarse
    sensor moves to the next value, and one that is off repeats only its commonest."""
    _, places, counts = np.unique(readings, return_inverse=True, return_counts=True)
    notches = np.abs(np.diff(places))
    repeats = np.mean((notches == 0) & (places[1:] != counts.argmax()))
    is_fine = len(counts) > _FEW_BLOCKS and 2 * np.mean(notches == 1) < repeats
    return bool(is_fine and repeats > _REPEATS)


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


FEWEST_IN_FIELD = 4  # columns with readings
_NUMBERED = re.compile(r"(.*?)((?:(?<![^\s=_:])-)?\d+(?:[.,]\d+)?)(\D*)")
_FIELD_ROWS = 128
# Adjacent columns differ by less than this share of what far ones do. Labels that only count, as
# an array's, or are long codes say nothing, so they need more columns and a smaller share.
_ALIKE, _ALIKE_IF_COUNTED, _FEWEST_IF_COUNTED = 0.6, 0.3, 12


def labelled_dates(labels: pd.Index) -> pd.DatetimeIndex | None:
    """The date of each label, and NaT for others; None if few are dates, or they are ambiguous."""
    if isinstance(labels, pd.DatetimeIndex):
        return labels
    dated = [j for j, x in enumerate(labels) if isinstance(x, date | pd.Period) or is_dated_text(x)]
    if len(dated) >= FEWEST_IN_FIELD:
        with suppress(ValueError, TypeError):
            stamps = as_stamps(pd.Index(list(labels[dated])))
            return pd.DatetimeIndex(pd.Series(stamps, dated).reindex(range(len(labels))))
    return None


def _labelled_places(labels: list[Any], declared: bool) -> Floats:
    """The date or the number in each label that is written as most are; NaN for the others."""
    places = np.full(len(labels), np.nan)
    if (dates := labelled_dates(pd.Index(labels, object, tupleize_cols=False))) is not None:
        return coordinates(dates)
    forms: dict[tuple[str, str], dict[int, float]] = {}
    for j, label in enumerate(labels):
        if found := _NUMBERED.fullmatch(str(label)):
            forms.setdefault((found[1], found[3]), {})[j] = float(found[2].replace(",", "."))
    for (before, after), numbers in sorted(forms.items(), key=lambda form: -len(form[1]))[:1]:
        if declared or names_a_place(before, after):
            places[list(numbers)] = list(numbers.values())
    return places


def columns_in_order(
    values: Floats, labels: list[Any], is_sensor: Bools, declared: bool
) -> Floats | None:
    """Where each column of a field lies along its second axis, and NaN for the other columns.

    None unless the labels are dates or numbers and, if no field is `declared`, near columns are
    most alike. So are those of a field that stands still, beside its changes along the rows.
    """
    places = np.where(is_sensor, _labelled_places(labels, declared), np.nan)
    order = np.argsort(places)[: np.count_nonzero(~np.isnan(places))]
    steps = np.diff(places[order])
    if len(order) < FEWEST_IN_FIELD or not steps.all():
        return None
    first = str(labels[order[0]])
    only_counts = first.isdigit() and (len(first) > 4 or ((steps == 1).all() and int(first) < 2))
    if only_counts and not declared and len(order) < _FEWEST_IF_COUNTED:
        return None
    if np.count_nonzero(~np.isnan(np.fmax.reduce(values)[order])) < FEWEST_IN_FIELD:
        return None
    if declared:
        return places
    sample = values[:: len(values) // _FIELD_ROWS + 1, order]
    sample = sample[:, ~np.isnan(sample).all(axis=0)]
    lags = 1, max(sample.shape[1] // 3, 2), max(sample.shape[1] // 2, 2)
    if only_counts:  # groups of like sensors are smooth too, but for the leaps between them
        steps, *leaps = (_squared_differences(sample, lag) for lag in lags)
        usual = max(part.sum() / max(len(part), 1) for part in leaps)
        is_smooth = steps.max(initial=0) < usual and steps.mean() < _ALIKE_IF_COUNTED**2 * usual
        return places if is_smooth else None
    near, *far = (_usual_difference(sample.T, lag) for lag in lags)
    along = _usual_difference(sample, max(len(sample) // 3, 1))
    return places if near < _ALIKE * max(*far, along / 4) else None


def _squared_differences(sample: Floats, lag: int) -> Floats:
    """The mean squared difference of each pair of columns `lag` apart; 0 if none was read."""
    squares = np.square(sample[:, lag:] - sample[:, :-lag])
    return np.asarray(np.nansum(squares, axis=0) / np.sum(squares == squares, axis=0).clip(1))


def _usual_difference(values: Floats, lag: int) -> float:
    sizes = np.abs(values[lag:] - values[:-lag])
    return float(np.median(sizes[sizes == sizes])) if (sizes == sizes).any() else np.nan
