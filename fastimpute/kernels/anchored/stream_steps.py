"""One step of a correlation or PLS stream: fill the row `now` of a working table.

The rows before it are the stream's past, so a gap is estimated just as one at the end of a table.
"""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.anchored.anchors import (
    ESTIMATE_SIZE,
    READ_INPUTS,
    VALUE,
    VARIANCE,
    Models,
    estimate_gaps,
)
from fastimpute.kernels.anchored.factors import FactorPlan, fill_factors
from fastimpute.kernels.anchored.tiers import (
    RankedNeighbours,
    TrainingSet,
    choose_inputs,
    scrambled,
    train,
)
from fastimpute.kernels.anchored.working import (
    AFTER,
    BEFORE,
    COLUMN,
    GAP_SIZE,
    PLACE,
    ROW,
    WorkingTable,
    settle,
    stand_in_sd,
)
from fastimpute.kernels.policy import Floats, Ints, helper, kernel

PLS_PASSES = 2
# The last change and how long it took, then fading sums of a change times the one before, of the
# square of that one, and of their weight.
_CHANGE, _INTERVAL, _PRODUCTS, _SQUARES, _COUNT, MOTION_SIZE = range(6)
_MOST_MOMENTUM = 0.9
_STEADY_CHANGE = 2.0  # a change of more than this many usual ones is a jump, which does not go on
_FADE = 1 - 1 / 100
_PRIOR_READINGS = 8
_WAYS = 4


class Past(NamedTuple):
    """`last` is the row of each column's last reading, and `motion` (columns, MOTION_SIZE) follows
    its changes. `lags` and `gamma` are the variogram, and bounds are `z` standard errors."""

    work: WorkingTable
    last: Ints
    motion: Floats
    lags: Floats
    gamma: Floats
    z: float
    anchor: bool
    ordered: bool


class TierStream(NamedTuple):
    """`tiers` is (tiers, 2): a threshold and the inputs needed. `keys` says which model each place
    of `cache` holds."""

    training: TrainingSet
    ranking: RankedNeighbours
    tiers: Floats
    keys: Ints
    cache: Models
    room: Floats


class PLSStream(NamedTuple):
    """`means` (2, memories, drivers) are the trailing means, and those of drivers plus errors."""

    models: Models
    plan: FactorPlan
    drivers: Ints
    means: Floats
    calendar: int


@kernel()
def open_row(past: Past, now: int, row: Floats, at: float) -> Ints:
    """Write `row` into the table, with the last values standing in. Returns its gaps."""
    (times, values, sd), motion = past.work, past.motion
    gaps, count = np.empty((len(row), GAP_SIZE), np.int64), 0
    times[now] = at
    for j in range(len(row)):
        last = past.last[j]
        if row[j] == row[j]:
            change, before = row[j] - values[last, j], motion[j, _CHANGE]
            motion[j, _PRODUCTS] = _FADE * motion[j, _PRODUCTS] + change * before
            motion[j, _SQUARES] = _FADE * motion[j, _SQUARES] + before * before
            motion[j, _COUNT] = _FADE * motion[j, _COUNT] + 1
            motion[j, _CHANGE], motion[j, _INTERVAL] = change, at - times[last]
            values[now, j], sd[now, j], past.last[j] = row[j], 0.0, now
        else:
            values[now, j] = values[now - 1, j] if past.ordered else 0.0
            age = at - times[last] if past.ordered else np.inf
            sd[now, j] = stand_in_sd(past.lags, past.gamma, j, 2 * age)
            gaps[count, ROW], gaps[count, COLUMN], gaps[count, PLACE] = now, j, count
            gaps[count, BEFORE], gaps[count, AFTER] = last if past.ordered else -1, -1
            count += 1
    return gaps[:count]


@kernel()
def close_row(past: Past, now: int, out: Floats) -> None:
    """Write the fills and their bounds to `out` (3, columns).

    A fill continues its sensor's last change as an AR(1) of the changes predicts, scaled by the
    share of the variance that its inputs leave unexplained.
    """
    (times, values, sd), motion = past.work, past.motion
    for j in range(out.shape[1]):
        if sd[now, j] > 0:
            value = values[now, j]
            age = times[now] - times[past.last[j]]
            count = motion[j, _COUNT]
            move = 0.0
            if past.anchor and motion[j, _PRODUCTS] > 0:
                momentum = min(motion[j, _PRODUCTS] / motion[j, _SQUARES], _MOST_MOMENTUM)
                momentum *= count / (count + _PRIOR_READINGS)
                steps = momentum * (1 - momentum ** (age / motion[j, _INTERVAL])) / (1 - momentum)
                steady = _STEADY_CHANGE * np.sqrt(motion[j, _SQUARES] / count)
                held = stand_in_sd(past.lags, past.gamma, j, 2 * age)
                move = steps * min(max(motion[j, _CHANGE], -steady), steady)
                move *= min((sd[now, j] / held) ** 2, 1.0)
            # The bounds also cover the sensor's stopping.
            value, margin = value + move, np.hypot(past.z * sd[now, j], move)
            out[0, j], out[1, j], out[2, j] = value, value - margin, value + margin


@helper()
def _cached_model(stream: TierStream, key: Ints) -> int:
    """Find or train a model. It depends on the key alone, so the cache never changes a fill."""
    hashed = scrambled(key[0])
    home = hashed & (len(stream.keys) - _WAYS)
    for place in range(home, home + _WAYS):
        if stream.keys[place] == key[0]:
            return place
        if stream.keys[place] < 0:
            break
    else:
        place = home + hashed % _WAYS
    stream.keys[place] = key[0]
    train(stream.training, key, stream.cache, place, stream.room)
    return place


@kernel()
def step_tiers(
    stream: TierStream, past: Past, now: int, row: Floats, at: float, out: Floats
) -> None:
    work, most = past.work, stream.cache.inputs.shape[1]
    gaps = open_row(past, now, row, at)
    keys, which = np.empty(len(gaps), np.int64), np.empty(1, np.int64)
    estimate, left, tier = np.empty((1, ESTIMATE_SIZE)), len(gaps), 0
    while left and tier < len(stream.tiers):
        threshold, need = stream.tiers[tier, 0], int(stream.tiers[tier, 1])
        choose_inputs(work, stream.ranking, gaps, threshold, need, most, keys)
        before = left
        for g in range(len(gaps)):
            j = gaps[g, COLUMN]
            if keys[g] >= 0 and work.sd[now, j] < 0:
                which[0] = _cached_model(stream, keys[g : g + 1])
                estimate_gaps(work, stream.cache, which, gaps[g : g + 1], estimate)
                if estimate[0, VALUE] == estimate[0, VALUE]:
                    settle(work, now, j, estimate[0, VALUE], estimate[0, VARIANCE])
                    left -= 1
        tier += left == before
    close_row(past, now, out)


@kernel()
def settle_pls(
    work: WorkingTable,
    models: Models,
    calendar: int,
    gaps: Ints,
    stand_ins: Floats,
    estimates: Floats,
) -> None:
    """Write the estimates into the working table.

    If none of a gap's inputs was read, its estimate is used only if it halves the stand-in's
    variance.
    """
    for g in range(len(gaps)):
        row, j = gaps[g, 0], gaps[g, 1]
        dated = others = 0
        for c in models.inputs[j]:
            is_dated = 0 <= c - len(models.inputs) < calendar
            dated, others = dated + is_dated, others + (c >= 0 and not is_dated)
        is_blind = others > 0 and estimates[g, READ_INPUTS] <= dated
        if is_blind and estimates[g, VARIANCE] > 0.5 * stand_ins[g] ** 2:
            estimates[g, VALUE] = np.nan
        if estimates[g, VALUE] == estimates[g, VALUE]:
            settle(work, row, j, estimates[g, VALUE], estimates[g, VARIANCE])
        else:
            work.sd[row, j] = stand_ins[g]


@helper()
def _update_factors(stream: PLSStream, past: Past, now: int, means: Floats) -> None:
    (times, values, sd), columns = past.work, len(past.last)
    drivers = np.empty((1, len(stream.drivers)))
    factors = np.empty((1, values.shape[1] - columns))
    for shifted in range(2):  # moving the drivers by their errors gives those of the factors
        for d in range(len(stream.drivers)):
            j = stream.drivers[d]
            drivers[0, d] = values[now, j] + shifted * abs(sd[now, j])
        at, previous = times[now : now + 1], times[now - 1]
        fill_factors(stream.plan, at, drivers, previous, means[shifted], factors)
        for k in range(factors.shape[1]):
            if shifted:
                sd[now, columns + k] = abs(factors[0, k] - values[now, columns + k])
            else:
                values[now, columns + k] = factors[0, k]


@kernel()
def step_pls(stream: PLSStream, past: Past, now: int, row: Floats, at: float, out: Floats) -> None:
    work, gaps = past.work, open_row(past, now, row, at)
    which, stand_ins = np.empty(len(gaps), np.int64), np.empty(len(gaps))
    estimates = np.empty((len(gaps), ESTIMATE_SIZE))
    for g in range(len(gaps)):
        which[g], stand_ins[g] = gaps[g, COLUMN], work.sd[now, gaps[g, COLUMN]]
    passes = PLS_PASSES if len(gaps) else 1
    for turn in range(passes):
        if turn == 0 or len(stream.drivers):
            _update_factors(
                stream, past, now, stream.means.copy() if turn + 1 < passes else stream.means
            )
        estimate_gaps(work, stream.models, which, gaps, estimates)
        settle_pls(work, stream.models, stream.calendar, gaps, stand_ins, estimates)
    close_row(past, now, out)
