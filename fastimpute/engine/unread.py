"""Conditions under which a column was never read: a label, a state, a season or a driver's level.

No hidden reading can vouch for a fill there, whatever its bounds say.
"""

import calendar
from collections import defaultdict

import numpy as np

from fastimpute.engine.job import Job
from fastimpute.kernels.policy import Ints
from fastimpute.kinds.state import State
from fastimpute.messages import some_of
from fastimpute.tables.fills import UNFILLED, Fills

_SEASON = -1  # in place of the column that gives a condition
_LEVELS = 5  # equal parts of a driver's range
_MOST_SOURCES, _A_YEAR = 32, 330
_FEWEST_ROWS, _BY_CHANCE = 5, 1e-4


def _conditions(job: Job, source: int) -> Ints:
    """Each row's month, label, state or level, or -1."""
    if source == _SEASON:
        return np.floor(job.table.axis.local).astype("M8[D]").astype("M8[M]").astype(np.int64) % 12
    y, kind = job.sound.values[:, source], job.kinds[source]
    if isinstance(kind, State):
        y = kind.values.searchsorted(y) + 0 * y
    elif job.schema.is_number[source]:
        low, high = job.schema.sample[-2:, source]
        y = ((y - low) * (_LEVELS / (high - low + 1e-300))).clip(0, _LEVELS - 1)
    return np.where(y == y, y, -1).astype(np.int64)


def learn_unread(job: Job) -> Ints | None:
    """A row for each: the column, the source of the condition, and the condition."""
    schema, table, found = job.schema, job.sound, []
    sources = [
        j
        for j, name in enumerate(schema.columns)
        if isinstance(job.kinds[j], State) or schema.is_driver[j] or schema.labels.get(name)
    ][:_MOST_SOURCES]
    sources += [_SEASON] * int(table.axis.kind == "time" and np.ptp(table.axis.at) > _A_YEAR)
    for source in sources if table.summary.readings.min() < len(table.values) else ():
        conditions, (rows, columns) = _conditions(job, source) + 1, table.gaps
        counts, width = np.bincount(conditions, minlength=13)[:, None], len(schema.columns)
        lost = np.bincount(conditions[rows] * width + columns, minlength=counts.size * width)
        counts, lost = counts[1:], lost.reshape(-1, width)[1:]
        elsewhere = (lost.sum(axis=0) - lost) / np.maximum(counts.sum() - counts, 1)
        is_unread = (lost == counts) & (counts >= _FEWEST_ROWS) & (elsewhere**counts < _BY_CHANCE)
        if source == _SEASON:  # a month or two are like those beside them
            is_unread &= np.roll(is_unread, 1, axis=0) & np.roll(is_unread, -1, axis=0)
            is_unread |= np.roll(is_unread, 1, axis=0) | np.roll(is_unread, -1, axis=0)
        found += [(j, source, k) for k, j in np.argwhere(is_unread & schema.is_sensor).tolist()]
    return np.array(found, np.int64) if found else None


def _new_labels(job: Job) -> list[tuple[int, int, int]]:
    """No column was read under a label that came after the fit."""
    schema = job.schema
    return [
        (j, schema.columns.index(name), k)
        for name, known in schema.labels.items()
        for k in range(len(known), len(job.labels.get(name, ())) if known else 0)
        for j in np.flatnonzero(schema.is_sensor).tolist()
    ]


def mark_unread(at_fit: Ints | None, job: Job, fills: Fills) -> None:
    new = _new_labels(job) if job.is_later else []
    if fills.weak is None or (at_fit is None and not new):
        return
    unread = np.array([*new, *(() if at_fit is None else at_fit)])
    names, said = job.schema.columns, defaultdict(list)
    for source in np.unique(unread[:, 1]).tolist():
        conditions = _conditions(job, source)[fills.rows]
        listed = unread[unread[:, 1] == source]
        cells = conditions * len(names) + fills.columns
        is_unread = np.isin(cells, listed[:, 2] * len(names) + listed[:, 0])
        is_unread &= fills.source != UNFILLED
        fills.weak |= is_unread
        for j in np.unique(fills.columns[is_unread]).tolist():
            met = np.unique(conditions[is_unread & (fills.columns == j)]).tolist()
            said[_described(job, source, met)].append(names[j])
    for when, columns in said.items():
        fact = f"There is no reading of {some_of(columns, None)} {when}"
        job.remarks.append(f"{fact}, so the fills there are weak and their bounds untested.")


def _described(job: Job, source: int, conditions: list[int]) -> str:
    if source == _SEASON:
        return "in " + ", ".join(calendar.month_abbr[month + 1] for month in conditions)
    name = job.schema.columns[source]
    if labels := job.labels.get(name):
        return f"where {name!r} is {some_of([labels[k] for k in conditions])}"
    return f"at some values of {name!r}"
