"""Small generated tables, and the detector at work on them."""

import numpy as np
from scipy.signal import lfilter

from fastimpute.faults.detector import Readings, Review, learn_detector
from fastimpute.tables.axis import Axis


def wander(rng, shape, memory=0.98):
    return lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.standard_normal(shape), axis=0)


def wells(seed=0, rows=800, columns=5):
    """Sensors near 20 that share two slow causes of SD 1; each has noise of SD 0.03."""
    rng = np.random.default_rng(seed)
    shared = wander(rng, (rows, 2)) @ rng.uniform(0.4, 1, (2, columns))
    return 20 + shared + 0.03 * rng.standard_normal((rows, columns))


def readings(values, kind="continuous", start=0, ordered=True):
    values = np.reshape(values, (len(values), -1))
    kinds = [kind] * values.shape[1] if isinstance(kind, str) else kind
    return Readings(
        values, Axis(start + np.arange(len(values), dtype=float), "time"), kinds, ordered
    )


def listed(findings):
    return [fault[:4] for fault in findings.faults]


def faults(values, kind="continuous", ordered=True, vouched=()):
    return listed(
        learn_detector(readings(values, kind, ordered=ordered), Review(vouched=vouched))[1]
    )
