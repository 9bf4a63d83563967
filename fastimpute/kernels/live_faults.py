"""Find faults in a stream's rows as they arrive, from the earlier readings alone."""

import numpy as np

from fastimpute.kernels.faults import (
    AS_CLOSE,
    BESIDE,
    CHANCE,
    LEAST_UNEXPLAINED,
    Thresholds,
    allowance,
    vote_of,
)
from fastimpute.kernels.policy import Floats, Ints, helper, kernel

# Rows of the running state, which has a column for each sensor. LAST is the latest sound reading,
# less SHIFT; RAW is the latest of any sort, and RUN counts how often it came.
LAST, LAST_AT, RAW, RUN, REPEATS, SUSPECT, SHIFT, VARIANCE, SCORE, FAULT, SINCE = range(11)
SURGE = 11  # the size of change that the sensor has soundly made several times
STATE_ROWS = 12
# Rows of the rules: a reading is suspect by its change, by its value, or by falling.
CALM, LOWEST, HIGHEST, FALL = range(4)
NONE, SPIKE, FAR, FROZEN, STEP, RESET = range(6)
_BLIND = 2.0  # times the threshold, since no later reading can tell


@kernel()
def find_suspects(X: Floats, rules: Floats, frozen: Floats, state: Floats, suspects: Ints) -> int:
    """Write the columns in which rows X, following `state`, break a rule, and count them."""
    count = 0
    for j in range(X.shape[1]):
        last, run, suspect = state[RAW, j], state[RUN, j], False
        for i in range(len(X)):
            x = X[i, j]
            if x == x:
                run = run + 1 if x == last else 1.0
                suspect |= abs(x - last) > rules[CALM, j] or last - x > rules[FALL, j]
                suspect |= abs(x - state[LAST, j]) > rules[CALM, j]
                suspect |= x < rules[LOWEST, j] or x > rules[HIGHEST, j]
                suspect |= run >= frozen[j] and x != 0
                last = x
        suspects[count] = j
        count += suspect
    return count


@helper()
def _fault_of(usual: Thresholds, rules: Floats, s: Floats, j: int, x: float) -> int:
    """A reading that jumps alone is taken for a spike, and leaves its size in SUSPECT.

    The next tells what it was: a far value if it repeats, and a step if it stays away.
    """
    lone = s[SCORE, j] > _BLIND and rules[CALM, j] < np.inf and x != 0
    lone = lone and abs(x - s[SHIFT, j] - s[LAST, j]) > _BLIND * s[SURGE, j]
    lone = lone and (s[RAW, j] != 0 or x > rules[HIGHEST, j])  # a pump starts from zero
    votes = 0.0
    for n in range(usual.neighbours.shape[1] if lone else 0):
        k = usual.neighbours[j, n]
        due = s[SCORE, j] * abs(usual.responses[j, n]) * usual.change[j, 0] / usual.change[k, 0]
        votes += vote_of(s[SCORE, k], s[SCORE, j], due)
    outside = (x < rules[LOWEST, j] or x > rules[HIGHEST, j]) and x != 0
    if outside and (rules[CALM, j] == np.inf or (s[SUSPECT, j] != 0 and s[RUN, j] > 1)):
        return FAR
    if s[LAST, j] - x > rules[FALL, j]:
        return RESET
    if lone and votes <= 0:
        return STEP if s[SUSPECT, j] else SPIKE
    at_rest = x == 0 or x == usual.range[j, 0] or x == usual.range[j, 1]
    is_long = s[RUN, j] >= usual.frozen[j] and (s[RUN, j] - 1) * np.log(s[REPEATS, j]) < CHANCE
    return FROZEN if is_long and not at_rest else NONE


@helper()
def _take_step(usual: Thresholds, s: Floats, j: int, size: float) -> None:
    """Level the sensor from here on. Close neighbours that are down may have moved with it."""
    s[SHIFT, j] += size
    if abs(s[SHIFT, j]) < LEAST_UNEXPLAINED * usual.change[j, 0]:  # a burst is over
        s[SHIFT, j] = 0
    closest = np.inf  # the least variance that a neighbour which was read leaves unexplained
    for n, k in enumerate(usual.neighbours[j]):
        if s[SCORE, k] == s[SCORE, k]:
            closest = min(closest, 1 - usual.correlations[j, n, 1] ** 2)
    for n, k in enumerate(usual.neighbours[j]):
        is_close = 1 - usual.correlations[j, n, 1] ** 2 < AS_CLOSE * closest
        if s[SCORE, k] != s[SCORE, k] and is_close:
            s[VARIANCE, k] = (s[SHIFT, j] * usual.responses[j, n]) ** 2 / 3


@kernel()
def watch_row(
    usual: Thresholds, rules: Floats, s: Floats, row: Floats, at: float, number: float
) -> bool:
    """Blank and level row `number` in place. Returns whether there is a fault or a shift."""
    for j in range(len(row)):
        limit = allowance(usual.change, j, (at - s[LAST_AT, j]) / usual.spacing[j])
        s[SCORE, j] = abs(row[j] - s[SHIFT, j] - s[LAST, j]) / limit
    for j in range(len(row)):
        x, fault = row[j], NONE
        if x == x and x != usual.top_code[j]:
            if x != s[RAW, j]:  # a run counts as one repeat, or it would excuse itself
                s[REPEATS, j] += ((s[RUN, j] > 1) - s[REPEATS, j]) / BESIDE
            s[RUN, j] = s[RUN, j] + 1 if x == s[RAW, j] else 1.0
            fault = _fault_of(usual, rules, s, j, x)
            change = x - s[SHIFT, j] - s[LAST, j]
            if fault != s[FAULT, j] and not (s[SUSPECT, j] and fault in (FAR, STEP)):
                s[SINCE, j] = number - (s[RUN, j] - 2 if fault == FROZEN else 0)
            if fault == STEP:
                _take_step(usual, s, j, change)
            if fault != FAR:
                s[SUSPECT, j] = change if fault == SPIKE else 0.0
            s[RAW, j], s[VARIANCE, j] = x, change**2 / 3 if fault == SPIKE else 0.0
            if SPIKE <= fault <= FROZEN:
                row[j] = np.nan
            else:
                row[j] = x - s[SHIFT, j]
                s[LAST, j], s[LAST_AT, j] = row[j], at
        s[FAULT, j] = fault
    eventful = False
    for j in range(len(row)):
        eventful |= s[FAULT, j] != NONE or s[SHIFT, j] != 0 or s[VARIANCE, j] != 0
    return eventful
