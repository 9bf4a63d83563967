"""Name the jumps that no neighbour shares: a spike is one or two readings, a burst is soon undone,
and a step lasts. A flood lifts a sensor at once too, but it recedes."""

from collections import defaultdict

import numpy as np

from fastimpute.faults.failures import FAR_VALUE, SPIKE, moves_as_usual
from fastimpute.faults.search import SMOOTH, Doubt, Search, by_column, recurs_regularly, responses
from fastimpute.kernels import faults as kernels
from fastimpute.kernels.faults import GROSS, IMPROBABLE, LEAST, LONG_GAP, SLACK
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.usual import QUARTILE

STEP, UNLISTED = "step", ""
_BEFORE, _ROW, _SIZE, _SCORE = range(2, 6)  # in the kernel's findings
_LONGEST = 30, 100  # readings of a burst: in a lone sensor, and where related ones deny it
_CERTAIN = 8.0  # the score from which a step is taken out for the models
_LEFT = 0.3  # the share of its height that a burst may leave
_RARE, _FEW, _MANY = 500, 10, 100  # readings for each jump that is rare, and limits to their count
_MODE_CHANGES = 4  # steps back and forth that make a way of working
_SAME_LEVEL = 0.3  # of the smallest step
_OUTAGE = 20  # readings; a step is as likely in a gap this long as in any longer one
_TAILS = 4  # degrees of freedom of a change
_UNLIKELY = 0.05  # the chance under which a sensor is cleared of a step
_AT_ONCE = 0.7  # the share of a neighbour's change across a gap that one row must bring


def jumps(search: Search) -> None:
    found = search.run(kernels.find_jumps, search.columns_of(*SMOOTH))
    for j, spikes in by_column(found[found[:, 1] == kernels.SPIKE]):
        rows = spikes[:, _ROW].astype(np.int64)
        if not recurs_regularly(search.at[rows]):
            for k in np.flatnonzero(~(search.switched(j, rows) | _are_peaks(search, j, rows))):
                reason = _reason(search, spikes[k], "for one reading")
                search.add(j, rows[k], rows[k], SPIKE, reason)
    _beside_gaps(search, found[found[:, 1] == kernels.CHANGE])
    steps = _without_echoes(search, found[found[:, 1] == kernels.STEP])
    fades = np.zeros(len(steps), bool)
    kernels.weigh_steps(search.Y, search.at, search.usual, steps, fades)
    for j, some in by_column(np.column_stack([steps, fades])):
        if some[:, _SCORE].max() > IMPROBABLE:
            _steps_and_bursts(search, j, some[~search.switched(j, some[:, _ROW].astype(np.int64))])


def _without_echoes(search: Search, steps: Floats) -> Floats:
    """A jump makes its neighbours seem to jump too, but less clearly. So does a spike."""
    columns, ends = steps[:, :1].astype(np.int64), steps[:, _BEFORE:_SIZE].astype(np.int64)
    theirs, width = search.usual.neighbours[columns[:, 0]], len(search.at)
    first = np.searchsorted(columns[:, 0] * width + ends[:, 1], theirs * width + ends[:, :1] + 1)
    rivals = steps.take(first, axis=0, mode="clip")
    is_echo = (first < len(steps)) & (rivals[..., 0] == theirs)
    is_echo &= (rivals[..., _BEFORE] < ends[:, 1:]) & (rivals[..., _SCORE] > 2 * steps[:, _SCORE:])
    return np.asarray(steps[~is_echo.any(axis=1) & ~np.isnan(search.Y[columns, ends]).any(axis=1)])


def _reason(search: Search, jump: Floats, how: str) -> str:
    j, size = int(jump[0]), jump[_SIZE]
    times = f"{abs(size) / search.usual.change[j, 0]:,.0f} times its usual change"
    way = "rises" if size > 0 else "falls"
    return f"It {way} by {times}, {how}. {search.witnesses(j, int(jump[_ROW]))}"


def _are_peaks(search: Search, j: int, at_rows: Ints) -> Bools:
    """Rain, flows and concentrations have peaks by nature: changes that are usual as a ratio."""
    rows, y = search.readings(j)
    if 2 * np.count_nonzero(y) < len(y):
        return np.asarray(search.Y[j, at_rows] > 0)
    if search.table.kinds[j] != "skewed" or len(positive := y[y > 0]) < len(y) / 2:
        return np.zeros(len(at_rows), bool)
    changes = np.diff(np.log(np.maximum(y, positive.min())))
    usual = np.sort(np.abs(changes[:: len(y) // 500 + 1]))
    rises = changes.take(np.searchsorted(rows, at_rows) - 1, mode="clip")
    return np.asarray(np.abs(rises) < LEAST * usual[3 * len(usual) // 4] / QUARTILE)


def _place_in_gap(search: Search, j: int, before: int, row: int) -> None:
    """A real step in a gap came when the closest neighbour that was read throughout showed it."""
    usual, at, size = search.usual, search.at, search.Y[j, row] - search.Y[j, before]
    theirs = search.Y[usual.neighbours[j], before : row + 1] * responses(usual)[j, :, None]
    changes = np.nan_to_num(np.diff(theirs) / (theirs[:, -1:] - theirs[:, :1] + 1e-300))
    at_once = changes[np.argmax(np.abs(usual.likeness[j]) * (changes.max(axis=1) > _AT_ONCE))]
    if _AT_ONCE < at_once.max() < 1 / _AT_ONCE:
        middle = at[before + np.argmax(at_once) :][:2].mean()
        reach = float(np.abs(1 - at_once.cumsum() - (at[before + 1 : row + 1] < middle)).max())
        for start, end, side in ((at[before], middle, before), (middle, at[row], row)):
            spread = reach * abs(size) + 2 * usual.change[j, 0]
            search.doubts.append(Doubt(j, start, end, spread, search.table.values[side, j]))


def _beside_gaps(search: Search, found: Floats) -> None:
    """A real spike beside a long gap would tilt every fill, so the models do not see it. Sensors
    that were down then share it, as far as their neighbours tell."""
    spikes: dict[int, Floats] = defaultdict(lambda: np.full(len(search.Y), np.nan))
    for jump in found:
        j, _, before, row = jump[:_SIZE].astype(np.int64).tolist()
        sizes = _spike(search, j, before, row), _spike(search, j, row, before)
        for end, size in zip((before, row), sizes, strict=True):
            if size:
                spikes[end][j] = size
        if jump[_SCORE] and not any(sizes):
            _place_in_gap(search, j, before, row)
    for row, spike in spikes.items():
        response = responses(search.usual)
        theirs = spike[search.usual.neighbours] / np.where(response, response, np.nan)
        shares_it = np.isnan(search.Y[:, row]) & (theirs == theirs).any(axis=1)
        for j in np.flatnonzero(shares_it).tolist():
            spike[j] = np.nanmedian(theirs[j])
            search.doubts.append(Doubt(j, search.at[row - 1], search.at[row + 1], spike[j]))
        for j in np.flatnonzero(spike == spike).tolist():
            up = search.step(j, row - 1, row, spike[j])
            down = search.step(j, row, row + 1, -spike[j])
            search.follow(j, row, row, UNLISTED, "", spike[j], [up, down])


def _spike(search: Search, j: int, row: int, across: int) -> float:
    """The size of a spike in this row, which faces another `across` a long gap; 0 if it is none."""
    beyond = row + np.sign(row - across) * np.arange(1, 6)
    y = search.Y[j, beyond[(beyond >= 0) & (beyond < len(search.at))]]
    if abs(row - across) <= LONG_GAP or len(y := y[y == y]) < 2 or not y[0]:
        return 0.0
    size, change = search.Y[j, row] - y[0], search.Y[j, row] - search.Y[j, across]
    is_gross = abs(size) > max(GROSS * search.usual.change[j, 0], 5 * abs(y[0] - y[1]))
    return float(size) if is_gross and change / size > 0.5 else 0.0


def _steps_and_bursts(search: Search, j: int, found: Floats) -> None:
    rows, y = search.readings(j)
    places = np.searchsorted(rows, found[:, _ROW])
    held = int(min(search.usual.frozen[j], len(y)))
    is_free = [not (_is_held(y[k:], held) or _is_held(y[k - 1 :: -1], held)) for k in places]
    found, places = found[is_free], places[is_free]
    changes, times = y[places] - y[places - 1], search.at[rows[places]]
    if recurs_regularly(times[changes > 0]) or recurs_regularly(times[changes < 0]):
        return
    # Jumps of a size are the sensor's nature if it has many of them, or some that recede.
    sizes, many = np.sort(np.abs(changes)), min(max(len(y) // _RARE, _FEW), _MANY)
    least = max(1.3 * sizes[-1 - many] if len(sizes) > many else 0, 2 * search.usual.change[j, 0])
    faded = np.sort(np.append(changes[found[:, -1] > 0], np.zeros(2)))
    lasts = (np.maximum(faded[1] / changes, faded[-2] / changes) < 0.5) & (found[:, -1] == 0)
    found[:, _SCORE] *= np.abs(found[:, _SIZE]) > least
    single, k, longest = [], 0, _LONGEST[len(search.related(j)) > 0]
    while k < len(found):
        near = slice(k, np.searchsorted(places, places[k] + longest, "right"))
        heights = np.abs(changes[near].cumsum())
        # The signal may move on beneath a burst, or the burst may wander.
        left = np.minimum(heights, np.abs(y[places[near]] - y[places[k] - 1]))
        most = _LEFT * np.maximum.accumulate(heights)
        group = slice(k, k + 1 + int(np.argmax((left < most) & (np.abs(changes[near]) > most))))
        if len(found[group]) > 1 and found[group, _SCORE][[0, -1]].mean() > IMPROBABLE:
            _burst(search, j, found[group], rows[places[k] : places[group][-1]])
        elif len(found[group]) == 1 and found[k, _SCORE] > IMPROBABLE and lasts[k]:
            single += [k] if 1 < places[k] < len(y) - 1 else []
        k = group.stop
    for jump in () if _revisits(changes[single]) else found[single]:
        before, row, size = int(jump[_BEFORE]), int(jump[_ROW]), jump[_SIZE]
        if not (search.unseen(j, before, row) and _was_followed(search, j, row, size)):
            reason = _reason(search, jump, "and stays there")
            blame_step(search, j, np.array([before, row]), size, reason, jump[_SCORE] > _CERTAIN)


def _was_followed(search: Search, j: int, row: int, size: float) -> bool:
    """Whether the related neighbours that were down at a step came back at its new level."""
    shares = []
    for k, response in zip(search.usual.neighbours[j], responses(search.usual)[j], strict=True):
        rows, y = search.readings(k)
        if response and 0 < (after := rows.searchsorted(row)) < len(y) and rows[after] > row:
            shares.append((y[after] - y[after - 1]) / (response * size))
    return bool(shares) and bool(np.median(shares) > 0.5)


def _likeliest(search: Search, j: int, rows: Ints, size: float, twin: int) -> tuple[float, Ints]:
    """The log odds that column j rose by `size` between two of its successive `rows`, as told
    without its `twin`; and those two. Changes have heavy tails, and the size is not exact."""
    without = np.append(np.flatnonzero(search.usual.neighbours[j] == twin), -1)[0]
    e, sd = out = np.empty((2, len(rows) - 1))
    kernels.unexplained(search.Y, search.at, search.usual, j, rows, without, out)
    blurred = np.hypot(sd, SLACK * size)
    ratio = (_TAILS + (e / sd) ** 2) / (_TAILS + ((e - size) / blurred) ** 2)
    waits = np.diff(search.at[rows]) / search.usual.spacing[j]
    odds = (_TAILS + 1) / 2 * np.log(ratio) + np.log(sd / blurred * waits.clip(1, _OUTAGE))
    return odds.max(), rows[np.argmax(odds) :][:2]


def blame_step(
    search: Search, j: int, rows: Ints, size: float, reason: str, is_certain: bool
) -> None:
    """Column j left its neighbours by `size` between two of its successive `rows`. Its twin may
    have moved the other way instead, as in a gap. Each is then levelled by its chance."""
    neighbours, slopes = search.usual.neighbours[j], search.usual.slopes[j, -1, -1, :-1]
    n = np.argmax(np.abs(slopes) * search.usual.change[neighbours, -1].clip(max=1e300))
    twin, read, chance = int(neighbours[n]), search.readings(neighbours[n])[0], 0.0
    odds, ends = _likeliest(search, j, rows, size, twin)
    if search.switched(j, ends[1:]):
        return
    theirs = read[max(read.searchsorted(rows[0], "right") - 1, 0) : read.searchsorted(rows[-1]) + 1]
    is_twin = slopes[n] and twin in search.related(j) and search.table.kinds[twin] in SMOOTH
    if is_twin and len(theirs) > 1:
        rival, other_ends = _likeliest(search, twin, theirs, rise := -size / slopes[n], j)
        chance = (rival > 0) * (1 + np.tanh((rival - odds) / 2)) / 2
        chance = chance if _UNLIKELY < chance < 1 - _UNLIKELY else round(chance)
    if chance > 0:
        said = f"It leaves {search.names([j])}" + (", or that one moved." if chance < 1 else ".")
        add_step(search, twin, other_ends, rise, said, chance * is_certain)
    if chance < 1:
        reason += f" Or {search.names([twin])} moved instead." if chance else ""
        add_step(search, j, ends, size, reason, (1 - chance) * is_certain)


def add_step(search: Search, j: int, ends: Ints, size: float, reason: str, share: float) -> None:
    """Only a `share` of it is taken out for the models, and the rest is in doubt."""
    before, row = ends.tolist()
    step = search.step(j, before, row, share * size)
    # One that was listed here but left in has now been measured again.
    search.faults = [f for f in search.faults if f.steps or (f.column, f.end) != (j, row)]
    if search.unseen(j, before, row):
        step = step._replace(unconfirmed_for=np.inf)
    if 0 < share < 1:
        search.doubts.append(Doubt(j, step.before, step.after, size))
    search.follow(j, search.start_of(j, before, row), row, STEP, reason, size, [step] * bool(share))


def _burst(search: Search, j: int, found: Floats, rows: Ints) -> None:
    """It is followed if it carries signal. Two readings are a spike, unless a gap may hide more."""
    ends, sizes = found[:, _BEFORE:_SIZE].astype(np.int64), found[:, _SIZE].copy()
    reason = _reason(search, found[0], f"for {len(rows)} readings")
    has_gap = any(search.start_of(j, *pair) < pair[1] for pair in [*ends, rows[[0, -1]]])
    if len(rows) <= 2 and not has_gap:
        if not _are_peaks(search, j, rows[:1]):
            search.add(j, rows[0], rows[-1], SPIKE, reason)
        return
    changes = np.diff(search.Y[j, rows])
    theirs = np.nan_to_num(np.diff(search.Y[np.ix_(search.usual.neighbours[j], rows)]))
    along = theirs @ changes * np.sign(responses(search.usual)[j])
    is_against = (2 * along < -np.linalg.norm(theirs, axis=1) * np.linalg.norm(changes)).any()
    is_usual = moves_as_usual(search.Y[j, rows], search.readings(j)[1])
    if len(rows) > _FEW and (is_against or not is_usual):
        search.add(j, rows[0], rows[-1], FAR_VALUE, reason)
    else:
        search.follow_burst(j, ends, sizes, reason)


def _is_held(y: Floats, count: int) -> bool:
    """Whether these readings begin with a spell at zero, or on a setpoint."""
    return not y[:2].any() or (len(y) >= count and not np.ptp(y[:count]))


def _revisits(sizes: Floats) -> bool:
    """Whether the steps go to and fro among a few levels, as between the speeds of a pump."""
    if len(sizes) < _MODE_CHANGES or abs(sizes).min() < _SAME_LEVEL * abs(sizes).max():
        return False
    levels = np.append(0, sizes.cumsum())
    is_near = abs(levels[:, None] - levels) < _SAME_LEVEL * abs(sizes).min()
    return int(np.count_nonzero(is_near.sum(axis=1) == 1)) <= 1
