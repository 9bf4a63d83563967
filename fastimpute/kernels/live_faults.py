"""Find faults in a stream's rows as they arrive, from the earlier readings alone."""

import numpy as np

from fastimpute.kernels.faults import (
    BESIDE,
    CHANCE,
    CHANGE,
    LEAST,
    SCALE,
    TAIL,
    confirms,
    support,
    weight_of,
)
from fastimpute.kernels.policy import Floats, helper, kernel
from fastimpute.kernels.usual import NEIGHBOURS, Usual, explained, usual_change

# Rows of the running state, which has a column for each sensor. LAST is the latest sound reading,
# less SHIFT, and from THEIRS on are its neighbours' of that time. RAW is the latest of any sort,
# and RUN counts how often it came. NOW is this row's, less SHIFT, and MOVE its change in SDs.
LAST, LAST_AT, RAW, RUN, REPEATS, SUSPECT, SHIFT, VARIANCE, FAULT = range(9)
NOW, MOVE, SCORE, THEIRS = range(9, 13)
STATE_ROWS = THEIRS + NEIGHBOURS
# Rows of the rules: whether a sensor may not jump, its fences, the fall that is a reset, and how
# far each neighbour would move if it truly rose by 1.
SMOOTH, LOWEST, HIGHEST, FALL, RESPONSES = range(5)
NONE, SPIKE, FAR, FROZEN, STEP, RESET = range(6)
AS_CLOSE = 1.5  # times the variance that one neighbour leaves, for another to be as close
_BLIND = 2.0  # times what is improbable, since no later reading can tell


@helper(inline=True)
def _score(usual: Usual, s: Floats, j: int, at: float) -> float:
    """Column j's unexplained change, over what is improbable; 0 if its neighbours confirm it."""
    k, wait = usual.neighbours, (at - s[LAST_AT, j]) / usual.spacing[j]
    x = (
        s[NOW, k[j, 0]] - s[THEIRS, j],
        s[NOW, k[j, 1]] - s[THEIRS + 1, j],
        s[NOW, k[j, 2]] - s[THEIRS + 2, j],
        s[NOW, k[j, 3]] - s[THEIRS + 3, j],
    )
    part, share = explained(usual.slopes, j, wait, x)
    scale = usual.noise[j, CHANGE, SCALE]
    if share > 2 * usual.slopes[j, 0, -1, NEIGHBOURS]:  # the scale was learnt with a twin now down
        scale = max(scale, 1.0)
    limit = max(LEAST * scale, 1.5 * usual.noise[j, CHANGE, TAIL])
    score = abs(s[MOVE, j]) * min(1 - part / (s[NOW, j] - s[LAST, j]), 1.0) / share / limit
    if not score > 0.5:
        return 0.0
    total = weights = 0.0
    for n in range(NEIGHBOURS):
        if k[j, n] != j and abs(s[MOVE, k[j, n]]) >= 0:
            weight = weight_of(usual.likeness[j, n])
            total += weight * np.log(support(s[MOVE, k[j, n]], s[MOVE, j], usual.likeness[j, n]))
            weights += weight
    stir = np.exp(total / weights) if weights else 1.0
    return 0.0 if confirms(stir, s[MOVE, j]) else score / np.sqrt(stir)


@helper(inline=True)
def _fault_of(usual: Usual, rules: Floats, s: Floats, j: int, x: float) -> int:
    """A reading that jumps alone is taken for a spike, and leaves its size in SUSPECT.

    The next tells what it was: a far value if it repeats, and a step if it stays away.
    """
    outside = (x < rules[LOWEST, j] or x > rules[HIGHEST, j]) and x != 0
    if outside and (not rules[SMOOTH, j] or (s[SUSPECT, j] != 0 and s[RUN, j] > 1)):
        return FAR
    if s[LAST, j] - x > rules[FALL, j]:
        return RESET
    # A pump stops at zero, and starts from it.
    if s[SCORE, j] > _BLIND and x != 0 and (s[RAW, j] != 0 or x > rules[HIGHEST, j]):
        return STEP if s[SUSPECT, j] else SPIKE
    at_rest = x == 0 or x == usual.range[j, 0] or x == usual.range[j, 1]
    is_long = s[RUN, j] >= usual.frozen[j] and (s[RUN, j] - 1) * np.log(s[REPEATS, j]) < CHANCE
    return FROZEN if is_long and not at_rest else NONE


@helper(inline=True)
def _take_step(usual: Usual, rules: Floats, s: Floats, j: int, size: float) -> None:
    """Level the sensor from here on. Close neighbours that are down may have moved with it."""
    s[SHIFT, j] += size
    if abs(s[SHIFT, j]) < min(LEAST * usual.change[j, 0], abs(size) / 3):  # a burst is over
        s[SHIFT, j] = 0
    closest = np.inf  # the least variance that a neighbour which was read leaves unexplained
    for n, k in enumerate(usual.neighbours[j]):
        if s[NOW, k] == s[NOW, k]:
            closest = min(closest, 1 - usual.likeness[j, n] ** 2)
    for n, k in enumerate(usual.neighbours[j]):
        if s[NOW, k] != s[NOW, k] and 1 - usual.likeness[j, n] ** 2 < AS_CLOSE * closest:
            s[VARIANCE, k] = (s[SHIFT, j] * rules[RESPONSES + n, j]) ** 2 / 3


@kernel()
def watch_row(usual: Usual, rules: Floats, s: Floats, row: Floats, at: float) -> bool:
    """Blank and level a row in place. Returns whether there is a fault or a shift."""
    for j in range(len(row)):
        sd = usual_change(usual.change, j, (at - s[LAST_AT, j]) / usual.spacing[j])
        s[NOW, j] = row[j] - s[SHIFT, j]
        s[MOVE, j] = (s[NOW, j] - s[LAST, j]) / sd
    for j in range(len(row)):
        s[SCORE, j] = _score(usual, s, j, at) if rules[SMOOTH, j] and abs(s[MOVE, j]) > 1 else 0.0
    for j in range(len(row)):
        x, fault = row[j], NONE
        if x == x and x != usual.top_code[j]:
            if x != s[RAW, j]:  # a run counts as one repeat, or it would excuse itself
                s[REPEATS, j] += ((s[RUN, j] > 1) - s[REPEATS, j]) / BESIDE
            s[RUN, j] = s[RUN, j] + 1 if x == s[RAW, j] else 1.0
            fault = _fault_of(usual, rules, s, j, x)
            change = x - s[SHIFT, j] - s[LAST, j]
            if fault == STEP:
                _take_step(usual, rules, s, j, change)
            if fault != FAR:
                s[SUSPECT, j] = change if fault == SPIKE else 0.0
            s[RAW, j], s[VARIANCE, j] = x, change**2 / 3 if fault == SPIKE else 0.0
            row[j] = np.nan if SPIKE <= fault <= FROZEN else x - s[SHIFT, j]
        s[FAULT, j] = fault
    eventful = False
    for j in range(len(row)):
        eventful |= s[FAULT, j] != NONE or s[SHIFT, j] != 0 or s[VARIANCE, j] != 0
        if row[j] == row[j] and row[j] != usual.top_code[j]:
            s[LAST, j], s[LAST_AT, j] = row[j], at
            for n in range(NEIGHBOURS):
                s[THEIRS + n, j] = row[usual.neighbours[j, n]]
    return eventful


@kernel()
def has_suspects(usual: Usual, rules: Floats, s: Floats, X: Floats, at: Floats) -> bool:
    """Whether rows X are worth a search. Both they and the state `s` before them are used up."""
    for i in range(len(X)):
        if watch_row(usual, rules, s, X[i], at[i]):
            return True
        for j in range(X.shape[1]):
            is_outside = X[i, j] < rules[LOWEST, j] or X[i, j] > rules[HIGHEST, j]
            if is_outside or s[SCORE, j] > 0.7 or (s[RUN, j] >= usual.frozen[j] and s[RAW, j] != 0):
                return True
    return False
