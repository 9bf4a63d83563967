"""Jumps that soon bring the level back: a burst, or a spike of two readings."""

import itertools
from collections.abc import Iterator

import numpy as np

from fastimpute.faults import spikes
from fastimpute.faults.sensor import Fault, Sensor
from fastimpute.kernels.policy import Floats

NAME = "burst"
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
    natural = spikes.are_natural(sensor, [g[0] for g in groups], [g[-1] - 1 for g in groups])
    for jumps in itertools.compress(groups, ~natural):
        first, stop = jumps[0], jumps[-1]
        if _is_double_spike(sensor, first, stop):
            yield sensor.fault(first, stop - 1, spikes.NAME, True)
            continue
        # It is levelled as steps that add up to nothing.
        sizes = sensor.y[jumps] - sensor.y[np.subtract(jumps, 1)]
        sizes[-1] -= sizes.sum()
        up, *others = (sensor.step(k, size) for k, size in zip(jumps, sizes, strict=True))
        if (sensor.unseen_by(first) & sensor.unseen_by(stop)).any():
            up = up._replace(unconfirmed_for=others[-1].after - up.after)
        yield sensor.fault(first, stop - 1, NAME, False, up, *others)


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
