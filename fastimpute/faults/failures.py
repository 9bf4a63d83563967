"""Far values, frozen sensors and resets.

A far value lies far from all other readings: the code of a broken probe or of a logger. A frozen
sensor repeats one value where it used to move. A counter falls for good in a reset, or only to and
from a wrong value.
"""

from collections.abc import Iterator

import numpy as np

from fastimpute.faults.jumps import SPIKE
from fastimpute.faults.sensor import SMOOTH, Fault, Sensor, recurs_regularly
from fastimpute.kernels.faults import BESIDE, CHANCE, keep_abrupt
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.tables.codes import LOGGER_CODES

FAR_VALUE = "far value"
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
        yield sensor.fault(start, end, FAR_VALUE, True)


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


FROZEN = "frozen"
_KINDS = (*SMOOTH, "angle", "intermittent")
_SHORTEST = 6  # readings
_FEWEST_RUNS = 10
_TIMES_USUAL = 3  # a frozen run is this much longer than nineteen runs in twenty
_VISITS = 3  # long stays at one value, from which it is a limit, a setpoint or "off"
_CREEP = 2.5  # steps of resolution
_TURN = 4  # times the shortest suspect run, which a turning point may last
_ROUND = 50  # steps of resolution, of which a setpoint is a multiple
_CLOSE = 0.8  # the correlation from which a neighbour's movement contradicts a sensor at rest


def shortest_frozen(sensor: Sensor) -> float:
    """The length from which a run of equal readings is unusual for this sensor."""
    if sensor.kind not in _KINDS:
        return np.inf
    first, last = sensor.runs(shortest=2).T
    lengths = last - first + 1
    count = len(sensor.y) - int(lengths.sum()) + len(lengths)
    if count < _FEWEST_RUNS:
        return np.inf
    lengths = np.sort(lengths[sensor.y[first] != 0])
    usual = lengths[-1 - count // 20] if len(lengths) > count // 20 > 1 else 1
    by_chance = 1 + CHANCE / np.log((len(lengths) + 1) / (count + 2))
    return float(max(_SHORTEST, _TIMES_USUAL * usual, by_chance))


def frozen_runs(sensor: Sensor) -> Iterator[Fault]:
    j, y = sensor.column, sensor.y
    if sensor.kind not in _KINDS or not len(runs := sensor.runs(sensor.usual.frozen[j])):
        return
    values, lengths = y[runs[:, 0]], runs[:, 1] - runs[:, 0]
    runs = runs[(values != 0) | (sensor.kind != "intermittent")]
    for first, last in runs[: keep_abrupt(y, runs)].tolist():
        visits = (values == y[first]) & (_TIMES_USUAL * lengths >= last - first)
        # The first reading of a run is true, unless the sensor leapt to it.
        leapt = first > 0 and bool(abs(y[first] - y[first - 1]) > sensor.usual.change[j, 0])
        if np.count_nonzero(visits) < _VISITS and not _rests(sensor, first, last, leapt):
            yield sensor.fault(first + (not leapt), last, FROZEN, True)


def _rests(sensor: Sensor, first: int, last: int, leapt: bool) -> bool:
    """Whether the run may be true: at saturation, at a turning point, or on a setpoint."""
    j, y, value = sensor.column, sensor.y, sensor.y[first]
    low, high = sensor.usual.range[j]
    is_extreme = value in (low, high) or not min(low, y.min()) < value < max(high, y.max())
    # A rising sensor that sticks for good is at its highest too, so that shows no saturation.
    if is_extreme and not leapt and (last < len(y) - 1 or value in y[: max(first - 1, 0)]):
        return True
    around = np.append(y[max(first - BESIDE, 0) : first + 1], y[last + 1 : last + BESIDE])
    changes = np.abs(np.diff(around))
    # The resolution of a record may change, as when a logger is swapped.
    resolution = changes[changes > 0].min(initial=sensor.usual.change[j, 0])
    edges = y[[max(first - 1, 0), min(last + 1, len(y) - 1)]] - value
    if max(abs(edges)) < _CREEP * resolution and last - first < _TURN * sensor.usual.frozen[j]:
        return True
    unit = _ROUND * 10 ** np.floor(np.log10(sensor.usual.resolution[j]) + 1e-3)
    is_set = value == 0 or (_is_round(value, unit) and _is_round(around, unit).mean() < 0.2)
    return bool(is_set) and ((is_extreme and not leapt) or not _left_behind(sensor, first, last))


def _is_round(values: Floats, unit: float) -> np.ndarray:
    return (abs(values) < 1e9 * unit) & (abs(values / unit - np.round(values / unit)) < 1e-4)


def _left_behind(sensor: Sensor, first: int, last: int) -> bool:
    """Whether the close neighbours moved on, by enough that this sensor should have too."""
    usual, j = sensor.usual, sensor.column
    close = np.abs(usual.correlations[j, :, 1]) > _CLOSE
    theirs = sensor.table.values[sensor.rows[first] : sensor.rows[last] + 1, usual.neighbours[j]]
    moved = (np.fmax.reduce(theirs) - np.fmin.reduce(theirs)) * np.abs(usual.slopes[j, :, 1])
    moved = moved[close & ~np.isnan(moved)]
    return bool(len(moved) and np.median(moved) > usual.change[j, 0] / 2)


RESET = "reset"
_JITTER = 2.5  # steps of resolution that a weighing gauge may fall


def least_fall(resolution: Floats) -> Floats:
    return np.where(np.isfinite(resolution), _JITTER * resolution, 0)


def resets(sensor: Sensor) -> Iterator[Fault]:
    if sensor.kind != "counter" or not sensor.table.ordered:
        return
    y, usual = sensor.y, sensor.usual
    falls = 1 + np.flatnonzero(y[:-1] - y[1:] > least_fall(usual.resolution[sensor.column]))
    if not len(falls):
        return
    runs, large_rise, lasting = sensor.runs(shortest=1), usual.change[sensor.column, 0], []
    for k, run in zip(falls.tolist(), np.searchsorted(runs[:, 0], falls).tolist(), strict=True):
        # The run before the fall or the one after is wrong, if the count rises without it.
        for first, last in runs[run - 1 : run + 1].tolist():
            before, after = y[max(first - 1, 0)], y[min(last + 1, len(y) - 1)]
            rise = max(y[first] - before, after - y[first])
            if first > 0 and last < len(y) - 1 and 0 < after >= before and rise > large_rise:
                name = SPIKE if first == last else FAR_VALUE
                yield sensor.fault(first, last, name, True)
                break
        else:
            lasting.append(k)
    on_schedule = recurs_regularly(sensor.t[lasting])
    for k in lasting:
        if sensor.follows_gap(k) or not on_schedule:
            yield sensor.fault(k - sensor.follows_gap(k), k, RESET, False)
