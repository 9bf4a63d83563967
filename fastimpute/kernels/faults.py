"""Search a whole table Y (columns, rows) for readings that are too still, too rough, or that jump.

u is a change that the neighbours leave unexplained (`usual.py`), in SDs. A jump shows in a
contrast c of the u around it: (u[k] - u[k + 1]) / 2 for a spike, and for a step, u[k] less what
the two changes on each side predict of it. A stream has only u[k] itself.
"""

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints, helper, integer, kernel
from fastimpute.kernels.usual import (
    NEIGHBOURS,
    QUARTILE,
    Usual,
    count_above,
    explained,
    gather,
    ranked,
    usual_change,
)

SPIKE, STEP, CHANGE = range(3)  # the contrasts
SCALE, TAIL = range(2)  # a contrast's `noise`: its robust SD, and the size that one in 200 passes
LEAST = 5.5  # SDs, below which no contrast is a fault
GROSS, LONG_GAP = 2 * LEAST, 8  # SDs, and rows
IMPROBABLE = 4.6  # the score of a fault
_NORMAL_TAIL, _HEAVIEST = 2.8, 100.0  # SDs; a heavier tail is made of faults
_AROUND, _ROUGHEST = 16, 30.0  # readings on each side that give the local noise, and SDs of each
_CONFIRMS, _TOKEN = 4.0, 0.03  # SDs and the share of a jump by which neighbours confirm it
_NEAR = 64  # rows in which to look for a reading
_LONG = 8  # lags of 2, 4 ... 256 readings, over which a step must last
_FADES, _GONE = 2.5, 1.8  # SDs by which it may fall short there; fewer if little of it is left
SLACK = 0.15  # the least such SD, as a share of the step


@helper(inline=True)
def _between(
    Y: Floats, at: Floats, usual: Usual, j: int, a: int, b: int, without: int
) -> tuple[float, float]:
    """What the neighbours, `without` one, leave of column j's change from row a to b; its SD."""
    k, wait = usual.neighbours, (at[b] - at[a]) / usual.spacing[j]
    x = (
        Y[k[j, 0], b] - Y[k[j, 0], a] if without != 0 else np.nan,
        Y[k[j, 1], b] - Y[k[j, 1], a] if without != 1 else np.nan,
        Y[k[j, 2], b] - Y[k[j, 2], a] if without != 2 else np.nan,
        Y[k[j, 3], b] - Y[k[j, 3], a] if without != 3 else np.nan,
    )
    part, share = explained(usual.slopes, j, wait, x)
    return Y[j, b] - Y[j, a] - part, share * usual_change(usual.change, j, wait)


@helper()
def _read_near(y: Floats, row: int, way: int) -> int:
    """The first row from `row` on, going `way` (1 or -1), in which y was read; or -1."""
    for i in range(row, min(max(row + way * _NEAR, -1), len(y)), way):
        if y[i] == y[i]:
            return i
    return -1


@helper(inline=True)
def weight_of(likeness: float) -> float:
    """How much a neighbour's word counts. Even one that is unrelated can show a shared event."""
    return (likeness**2 + 0.05) / (1.05 - likeness**2)


@helper(inline=True)
def support(move: float, jump: float, likeness: float) -> float:
    """The SDs of a jump that a neighbour's move shares, from 1. A close one must go its way."""
    is_against = abs(likeness) > 0.7 and move * jump * likeness < 0
    return min(abs(move), abs(jump)) if abs(move) > 1 < abs(jump) and not is_against else 1.0


@helper(inline=True)
def confirms(stir: float, jump: float) -> bool:
    """Whether neighbours that moved by `stir` SDs confirm a jump of so many. They may be noisy."""
    return stir > max(_CONFIRMS, _TOKEN * abs(jump))


@helper()
def _stir(Y: Floats, at: Floats, usual: Usual, j: int, a: int, b: int, jump: float) -> float:
    """The SDs by which j's neighbours moved from row a to row b, or just before or after.

    It is their geometric mean, so that two sensors which fail at once do not excuse each other.
    """
    total = weights = 0.0
    for n in range(NEIGHBOURS):
        k = usual.neighbours[j, n]
        before, after = _read_near(Y[k], a, -1), _read_near(Y[k], b, 1)
        if k == j or before < 0 or after < 0:
            continue
        wait = (at[after] - at[before]) / usual.spacing[k]
        move = (Y[k, after] - Y[k, before]) / usual_change(usual.change, k, wait)
        z = support(move, jump, usual.likeness[j, n])
        for i in (max(before, 1), min(after + 1, len(at) - 1)):
            move = (Y[k, i] - Y[k, i - 1]) / usual.change[k, 0] / 1.5
            z = max(z, support(move, jump, usual.likeness[j, n]))
        weight = weight_of(usual.likeness[j, n]) / (1 + (after - before - b + a) / 4)
        total, weights = total + weight * np.log(z), weights + weight
    return np.exp(total / weights) if weights else 1.0


@helper()
def _learn_smoothing(u: Floats, m: int, clipped: Floats, out: Floats) -> None:
    """Regress u[k] on u[k - 1] + u[k + 1] and u[k - 2] + u[k + 2], from their covariances r."""
    r = np.zeros(5)
    for k in range(m):
        clipped[k] = min(max(u[k], -4.0), 4.0)
    for lag in range(5):
        later, total = clipped[lag:], 0.0
        for k in range(m - lag):
            total += clipped[k] * later[k]
        r[lag] = total if lag else 1.05 * total + 1
    near, far, both = r[0] + r[2], r[0] + r[4], r[1] + r[3]
    out[0] = (r[1] * far - r[2] * both) / (near * far - both**2)
    out[1] = (r[2] * near - r[1] * both) / (near * far - both**2)


@helper()
def _learn_noise(c: Floats, m: int, least: float, some: Floats, out: Floats) -> None:
    count = min(m, 512)
    for i in range(count):
        some[i] = c[int(i * (m / count))]
    moves = count_above(some, count, 1e-6)
    out[SCALE] = max(ranked(some, count, moves // 4, 1e-6) / QUARTILE, least)
    count, least = 0, _NORMAL_TAIL * out[SCALE]
    for k in range(m):
        some[count] = c[k]
        count += abs(c[k]) > least
    out[TAIL] = ranked(some, count, max(m // 200, 4), least)


@helper()
def _score(c: Floats, m: int, k: int, skip: int, noise: Floats, blur: float) -> float:
    """c[k] over a geometric mean of the sensor's tail and its local noise, which `skip`s the
    contrasts that the jump is part of. `blur` is the share of the jump that misses its shape."""
    total = count = 0.0
    most = min(max(abs(c[k]) / noise[SCALE] / 3, LEAST), _ROUGHEST)  # other faults may be near
    for i in range(max(k - _AROUND, 1), min(k + _AROUND + 1, m)):
        is_apart = abs(i - k) > skip
        total += is_apart * min((c[i] / noise[SCALE]) ** 2, most**2)
        count += is_apart
    local = max(np.sqrt(total / max(count, 1.0)), 0.6)
    tail = min(noise[TAIL] / noise[SCALE], _HEAVIEST) / _NORMAL_TAIL
    return abs(c[k]) / noise[SCALE] / np.sqrt(tail * local) / (1 + 2 * max(blur - 0.1, 0.0))


@helper()
def _stands_alone(y: Floats, rows: Ints, k: int, size: float) -> bool:
    """Whether reading k passes both beside it, and most of the next, by a good part of `size`."""
    passed = compared = 0
    for i in range(max(k - 3, 0), min(k + 4, len(rows))):
        beyond = (y[rows[k]] - y[rows[i]]) / size
        if abs(i - k) == 1 and not beyond > 0.4:
            return False
        if abs(i - k) > 1:
            passed, compared = passed + (beyond > 0.25), compared + 1
    return 2 * passed >= compared


@helper()
def _contrasts(
    Y: Floats, at: Floats, usual: Usual, j: int, rows: Ints, learns: bool, work: Floats
) -> None:
    """Fill `work` with the three contrasts of column j, e and its SD. Its last row is spare."""
    m, u, e, sd, spare = len(rows), work[CHANGE], work[3], work[4], work[5]
    for k in range(1, m):
        e[k], sd[k] = _between(Y, at, usual, j, rows[k - 1], rows[k], integer(-1))
        u[k] = e[k] / sd[k]
    u[0] = u[m] = u[m + 1] = 0
    if learns:
        _learn_smoothing(u, m, spare, usual.smoothing[j])
    near, far = usual.smoothing[j, 0], usual.smoothing[j, 1]
    # An end of the record has one side, and counts half.
    e[0], e[m], sd[m] = -e[1], -e[m - 1], sd[m - 1]
    work[SPIKE, 0], work[SPIKE, 1], work[STEP, 1] = -u[1] / 2, (u[1] - u[2]) / 2, u[1] / 2
    for k in range(m - 2):
        work[SPIKE, k + 2] = (u[k + 2] - u[k + 3]) / 2
        work[STEP, k + 2] = u[k + 2] - near * (u[k + 1] + u[k + 3]) - far * (u[k] + u[k + 4])
    notch = usual.resolution[j] / usual.change[j, 0] / usual.slopes[j, 0, -1, -1]
    for shape in range(3 * learns):
        _learn_noise(work[shape], m, max(notch / 2, 0.01), spare, usual.noise[j, shape])


@helper()
def _shaped(
    y: Floats, rows: Ints, k: int, shape: int, work: Floats, noise: Floats, by_a_gap: bool
) -> tuple[float, float]:
    """The size of a spike or step at reading k, or 0 if that is not its shape; and its blur."""
    c, u, e, sd = work[shape], work[CHANGE], work[3], work[4]
    # Beside a gap, the changes around a jump predict nothing of it.
    if by_a_gap and not max(abs(u[k]), abs(u[k + 1])) > LEAST * noise[SCALE]:
        return 0.0, 0.0
    if shape == STEP:
        size = c[k] * sd[k] if abs(c[k] - u[k]) < 3 and not by_a_gap else e[k]
        blur = max(abs(u[k - 1]), abs(u[k + 1])) / abs(u[k])
        is_step = blur < 0.8 and u[k] / c[k] > 0.5 and (y[rows[k]] - y[rows[k - 1]]) / size > 0.4
        return size if is_step else 0.0, blur
    size, left = (e[k] - e[k + 1]) / 2, (e[k] + e[k + 1]) / 2
    # An event dies away. After a spike the sensor is back at once.
    is_back = left / size < max(0.1, 2 * noise[SCALE] * max(sd[k], sd[k + 1]) / abs(size))
    is_back &= 0 < k < len(rows) - 1 or abs(c[k]) > noise[TAIL]
    return size if is_back and _stands_alone(y, rows, k, size) else 0.0, abs(left / size)


@kernel()
def find_jumps(
    Y: Floats, at: Floats, usual: Usual, columns: Ints, learns: bool, found: Floats
) -> int:
    """Write each jump's column, contrast, row before, row, size and score, and count them.

    A step may yet gain score. A CHANGE is one across a gap: a gross one that the neighbours share,
    with the score 1, or one across a long gap that has a gross change beside it.
    """
    rows, work, count = np.empty(len(at), np.int64), np.zeros((6, len(at) + 3)), 0
    for j in columns:
        y, m, spacing = Y[j], gather(Y[j], rows), usual.spacing[j]
        if m < 3 or usual.change[j, 0] == np.inf:
            continue
        _contrasts(Y, at, usual, j, rows[:m], learns, work)
        for shape in range(3):
            c, least = work[shape], LEAST * usual.noise[j, shape, SCALE]
            for k in range(m):
                a, b = rows[max(k - 1, 0)], rows[k]
                if not (b - a > 1 if shape == CHANGE else abs(c[k]) > least):
                    continue
                size, blur = y[b] - y[a if k else rows[1]], 0.0
                jump = size / usual_change(usual.change, j, (at[b] - at[a]) / spacing)
                if shape != CHANGE:
                    by_a_gap = at[rows[min(k + 1, m - 1)]] - at[rows[max(k - 2, 0)]] > 5.5 * spacing
                    noise = usual.noise[j, CHANGE]
                    size, blur = _shaped(y, rows[:m], k, shape, work, noise, by_a_gap)
                    # A neighbour is to blame if little is left without it.
                    for n in range(NEIGHBOURS * (size != 0 and k > 0)):
                        size *= _between(Y, at, usual, j, a, b, n)[0] / work[3, k] > 0.4
                is_long = shape == CHANGE and b - a > LONG_GAP and 1 < k < m - 1
                if is_long:
                    beside = max(abs(y[a] - y[rows[k - 2]]), abs(y[b] - y[rows[k + 1]]))
                    is_long = beside > GROSS * usual.change[j, 0]
                if not size or (shape == CHANGE and abs(jump) < GROSS and not is_long):
                    continue
                stir = _stir(Y, at, usual, j, a, b, jump)
                score = _score(c, m, k, shape + 1, usual.noise[j, shape], blur) / np.sqrt(stir)
                is_found = score > IMPROBABLE / (1 + shape / 2) and not confirms(stir, jump)
                if shape == CHANGE:
                    score = 1.0 * (confirms(stir, jump) and abs(jump) > GROSS)
                    is_found = is_long or score > 0
                if is_found and count < len(found):
                    out, count = found[count], count + 1
                    out[0], out[1], out[2], out[3], out[4], out[5] = j, shape, a, b, size, score
    return count


@helper()
def _add_steps(Y: Floats, steps: Floats, sizes: Floats) -> None:
    total = 0.0
    for s in range(len(steps)):
        j, is_last = int(steps[s, 0]), s + 1 == len(steps) or steps[s + 1, 0] != steps[s, 0]
        total += sizes[s]
        after = Y[j, int(steps[s, 3]) : Y.shape[1] if is_last else int(steps[s + 1, 3])]
        for i in range(len(after)):
            after[i] += total
        total *= not is_last


@kernel(exact=True)
def weigh_steps(Y: Floats, at: Floats, usual: Usual, steps: Floats, fades: Bools) -> None:
    """Correct the size and score of sorted `steps` by the longer changes that start, end or are
    centred on each, with all of them taken out. A step `fades` if two lags in a row fall short."""
    sizes = steps[:, 4].copy()
    _add_steps(Y, steps, -sizes)
    for s in range(len(steps)):
        j, first, last, size = int(steps[s, 0]), int(steps[s, 2]), int(steps[s, 3]), sizes[s]
        stride = max(usual.spacing[j] * (len(at) - 1) / (at[-1] - at[0]), 1.0)
        e, unit = _between(Y, at, usual, j, first, last, integer(-1))
        # It has not been measured if it has no score, or if a neighbour's spike has gone since.
        first_guess = e if abs(e) > 3 * unit or not steps[s, 5] else 0.0
        misfit, total, weights = 0.0, 0.0, 2.0
        for side in range(3):
            shorter = 0.0
            for power in range(_LONG):
                reach = int((2 ** (power + 1) - 1) * stride)
                a = _read_near(Y[j], max(first - reach * (side != 0), 0), 1)
                b = _read_near(Y[j], min(last + reach * (side != 1), len(at) - 1), -1)
                if not (0 <= a <= first and last <= b):
                    continue
                e, sd = _between(Y, at, usual, j, a, b, integer(-1))
                e -= first_guess
                short = -e / size / np.hypot(sd / size, SLACK)
                is_gone = side == 0 and e / size < -0.7
                fades[s] |= min(short, shorter) > (_GONE if is_gone else _FADES)
                shorter = short
                misfit += min(e * e / (sd * sd + (size * SLACK) ** 2), 9.0) / (3 * _LONG)
                weight = (unit / sd) ** 4 * (side == 2 and abs(e) < 3 * (sd + unit))
                total, weights = total + weight * e, weights + weight
        steps[s, 4] += first_guess + total / weights
        steps[s, 5] /= (misfit + 0.3) ** 0.35
    _add_steps(Y, steps, sizes)


@kernel()
def unexplained(
    Y: Floats, at: Floats, usual: Usual, j: int, rows: Ints, without: int, out: Floats
) -> None:
    """Write e and its SD (2, changes) between successive `rows`, `without` one neighbour."""
    for k in range(len(rows) - 1):
        out[0, k], out[1, k] = _between(Y, at, usual, j, rows[k], rows[k + 1], without)


EQUAL, LINE, ROUNDED_LINE = range(3)
CHANCE = -16.0  # the log probability under which a still stretch is no coincidence
BESIDE = 30  # readings on each side of a stretch that show how often the sensor is still there
_SHORTEST, _SHORTEST_LINE = 6, 16.0  # readings
_ROUGH, _MATTERS = 8.0, 0.4  # the least turn, in the calmest changes and in the longest
_TURNS = 5.0  # the sum from which turns are a stretch
VISITS = 8  # stays at one value, past which it is a state of the sensor


@helper()
def _share_beside(still: Bools, m: int, first: int, last: int) -> float:
    """How often the sensor is still on the stiller side of a stretch; 1 if it has no side.

    A coarse sensor comes to rest by ever longer repeats; a frozen one just stops.
    """
    share = 0.0
    for start, stop in ((max(first - BESIDE, 0) + 1, first + 1), (last + 1, min(last + BESIDE, m))):
        count = 0.5
        for k in range(start, stop):
            count += still[k]
        share = max(share, count / (stop - start + 2) * (stop > start))
    return share if share else 1.0


@helper()
def _is_straight(y: Floats, rows: Ints, first: int, last: int, resolution: float) -> bool:
    a, b = rows[first], rows[last]
    for i in rows[first:last]:
        if abs(y[i] - y[a] - (y[b] - y[a]) * (i - a) / (b - a)) > 2 * resolution:
            return False
    return abs(y[b] - y[a]) > 8 * resolution


@kernel()
def find_still(
    Y: Floats, at: Floats, usual: Usual, columns: Ints, learns: bool, found: Floats
) -> int:
    """Write each long still stretch's column, shape, first and last row, whether it is improbable,
    and whether the neighbours jumped with it. Count them."""
    rows, lengths, count = np.empty(len(at), np.int64), np.empty(len(at)), 0
    still = np.zeros((3, len(at) + 1), np.bool_)  # whether a reading continues one or two before it
    for j in columns:
        y, resolution, exact = Y[j], usual.resolution[j], 1e-6 * usual.change[j, 0]
        m, runs, stops, repeats, before, wait = gather(y, rows), 0, 0, 0, np.inf, 1
        for k in range(1, m):
            change, span = y[rows[k]] - y[rows[k - 1]], rows[k] - rows[k - 1]
            bend = abs(change * wait - before * span)
            still[EQUAL, k], still[LINE, k] = change == 0, (bend < exact) & (change != 0)
            still[ROUNDED_LINE, k] = bend < 0.51 * resolution * (wait + span)
            before, wait = change, span
            if change == 0:
                is_new, repeats = not still[EQUAL, k - 1], repeats + 1
                stops += is_new and y[rows[k]] == 0
                runs += is_new and y[rows[k]] != 0
                if y[rows[k]] != 0:
                    lengths[runs - 1] = 2 if is_new else lengths[runs - 1] + 1
        if learns and m - repeats >= 10:
            by_chance = 1 + CHANCE / np.log((runs + 1) / (m - repeats + 2))
            most = np.floor(ranked(lengths, runs, max((m - repeats) // 20, VISITS), 1.0))
            usual.frozen[j] = max(_SHORTEST, 3 * most, by_chance)
        for shape in range(3):
            marks, shortest = still[shape], usual.frozen[j] if shape == EQUAL else _SHORTEST_LINE
            k = _SHORTEST - 2
            while k < m:  # a long stretch holds one of every few readings
                first = last = k
                while marks[first]:
                    first -= 1
                while marks[k] and last + 1 < m and marks[last + 1]:
                    last += 1
                k, first = last + _SHORTEST - 2, max(first - (shape != EQUAL), 0)
                length, is_off = last - first + 1, shape == EQUAL and y[rows[last]] == 0
                if length < (_SHORTEST if is_off else shortest):
                    continue
                share = _share_beside(marks, m, first + (shape != EQUAL), last)
                is_rare = length >= shortest and (length - 1) * np.log(share) < CHANCE
                if shape == EQUAL and (not is_off or stops <= max(VISITS, m // 500)):
                    a, b = rows[max(first - 1, 0)], rows[first]
                    jump = (y[b] - y[a]) / usual.change[j, 0]
                    is_shared = confirms(_stir(Y, at, usual, j, a, b, jump), jump)
                elif shape == EQUAL or not is_rare or share > 0.7 or exact == np.inf:
                    continue
                elif shape == LINE or _is_straight(y, rows, first, last, resolution):
                    is_shared = False
                else:
                    continue
                if count < len(found):
                    out, count = found[count], count + 1
                    out[0], out[1], out[2], out[3] = j, shape, rows[first], rows[last]
                    out[4], out[5] = is_rare, is_shared
    return count


@kernel()
def find_rough(Y: Floats, at: Floats, usual: Usual, columns: Ints, _: bool, found: Floats) -> int:
    """Write the column, first and last row of each stretch that zigzags, and count them.

    A turn counts if it is far above the changes in the calmest quarter of the rows, and matters
    beside the sensor's long changes. A stretch has the largest sum of such turns less the others.
    Its ends are unsure, so it takes in two more readings at each.
    """
    rows, d, count = np.empty(len(at), np.int64), np.empty(len(at)), 0
    for j in columns:
        y, calmest = Y[j], usual.change[j, 0]
        m = gather(y, rows) - 1
        for k in range(m):
            d[k] = y[rows[k + 1]] - y[rows[k]]
        for quarter in range(4 * (m > 4 * BESIDE)):
            calmest = min(calmest, np.abs(d[quarter * m // 4 : (quarter + 1) * m // 4]).mean())
        least = max(_ROUGH * max(calmest, usual.resolution[j]), _MATTERS * usual.change[j, -1])
        total = best = 0.0
        first = last = 0
        for k in range(1, m + 1):
            is_turn = k < m and abs(d[k] - d[k - 1]) > least and d[k] * d[k - 1] < 0
            if total == 0 and not is_turn:
                continue
            first, total = first if total else k, total + (1.0 if is_turn else -0.4)
            best, last = (total, k) if total > best else (best, last)
            if total <= max(best - 2 * _TURNS, 0.0) or k == m:
                if best > _TURNS and count < len(found):
                    found[count, 0], found[count, 1] = j, rows[max(first - 2, 0)]
                    found[count, 2], count = rows[min(last + 2, m)], count + 1
                total = best = 0.0
    return count


@kernel()
def block_means(Y: Floats, out: Floats) -> None:
    """The mean in each block of rows (columns, blocks); NaN if its readings lie to one side."""
    rows, blocks = Y.shape[1], out.shape[1]
    for j in range(len(Y)):
        for block in range(blocks):
            y = Y[j, block * rows // blocks : (block + 1) * rows // blocks]
            total = place = count = 0.0
            for i in range(len(y)):
                is_read = y[i] == y[i]
                total += y[i] if is_read else 0.0
                place, count = place + i * is_read, count + is_read
            is_centred = abs(place / count + 0.5 - len(y) / 2) <= len(y) / 4
            out[j, block] = total / count if is_centred else np.nan
