"""One value, far from all other readings: the code of a broken probe or of a logger."""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.sensor import SMOOTH, Fault, Sensor
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.tables.codes import LOGGER_CODES

NAME = "far value"
# How far a value must lie from the other readings, in widths of their range: as a run, when it
# recurs, when it recurs on a side with a long tail, and when it comes once on such a side.
_RUN, _SCATTERED, _TAIL, _LONE = 0.3, 1.0, 3.0, 10.0
_HOLDS = 0.8  # the share of repeats from which a run is nothing strange, as for a setpoint
_OFTEN = 3  # readings
_CROWD = 50  # readings that show how high an intermittent column goes
_CODES = 4  # distinct far values to expect at each end
_NOTCHES = 4  # mean distances between distinct readings, which make no wide gap
_VARIED = 5  # distinct readings that make a range
_OFFSET = 0.01  # of the largest reading
_NO_STATE = -50  # class codes such as -1 and -9 lie above this


def bulk(distinct: Floats) -> tuple[float, float]:
    """The range of sorted distinct readings, less any that a wide gap parts from the middle."""
    if len(distinct) < _VARIED:
        has_code = len(distinct) > 2 and distinct[0] < min(_NO_STATE, -_TAIL * distinct[-1])
        return (distinct[1], distinct[-1]) if has_code and distinct[1] >= 0 else (-np.inf, np.inf)
    outer = max(min(_CODES, (len(distinct) - 2) // 3), len(distinct) // 50)
    low, high = distinct[outer::-1], distinct[-outer - 1 :]
    if low[-1] < _NO_STATE and (amounts := low[_is_amount(low, high[0])]).size and outer >= _CODES:
        low = amounts if low[len(amounts)] < _NO_STATE else low
    margin = _RUN * (high[0] - low[0])
    if low[0] - low[-1] <= margin and high[-1] - high[0] <= margin:
        return low[-1], high[-1]
    # The notches of a coarse sensor are wide gaps too.
    margin = max(margin, _NOTCHES * (high[0] - low[0]) / (len(distinct) - 2 * outer - 1))
    below, above = (np.argmax(np.append(abs(np.diff(end)) > margin, True)) for end in (low, high))
    return low[below], high[above]


def _is_amount(low: Floats, high: Floats) -> Bools:
    """Whether readings from low to high never go below zero, but for a sensor's small offset."""
    return low >= np.maximum(-_OFFSET * high, _NO_STATE / 2)


def top_code(y: Floats, largest: float, low: float, high: float) -> float:
    """The value that means "this much or more", as 9999 does for visibility; NaN if none does.

    It is a code above amounts that reach down to about zero, and the sensor often goes there.
    """
    if largest > high and 0 <= low < high / 5 and largest in LOGGER_CODES:
        visits = np.count_nonzero((y[1:] == largest) & (y[:-1] != largest))
        return largest if visits >= _OFTEN else np.nan
    return np.nan


def fences(ranges: Floats, kinds: list[str], ordered: bool) -> Floats:
    """Per column (2, columns), the values past which one reading is enough to suspect a code."""
    (low, high), kind = ranges.T, np.array(kinds, str)
    smooth, width = np.isin(kind, SMOOTH), high - low
    lowest = low - width * np.where(smooth, _RUN, _LONE)
    highest = high + width * np.where(smooth, _RUN, _LONE)
    lowest = np.where(_is_amount(low, high), np.maximum(low - _RUN * width, _NO_STATE), lowest)
    lowest[kind == "angle"], highest[kind == "angle"] = -360, 720
    lowest[kind == "counter"] = np.minimum(lowest, _NO_STATE)[kind == "counter"]
    if not ordered:
        lowest = np.minimum(low - _TAIL * width, 0)
    lowest[kind == "state"] = np.minimum(lowest, _NO_STATE)[kind == "state"]
    highest[np.isin(kind, ("", "state", "counter")) | (not ordered)] = np.inf
    return np.array([np.where(kind == "", -np.inf, lowest), highest])


def far_values(sensor: Sensor) -> Iterator[Fault]:
    low, high = sensor.usual.range[sensor.column].tolist()
    margin = _RUN * (high - low)
    # Under a floor of zero, a negative reading need not be far to be impossible.
    below = max(low - margin, _NO_STATE) if _is_amount(low, high) else low - margin
    if not len(runs := sensor.runs(low=below, high=high + margin)):
        return
    y, (first, last) = sensor.y, runs.T
    values, which = np.unique(y[first], return_inverse=True)
    beyond = np.maximum(low - values, values - high)
    # Later rows may have wandered out of the range, but then they come and go by small changes.
    beside = y[np.clip([first - 1, last + 1], 0, len(y) - 1)] - y[first]
    creeps = ((beside != 0) & (abs(beside) < np.minimum(beyond, margin)[which] / 2)).any(axis=0)
    count, longest = np.zeros((2, len(values)), np.int64)
    np.add.at(count, which, last - first + 1)
    np.maximum.at(longest, which, last - first + 1)
    far = _is_code(sensor, values, beyond / (high - low), count, longest)
    far &= (values != 0) & (np.bincount(which, creeps) <= 0.2 * np.bincount(which))
    for start, end in runs[far[which]].tolist():
        yield sensor.fault(start, end, NAME, True)


def _is_code(sensor: Sensor, values: Floats, distance: Floats, count: Ints, longest: Ints) -> Bools:
    low, high = sensor.usual.range[sensor.column]
    impossible, often = (values < 0) & _is_amount(low, high), count >= _OFTEN
    if sensor.kind in ("state", "counter"):
        return impossible & (values < _NO_STATE)
    if not sensor.table.ordered:  # a high value may be a top code, and is then a reading
        return often & (values < 0) & (distance > np.where(impossible, _SCATTERED, _TAIL))
    if sensor.kind == "angle":
        return (values < -360) | (values > 720) | (often & ((values > 360) | impossible))
    if sensor.kind == "intermittent":
        # Sun and a pump's flow crowd up to a limit. Rain has a long tail, and records are broken.
        running = sensor.y[(sensor.y > 0) & (sensor.y <= high)]
        is_bounded = np.count_nonzero(running > high / 2) > max(len(running) / 5, _CROWD)
        once = _SCATTERED if is_bounded else _LONE if len(running) > _CROWD else np.inf
        return impossible | (distance > np.where(often, min(_TAIL, once), once))
    scattered = np.where((values > high) & (sensor.kind == "skewed"), _TAIL, _SCATTERED)
    others = sensor.y[(low <= sensor.y) & (sensor.y <= high)]
    holds = np.count_nonzero(others[1:] == others[:-1]) > _HOLDS * len(others)
    return (
        ((longest >= _OFTEN) & (not holds))
        | (often & impossible)
        | ((count >= 2) & (distance > scattered))
    )
