"""Learn what is usual for each sensor, from a table that may itself hold faults.

Its neighbours are the columns that change with it, and so can confirm its events.
"""

import numpy as np

from fastimpute.faults.failures import bulk, far_values, shortest_frozen, top_code
from fastimpute.faults.sensor import Readings, Sensor
from fastimpute.kernels.faults import (
    LAGS,
    WAIT,
    Thresholds,
    relate,
    sample_changes,
    sample_contrasts,
)
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.threads import chunks

_NEIGHBOURS = 4
_RELATED, _BESIDE_BEST = 0.4, 0.6  # a related neighbour's correlation, and its share of the best
_COLUMNS_AT_ONCE = 256


def choose_neighbours(changes: Floats, limits: Floats, usable: Bools) -> dict[str, np.ndarray]:
    """The fields of `Thresholds` that relate each column to its neighbours.

    `changes` (columns, 2, rows) are over one reading and over sixteen, with NaN for none. `limits`
    (columns, 2) are their thresholds.
    """
    unit = np.where(
        np.isfinite(limits), limits, 2 * np.fmax.reduce(abs(changes), 2, initial=1e-300)
    )
    z = changes / unit[..., None]
    neighbours = _most_alike(z, usable)
    r, ratios = np.zeros((2, *neighbours.shape, 2))
    relate(z, neighbours, r, ratios)
    ratios *= unit[:, None] / unit[neighbours]
    strength = np.abs(r[..., 1])
    related = strength > np.maximum(_RELATED, _BESIDE_BEST * strength.max(1, initial=0))[:, None]
    return {
        "neighbours": neighbours,
        "slopes": r * ratios,
        "correlations": r,
        # Noise weakens a correlation, but not the response to a large event.
        "responses": related * np.sign(r[..., 1]) / ratios[..., 1],
    }


def _most_alike(z: Floats, usable: Bools) -> Ints:
    """A shared event counts, but weighs little. A column that is often down ranks lower."""
    count = max(min(_NEIGHBOURS, int(usable.sum()) - 1), 0)
    z = np.where(np.isnan(z), 0, z.clip(-0.5, 0.5)).transpose(1, 0, 2)
    z /= np.sqrt(np.einsum("ajk,ajk->aj", z, z))[..., None] + 1e-12
    neighbours = np.zeros((len(usable), count), np.int64)
    for some in chunks(len(usable) * (count > 0), _COLUMNS_AT_ONCE):
        likeness = np.abs(z[:, some] @ z.transpose(0, 2, 1)).sum(axis=0)
        score = np.where(usable, np.round(likeness, 6), -1)  # rounding lets twins tie in any unit
        np.fill_diagonal(score[:, some], -1)
        neighbours[some] = np.sort(np.argpartition(-score, count, axis=1)[:, :count], axis=1)
    return neighbours


# Readings of a column that give its range, its contrasts, its longer changes and its neighbours.
_FOR_RANGE, _FOR_CONTRASTS, _FOR_LAGS, _FOR_NEIGHBOURS = 16384, 2048, 256, 512
_FEWEST = 10  # contrasts
_ROUNDING = 1e-6  # of the range; a smaller contrast is zero
_TIMES_QUARTILE = 4.8  # 5.5 SDs of normal noise
# Times the 99th percentile, for a heavier tail: of a change, a bend, a jump and a shift. The last
# two are lower, since a step must also last.
_TAILS = np.array([2.1, 2.1, 1.6, 1.6])
_GROSS = 12.0  # times the upper quartile: a fault, which must not raise the threshold
_LEAST = 0.4  # of the threshold for a change: a smaller fault does no harm


def no_thresholds(columns: int) -> Thresholds:
    """Those under which nothing is a fault."""
    resolution, spike, jump, shift, frozen = np.full((5, columns), np.inf)
    return Thresholds(
        range=np.tile([-np.inf, np.inf], (columns, 1)),
        top_code=np.full(columns, np.nan),
        spacing=np.ones(columns),
        resolution=resolution,
        change=np.full((columns, len(LAGS)), np.inf),
        spike=spike,
        jump=jump,
        shift=shift,
        frozen=frozen,
        neighbours=np.zeros((columns, 0), np.int64),
        slopes=np.zeros((columns, 0, 2)),
        correlations=np.zeros((columns, 0, 2)),
        responses=np.zeros((columns, 0)),
    )


def learn_thresholds(table: Readings) -> Thresholds:
    (rows, p), usual = table.values.shape, no_thresholds(len(table.kinds))
    sampled, units = rows * table.ordered, np.ones(p)
    near = np.zeros((p, WAIT + 1, min(sampled, _FOR_CONTRASTS)), np.float32)
    far = np.zeros((p, len(LAGS) - 1, min(sampled, _FOR_LAGS)), np.float32)
    changes = np.full((p, 2, min(sampled, _FOR_NEIGHBOURS)), np.nan)
    for j in (j for j, kind in enumerate(table.kinds) if kind):
        sensor = Sensor.of(table, usual, j)
        distinct = np.unique(sensor.y[:: (len(sensor.y) // _FOR_RANGE) | 1])
        usual.range[j] = low, high = bulk(distinct)
        if not table.ordered or len(distinct) < 2:
            continue
        if (low, high) != (distinct[0], distinct[-1]):
            usual.top_code[j] = top_code(sensor.y, distinct[-1], low, high)
            sensor = Sensor.of(table, usual, j)
            sensor = sensor.without(list(far_values(sensor)))
        units[j] = min(high - low, distinct[-1] - distinct[0])
        usual.resolution[j] = (distinct[1:] - distinct[:-1]).min()
        usual.frozen[j] = shortest_frozen(sensor)
        sample_contrasts(sensor.y, sensor.t, units[j], near[j], far[j])
        sample_changes(sensor.y, sensor.rows, rows, changes[j])
    return _completed(usual, units, near, far, changes) if sampled > 1 else usual


def _completed(
    usual: Thresholds, units: Floats, near: np.ndarray, far: np.ndarray, changes: Floats
) -> Thresholds:
    near.sort()
    far.sort()
    waits = np.count_nonzero(near[:, WAIT], axis=1)
    spacing = np.where(waits, near[np.arange(len(near)), WAIT, -1 - waits // 2], 1)
    (limits, quartiles), (lagged, longer) = _limits(near[:, :WAIT], _TAILS), _limits(far, _TAILS[0])
    # One step lies in many long changes, and would pass for their tail. The quartile is safe.
    growth = np.where(np.isfinite(lagged), longer / np.maximum(quartiles[:, :1], _ROUNDING), np.inf)
    change = np.hstack([limits[:, :1], np.minimum(lagged, limits[:, :1] * growth)])
    limits, change = limits * units[:, None], change * units[:, None]
    for k in range(1, len(LAGS)):  # a change grows with the lag, but no faster than a trend
        shorter = change[:, k - 1]
        change[:, k] = change[:, k].clip(shorter, shorter * LAGS[k] / LAGS[k - 1])
    contrasts = np.where(np.isinf(limits[:, 1:]), change[:, :1], limits[:, 1:])
    spike, jump, shift = np.maximum(contrasts, _LEAST * change[:, :1]).T.copy()
    relations = choose_neighbours(changes, change[:, ::2], usable=waits > 0)
    return usual._replace(
        spacing=spacing.astype(np.float64),
        change=change,
        spike=spike,
        jump=jump,
        shift=shift,
        **relations,
    )


def _limits(sizes: np.ndarray, times_percentile: Floats) -> tuple[Floats, Floats]:
    """Thresholds and upper quartiles, from sorted sizes (columns, contrasts, samples).

    Zeros are left out, since dry days say nothing of the size of rain.
    """

    def largest(rank: np.ndarray) -> np.ndarray:
        places = np.maximum(sizes.shape[2] - 1 - rank, 0)
        return np.take_along_axis(sizes, places[..., None], axis=2)[..., 0]

    def above(least: np.ndarray | float) -> np.ndarray:
        passed = sizes > least
        return np.asarray(passed[..., -1] * (sizes.shape[2] - passed.argmax(axis=2)))

    count = above(_ROUNDING)
    quartile = largest(count // 4)
    percentile = largest(above(_GROSS * quartile[..., None]) + np.maximum(count // 100, 4))
    limit = np.maximum(_TIMES_QUARTILE * quartile, times_percentile * percentile)
    # A quantile of few readings is itself uncertain.
    return np.where(count >= _FEWEST, limit * (1 + 20 / np.maximum(count, 1)), np.inf), quartile
