"""A sensor that left what its neighbours, the drivers and the season say of it, and stayed away.

The means y of blocks of rows are fitted as b·x + g·ramp, where x are those inputs and the ramp
rises from 0 to 1 between two blocks. It is a drift, or a step too small to show as a jump.
"""

import numpy as np
import pandas as pd

from fastimpute.faults.expected import season_terms
from fastimpute.faults.jumps import blame_step
from fastimpute.faults.search import RELATED, SMOOTH, Search
from fastimpute.kernels.faults import block_means
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.usual import MARGIN

DRIFT = "drift"
_BLOCKS = 64
FEWEST_ROWS = 96
_READ, _TOGETHER = 0.75, 30  # the share of blocks that an input has, and the blocks that all have
_IMPROBABLE = 9.5  # g in standard errors times g in SDs of the sensor, less for a slow residual
_CERTAIN = 25.0  # the score from which it is taken out for the models
_MATERIAL = 0.3  # SDs of the sensor; a smaller drift may be a curved relation
_SETTLED = 0.25  # the correlation of successive residuals, below which a sensor does not wander
_SHORT = 150  # rows, which show too little of a relation to be sure of it
_DRIVERS = 3
# A fifth of the record comes first, to show the relation.
_SPANS = np.array(
    [(a, _BLOCKS) for a in range(12, _BLOCKS - 1, 2)]
    + [(a, a + length) for length in (8, 20) for a in range(12, _BLOCKS - length, 4)]
    + [(a, a) for a in range(12, _BLOCKS - 1)]
)
_RAMPS = np.clip((np.arange(_BLOCKS) + 0.5 - _SPANS[:, :1]) / (np.diff(_SPANS) + 1e-9), 0, 1).T


def drifts(search: Search) -> None:
    sensors, at = search.columns_of(*SMOOTH), search.at
    block_means(search.Y, means := np.empty((len(search.Y), _BLOCKS)))
    middles = ((np.arange(_BLOCKS) + 0.5) * len(at) / _BLOCKS).astype(np.int64)
    season = season_terms(at[middles], search.table.axis, slow=True)
    drivers = np.array(search.table.drivers[:_DRIVERS], np.int64)
    inputs = np.hstack([search.usual.neighbours[sensors], np.tile(drivers, (len(sensors), 1))])
    is_read = np.count_nonzero(means == means, axis=1) >= _READ * _BLOCKS
    inputs = np.where(is_read[inputs] & (inputs != sensors[:, None]), inputs, -1)
    # A driver is a cause, and a sensor with no other beside it may do as it likes.
    is_judged = (inputs >= 0).any(axis=1) & (sensors[:, None] != drivers).all(axis=1)
    while is_judged.any():
        sensors, inputs = sensors[is_judged], inputs[is_judged]
        ramps, sizes, _, scores = _fit(search, means, season, sensors, inputs)
        if not (is_judged := scores > _IMPROBABLE).any():
            return
        sensors, inputs = sensors[is_judged], inputs[is_judged]
        ramps, sizes, scores = ramps[is_judged], sizes[is_judged], scores[is_judged]
        # The neighbours of a drifting sensor seem to drift too, but not once it is left out.
        evidence = np.full(len(sensors), np.inf)
        for suspect in np.intersect1d(sensors, inputs):
            without = np.where(inputs == suspect, -1, inputs)
            _, alone, errors, _ = _fit(search, means, season, sensors, without, ramps)
            evidence = np.minimum(evidence, (alone**2 - (alone - sizes) ** 2) / errors**2)
        worst = np.argmax(evidence)
        j, used = int(sensors[worst]), np.unique(inputs[worst][inputs[worst] >= 0])
        if not _is_shared(means[[j, *used]], ramps[worst], sizes[worst]):
            _add(search, j, used, means, ramps[worst], sizes[worst], scores[worst] > _CERTAIN)
        inputs[inputs == j] = -1
        is_judged = (sensors != j) & (inputs >= 0).any(axis=1)


def _fit(
    search: Search,
    means: Floats,
    season: Floats,
    sensors: Ints,
    inputs: Ints,
    best: Ints | None = None,
) -> tuple[Ints, Floats, Floats, Floats]:
    """Each sensor's `best` ramp, its size g, g's standard error, and a score. -1 is no input."""
    rows = np.vstack([means, np.zeros(_BLOCKS)])[np.column_stack([inputs, sensors])]
    known = ~np.isnan(rows).any(axis=1, keepdims=True)
    count = known.sum(axis=(1, 2))
    rows = np.where(known, rows, 0)
    rows -= known * rows.sum(axis=2, keepdims=True) / np.maximum(count, 1)[:, None, None]
    X, y = np.hstack([season * known, rows[:, :-1]]), rows[:, -1:]
    X /= np.sqrt(np.einsum("sab,sab->sa", X, X))[..., None] + 1e-300
    solver = np.linalg.inv(X @ X.transpose(0, 2, 1) + 1e-9 * np.eye(X.shape[1])) @ X
    residual = y - y @ solver.transpose(0, 2, 1) @ X
    free = known[:, 0] @ _RAMPS**2 - np.einsum("sar,sar->sr", X @ _RAMPS, solver @ _RAMPS)
    free, along = np.maximum(free, 1e-4), residual[:, 0] @ _RAMPS
    best = np.argmax(along**2 / free, axis=1) if best is None else best
    free, along = (part[np.arange(len(best)), best] for part in (free, along))
    size = along / free
    ramp = size[:, None, None] * _RAMPS.T[best, None] * known
    left = (residual - ramp + ramp @ solver.transpose(0, 2, 1) @ X)[:, 0]
    squares = np.einsum("sb,sb->s", left, left) + 1e-300
    memory = (np.einsum("sb,sb->s", left[:, 1:], left[:, :-1]) / squares).clip(0, 0.9)
    independent = (1 - memory) / (1 + memory)  # the share of the blocks that count as such
    errors = np.sqrt(squares / (free * independent * np.maximum(count - X.shape[1] - 2, 1)))
    # The sensor varies between its blocks and within them.
    within = search.usual.change[sensors, 1 + (len(search.at) > 16 * _BLOCKS)] ** 2 / 3
    material = np.abs(size) / np.sqrt((y - ramp).var(axis=(1, 2)) + within)
    scores = np.abs(size) / errors * material * np.sqrt(independent)
    # A sensor that wanders, and is like none of its inputs, has nothing to drift from.
    is_related = np.abs(search.usual.likeness[sensors]).max(axis=1) > RELATED
    scores *= is_related | bool(search.table.drivers) | (memory < _SETTLED)
    scores /= 1 + (_SHORT / len(search.at)) ** 2
    return best, size, errors, scores * (count >= _TOGETHER) * (material > _MATERIAL)


def _is_shared(means: Floats, ramp: int, size: float) -> bool:
    """Whether the inputs, which follow the sensor in `means`, went past their earlier range, where
    no relation is known: so far that this `size` is little, or makes the sensor like them."""
    span = _SPANS[ramp]
    high, low = (extreme.reduce(means[:, : span[0]], axis=1) for extreme in (np.fmax, np.fmin))
    later = means[:, span[0] : span[1] + 4].T
    past = np.fmax.reduce(np.maximum(later - high, low - later)) / (high - low + 1e-300)
    if not (past := np.median(np.nan_to_num(past[1:]))) > MARGIN:
        return False
    levelled = means[0] - size * _RAMPS[:, ramp]
    likeness = pd.DataFrame([levelled, *means]).T.corr().abs().iloc[2:].max()
    return bool(abs(size) < 0.8 * past * (high[0] - low[0]) or likeness[0] < likeness[1])


def _add(
    search: Search, j: int, inputs: Ints, means: Floats, ramp: int, size: float, is_certain: bool
) -> None:
    (rows, y), span = search.readings(j), _SPANS[ramp] * len(search.at) / _BLOCKS
    reason = f"It leaves its earlier relation to {search.names(inputs)}"
    if span[0] == span[1]:
        # The step parts the residuals near that block best. Where an input was down, many do.
        X = np.vstack([means[[j, *inputs]], np.ones(_BLOCKS), _RAMPS[:, ramp]])
        X = X[:, ~np.isnan(X).any(axis=0)]
        slopes = np.linalg.lstsq(X[1:].T, X[0])[0]
        near = np.flatnonzero(abs(rows - span[0]) < 6 * len(search.at) / _BLOCKS)
        passed = (y[near] - slopes[:-2] @ search.Y[inputs][:, rows[near]] - slopes[-2]) / size
        costs = np.append(0, np.nan_to_num(passed - 0.5).cumsum())
        places = np.append(near, near[-1:] + 1)[
            costs[: len(near) + bool(len(near))] < costs.min() + 1
        ]
        if len(places := places[(places > 0) & (places < len(y))]):
            between = rows[places[0] - 1 : places[-1] + 1]
            blame_step(search, j, between, size, f"{reason} at once.", is_certain)
    elif len(rows := rows[slice(*np.searchsorted(rows, span))]) > 1:
        shift = search.step(j, rows[0], rows[-1], size)._replace(gradual=True)
        reason += " by degrees."
        search.follow(j, rows[0], rows[-1], DRIFT, reason, size, [shift] * bool(is_certain))
