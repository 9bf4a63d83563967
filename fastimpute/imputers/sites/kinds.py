"""The kinds of the columns of sites that lie end to end, where a seam is no change of reading."""

from typing import Any

import numpy as np

from fastimpute.imputers.schema import contradicted
from fastimpute.kernels.policy import Bools, Ints
from fastimpute.kinds.base import Continuous, Variable
from fastimpute.kinds.counter import Counter
from fastimpute.kinds.recognition import KINDS, Kinds
from fastimpute.tables.axis import row_axis
from fastimpute.tables.sites import site_name
from fastimpute.tables.stack import Stack
from fastimpute.tables.stacking import Stacked


def _column(stack: Stack, j: int, name: Any) -> tuple[Variable, Bools]:
    """Also returns which of its readings are a site's first."""
    column = Variable(name, stack.values[:, j].copy(), row_axis(len(stack.at)), ordered=True)
    return column, stack.summary.first[stack.series[column.rows], j] == column.rows


def _as_one_meter(column: Variable, is_first: Bools) -> Variable:
    """The changes within the sites, added up."""
    total, y = np.cumsum(column.changes[~is_first[1:]]), np.full(len(column.y), np.nan)
    y[column.rows[~is_first]] = total - total.min(initial=0)
    return Variable(column.name, y, column.axis, ordered=True)


def _first_fall(counter: Counter, column: Variable, is_first: Bools) -> int | None:
    """The first row at which a counter falls within a site, other than by a reset."""
    previous = np.where(is_first, np.nan, np.roll(column.readings, 1))
    falls = np.flatnonzero(~np.asarray(counter.admits(column.readings, previous)))
    return int(column.rows[falls[0]]) if len(falls) else None


def _kind_of(column: Variable, is_first: Bools) -> str:
    rises = np.sign(column.changes[~is_first[1:]])
    if rises.sum() > np.abs(rises).sum() / 2 and column.readings.min() >= 0:
        meter = _as_one_meter(column, is_first)
        if Counter.recognise(meter) and _first_fall(Counter.learn(meter), column, is_first) is None:
            return Counter.name
    kind = next(kind for kind in KINDS.values() if not kind.cumulative and kind.recognise(column))
    return kind.name if kind.learn(column).contradiction(column) is None else Continuous.name


def inferred_roles(stack: Stack, names: list[Any], given: list[str], kinds: Kinds) -> list[str]:
    """The kind of each column. `given` has those that were declared, and the labels."""
    roles = list(given)
    for j, name in enumerate(names) if kinds != "continuous" else ():
        is_declared = not isinstance(kinds, str) and name in kinds
        if given[j] == Continuous.name and stack.summary.readings[:, j].any() and not is_declared:
            roles[j] = _kind_of(*_column(stack, j, name))
    return roles


def check_counter(stack: Stack, j: int, name: Any, table: Stacked, rows: Ints) -> None:
    """Refuse a declared counter that falls. `rows` are the stack's in the table."""
    column, is_first = _column(stack, j, name)
    counter = Counter.learn(_as_one_meter(column, is_first))
    if (row := _first_fall(counter, column, is_first)) is not None:
        site = site_name(table.sites.keys[table.stack.series[rows[row]]])
        raise contradicted(counter, column, row, f"{table.stamps[rows[row]]} of {site}")
