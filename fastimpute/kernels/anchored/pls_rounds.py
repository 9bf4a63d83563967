"""Iterated PLS: fill, refit on the filled series, and fill again, all on Gram matrices.

The fills of a batch and of a stream are put into the working table by the same rule.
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
from fastimpute.kernels.anchored.working import (
    COLUMN,
    Past,
    WorkingTable,
    close_row,
    open_row,
    settle,
)
from fastimpute.kernels.matrices import dot, multiply_rows
from fastimpute.kernels.pls import cross_validate, nipals, scales_of, squared_error, summed
from fastimpute.kernels.policy import Floats, Ints, helper, integer, kernel
from fastimpute.kernels.simd import scratch

BY_PRESS, BY_Q2 = -1, -2
PLS_PASSES = 2
_MOST_COMPONENTS = 12
_SETTLED = 1e-3  # of the response's SD
_PRESS_SLACK = 1.02


class Rules(NamedTuple):
    """`components` is a number, BY_PRESS or BY_Q2. With `checked`, R² is taken on readings only,
    and a round that raises the held-out error is dropped."""

    components: int
    max_rounds: int
    target_r2: float
    checked: bool


@helper()
def _with_fills(read: Floats, unread: Floats, model: Floats, p: int) -> Floats:
    """The Gram matrix of all rows, once the model's predictions are the response in `unread`."""
    G, weights, products = read.copy(), model.copy(), np.zeros(len(model))
    weights[p] = 0.0
    multiply_rows(unread, len(unread), weights, products)
    products[p] = dot(products, weights)
    for j in range(p + 2):
        for k in range(p + 2):
            G[j, k] += products[k] if j == p else products[j] if k == p else unread[j, k]
    return G


@helper()
def _r2(G: Floats, squares: float, p: int) -> float:
    return 1.0 - max(squares, 0.0) / (G[p, p] - G[p, p + 1] ** 2 / G[p + 1, p + 1])


@helper()
def _count_components(grams: Floats, G: Floats, scales: Floats, rule: int) -> int:
    path = scratch((rule if rule > 0 else _MOST_COMPONENTS) + 1, len(G))
    rank = nipals(G, scales, path)
    if rule > 0:
        return rank
    press = np.empty(rank + 1)
    count = cross_validate(grams, scales, path[: rank + 1], press, np.empty(rank + 1))
    if rule == BY_PRESS:
        count = 0
        for h in range(1, rank + 1):
            if press[h] * _PRESS_SLACK < press[count]:
                count = h
    return count


@kernel()
def iterate_pls(
    grams: Floats, selection: Floats, p: int, rules: Rules, models: Floats, out: Floats
) -> None:
    """Fit `models[0]` on all readings and `models[1 + f]` with fold f treated as one more gap.

    `grams` holds the folds of the readings and then the rows to fill, and `selection` the folds
    that choose the number of components. `out` takes the components, the rounds kept, and R² on
    the readings, on held-out readings and on the filled series.
    """
    grams, gaps = grams[:-1], grams[-1]
    folds, G = len(grams), summed(grams, integer(-1))
    scales = scales_of(G, p, np.ones(p), np.bool_(True))
    out[0] = count = _count_components(selection, G, scales, rules.components)
    path, trial, kept = scratch(count + 1, len(G)), models.copy(), np.inf
    for turn in range(rules.max_rounds):
        press = 0.0
        for m in range(folds + 1):
            known = summed(grams, m - 1)
            if turn:
                known = _with_fills(known, gaps, models[m], p)
                known = _with_fills(known, grams[m - 1], models[m], p) if m else known
            nipals(known, scales, path)
            for j in range(len(G)):
                trial[m, j] = path[count, j]
            press += squared_error(grams[m - 1], trial[m]) if m else 0.0
        if rules.checked and turn and press > kept:
            break
        change = np.empty(len(G))
        for m in range(folds, -1, -1):
            for j in range(len(G)):
                change[j], models[m, j] = trial[m, j] - models[m, j], trial[m, j]
        kept, residue = press, squared_error(G, models[0])
        out[1], out[2], out[3] = turn + 1, _r2(G, residue, p), _r2(G, press, p)
        out[4] = _r2(_with_fills(G, gaps, models[0], p), residue, p)
        settled = turn > 0 and squared_error(gaps, change) <= _SETTLED**2 * gaps[p + 1, p + 1]
        if settled or gaps[p + 1, p + 1] == 0 or out[2 if rules.checked else 4] >= rules.target_r2:
            break


@kernel()
def settle_pls(
    work: WorkingTable, models: Models, calendar: int, gaps: Ints, stand_ins: Floats, found: Floats
) -> None:
    """Write the estimates `found` into the working table.

    If none of a gap's inputs was read, its estimate is used only if it halves the stand-in's
    variance.
    """
    for g in range(len(gaps)):
        row, j = gaps[g, 0], gaps[g, 1]
        dated = others = 0
        for c in models.inputs[j]:
            is_dated = 0 <= c - len(models.inputs) < calendar
            dated, others = dated + is_dated, others + (c >= 0 and not is_dated)
        is_blind = others > 0 and found[g, READ_INPUTS] <= dated
        if is_blind and found[g, VARIANCE] > 0.5 * stand_ins[g] ** 2:
            found[g, VALUE] = np.nan
        if found[g, VALUE] == found[g, VALUE]:
            settle(work, row, j, found[g, VALUE], found[g, VARIANCE])
        else:
            work.sd[row, j] = stand_ins[g]


class PLSStream(NamedTuple):
    """`means` (2, memories, drivers) are the trailing means, and those of drivers plus errors."""

    models: Models
    plan: FactorPlan
    drivers: Ints
    means: Floats
    calendar: int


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
            means = stream.means.copy() if turn + 1 < passes else stream.means
            _update_factors(stream, past, now, means)
        estimate_gaps(work, stream.models, which, gaps, estimates)
        settle_pls(work, stream.models, stream.calendar, gaps, stand_ins, estimates)
    close_row(past, now, out)
