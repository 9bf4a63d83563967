"""The factors of a dam model: time, seasons, powers of the water level, and trailing means."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, kernel

POWERS = 4


class FactorPlan(NamedTuple):
    """Time runs from `origin` over `span`; `periods` and `memories` are in its unit.

    `levels` is (drivers, 2): the lowest reading and the range of a water level, else zeros.
    """

    origin: float
    span: float
    periods: Floats
    memories: Floats
    levels: Floats


@kernel()
def fill_factors(
    plan: FactorPlan, at: Floats, drivers: Floats, previous: float, means: Floats, out: Floats
) -> None:
    """Write the factors of each row to `out`, and advance the trailing `means` from `previous`."""
    for i in range(len(at)):
        elapsed = (at[i] - plan.origin) / plan.span
        out[i, 0] = elapsed
        out[i, 1] = np.log(1.0 + 10.0 * max(elapsed, 0.0))
        k = 2
        for period in plan.periods:
            out[i, k] = np.sin(2 * np.pi * at[i] / period)
            out[i, k + 1] = np.cos(2 * np.pi * at[i] / period)
            k += 2
        for d in range(drivers.shape[1]):
            out[i, k] = drivers[i, d]
            k += 1
            if plan.levels[d, 1] > 0:
                depth = (drivers[i, d] - plan.levels[d, 0]) / plan.levels[d, 1]
                # Outside the fitted range a power follows its tangent, so a flood stays sane.
                inside = lower_power = min(max(depth, 0.0), 1.0)
                for power in range(2, POWERS + 1):
                    out[i, k] = lower_power * (inside + power * (depth - inside))
                    lower_power *= inside
                    k += 1
        for m in range(len(plan.memories)):
            gain = 1.0 - np.exp((previous - at[i]) / plan.memories[m])
            if i and at[i] <= previous:  # another site begins
                gain = 1.0
            for d in range(drivers.shape[1]):
                means[m, d] += gain * (drivers[i, d] - means[m, d])
                out[i, k] = means[m, d]
                k += 1
        previous = at[i]
