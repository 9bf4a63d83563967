"""One live row through correlation tiers or PLS.

A stream's draft has a row for each sensor, which is the last row in which it was read, and then
the current row.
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
from fastimpute.kernels.anchored.drafts import GAP_SIZE, PLACE, Draft, settle, stand_in_doubt
from fastimpute.kernels.anchored.factors import FactorPlan, fill_factors
from fastimpute.kernels.anchored.regressions import Training, train
from fastimpute.kernels.anchored.tiers import Ranking, choose_inputs, scrambled
from fastimpute.kernels.policy import Floats, Ints, helper, kernel

PLS_PASSES = 2
# The last change and how long it took, then fading sums of a change times the one before, of the
# square of that one, and of a squared change over what the variogram expects, and their weight.
_CHANGE, _INTERVAL, _PRODUCTS, _SQUARES, _UNREST, _COUNT, MOTION_SIZE = range(7)
_FADE = 1 - 1 / 100
_PRIOR_READINGS = 8
_WAYS = 4


class Live(NamedTuple):
    """`lags` and `gamma` are the variogram, and bounds are `z` standard errors, above `floors`.

    `motion` (columns, MOTION_SIZE) follows each sensor's changes from reading to reading.
    """

    draft: Draft
    lags: Floats
    gamma: Floats
    floors: Floats
    motion: Floats
    z: float
    anchor: bool


class TierStream(NamedTuple):
    """`tiers` is (tiers, 2): a threshold and the inputs needed. `keys` says which model each place
    of `cache` holds."""

    live: Live
    training: Training
    ranking: Ranking
    tiers: Floats
    keys: Ints
    cache: Models
    bench: Floats


class PLSStream(NamedTuple):
    """`means` (2, memories, drivers) are the trailing means, and those of drivers plus doubt."""

    live: Live
    models: Models
    plan: FactorPlan
    drivers: Ints
    means: Floats
    calendar: int


@kernel()
def open_row(live: Live, row: Floats, at: float) -> Ints:
    """Make `row` the current one, with the last values standing in. Returns its gaps."""
    (times, values, doubt), motion, now = live.draft, live.motion, len(row)
    gaps, count = np.empty((now, GAP_SIZE), np.int64), 0
    for j in range(now):
        if row[j] != row[j]:
            gaps[count, 0], gaps[count, 1], gaps[count, 2], gaps[count, 3] = now, j, j, -1
            gaps[count, PLACE], count = count, count + 1
            if doubt[now, j] == 0:
                times[j] = times[now]
                for c in range(values.shape[1]):
                    values[j, c], doubt[j, c] = values[now, c], doubt[now, c]
    for j in range(now):
        if row[j] == row[j]:
            last = now if doubt[now, j] == 0 else j
            change, interval = row[j] - values[last, j], at - times[last]
            usual = 2 * stand_in_doubt(live.lags, live.gamma, j, interval) ** 2
            before = motion[j, _CHANGE]
            motion[j, _PRODUCTS] = _FADE * motion[j, _PRODUCTS] + change * before
            motion[j, _SQUARES] = _FADE * motion[j, _SQUARES] + before * before
            motion[j, _UNREST] = _FADE * motion[j, _UNREST] + change * change / usual
            motion[j, _COUNT] = _FADE * motion[j, _COUNT] + 1
            motion[j, _CHANGE], motion[j, _INTERVAL] = change, interval
            values[now, j], doubt[now, j] = row[j], 0.0
        else:
            doubt[now, j] = stand_in_doubt(live.lags, live.gamma, j, 2 * (at - times[j]))
    times[now] = at
    return gaps[:count]


@kernel()
def close_row(live: Live, out: Floats) -> None:
    """Write out the fills. Each goes on as its sensor was moving, in so far as its inputs do not
    explain that, and its bounds widen if the sensor has been more restless than at `fit`."""
    (times, values, doubt), motion, now = live.draft, live.motion, out.shape[1]
    for j in range(now):
        value, floor = values[now, j], live.floors[j]
        if doubt[now, j] == 0 and value < floor - 1e-9:
            live.floors[j] = -np.inf
        if doubt[now, j] > 0:
            age, count = times[now] - times[j], motion[j, _COUNT]
            if live.anchor and motion[j, _PRODUCTS] > 0:
                carry = min(motion[j, _PRODUCTS] / motion[j, _SQUARES], 0.9)
                carry *= count / (count + _PRIOR_READINGS)
                steps = carry * (1 - carry ** (age / motion[j, _INTERVAL])) / (1 - carry)
                held = stand_in_doubt(live.lags, live.gamma, j, 2 * age)
                value += min((doubt[now, j] / held) ** 2, 1.0) * steps * motion[j, _CHANGE]
            unrest = (motion[j, _UNREST] + _PRIOR_READINGS) / (count + _PRIOR_READINGS)
            margin = live.z * doubt[now, j] * np.sqrt(max(unrest, 1.0))
            out[0, j], out[1, j] = max(value, floor), max(value - margin, floor)
            out[2, j] = max(value + margin, floor)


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
    train(stream.training, key, stream.cache, place, stream.bench)
    return place


@kernel()
def step_tiers(stream: TierStream, row: Floats, at: float, out: Floats) -> None:
    draft, most = stream.live.draft, stream.cache.inputs.shape[1]
    gaps = open_row(stream.live, row, at)
    keys, which = np.empty(len(gaps), np.int64), np.empty(1, np.int64)
    estimate, left, tier = np.empty((1, ESTIMATE_SIZE)), len(gaps), 0
    while left and tier < len(stream.tiers):
        threshold, need = stream.tiers[tier, 0], int(stream.tiers[tier, 1])
        choose_inputs(draft, stream.ranking, gaps, threshold, need, most, keys)
        before = left
        for g in range(len(gaps)):
            now, j = gaps[g, 0], gaps[g, 1]
            if keys[g] >= 0 and draft.doubt[now, j] < 0:
                which[0] = _cached_model(stream, keys[g : g + 1])
                estimate_gaps(draft, stream.cache, which, gaps[g : g + 1], estimate)
                if estimate[0, VALUE] == estimate[0, VALUE]:
                    settle(draft, now, j, estimate[0, VALUE], estimate[0, VARIANCE])
                    left -= 1
        tier += left == before
    close_row(stream.live, out)


@kernel()
def settle_pls(
    draft: Draft, models: Models, calendar: int, gaps: Ints, stand_ins: Floats, estimates: Floats
) -> None:
    """Put estimates into the draft. Where no input was read, only if far surer than a stand-in."""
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
            settle(draft, row, j, estimates[g, VALUE], estimates[g, VARIANCE])
        else:
            draft.doubt[row, j] = stand_ins[g]


@helper()
def _update_factors(stream: PLSStream, previous: float, means: Floats) -> None:
    times, values, doubt = stream.live.draft
    now = len(times) - 1
    drivers, factors = np.empty((1, len(stream.drivers))), np.empty((1, values.shape[1] - now))
    for doubted in range(2):
        for d, j in enumerate(stream.drivers):
            drivers[0, d] = values[now, j] + doubted * abs(doubt[now, j])
        fill_factors(stream.plan, times[now:], drivers, previous, means[doubted], factors)
        for k in range(factors.shape[1]):
            if doubted:
                doubt[now, now + k] = abs(factors[0, k] - values[now, now + k])
            else:
                values[now, now + k] = factors[0, k]


@kernel()
def step_pls(stream: PLSStream, row: Floats, at: float, out: Floats) -> None:
    draft, previous = stream.live.draft, stream.live.draft.at[-1]
    gaps = open_row(stream.live, row, at)
    which, stand_ins = np.empty(len(gaps), np.int64), np.empty(len(gaps))
    estimates = np.empty((len(gaps), ESTIMATE_SIZE))
    for g in range(len(gaps)):
        which[g], stand_ins[g] = gaps[g, 1], draft.doubt[-1, gaps[g, 1]]
    passes = PLS_PASSES if len(gaps) else 1
    for turn in range(passes):
        if turn == 0 or len(stream.drivers):
            _update_factors(
                stream, previous, stream.means.copy() if turn + 1 < passes else stream.means
            )
        estimate_gaps(draft, stream.models, which, gaps, estimates)
        settle_pls(draft, stream.models, stream.calendar, gaps, stand_ins, estimates)
    close_row(stream.live, out)
