"""Judge rows as they arrive, with no later reading to go by."""

import numpy as np

from fastimpute.kernels.faults.thresholds import LEAST_UNEXPLAINED, Thresholds, allowance, confirms
from fastimpute.kernels.policy import Floats, Ints, kernel

# Rows of the running state, which has a column for each sensor.
LAST, LAST_AT, RAW, RUN, REPEATS, SUSPECT, SHIFT, VARIANCE, SCORE, FAULT, SINCE = range(11)
STATE_ROWS = 11
# Rows of the rules: a reading is suspect by its change, by its value, by repeating or by falling.
CALM, LOWEST, HIGHEST, LONGEST, FALL, RESTING = range(6)
NONE, SPIKE, FAR, FROZEN, STEP, RESET = range(6)
CHANCE = -16.0  # the log probability under which a run of repeats is no coincidence
_BLIND = 2.0  # times the threshold, since no later reading can tell
_RECENT = 1 / 30  # the weight of a reading in the share of repeats


@kernel()
def find_suspects(X: Floats, rules: Floats, state: Floats, suspects: Ints) -> int:
    """Write the columns in which rows X, following `state`, break a rule, and count them."""
    count = 0
    for j in range(X.shape[1]):
        last, run, suspect = state[RAW, j], state[RUN, j], False
        for i in range(len(X)):
            x = X[i, j]
            if x == x:
                run = run + 1 if x == last else 1.0
                suspect |= abs(x - last) > rules[CALM, j] or last - x > rules[FALL, j]
                suspect |= x < rules[LOWEST, j] or x > rules[HIGHEST, j]
                suspect |= run >= rules[LONGEST, j] and x != 0
                last = x
        suspects[count] = j
        count += suspect
    return count


@kernel()
def watch_row(
    usual: Thresholds, rules: Floats, s: Floats, row: Floats, at: float, number: float
) -> bool:
    """Blank and level row `number` in place. Returns whether any column has a fault or a shift.

    A reading that jumps alone is set aside as SUSPECT. The next tells what it was: a spike if the
    sensor is back, a far value if it repeats, else a step.
    """
    for j in range(len(row)):
        wait = 1.0 if s[SUSPECT, j] else (at - s[LAST_AT, j]) / usual.spacing[j]
        s[SCORE, j] = abs(row[j] - s[SHIFT, j] - s[LAST, j]) / allowance(usual.change, j, wait)
    eventful = False
    for j in range(len(row)):
        x, fault = row[j], NONE
        if x == x:
            change, repeat = x - s[SHIFT, j] - s[LAST, j], x == s[RAW, j]
            if not repeat:  # a run counts as one repeat at most, or it would excuse itself
                s[REPEATS, j] += _RECENT * ((s[RUN, j] > 1) - s[REPEATS, j])
            s[RUN, j] = s[RUN, j] + 1 if repeat else 1.0
            lone = s[SCORE, j] > _BLIND and rules[CALM, j] < np.inf and s[RAW, j] * x != 0
            for k in usual.neighbours[j]:
                lone = lone and not confirms(s[SCORE, k], s[SCORE, j])
            outside = x < rules[LOWEST, j] or x > rules[HIGHEST, j]
            if outside and x != 0 and (rules[CALM, j] == np.inf or (lone and repeat)):
                fault = FAR
            elif s[LAST, j] - x > rules[FALL, j]:
                fault = RESET
            elif lone and not s[SUSPECT, j]:
                fault, s[SUSPECT, j] = SPIKE, change
            elif lone:
                fault, s[SHIFT, j] = STEP, s[SHIFT, j] + change
                if abs(s[SHIFT, j]) < LEAST_UNEXPLAINED * usual.change[j, 0]:  # a burst is over
                    s[SHIFT, j] = 0
            elif s[RUN, j] >= rules[LONGEST, j] and x != 0:
                at_rest = x == rules[RESTING, j] or x == rules[RESTING + 1, j]
                if not at_rest and (s[RUN, j] - 1) * np.log(s[REPEATS, j]) < CHANCE:
                    fault = FROZEN
            if fault != s[FAULT, j]:
                s[SINCE, j] = number - (s[RUN, j] - 2 if fault == FROZEN else 0)
                s[SINCE, j] -= s[SUSPECT, j] != 0 and fault != SPIKE
            if fault != SPIKE:
                s[SUSPECT, j] = 0 if fault != FAR else s[SUSPECT, j]
            if SPIKE <= fault <= FROZEN:
                row[j] = np.nan
            else:
                row[j] = s[LAST, j] = x - s[SHIFT, j]
                s[LAST_AT, j] = at
            s[RAW, j], s[VARIANCE, j] = x, s[SUSPECT, j] ** 2 / 3 if fault == SPIKE else 0.0
        s[FAULT, j] = fault
        eventful |= fault != NONE or s[SHIFT, j] != 0 or s[VARIANCE, j] != 0
    return eventful
