"""One value, repeated far from all other readings: the code of a broken probe or a logger."""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.sensor import SMOOTH, Fault, Sensor
from fastimpute.kernels.policy import Floats

NAME = "far value"
# Distances from the other readings, in widths of their range.
_RUN, _SCATTERED, _TAIL, _LONE = 0.3, 1.0, 3.0, 10.0
_SHORTEST_RUN = 3
_CODES = 4  # distinct far values to expect at each end
_VARIED = 5  # distinct readings that make a range


def bulk(distinct: Floats) -> tuple[float, float]:
    """The range of sorted distinct readings, less any that a wide gap parts from the middle."""
    if len(distinct) < _VARIED:
        return -np.inf, np.inf
    outer = max(min(_CODES, (len(distinct) - 2) // 3), len(distinct) // 50)
    low, high = distinct[outer::-1], distinct[-outer - 1 :]
    margin = _RUN * (high[0] - low[0])
    if low[0] - low[-1] <= margin and high[-1] - high[0] <= margin:
        return low[-1], high[-1]
    below, above = (np.argmax(np.append(abs(np.diff(end)) > margin, True)) for end in (low, high))
    return low[below], high[above]


def fences(ranges: Floats, kinds: list[str], ordered: bool) -> Floats:
    """Per column (2, columns), the values past which even one reading in a stream is suspect."""
    low, high = ranges.T
    smooth, kind = np.isin(kinds, SMOOTH), np.array(kinds, str)
    below = np.where((kind == "intermittent") & (low < 0), _LONE, _RUN)
    above = np.where(smooth, _RUN, np.where(kind == "angle", _SCATTERED, _LONE))
    lowest, highest = low - below * (high - low), high + above * (high - low)
    lowest[kind == "angle"], highest[kind == "angle"] = -360, 720
    lowest[kind == "counter"], highest[kind == "counter"] = -np.inf, np.inf
    if not ordered:
        lowest, highest = np.minimum(low - _TAIL * (high - low), 0), np.full(len(low), np.inf)
    unwatched = np.isin(kind, ("", "state"))
    return np.where(unwatched, [[-np.inf], [np.inf]], [lowest, highest])


def far_values(sensor: Sensor) -> Iterator[Fault]:
    low, high = sensor.usual.range[sensor.column].tolist()
    if sensor.kind in ("state", "counter") or not high - low < np.inf:
        return
    # Under a floor of zero, a negative reading need not be far to be impossible.
    lowest = max(low - _RUN * (high - low), -1.0) if low == 0 else low - _RUN * (high - low)
    runs = sensor.runs(low=lowest, high=high + _RUN * (high - low))
    if not len(runs):
        return
    y, (first, last) = sensor.y, runs.T
    values, which = np.unique(y[first], return_inverse=True)
    distance = np.maximum(low - values, values - high) / (high - low)
    # Later rows may have wandered out of the range, but then they come and go by small changes.
    beside = y[np.maximum(first - 1, 0)], y[np.minimum(last + 1, len(y) - 1)]
    leaps = [
        (side == y[first]) | (abs(side - y[first]) > _reach(y[first], low, high)) for side in beside
    ]
    always_leaps = np.bincount(which, ~(leaps[0] & leaps[1])) == 0
    count, longest = np.bincount(which, last - first + 1), np.zeros(len(values), np.int64)
    np.maximum.at(longest, which, last - first + 1)
    far = always_leaps & (values != 0) & _is_code(sensor, values, distance, count, longest)
    for start, end in runs[far[which]].tolist():
        yield sensor.fault(start, end, NAME, True)


def _reach(values: Floats, low: float, high: float) -> Floats:
    return np.minimum(np.maximum(low - values, values - high), _RUN * (high - low)) / 2


def _is_code(
    sensor: Sensor, values: Floats, distance: Floats, count: Floats, longest: Floats
) -> np.ndarray:
    low, high = sensor.usual.range[sensor.column]
    impossible = (values < 0) & (low >= 0)
    if not sensor.table.ordered:  # a high value may be a top code, and is then a reading
        return (count >= 3) & (values < 0) & (distance > np.where(impossible, _SCATTERED, _TAIL))
    if sensor.kind == "angle":
        return (values < -180) | (values > 360) | (impossible & (count >= 2))
    if sensor.kind == "intermittent":
        beyond = ((count >= 3) & (distance > _TAIL)) | ((count >= 2) & (distance > _LONE))
        return impossible | beyond
    scattered = np.where((values > high) & (sensor.kind == "skewed"), _TAIL, _SCATTERED)
    return (longest >= _SHORTEST_RUN) | ((count >= 2) & (distance > scattered))
