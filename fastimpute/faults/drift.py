"""A sensor that left what its neighbours, the drivers and the season say of it, and stayed away.

The means y of blocks of rows are fitted as b·x + g·ramp, where x are those inputs and the ramp
rises from 0 to 1 between two blocks. It is a drift, or a step too small to show as a jump.
"""

import numpy as np
import pandas as pd

from fastimpute.faults.expected import season_terms
from fastimpute.faults.jumps import add_step
from fastimpute.faults.search import SMOOTH, LevelShift, Search
from fastimpute.kernels.faults import block_means
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.usual import MARGIN

DRIFT = "drift"
_BLOCKS = 64
FEWEST_ROWS = 2 * _BLOCKS
_READ, _TOGETHER = 0.75, 30  # the share of blocks that an input has, and the blocks that all have
_IMPROBABLE = 11.0
_MATERIAL = 0.3  # SDs of the sensor; a smaller drift may be a curved relation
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
        spans, sizes, scores = _fit(search, means, season, sensors, inputs)
        if not (is_judged := scores > _IMPROBABLE).any():
            return
        # The neighbours of a drifting sensor seem to drift too, but not once it is left out.
        for suspect in np.intersect1d(sensors[is_judged], inputs[is_judged]):
            without = np.where(inputs == suspect, -1, inputs)[is_judged]
            alone = _fit(search, means, season, sensors[is_judged], without)[2]
            scores[is_judged] = np.minimum(scores[is_judged], alone)
        worst = int(np.argmax(np.where(is_judged, scores, -1)))
        j, used = int(sensors[worst]), inputs[worst][inputs[worst] >= 0]
        if not _is_shared(means[[j, *used]], spans[worst], sizes[worst]):
            _add(search, j, spans[worst] * len(at) // _BLOCKS, sizes[worst], np.unique(used))
        inputs[inputs == j], is_judged[worst] = -1, False
        is_judged &= (inputs >= 0).any(axis=1)


def _fit(
    search: Search, means: Floats, season: Floats, sensors: Ints, inputs: Ints
) -> tuple[Ints, Floats, Floats]:
    """Each sensor's best span, its size g, and a score: g in standard errors, times g in SDs of
    the sensor, times the share of the blocks that count as independent. -1 is no input."""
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
    best = np.argmax(along**2 / free, axis=1)
    free, along = (part[np.arange(len(best)), best] for part in (free, along))
    size = along / free
    ramp = size[:, None, None] * _RAMPS.T[best, None] * known
    left = (residual - ramp + ramp @ solver.transpose(0, 2, 1) @ X)[:, 0]
    squares = np.einsum("sb,sb->s", left, left) + 1e-300
    memory = (np.einsum("sb,sb->s", left[:, 1:], left[:, :-1]) / squares).clip(0, 0.9)
    errors = np.abs(size) * np.sqrt(free * np.maximum(count - X.shape[1] - 2, 0) / squares)
    # The sensor varies between its blocks and within them.
    within = search.usual.change[sensors, 1 + (len(search.at) > 16 * _BLOCKS)] ** 2 / 3
    material = np.abs(size) / np.sqrt((y - ramp).var(axis=(1, 2)) + within)
    scores = errors * material * (1 - memory) / (1 + memory)
    return _SPANS[best], size, scores * (count >= _TOGETHER) * (material > _MATERIAL)


def _is_shared(means: Floats, span: Ints, size: float) -> bool:
    """Whether the inputs, which follow the sensor in `means`, went past their earlier range, where
    no relation is known: so far that this `size` is little, or makes the sensor like them."""
    high, low = (extreme.reduce(means[:, : span[0]], axis=1) for extreme in (np.fmax, np.fmin))
    later = means[:, span[0] : span[1] + 4].T
    past = np.fmax.reduce(np.maximum(later - high, low - later)) / (high - low + 1e-300)
    if not (past := np.median(np.nan_to_num(past[1:]))) > MARGIN:
        return False
    levelled = means[0] - size * _RAMPS[:, (span == _SPANS).all(axis=1).argmax()]
    likeness = pd.DataFrame([levelled, *means]).T.corr().abs().iloc[2:].max()
    return bool(abs(size) < 0.8 * past * (high[0] - low[0]) or likeness[0] < likeness[1])


def _add(search: Search, j: int, span: Ints, size: float, inputs: Ints) -> None:
    rows, y = search.readings(j)
    reason = f"{size:+.3g} from its earlier relation to {search.names(inputs)}"
    if span[0] == span[1]:  # the step is the largest change of its sign near that block
        reach = 1.5 * len(search.at) / _BLOCKS
        first, stop = np.searchsorted(rows, [span[0] - reach, span[0] + reach]).clip(
            1, len(rows) - 1
        )
        k = first + np.argmax(np.diff(y[first - 1 : stop + 1]) / size)
        if not search.switched(j, rows[[k]]):
            add_step(search, j, rows[k - 1], rows[k], size, f"{reason}, from here on.")
    elif len(rows := rows[slice(*np.searchsorted(rows, span))]) > 1:
        ramp = LevelShift(j, *search.at[rows[[0, -1]]].tolist(), float(size), gradual=True)
        search.add(j, rows[0], rows[-1], DRIFT, f"{reason}, by degrees.", ramp)
