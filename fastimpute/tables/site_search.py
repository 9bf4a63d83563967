"""Find a frame's sites: by the names in `groups`, or else from its labels and stamps."""

import contextlib
import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.messages import Message, Option
from fastimpute.tables.axis import Axis, axis_along, coordinates
from fastimpute.tables.containers import Container
from fastimpute.tables.frame_axis import key_of, levels_of, named_axis
from fastimpute.tables.sites import NO_SITE, Groups, Sites, group_names
from fastimpute.tables.stamps import AmbiguousDatesError, as_stamps, is_dated_text
from fastimpute.tables.words import CODE, SITE

_FEWEST_ROWS = 2  # of the average site; a label with fewer is an identifier
# An overlap of downloads or a clock change repeats some stamps too, and any label that changes
# often tells a few of those apart by chance.
_FEWEST_REPEATS = 5
_LEFT_REPEATED = 0.1  # of the repeats, the share that a site label may leave unexplained
_FULL_PANEL = 0.5  # the share of all sites and stamps present, for numbers to name the sites
_FEWEST_IN_A_SERIES, _MOST_PAIRED = 6, 6
_BLANK_SHARE = 0.1
_CLOSER = 0.5  # of the changes from row to row, which must be left within each site


def _combined(codes: Sequence[Ints]) -> Ints:
    joint = codes[0]
    for part in codes[1:]:
        joint = pd.factorize(joint * (part.max() + 1) + part)[0]
    return joint


def _stamps_of(frame: Container, axis: Hashable, groups: list[Any]) -> pd.Index | None:
    """Dates from wherever they are; failing those, the positions in the index."""
    if axis is not None and axis is not False:
        return named_axis(frame, axis).stamps.rename(axis)
    is_flat, positions = frame.index.nlevels == 1, None
    for key in levels_of(frame.index):
        if (key.name is None or key.name not in groups) and (stamps := as_stamps(key)) is not None:
            if stamps.dtype.kind in "mM":
                return stamps.rename(key.name)
            if stamps.dtype.kind == "f" or not is_flat:
                positions = stamps.rename(key.name)
    for j in frame.inert if axis is not False else ():
        with contextlib.suppress(AmbiguousDatesError):  # the axis of a single site says so
            dates = None if frame.columns[j] in groups else as_stamps(pd.Index(frame.column(j)))
            if isinstance(dates, pd.DatetimeIndex):
                return dates.rename(frame.columns[j])
    return positions


def _unread_moments(frame: Container) -> pd.Index | None:
    """Numbers for moments that give no axis: an index's last level of labels, or unclear dates."""
    if frame.index.nlevels > 1:
        return pd.Index(frame.index.codes[-1], name=frame.index.names[-1])
    for column in map(frame.column, frame.inert):
        if is_dated_text(column.iloc[0]):
            return pd.Index(pd.factorize(column)[0], name=column.name)
    return None


@lru_cache(2**14)
def _is_numbered(name: Hashable) -> bool:
    return name in SITE or name in CODE


def _candidates(frame: Container, stamps: pd.Index) -> Iterator[tuple[Hashable, Ints, bool]]:
    """Columns of labels or whole numbers: the name, the codes, and whether of labels."""
    for j, name in enumerate(frame.columns):
        column = frame.values[:, j]
        is_label = name in frame.labels
        may_name = is_label or frame.is_integer[j] or _is_numbered(name)
        if may_name and name != stamps.name and np.mean(column != np.rint(column)) <= _BLANK_SHARE:
            yield name, pd.factorize(column, use_na_sentinel=False)[0], is_label


def _follow_one_another(codes: Ints, at: Floats) -> bool:
    """Whether each label is one block of rows, and the axis starts again just where they change."""
    changes, steps = np.diff(codes) != 0, np.diff(at)
    if changes.sum() != codes.max():
        return False
    against = steps * np.median(steps[~changes]) < 0
    return bool(against.any() and changes[against].all())


def _are_series(codes: Ints, at: Floats, repeats: int) -> bool:
    """The customers of a table of sales explain its repeated dates too, but most have few rows."""
    if repeats >= _FEWEST_REPEATS and np.median(np.bincount(codes)) >= _FEWEST_IN_A_SERIES:
        return True
    return _follow_one_another(codes, at)


def _fill_better(frame: Container, codes: Ints, at: Floats) -> bool:
    """A trial: whether some column's readings lie much closer to the last of their site than to
    the last of any."""
    orders = np.argsort(at, kind="stable"), np.lexsort((at, codes))
    for j, name in enumerate(frame.columns):
        if name in frame.labels or j in frame.inert:
            continue
        y = frame.values[:, j]
        in_time, by_site = (rows[~np.isnan(y[rows])] for rows in orders)
        within = np.abs(np.diff(y[by_site]))[np.diff(codes[by_site]) == 0]
        if within.any() and within.mean() < _CLOSER * np.abs(np.diff(y[in_time])).mean():
            return True
    return False


def _site_columns(frame: Container, stamps: pd.Index) -> list[Hashable]:
    """The column, or pair of columns, with the fewest labels that explains the repeated stamps."""
    at, rows = coordinates(stamps), len(stamps)
    moments, distinct = pd.factorize(at, use_na_sentinel=False)
    repeats = rows - len(distinct)
    found = [c for c in _candidates(frame, stamps) if 2 <= c[1].max() + 1 <= rows / _FEWEST_ROWS]
    found.sort(key=lambda candidate: candidate[1].max())
    for size in (1, 2) if repeats >= _FEWEST_REPEATS else (1,):
        suitable = []
        for chosen in itertools.combinations(found[: _MOST_PAIRED if size == 2 else None], size):
            names, parts, are_labels = zip(*chosen, strict=True)
            codes = _combined(parts)
            count, left = codes.max() + 1, rows - 1 - _combined([codes, moments]).max()
            is_named = any(name in SITE for name in names)
            explains = repeats > 0 and left <= _LEFT_REPEATED * repeats
            is_panel = rows >= _FULL_PANEL * count * len(distinct) and 3 * repeats >= rows
            if count > rows / _FEWEST_ROWS or (repeats >= _FEWEST_REPEATS and not explains):
                continue
            if explains and (is_panel or is_named):
                suitable.append((not is_named, not all(are_labels), list(names)))
            elif all(are_labels) and (is_named or _are_series(codes, at, repeats)):
                suitable.append((not is_named, False, list(names)))
            elif size == 1 and _is_numbered(names[0]) and _fill_better(frame, codes, at):
                suitable.append((not is_named, True, list(names)))
        if suitable:
            return min(suitable, key=lambda entry: entry[:2])[2]
    return []


def _other_levels(frame: Container, stamps: pd.Index) -> list[pd.Index]:
    """The levels of a MultiIndex that are not the axis and do not restate it."""
    others = []
    for level in levels_of(frame.index) if frame.index.nlevels > 1 else ():
        own = as_stamps(level)
        if own is None or not (own.equals(stamps) or own.dtype.kind in "mM"):
            others.append(level)
    return others


def _site_levels(others: list[pd.Index], stamps: pd.Index) -> list[pd.Index]:
    if not others:
        return []
    codes = _combined([pd.factorize(level, use_na_sentinel=False)[0] for level in others])
    if not 2 <= codes.max() + 1 <= len(codes) / _FEWEST_ROWS:
        return []
    # Numbers beside unique stamps in order, such as the year, only cut one series into periods.
    is_one_series = stamps.is_unique and stamps.is_monotonic_increasing
    return [] if is_one_series and all(level.dtype.kind in "iu" for level in others) else others


def find_sites(frame: Container, groups: Groups, axis: Hashable) -> Sites | None:
    """None for a table of one site. `groups` of False or [] says that it is one.

    True takes all the levels of a MultiIndex but the axis, even if they name one site.
    """
    names, index = group_names(groups), frame.index
    if groups is True and (stamps := _stamps_of(frame, axis, [])) is not None:
        return _sites_by(keys, stamps) if (keys := _other_levels(frame, stamps)) else None
    could_hold_sites = frame.labels or frame.is_integer.any() or not index.is_unique or frame.inert
    if not names and (groups is not None or len(index) < 2 * _FEWEST_ROWS):
        return None
    if not (
        names or could_hold_sites or index.nlevels > 1 or any(map(_is_numbered, frame.columns))
    ):
        return None
    stamps = _stamps_of(frame, axis, names)
    keys, moments = [], _unread_moments(frame) if stamps is None and not names else stamps
    if not names and moments is not None:
        others = levels_of(index)[:-1] if stamps is None else _other_levels(frame, stamps)
        keys = _site_levels(others, moments)
        names = [] if keys else _site_columns(frame, moments)
    keys = keys or [key_of(frame, name, "groups") for name in names]
    return _sites_by(keys, stamps) if keys else None


def _without_blanks(key: pd.Index) -> pd.Index:
    """Each of a few rows that name no site is a site of its own."""
    blank = np.flatnonzero(key.isna())
    if len(blank) > _BLANK_SHARE * len(key):
        said = (
            f"Row {blank[0]} and {len(blank) - 1:,} more name no site in {key.name!r}. Name it in "
        )
        raise ValueError(
            Message(said, "every row, or pass ", Option("groups", []), " for one site.")
        )
    labels = key.to_numpy(object, copy=True)
    labels[blank] = [f"{NO_SITE} {row}" for row in blank]
    return pd.Index(labels, name=key.name)


def _sites_by(keys: list[pd.Index], stamps: pd.Index | None) -> Sites:
    keys = [_without_blanks(key) if key.hasnans else key for key in keys]
    codes = _combined([pd.factorize(key)[0] for key in keys])
    first = np.empty(codes.max() + 1, np.int64)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    named = (
        keys[0][first] if len(keys) == 1 else pd.MultiIndex.from_arrays([k[first] for k in keys])
    )
    groups = tuple(key.name for key in keys)
    if stamps is None:
        steps = pd.Index(pd.Series(codes).groupby(codes).cumcount())
        return Sites(codes, named, Axis(coordinates(steps), "rows"), steps, groups, aligned=False)
    axis = replace(axis_along(stamps, coordinates(stamps)), row_numbers=stamps.dtype.kind in "iu")
    return Sites(codes, named, axis, stamps, groups, stamps.name)
