"""Iterated PLS: fill, refit on the filled series, and fill again, all on Gram matrices."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.matrices import dot, multiply_rows
from fastimpute.kernels.pls import cross_validate, nipals, scales_of, squared_error, summed
from fastimpute.kernels.policy import Floats, helper, integer, kernel
from fastimpute.kernels.simd import scratch

BY_PRESS, BY_Q2 = -1, -2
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

    @property
    def blocked(self) -> bool:
        """Whether folds are blocks. Q² stands for leave-one-out, so it interleaves them."""
        return self.components != BY_Q2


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
    grams: Floats,
    selection: Floats,
    gaps: Floats,
    p: int,
    rules: Rules,
    models: Floats,
    out: Floats,
) -> None:
    """Fit `models[0]` on all readings and `models[1 + f]` with fold f treated as one more gap.

    `grams` holds the folds of the readings, `selection` those that choose the number of components,
    and `gaps` the rows to fill. `out` takes the components, the rounds kept, and R² on the
    readings, on held-out readings and on the filled series.
    """
    folds, G = len(grams), summed(grams, integer(-1))
    scales = scales_of(G, p, np.ones(p), np.bool_(True))
    out[0] = count = _count_components(selection, G, scales, rules.components)
    path, trial, kept = scratch(count + 1, len(G)), models.copy(), np.inf
    for turn in range(rules.max_rounds):
        press = 0.0
        for m in range(folds + 1):
            known, unknown = summed(grams, m - 1), gaps.copy()
            for j in range(len(G) if m else 0):
                for k in range(len(G)):
                    unknown[j, k] += grams[m - 1, j, k]
            nipals(_with_fills(known, unknown, models[m], p) if turn else known, scales, path)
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
