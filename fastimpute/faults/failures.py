"""Readings that are too far from all others, too still or too rough, and counters that fall."""

import numpy as np

from fastimpute.faults.search import SMOOTH, Doubt, Search, by_column, recurs_regularly
from fastimpute.kernels import faults as kernels
from fastimpute.kernels.faults import BESIDE, CHANCE, EQUAL, GROSS, LEAST, LINE, VISITS
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.usual import ABSURD, MARGIN, NO_STATE, OFFSET
from fastimpute.tables.codes import LOGGER_CODES
from fastimpute.tables.gaps import runs_of

FAR_VALUE, FROZEN, STRAIGHT, SPIKE, RESET = "far value", "frozen", "straight line", "spike", "reset"
NOISY = "noisy"
# How far a value that recurs must lie from the others, in widths of their range; a long tail more.
_SCATTERED, _TAIL = 1.0, 3.0
_HOLDS = 0.8  # the share of repeats from which a run is nothing strange, as for a setpoint
_OFTEN = 3  # readings, or stays at one value
_CROWD = 50  # readings that show how high an intermittent column goes


def _is_amount(low: Floats, high: Floats) -> Bools:
    """Whether readings from low to high never go below zero, but for a sensor's small offset."""
    return low >= np.maximum(-OFFSET * high, NO_STATE / 2)


def fences(ranges: Floats, kinds: list[str], ordered: bool) -> Floats:
    """Per column (2, columns), the values past which one reading is enough to suspect a code."""
    (low, high), kind = ranges.T, np.array(kinds, str)
    smooth, width = np.isin(kind, SMOOTH), high - low
    lowest = low - width * np.where(smooth, MARGIN, ABSURD)
    highest = high + width * np.where(smooth, MARGIN, ABSURD)
    lowest = np.where(_is_amount(low, high), np.maximum(low - MARGIN * width, NO_STATE), lowest)
    lowest[kind == "angle"], highest[kind == "angle"] = -360, 720
    lowest[kind == "counter"] = np.minimum(lowest, NO_STATE)[kind == "counter"]
    if not ordered:
        lowest = np.minimum(low - _TAIL * width, 0)
    lowest[kind == "state"] = np.minimum(lowest, NO_STATE)[kind == "state"]
    highest[np.isin(kind, ("", "state", "counter")) | (not ordered)] = np.inf
    return np.array([np.where(kind == "", -np.inf, lowest), highest])


def moves_as_usual(part: Floats, whole: Floats) -> bool:
    """Whether some of a sensor's readings are neither still nor much rougher than all of them."""
    inside, overall = (np.abs(np.diff(y)) for y in (part, whole))
    typical = np.median(inside)
    # A coarse sensor mostly repeats its reading anyway, and moves by no less than one notch.
    moves = typical > 0 or (inside.any() and np.median(overall) == 0)
    notch = overall.min(where=overall > 0, initial=np.inf)
    return bool(moves and typical < _ROUGHER * max(np.quantile(overall, 0.75), notch))


def far_values(search: Search) -> None:
    Y, usual, (low, high) = search.Y, search.usual, search.usual.range.T
    above, below = high + MARGIN * (high - low), low - MARGIN * (high - low)
    # Under a floor of zero, a negative reading need not be far to be impossible.
    below = np.where(_is_amount(low, high), np.maximum(below, NO_STATE), below)
    is_outside = (below[:, None] > Y) | (above[:, None] < Y)
    for j in np.flatnonzero(is_outside.any(axis=1)).tolist():
        rows, y = search.readings(j)
        # A code above amounts that reach down to about zero means "this much or more", if the
        # sensor often goes there, as 9999 does for visibility.
        if search.learns and search.table.ordered and 0 <= low[j] < high[j] / 5:
            visits = np.count_nonzero(np.diff(y == y.max()))
            if y.max() > high[j] and y.max() in LOGGER_CODES and visits >= 2 * _OFTEN - 1:
                usual.top_code[j] = y.max()
        is_far = is_outside[j, rows] & (y != usual.top_code[j]) & (y != 0)
        if not is_far.any():
            continue
        is_code = np.zeros(len(y), bool)
        is_code[is_far] = _is_code(search, j, y, is_far)
        is_far &= is_code | _is_absurd(search, j, rows, y, is_outside)
        reason = f"Far from the other readings, which run from {low[j]:.6g} to {high[j]:.6g}."
        for first, length in zip(*runs_of(is_far), strict=True):
            last = first + length - 1
            # The gaps inside a short stretch follow it, if it moves as the sensor usually does.
            has_gap = rows[last] - rows[first] >= length
            is_short = 0 < first < last - 1 and last < min(first + BESIDE, len(y) - 1)
            if (
                is_short
                and has_gap
                and not is_code[first]
                and moves_as_usual(y[first : last + 1], y)
            ):
                ends = np.array([[first - 1, first], [last, last + 1]])
                search.follow_burst(j, rows[ends], np.diff(y[ends])[:, 0], reason)
            else:
                search.add(j, rows[first], rows[last], FAR_VALUE, reason)
    for j in np.flatnonzero(usual.top_code == usual.top_code).tolist():
        Y[j, Y[j] == usual.top_code[j]] = np.nan


def _is_absurd(search: Search, j: int, rows: Ints, y: Floats, is_outside: Bools) -> Bools:
    """Which readings lie so far off that they need not repeat. A sensor that leaps there once and
    stays has a step, one that is there half the time has two speeds, and others may confirm it."""
    low, high = search.usual.range[j]
    distance = np.maximum(low - y, y - high) / (high - low)
    is_far = distance > ABSURD
    leaps = np.flatnonzero(is_far[1:] != is_far[:-1]) + 1
    is_stretch = len(leaps) > 1 and (is_far[1:] & is_far[:-1]).any() and is_far.mean() < 0.4
    if not is_stretch or search.table.kinds[j] not in SMOOTH or not search.table.ordered:
        return is_far & False
    is_shared = np.count_nonzero(is_outside[:, rows[is_far]].mean(axis=1) > 0.5) > 1
    is_real = is_shared or search.switched(j, rows[leaps]).mean() > 0.5
    is_gradual = np.count_nonzero(distance > MARGIN) > 1.2 * np.count_nonzero(is_far)
    return np.asarray(distance > ABSURD**2 if is_real or is_gradual else is_far)


def _is_code(search: Search, j: int, y: Floats, is_far: Bools) -> Bools:
    """Which of the far readings are the code of a broken probe or of a logger."""
    (low, high), kind, places = search.usual.range[j], search.table.kinds[j], np.flatnonzero(is_far)
    values, which, count = np.unique(y[places], return_inverse=True, return_counts=True)
    distance = np.maximum(low - values, values - high) / (high - low)
    impossible, often = (values < 0) & _is_amount(low, high), count >= _OFTEN
    if kind in ("state", "counter"):
        is_code = impossible & (values < NO_STATE)
    elif not search.table.ordered:  # a high value may be a top code, and is then a reading
        return (often & (values < 0) & (distance > np.where(impossible, _SCATTERED, _TAIL)))[which]
    elif kind == "angle":
        is_code = (values < -360) | (values > 720) | (often & ((values > 360) | impossible))
    elif kind == "intermittent":
        # Sun and a pump's flow crowd up to a limit. Rain has a long tail, and records are broken.
        running = y[(y > 0) & (y <= high)]
        is_bounded = np.count_nonzero(running > high / 2) > max(len(running) / 5, _CROWD)
        once = _SCATTERED if is_bounded else ABSURD if len(running) > _CROWD else np.inf
        is_code = impossible | (distance > np.where(often, min(_TAIL, once), once))
    else:
        scattered = np.where((values > high) & (kind == "skewed"), _TAIL, _SCATTERED)
        repeats = y[1:] == y[:-1]
        is_run = np.isin(values, y[2:][repeats[1:] & repeats[:-1]])
        holds = np.count_nonzero(repeats & ~is_far[1:]) > _HOLDS * (len(y) - len(places))
        is_code = is_run & (not holds) | often & impossible | (count > 1) & (distance > scattered)
    # Later rows may have wandered out of the range, but then they come and go by small changes.
    beside = np.abs(y.take([places - 1, places + 1], mode="clip") - y[places]) / (high - low)
    creeps = ((beside > 0) & (beside < np.minimum(distance, MARGIN)[which] / 2)).any(axis=0)
    runs = np.bincount(which, beside[0] > 0)
    return np.asarray((is_code & (np.bincount(which, creeps) <= 0.2 * runs))[which])


_CREEP = 2.5  # steps of resolution
_TURN = 4  # times the shortest suspect run, which a turning point may last
_LEAST_BEND = 1e-4  # of a change: a hundred times what the kernel takes for straight
_ROUND = 50  # steps of resolution, of which a setpoint is a multiple


def still_stretches(search: Search) -> None:
    found = search.run(kernels.find_still, search.columns_of(*SMOOTH, "angle", "intermittent"))
    for j, stretches in by_column(found):
        rows, y = search.readings(j)
        ends = np.searchsorted(rows, stretches[:, 2:4])
        values, lengths = y[ends[:, 1]], np.diff(ends)[:, 0] * (stretches[:, 1] == EQUAL)
        beside = y.take(ends + np.array([-1, 1]), mode="clip")
        all_leaps = np.abs(beside - values[:, None]) / search.usual.change[j, 0]
        is_apart = (lengths > 0) & (all_leaps.min(axis=1) > GROSS)
        for k in np.flatnonzero(stretches[:, 4] + is_apart).tolist():
            first, last = ends[k].tolist()
            if stretches[k, 1] != EQUAL:
                # In a short trend the least step between readings is no rounding, and hides noise.
                steps = np.diff(y[first : last + 1]) / (search.usual.resolution[j] + 1e-300)
                is_line = stretches[k, 1] == LINE or np.allclose(steps, steps.round(), 0, 0.05)
                # A smooth curve is straight where it changes its bend, but it has no noise to lose.
                around = y[max(first - BESIDE, 0) : last + BESIDE]
                is_line &= (
                    np.abs(np.diff(around, 2)).max() > _LEAST_BEND * np.abs(np.diff(around)).max()
                )
                if is_line and not np.isnan(search.Y[j, rows[first + 1 : last]]).mean() > 0.5:
                    reason = f"{last - first + 1} readings lie on a line, with none of their noise."
                    search.add(j, rows[first + 1], rows[last - 1], STRAIGHT, reason)
                continue
            # The first reading of a run is true, unless the sensor leapt to it.
            leaps = all_leaps[k]
            visits = int(np.sum((values == y[first]) & (3 * lengths >= last - first)))
            if visits > VISITS or (leaps[0] > LEAST and search.switched(j, rows[[first]])):
                continue
            # One stay at a value that the neighbours deny makes the others suspect too.
            stays = ends[(values == y[first]) & (lengths > 0) & (stretches[:, 5] == 0)]
            is_left = not stretches[k, 5] and any(_left_behind(search, j, *rows[e]) for e in stays)
            if not _rests(search, j, y, first, last, leaps, visits, is_left):
                reason = f"{last - first + 1} readings of {y[first]:.6g}, where it usually moves. "
                start = rows[first + (leaps[0] < LEAST and y[first] != 0)]
                search.add(j, start, rows[last], FROZEN, reason + search.witnesses(j, start))
                if y[first] == 0:  # it may have been off after all
                    since, until = search.at[rows[ends[k]]]
                    search.doubts.append(Doubt(j, since, until, y[first - 1]))


def _rests(
    search: Search, j: int, y: Floats, first: int, last: int, leaps: Floats, visits: int, left: bool
) -> bool:
    """Whether a run may be true: at saturation or a turning point, or else off or on a setpoint,
    unless the sensor was `left` behind. It `leaps` to it and from it by so many SDs."""
    usual, value, (low, high) = search.usual, y[first], search.usual.range[j]
    is_extreme = value in (low, high) or not min(low, y.min()) < value < max(high, y.max())
    # A rising sensor that sticks for good is at its highest too, so that shows no saturation.
    if is_extreme and leaps[0] < LEAST and (last < len(y) - 1 or value in y[: max(first - 1, 0)]):
        return not (left and leaps[1] > LEAST)
    around = np.append(y[max(first - BESIDE, 0) : first + 1], y[last + 1 : last + BESIDE])
    changes = np.abs(np.diff(around)) / usual.change[j, 0]
    # The resolution of a record may change, as when a logger is swapped.
    creeps = leaps.max() < _CREEP * changes[changes > 0].min(initial=LEAST)
    if creeps and (last - first < _TURN * usual.frozen[j] or visits >= _OFTEN):
        return True
    unit = _ROUND * 10 ** np.floor(np.log10(usual.resolution[j]) + 1e-3)
    is_round = (abs(around) < 1e9 * unit) & (abs(around / unit - np.round(around / unit)) < 1e-4)
    is_set = is_round[min(first, BESIDE)] and is_round.mean() < 0.2
    return not left and bool(visits >= _OFTEN or (is_extreme if value == 0 else is_set))


def _left_behind(search: Search, j: int, first: int, last: int) -> bool:
    """Whether related sensors kept moving from the `first` row to the `last`."""
    theirs = search.Y[related := search.related(j), first : last + 1]
    moved = np.fmax.reduce(theirs, axis=1) - np.fmin.reduce(theirs, axis=1)
    return bool(np.nansum(np.sign(moved - search.usual.change[related, 0] / 2)) > 0)


_SPELLS = 4  # rough stretches, past which they are the sensor's habit
_DENSE = 0.25  # of the readings
_ROUGHER = 3.0  # times its changes elsewhere, and times what its neighbours and the states grew by


def rough_stretches(search: Search) -> None:
    for j, stretches in by_column(search.run(kernels.find_rough, search.columns_of(*SMOOTH))):
        columns = [j, *search.related(j), *search.columns_of("state")]
        changes = np.abs(np.diff(search.Y[columns]))
        for first, last in stretches[:, 1:3].astype(np.int64) if len(stretches) <= _SPELLS else ():
            parts = changes[:, first:last], np.delete(changes, np.s_[first:last], axis=1)
            inside, outside = (np.nansum(c, 1) / (np.sum(c == c, 1) + 1e-9) for c in parts)
            times = inside / np.maximum(outside, 1e-9 * inside + 1e-300)
            # Spikes leave many calm changes between them, and a lone river has stormy spells.
            d = np.diff(search.Y[j, first:last])
            turns_back = np.nansum(d[1:] * d[:-1]) < -0.2 * np.nansum(d**2)
            is_noise = turns_back and np.mean(parts[0][0] < outside[0]) < 0.25
            is_long = last - first > 2 * BESIDE and search.table.kinds[j] != "skewed"
            is_noise &= is_long or len(columns) > 1
            is_noise |= _flickers(search.Y[j], first, last)
            if is_noise and outside[0] > 0 and times[0] > _ROUGHER * times[1:].max(initial=1):
                reason = f"Its changes are {times[0]:,.0f} times as large as elsewhere. "
                search.add(j, first, last, NOISY, reason + search.witnesses(j, first))
                search.doubts.append(Doubt(j, search.at[first], search.at[last], 1.5 * inside[0]))


def _flickers(y: Floats, first: int, last: int) -> bool:
    """Whether it keeps leaping far from all its other readings and back, too densely for spikes.
    A flood passes through the values between."""
    elsewhere = np.nanquantile(np.delete(y, np.s_[first:last]), [0.01, 0.99])
    distance, far = np.abs(y[first:last] - elsewhere.mean()), _ROUGHER * np.ptp(elsewhere)
    between = np.count_nonzero((distance > far / 2) & (distance <= far))
    leaps = len(runs_of(distance > far).starts)
    return bool(np.mean(distance > far) > _DENSE and leaps > _SPELLS + 2 * between)


def dry_spells(search: Search) -> None:
    """An intermittent sensor that is off while others are on, with which it is usually on."""
    columns = search.columns_of("intermittent")
    for j in columns.tolist() if len(columns) > 1 else ():
        if len(related := np.intersect1d(search.related(j), columns)) < 2:
            continue
        rows, y = search.readings(j)
        are_on = (search.Y[related][:, rows] > 0).all(axis=0)
        starts, lengths = runs_of(y == 0)
        missed = np.add.reduceat(are_on & (y == 0), starts)
        share = (missed.sum() - missed + 1) / (np.count_nonzero(are_on) - missed + 2)
        for k in np.flatnonzero((missed * np.log(share) < 2 * CHANCE) & (share < 0.2)).tolist():
            reason = f"Zero in {missed[k]} rows in which {search.names(related)} are above it."
            if not search.switched(j, rows[starts[[k]]]):
                search.add(j, rows[starts[k]], rows[starts[k] + lengths[k] - 1], FROZEN, reason)


_JITTER = 2.5  # steps of resolution that a weighing gauge may fall


def least_fall(resolution: Floats) -> Floats:
    return np.where(np.isfinite(resolution), _JITTER * resolution, 0)


def resets(search: Search) -> None:
    """A counter falls for good in a reset, or only to and from a wrong value."""
    for j in search.columns_of("counter").tolist():
        (rows, y), lasting = search.readings(j), []
        falls = 1 + np.flatnonzero(y[:-1] - y[1:] > least_fall(search.usual.resolution[j]))
        edges = np.flatnonzero(np.diff(y, prepend=np.nan, append=np.nan))  # of equal readings
        for k, run in zip(falls.tolist(), edges.searchsorted(falls).tolist(), strict=True):
            # The run before the fall or the one after is wrong, if the count rises without it.
            for first, last in ((edges[run - 1], k - 1), (k, edges[run + 1] - 1)):
                before, after = y[max(first - 1, 0)], y[min(last + 1, len(y) - 1)]
                rise = max(y[first] - before, after - y[first]) / search.usual.change[j, 0]
                if first > 0 and last < len(y) - 1 and 0 < after >= before and rise > LEAST:
                    name, reason = SPIKE if first == last else FAR_VALUE, "The count goes on after."
                    search.add(j, rows[first], rows[last], name, reason)
                    break
            else:
                lasting.append(k)
        on_schedule = recurs_regularly(search.at[rows[lasting]])
        for k in lasting:
            start, size = search.start_of(j, rows[k - 1], rows[k]), y[k] - y[k - 1]
            if start < rows[k] or not on_schedule:
                reason = f"The count falls from {y[k - 1]:.6g} to {y[k]:.6g}."
                search.follow(j, start, rows[k], RESET, reason, size)
