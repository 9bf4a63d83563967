"""The limits of columns: those that the user declares, and those that the readings suggest."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from fastimpute.kernels.cell_rules import ColumnLimits
from fastimpute.kernels.columns import ColumnSummary
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.messages import Message, Option

Pair = Sequence[float | None]
Limits = Pair | Mapping[Hashable, Pair] | None

_ROWS_TRIED = 2048
_PILED, _FEWEST_PILED = 0.05, 10  # readings at one end, as a share and as a count
_IDLE = 0.01  # of the largest reading; an inverter at night reads a little below zero
_CROWDED = 0.02  # readings within a tenth of the range from zero, as seepage and wind have
_INPUTS, _CLOSELY = 3, 0.7  # the columns, and their least |r|, that may lift a limit
_CLEARLY_OUTSIDE = 0.02  # of an input's range
_PUSHED_PAST = 1.2  # SDs of the column about its line on an input
_STAY = 8  # rows, over which an input's noise averages out


def _read_pair(pair: Any, place: str) -> tuple[float, float]:
    try:
        low, high = pair
        ends = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    except (TypeError, ValueError):
        ends = np.nan, np.nan
    if not ends[0] < ends[1]:
        refusal = f" of {place} must be (low, high), like (0, None), not {pair!r}."
        raise ValueError(Message("The ", Option("limits"), refusal))
    return ends


def no_limits(columns: int) -> Floats:
    return np.repeat([[-np.inf], [np.inf]], columns, axis=1)


def declared_limits(limits: Limits, columns: list[Any], is_number: Bools) -> Floats:
    """Check `limits`, and return the floor and the ceiling of each column as (2, columns)."""
    ends = no_limits(len(columns))
    if isinstance(limits, Mapping):
        for name, pair in limits.items():
            if name not in columns or not is_number[columns.index(name)]:
                refusal = f" names {name!r}, which is no numeric column of the table."
                raise ValueError(Message(Option("limits"), refusal))
            ends[:, columns.index(name)] = _read_pair(pair, f"column {name!r}")
    elif limits is not None:
        ends[:, is_number] = np.array(_read_pair(limits, "all columns"))[:, None]
    return ends


def learn_limits(
    values: Floats, summary: ColumnSummary, declared: Floats, is_sensor: Bools, ordered: bool
) -> ColumnLimits:
    """An end where readings pile up is firm. So is zero, if they crowd above it or, in rows that
    are a sample of all there are, never pass it. In a series it may only not have come yet."""
    sample, seen = values[:: len(values) // _ROWS_TRIED + 1], np.array([summary.low, summary.high])
    counts = np.count_nonzero(sample == sample, axis=0)
    at_ends = np.count_nonzero(sample == seen[:, None], axis=1)
    if (idles := (seen[0] < 0) & (-seen[0] < _IDLE * seen[1])).any():
        at_ends[0, idles] = np.count_nonzero(sample[:, idles] <= 0, axis=0)
    firm = (at_ends >= np.maximum(_PILED * counts, _FEWEST_PILED)) & (seen[0] < seen[1]) & is_sensor
    inferred = np.where(firm, seen, no_limits(len(counts)))
    # No input's extreme makes rain negative, nor a flow that is down to a trickle.
    is_off = firm[0] & (np.abs(seen[0]) <= _CLEARLY_OUTSIDE * seen[1]) & ((seen[0] >= 0) | idles)
    above_zero = is_sensor & ~firm[0] & (seen[0] >= 0)
    near_zero = np.count_nonzero(sample < 0.1 * seen[1], axis=0) >= _CROWDED * counts
    inferred[0, above_zero] = 0
    firm[0] |= above_zero & (near_zero | (not ordered))
    inferred = np.where(np.isfinite(declared), declared, inferred)  # the user's overrule them
    # Where zero is far off, a fill that passes it has its bounds beyond it too.
    within_reach = firm[1] | (firm[0] & ~above_zero) | (above_zero & (seen[0] < seen[1] / 2))
    inputs, signs, ranges = _inputs(sample, summary, np.flatnonzero(within_reach), is_sensor)
    ranges[0, is_off] = -np.inf
    return ColumnLimits(declared, inferred, firm, seen, inputs, signs, ranges)


def _inputs(
    sample: Floats, summary: ColumnSummary, limited: Ints, is_sensor: Bools
) -> tuple[Ints, Floats, Floats]:
    """The columns most like each `limited` one, their signs, and their range while it was read."""
    width = sample.shape[1]
    inputs, signs = np.full((width, _INPUTS), -1), np.ones((width, _INPUTS))
    ranges = np.zeros((2, width, _INPUTS))
    if not len(limited) or width == 1:
        return inputs, signs, ranges
    some = sample[:: len(sample) // 256 + 1]
    read = (some == some) * 1.0
    with np.errstate(invalid="ignore", divide="ignore"):
        z = np.nan_to_num((some - summary.mean) / summary.sd) * is_sensor
        own, shared = z[:, limited].T, read[:, limited].T
        totals, others, n = own @ read, shared @ z, shared @ read
        spreads = (own**2 @ read - totals**2 / n) * (shared @ z**2 - others**2 / n)
        r = np.nan_to_num((own @ z - totals * others / n) / np.sqrt(spreads + 1e-9))
    r[np.arange(len(limited)), limited] = 0
    best = np.argsort(-np.abs(r).round(6), axis=1, kind="stable")[:, :_INPUTS]
    r, places = np.take_along_axis(r, best, 1), (limited[:, None], np.arange(best.shape[1]))
    inputs[places], signs[places] = np.where(np.abs(r) >= _CLOSELY, best, -1), np.sign(r)
    beside = sample[:, best] * signs[places] + 0 * sample[:, limited, None]
    low, high = np.fmin.reduce(beside), np.fmax.reduce(beside)
    margin = _CLEARLY_OUTSIDE * (high - low)
    is_tried = _tried(beside, np.abs(r), summary, limited)
    is_tried = np.logical_or.accumulate(is_tried, axis=2)  # nor can a looser input lift the limit
    ranges[0][places] = np.where(is_tried[0], -np.inf, low - margin)
    ranges[1][places] = np.where(is_tried[1], np.inf, high + margin)
    return inputs, signs, ranges


def _tried(beside: Floats, r: Floats, summary: ColumnSummary, limited: Ints) -> Bools:
    """(2, limited, inputs): whether each has stayed well past a limit that the readings kept to.

    `beside` is (rows, limited, inputs), and `r` has the correlations.
    """
    blocks = beside[: len(beside) // _STAY * _STAY].reshape(-1, _STAY, *r.shape).mean(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        counts = np.count_nonzero(beside == beside, axis=0)
        centre = np.nansum(beside, axis=0) / counts
        spread = np.sqrt(np.nansum(np.square(beside - centre), axis=0) / counts)
        line = r * (blocks - centre) / spread
        low, high = ((end - summary.mean) / summary.sd for end in (summary.low, summary.high))
    margin = np.where(r >= _CLOSELY, _PUSHED_PAST * np.sqrt(1.002 - r**2), np.inf)
    past = line < low[limited, None] - margin, line > high[limited, None] + margin
    return np.asarray(np.any(past, axis=1))
