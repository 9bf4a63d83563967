"""Learn what is usual for each sensor from a table that may itself hold faults."""

import numpy as np

from fastimpute.faults.far_values import bulk, far_values
from fastimpute.faults.frozen import shortest_frozen
from fastimpute.faults.neighbours import choose_neighbours, sampled_changes
from fastimpute.faults.sensor import Readings, Sensor
from fastimpute.kernels.faults.contrasts import BEND, CHANGE, JUMP, SHIFT, WAIT, sample_contrasts
from fastimpute.kernels.faults.thresholds import LAGS, Thresholds
from fastimpute.kernels.policy import Floats

_SAMPLE, _LAG_SAMPLE, _RANGE_SAMPLE = 2048, 256, 16384  # readings of a column
_FEWEST = 10  # changes
_ROUNDING = 1e-6  # of the range; a smaller contrast is zero
# Both of these are 5.5 SDs of normal noise. The second follows a heavier tail.
_TIMES_QUARTILE, _TIMES_PERCENTILE = 4.8, 2.1
_GROSS = 12.0  # times the upper quartile: a fault, which must not raise the threshold
_LEAST = 0.4  # of the threshold for a change: a smaller fault does no harm


def learn_thresholds(table: Readings) -> Thresholds:
    p, rows = len(table.kinds), len(table.values)
    unknown, alone = np.full(p, np.inf), np.zeros((p, 0, 2))
    usual = Thresholds(
        range=np.tile([-np.inf, np.inf], (p, 1)),
        spacing=np.ones(p),
        resolution=unknown.copy(),
        change=np.full((p, len(LAGS)), np.inf),
        spike=unknown.copy(),
        jump=unknown.copy(),
        shift=unknown.copy(),
        frozen=unknown.copy(),
        neighbours=np.zeros((p, 0), np.int64),
        slopes=alone,
        correlations=alone,
    )
    near = np.zeros((p, 5, min(rows, _SAMPLE)))
    far, units = np.zeros((p, len(LAGS) - 1, _LAG_SAMPLE)), np.ones(p)
    changes = np.stack([sampled_changes(np.empty(0), np.empty(0, np.int64), rows)] * p, axis=1)
    for j in (j for j, kind in enumerate(table.kinds) if kind):
        sensor = Sensor.of(table, usual, j)
        distinct = np.unique(sensor.y[:: (len(sensor.y) // _RANGE_SAMPLE) | 1])
        usual.range[j] = low, high = bulk(distinct)
        if not table.ordered or len(distinct) < 2:
            continue
        if faults := list(far_values(sensor)):
            sensor = sensor.without(faults)
        units[j] = high - low if high < np.inf else distinct[-1] - distinct[0]
        usual.resolution[j], usual.frozen[j] = np.diff(distinct).min(), shortest_frozen(sensor)
        sample_contrasts(sensor.y, sensor.t, units[j], near[j], far[j])
        changes[:, j] = sampled_changes(sensor.y, sensor.rows, rows)
    if not table.ordered or rows < 2:
        return usual
    near.sort()
    far.sort()
    waits = np.count_nonzero(near[:, WAIT], axis=1)
    usual.spacing[:] = np.where(waits, near[np.arange(p), WAIT, -1 - waits // 2], 1)
    limits, lagged = _limits(near[:, :WAIT]) * units[:, None], _limits(far) * units[:, None]
    change = limits[:, CHANGE]
    for k in range(len(LAGS)):  # a short table shows no long lag, and is taken to be a walk
        grown = change if k == 0 else np.minimum(lagged[:, k - 1], 4 * usual.change[:, k - 1])
        usual.change[:, k] = np.maximum(grown, usual.change[:, k - 1]) if k else grown
    for field, contrast in ((usual.spike, BEND), (usual.jump, JUMP), (usual.shift, SHIFT)):
        field[:] = np.maximum(limits[:, contrast], _LEAST * change)
        field[np.isinf(field)] = change[np.isinf(field)]
    usable = np.array([bool(kind) for kind in table.kinds]) & (waits > 0)
    neighbours, slopes, r = choose_neighbours(changes, usual.change[:, ::2].T / 2, usable)
    return usual._replace(neighbours=neighbours, slopes=slopes, correlations=r)


def _limits(sizes: Floats) -> Floats:
    """Thresholds from sorted sizes (columns, contrasts, samples). Dry days say nothing of rain."""
    samples = sizes.shape[2]

    def at(places: Floats) -> Floats:
        index = np.clip(places, 0, samples - 1).astype(np.int64)
        return np.take_along_axis(sizes, index[..., None], axis=2)[..., 0]

    count = np.count_nonzero(sizes > _ROUNDING, axis=2)
    quartile = at(samples - 1 - count // 4)
    gross = np.count_nonzero(sizes > _GROSS * quartile[..., None], axis=2)
    percentile = at(samples - 1 - gross - np.maximum(count // 100, 4))
    limit = np.maximum(_TIMES_QUARTILE * quartile, _TIMES_PERCENTILE * percentile)
    # A quantile of few readings is itself uncertain.
    return np.where(count >= _FEWEST, limit * (1 + 20 / np.maximum(count, 1)), np.inf)
